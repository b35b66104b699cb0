"""A short, seeded run of each fuzzer. `make fuzz` is the long one."""

import subprocess

import pytest
from fuzz_seeds import SEEDS
from suite import EVERYTHING, ROOT

CHANGES = 30_000 if EVERYTHING else 3000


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
    process = subprocess.run([f"fuzz_{name}", str(CHANGES), last, *files])
    assert process.returncode == 0, f"the input is in {last}"
