"""The commonest mistakes each get a message with the cause and the cure."""

import io
import pickle
import zipfile

import numpy as np
import pytest
import sample_models

import ferrule

POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 1\n"


def checkpoint():
    """What torch.save writes."""
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr("model/data.pkl", pickle.dumps({}, 2))
    return file.getvalue()


FILES = {
    "checkpoint": (checkpoint(), "a PyTorch checkpoint; .* torch.onnx.export"),
    "old checkpoint": (pickle.dumps(0x1950A86A20F9469CFC6C, 2), "a PyTorch checkpoint"),
    "pointer": (POINTER, "a Git LFS pointer; .* `git lfs pull`"),
    "page": (b"<!DOCTYPE html>", "a web page; download the raw file"),
}


@pytest.mark.parametrize("kind", FILES)
def test_another_kind_of_file(cli_error, tmp_path, kind):
    contents, message = FILES[kind]
    path = tmp_path / "model"
    path.write_bytes(contents)
    with pytest.raises(
        ferrule.Error, match=f"{path}: this is not an ONNX or TFLite model but {message}"
    ):
        ferrule.compile(path)
    with pytest.raises(ferrule.Error, match=message if kind == "pointer" else "`ferrule compile`"):
        ferrule.load(path)
    for verb in ("inspect", "bench"):
        assert message.partition(";")[0] in cli_error(verb, path)


@pytest.mark.slow
@pytest.mark.parametrize("zipped", [True, False])
def test_what_pytorch_itself_saves(tmp_path, zipped):
    import torch

    module = torch.nn.Linear(2, 2)
    torch.save(module.state_dict(), tmp_path / "a.pt", _use_new_zipfile_serialization=zipped)
    for source in (tmp_path / "a.pt", module):
        with pytest.raises(ferrule.Error, match=r"torch\.onnx\.export"):
            ferrule.compile(source)


def test_a_pointer_in_place_of_any_other_file(cli_error, tmp_path):
    for name in ("kernel.json", "a.npy"):
        (tmp_path / name).write_bytes(POINTER)
    ferrule.compile(sample_models.difference()).save(tmp_path / "model.so")
    assert "git lfs pull" in cli_error("compile", tmp_path / "kernel.json", "-o", tmp_path / "k.so")
    assert "git lfs pull" in cli_error(
        "bench", tmp_path / "model.so", f"--input=a={tmp_path}/a.npy"
    )


LAST = "; its channels seem to be last, so move them: numpy.moveaxis(x, -1, 1)"
FIRST = "; its channels seem to be first, so move them: numpy.moveaxis(x, 1, -1)"
BATCH = "; add a first axis for the batch"


def identity(shape, dtype="float32"):
    x, y = (sample_models.tensor(name, shape, dtype) for name in "xy")
    return sample_models.model_of([sample_models.helper.make_node("Identity", "x", "y")], [x], [y])


@pytest.mark.parametrize(
    ("taken", "given", "cure"),
    [
        ([1, 3, 4, 5], [1, 4, 5, 3], LAST),
        (["n", 3, "h", "w"], [2, 8, 8, 3], LAST),
        ([1, 4, 5, 3], [1, 3, 4, 5], FIRST),
        (["n", 3, 4, 5], [3, 4, 5], BATCH),
        ([1, 3, 4, 5], [4, 5, 3], BATCH + LAST),
        ([1, 3], [4, 3], "; to run a batch, export the model with its first axis free"),
        ([2, 3, 4, 5], [3, 4, 5], ""),
        ([1, 3, 4, 5], [1, 3, 4, 6], ""),
        ([2, 3], [3, 2], ""),
        ([], [1], ""),
    ],
)
def test_an_input_in_another_layout(taken, given, cure):
    source = identity(taken)
    for attempt in [
        lambda: ferrule.compile(source).run([np.zeros(given, np.float32)]),
        lambda: ferrule.compile(source, shapes={"x": given}),
    ]:
        with pytest.raises(ferrule.Error, match="input 'x'") as error:
            attempt()
        assert str(error.value).endswith(f"takes [{', '.join(map(str, taken))}]{cure}")


@pytest.mark.parametrize(
    ("taken", "given", "cure"),
    [
        ("float32", "float64", '; convert it, as with astype("float32")'),
        ("int64", "int32", '; convert it, as with astype("int64")'),
        ("int8", "float32", "; a quantised input takes round(value / scale) + zero point"),
        ("float32", "uint8", "; convert it, and scale it as the model's training data was"),
        ("int64", "float32", ""),
    ],
)
def test_an_input_of_another_type(taken, given, cure):
    with pytest.raises(ferrule.Error) as error:
        ferrule.compile(identity([2], taken)).run([np.zeros(2, given)])
    assert str(error.value) == f"input 'x' has type {given}, but the model takes {taken}{cure}"


@pytest.mark.parametrize("target", ["native", "c"])
def test_the_command_gives_the_same_cures(cli_error, tmp_path, target):
    (tmp_path / "model.onnx").write_bytes(identity([1, 3, 4, 5]).SerializeToString())
    run = ["run", tmp_path / "model.onnx", "--target", target, "-o", tmp_path / "out.npz"]
    for array, cure in [(np.zeros([1, 3, 4, 5]), "astype"), (np.zeros([1, 4, 5, 3], "f4"), LAST)]:
        np.save(tmp_path / "x.npy", array)
        assert cure in cli_error(*run, f"--input=x={tmp_path}/x.npy")
