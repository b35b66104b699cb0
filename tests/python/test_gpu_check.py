"""The bundle of `make gpu-check`, built small for OpenCL. Nothing here depends on a time."""

import importlib.util
import json
import os
import re
import shutil
import sys

import numpy as np
import pytest
from composite_cases import SPEED, load_oracle
from gpu_check import cases
from suite import ROOT

needs_torch = pytest.mark.skipif(
    importlib.util.find_spec("torch") is None, reason="torch is in requirements/models.txt"
)


def build_bundle(execute, folder, *options):
    command = sys.executable, "-m", "bench.gpu_check.build", folder / "built"
    execute(*command, "--target=opencl", "--small", *options, cwd=ROOT)
    return (folder / "built").rename(folder / "moved")


def run_bundle(execute, bundle, *options, status=0):
    """The bundle gets neither the package nor the command."""
    environment = os.environ | {"PYTHONPATH": "", "PATH": os.defpath}
    return execute(sys.executable, bundle, *options, status=status, env=environment).stdout


@pytest.fixture(scope="module")
def bundle(execute, tmp_path_factory):
    return build_bundle(execute, tmp_path_factory.mktemp("bundle"), "--no-torch")


def test_the_bundle_runs_by_itself(execute, bundle):
    report = run_bundle(execute, bundle, "--no-torch", "float16", "huge/free", "streams", "*/relu")
    assert "== float16: 2 of 2 right" in report
    assert "streams/torch: skipped, since there is no PyTorch" in report
    assert re.search(r"== bandwidth: 1 of 1 right; least [\d.]+x, target 0.80x", report)


def test_a_wrong_result_is_reported_and_the_rest_still_runs(execute, bundle, tmp_path):
    copy = shutil.copytree(bundle, tmp_path / "copy")
    case = cases.Case(copy / "cases" / "float16" / "odd.npz")
    case.arrays["0.expected.0"][2, 3] += 1
    cases.save(case.path.with_suffix(""), case.artifact, case.arrays)
    report = run_bundle(execute, copy, "float16", status=1)
    assert re.search(r"FAILED float16/odd: .* 1 wrong elements of 1485; \[2, 3\]", report)
    assert "== float16: 1 of 2 right" in report


def test_tolerances():
    nan, large = np.float32("nan"), np.int64([2**60])
    cases.compare(
        "y", np.float32([1, nan, nan]), np.float32([1.5, nan, 7]), np.array([1, 0, np.inf])
    )
    for actual, expected in [(large, large + 1), (nan, np.float32(1)), (large, large[0])]:
        with pytest.raises(cases.WrongResultError):
            cases.compare("y", np.asarray(actual), np.asarray(expected))


def test_weights_of_few_values_are_squeezed_with_no_loss():
    weights = np.random.default_rng(0).choice(np.float32([-1, -0.25, 0.25, 1]) / 3, 100_000)
    artifact = weights.tobytes() + b"odd"
    squeezed = cases.squeeze(artifact)
    assert len(squeezed) < len(artifact) / 12
    assert cases.unsqueeze(squeezed, len(artifact)) == artifact


@pytest.mark.slow
@needs_torch
def test_every_group_with_its_peer(execute, tmp_path):
    report = run_bundle(execute, build_bundle(execute, tmp_path))
    assert "skipped" not in report
    assert report.count("for eager PyTorch") == 2
    assert ("for torch.compile" in report) == bool(SPEED)


@pytest.mark.slow
@needs_torch
@pytest.mark.parametrize("source", SPEED, ids=lambda path: path.stem)
def test_the_peer_computes_each_description(source):
    import torch
    from gpu_check.torch_kernels import function_of

    oracle = load_oracle()
    description = json.loads(source.read_text())
    before = oracle.make_inputs(description, 0)
    inputs = [torch.tensor(array) for array in before]
    function = torch.compile(function_of(description, "cpu"), fullgraph=True, backend="aot_eager")
    outputs = [output.numpy() for output in function(*inputs)]
    assert oracle.check(description, before, [x.numpy() for x in inputs], outputs) is None
