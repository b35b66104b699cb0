"""A short, seeded run of each fuzzer. `make fuzz` is the long one."""

import subprocess

import pytest
from fuzz_seeds import SEEDS
from suite import EVERYTHING, ROOT

CHANGES = 30_000 if EVERYTHING else 3000
CAN_FIX_ADDRESSES = subprocess.run(["setarch", "-R", "true"]).returncode == 0  # Not in Docker.


@pytest.fixture(scope="module")
def scratch(tmp_path_factory):
    return tmp_path_factory.mktemp("seeds")


def test_each_fuzzer_has_seeds():
    assert {path.stem for path in ROOT.glob("tests/fuzz/*.cpp")} == {*SEEDS, "seeded"}


@pytest.mark.parametrize("name", SEEDS)
def test_a_reader_takes_or_refuses_whatever_it_is_given(scratch, tmp_path, name):
    files = []
    for seed in SEEDS[name](scratch, None if EVERYTHING else 60):
        files.append(tmp_path / f"{len(files)}")
        files[-1].write_bytes(seed)
    last = tmp_path / "last"
    # GCC 12's sanitizer needs mappings to lie where kernels before Linux 6.5 put them.
    fixed = ["setarch", "--addr-no-randomize"] if CAN_FIX_ADDRESSES else []
    command = [*fixed, f"fuzz_{name}", str(CHANGES), last, *files]
    process = subprocess.run(command, stdout=subprocess.PIPE)
    assert process.returncode == 0, f"the input is in {last}"
    assert int(process.stdout) >= 0.7 * len(files)  # Some of ONNX's and TVM's own are unsupported.
