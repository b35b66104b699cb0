"""Programs that were written against a release, and files that it saved, still work."""

import json
import pickle
import platform
import shutil

import numpy as np
import pytest
import releases
import sample_models
from embedded import run_on_crt
from onnx_models import assert_close, floats, onnx_runtime
from sample_models import IMAGE, A, B, W

import ferrule

needs_x86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="the files are for x86-64")


@pytest.fixture(params=sorted(releases.RELEASES.iterdir()), ids=lambda folder: folder.name)
def release(request):
    return request.param


def recorded(release, part):
    return json.loads((release / f"{part.__name__}.json").read_text())


@pytest.mark.parametrize("part", [releases.symbols, releases.flags])
def test_no_name_is_gone(release, part):
    now = part()
    for where, names in recorded(release, part).items():
        assert names
        assert set(names) - set(now[where]) == set(), where


def accepts(now, before):
    """Whether every call that the old parameters took means the same with the new."""

    def ordered(parameters):
        return [each.rstrip("=") for each in parameters if each[0] not in ".*"]

    def is_optional(parameters):
        return {each.strip(".="): each[-1] == "=" or each[0] == "*" for each in parameters}

    old, new = is_optional(before), is_optional(now)
    return (
        ordered(now)[: len(ordered(before))] == ordered(before)
        and old.keys() <= new.keys()
        and all(optional or not old.get(name, True) for name, optional in new.items())
    )


@pytest.mark.parametrize(
    ("now", "is_accepted"),
    [
        (["a", "b=", "new=", ".c="], True),
        (["a=", "b=", "c="], True),
        (["b=", "a", ".c="], False),
        (["a", "b", ".c="], False),
        (["a", ".b=", ".c="], False),
        (["a", "b="], False),
        (["a", "b=", ".c=", ".new"], False),
    ],
)
def test_which_changes_of_a_signature_are_breaks(now, is_accepted):
    assert accepts(now, ["a", "b=", ".c="]) == is_accepted


def test_python_takes_every_call_that_it_took(release):
    now, before = releases.signatures(), recorded(release, releases.signatures)
    assert before["ferrule.Model.run"] == ["self", "inputs", ".stream="]
    assert [
        name for name in before if name not in now or not accepts(now[name], before[name])
    ] == []


@needs_x86
@pytest.mark.parametrize("name", ["graph.so", "graph", "opencl.so"])
def test_a_graph(release, name):
    expected = onnx_runtime(sample_models.residual_block(), {"image": IMAGE})
    assert_close(ferrule.load(release / name).run([IMAGE]), expected)


@needs_x86
def test_an_object(release, tmp_path):
    expected = onnx_runtime(sample_models.residual_block(), {"image": IMAGE})
    folder = shutil.copytree(release / "object", tmp_path / "object")
    assert_close(run_on_crt(folder, {"image": IMAGE}), expected)


@needs_x86
@pytest.mark.parametrize("name", ["bytecode.so", "bytecode"])
def test_bytecode(release, name):
    x = floats(5, 32)
    assert_close(ferrule.load(release / name).run({"turns": np.int64(3), "x": x}), [x])
    # The matrix is the identity, so only a limit shows that the loop turns.
    limited = ferrule.load(release / name, limits=ferrule.Limits(max_steps=100))
    with pytest.raises(ferrule.Error, match="max_steps"):
        limited.run({"turns": np.int64(1000), "x": x})


@needs_x86
def test_several_levels(release):
    x = floats(3, 32)
    assert_close(ferrule.load(release / "levels.so").run([x]), [x @ W])


@needs_x86
def test_a_cache_and_its_pickle(release):
    fresh = ferrule.load(release / "cache.so").instance()
    assert_close(fresh.run({"x": B}), [B.sum(axis=1)])
    resumed = pickle.loads((release / "instance.pickle").read_bytes())
    assert_close(resumed.run({"x": B}), [(A + B).sum(axis=1)])


@needs_x86
def test_a_kernel(release, root):
    old, new = ([floats(256, 1024, seed=seed) for seed in range(3)] for _ in range(2))
    expected = ferrule.compile_kernel(root / "examples" / "kernels" / "momentum.json").run(new)
    assert_close([*ferrule.load(release / "kernel.so").run(old), *old], [*expected, *new])


@needs_x86
def test_pickles_that_end_after_their_threads(release):
    def unpickled(kind, name):
        made = kind.__new__(kind)
        made.__setstate__(((release / name).read_bytes(), 1))
        return made

    x = floats(3, 32)
    assert_close(unpickled(ferrule.Model, "levels.so").run([x]), [x @ W])
    assert unpickled(ferrule.Kernel, "kernel.so").device == "cpu"


def test_firmware(release, cli, tmp_path):
    for name, value in {"a": A, "b": B}.items():
        np.save(tmp_path / f"{name}.npy", value)
    given = [f"--input={name}={tmp_path / name}.npy" for name in "ab"]
    shutil.unpack_archive(release / "firmware.zip", tmp_path / "firmware")
    cli("run", tmp_path / "firmware", *given, "-o", tmp_path / "y.npz")
    np.testing.assert_array_equal(np.load(tmp_path / "y.npz")["y"], A - B)
