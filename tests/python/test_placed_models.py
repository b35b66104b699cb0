"""Models that span the CPU and a GPU, run through OpenCL and compared with ONNX Runtime."""

import json
import random

import numpy as np
import onnx
import pytest
from c_backend import c_backend
from onnx_models import all_nodes, assert_agrees, assert_close, f32, floats, i64, onnx_runtime
from random_programs import Program
from split_models import BRANCH, CACHE, LOOP, SEQUENCE, TOP, layers
from suite import EVERYTHING

import ferrule
from ferrule import tvm
from ferrule.external import Claim

X = floats(8, 32)
SPLIT = {"active": "cpu"}


def agrees(model, *runs, **options):
    assert_agrees(model, *runs, target="opencl", **options)


def placements(*others):
    """The first is in every test run, and the rest only in the long one."""
    marks = [()] + [pytest.mark.slow] * (len(others) - 1)
    cases = [
        pytest.param(it, marks=mark, id=str(it)) for it, mark in zip(others, marks, strict=True)
    ]
    return pytest.mark.parametrize("placement", cases)


@pytest.mark.parametrize("executor", ["graph", "vm"])
@placements(SPLIT, {"*": "cpu", "again": "gpu"}, {"product": "cpu"}, {"y": "cpu"})
def test_a_split_model(executor, placement):
    agrees(layers(), [X], [-X], executor=executor, placement=placement)


def test_free_sizes():
    agrees(layers("n"), *([floats(n, 32)] for n in (1, 0, 19)), placement=SPLIT)


@pytest.mark.parametrize("executor", ["graph", "vm"])
def test_a_sort_between_kernels(executor):
    agrees(TOP, [floats(4, 50)], executor=executor)


@placements({"step": "cpu"}, {}, {"kept": "cpu"}, {"y": "cpu"}, {"*": "cpu", "after": "gpu"})
def test_a_loop(placement):
    agrees(LOOP, [floats(3, 8), f32(9)], [floats(1, 8), f32(-9)], placement=placement)


@placements({"b": "cpu"}, {}, {"a": "cpu"}, {"y": "cpu"})
def test_a_branch(placement):
    agrees(BRANCH, *([np.array(c), floats(3, 8)] for c in (True, False)), placement=placement)


@placements({}, {"a": "cpu"}, {"y": "cpu"})
def test_a_sequence(placement):
    runs = [[floats(2), floats(5)], floats(3), i64(1)], [[], floats(4), i64(-1)]
    agrees(SEQUENCE, *runs, placement=placement)


@placements({}, {"key": "cpu"}, {"present": "cpu"})
def test_a_growing_cache(placement):
    model = ferrule.compile(CACHE, "opencl", state={"past": "present"}, placement=placement)
    instance, past = model.instance(), floats(1, 0, 8)
    for step, length in enumerate([3, 1, 1, 1, 9, 1]):
        x = floats(1, length, 8, seed=step)
        expected = onnx_runtime(CACHE, {"x": x, "past": past})
        assert_close(model.run([x, past]), expected)
        assert_close([*instance.run([x]), instance.get_state()["past"]], expected)
        past = expected[1]


@pytest.mark.parametrize("rows", [8, "n"])
def test_a_back_end_runs_on_the_host(rows):
    regions = []
    agrees(layers(rows), [X], backends=[c_backend([Claim(["Add"])], regions=regions)])
    assert len(regions) == 1


@pytest.mark.parametrize("seed", range(12) if EVERYTHING else [0])
def test_a_random_program_with_random_nodes_on_the_cpu(seed):
    model, choice = Program(seed).model, random.Random(seed)
    for node in all_nodes(model.graph):
        node.name = f"{choice.choice(['host', 'device', 'device'])}/{node.output[0]}"
    runs = [(floats(n, 3, seed=seed), floats(2, 3), i64(m)) for n, m in [(1, 1), (5, 2)]]
    agrees(model, *runs, placement={"host/*": "cpu"})


@pytest.mark.parametrize("options", [[], ["--link-params"], ["--executor=vm"]], ids=str)
def test_a_folder_for_tvm(cli, tmp_path, options):
    onnx.save(layers(), tmp_path / "m.onnx")
    flags = "--emit=tvm", "--target=opencl", "--place=active=cpu", *options
    cli("compile", tmp_path / "m.onnx", "-o", tmp_path / "folder", *flags)
    assert_close(ferrule.load(tmp_path / "folder").run([X]), onnx_runtime(layers(), {"x": X}))


def test_tvms_parts():
    graph, lib, params = tvm.build(layers(), "opencl", placement=SPLIT)
    module = tvm.create(graph, lib, [tvm.cpu(), tvm.opencl()])
    module.run(x=X, **params)
    assert_close([module.get_output(0).numpy()], onnx_runtime(layers(), {"x": X}))


def test_the_commands_compile_a_source_for_the_gpu(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    onnx.save(layers(), "m.onnx")
    np.save("x.npy", X)
    model = "m.onnx", "--target=opencl", "--place=active=cpu"
    cli("run", *model, "-i", "x=x.npy", "-o", "out.npz")
    with np.load("out.npz") as archive:
        assert_close([archive["y"]], onnx_runtime(layers(), {"x": X}))
    assert json.loads(cli("bench", *model, "--runs=2", "--json"))["runs"] == 2
    calls = json.loads(cli("profile", *model, "--runs=2", "--json"))["calls"]
    assert [call["device"] for call in calls] == ["opencl", "copy", "cpu", "copy", "opencl"]
    assert [call["bound"] is None for call in calls] == [True, True, False, True, True]
