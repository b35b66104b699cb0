"""The sound files that each fuzzer in tests/fuzz starts from.

A fuzzer's function takes a scratch folder, and gives all of its seeds or a sample of that many.
"""

import io
import json
import random
import struct
import subprocess
import warnings
from pathlib import Path

import composite_op_cases
import numpy as np
import onnx
import random_descriptions
import random_models
import random_programs
import sample_models
import tflite_cases
import tflite_models
from descriptions import single
from onnx.backend.test.loader import load_model_tests
from suite import SHARED
from tvm_files import c_array, module_blob, string, vector, word

MAX_BYTES = 32768
SEEDS = {}


def seeds(function):
    def small(folder, count=None):
        def pick(items):
            return random.Random(0).sample(items, min(count or len(items), len(items)))

        return [seed for seed in function(folder, pick) if len(seed) <= MAX_BYTES]

    SEEDS[function.__name__.removeprefix("for_")] = small


def run(*command):
    subprocess.run(list(map(str, command)), check=True, stdout=subprocess.DEVNULL)


def compiled(folder):
    """Folders that hold a model in every form: our own, and TVM's if they are at hand."""
    for name in ("difference", "residual_block", "growing_cache", "repeated_product", "containers"):
        model, source = folder / name, folder / f"{name}.onnx"
        if not model.exists():
            source.write_bytes(getattr(sample_models, name)().SerializeToString())
            run("ferrule", "compile", source, "-o", model, "--emit", "tvm")
            run("ferrule", "compile", source, "-o", model / "artifact.so")
        yield model
    yield from sorted(SHARED.glob("tvm/fixtures*/*"))


def contents(folder, *names):
    paths = [model / name for model in compiled(folder) for name in names]
    return [path.read_bytes() for path in paths if path.exists()]


@seeds
def for_graph(folder, _):
    return contents(folder, "graph.json")


@seeds
def for_params(folder, _):
    return contents(folder, "params.bin", "consts.bin")


@seeds
def for_bytecode(folder, _):
    return contents(folder, "code.ro")


@seeds
def for_embedded(folder, _):
    for model in compiled(folder):
        if (model / "graph.json").exists() and (model / "params.bin").exists():
            yield (model / "graph.json").read_bytes() + b"\0" + (model / "params.bin").read_bytes()


@seeds
def for_bundle(folder, _):
    yield from contents(folder, "artifact.so", "mblob.bin", "bundle.so")
    graph, code = contents(folder, "graph.json")[0], contents(folder, "code.ro")[0]
    for blob in (module_blob(graph), module_blob(code=code)):
        (folder / "blob.c").write_text(c_array("__tvm_dev_mblob", blob))
        small = ["-s", "-nostdlib", "-Wl,-z,noseparate-code,-z,norelro"]
        run("cc", "-shared", *small, folder / "blob.c", "-o", folder / "bundle.so")
        yield from (blob, (folder / "bundle.so").read_bytes())


@seeds
def for_sections(folder, _):
    for artifact in contents(folder, "artifact.so"):
        text = artifact[artifact.index(b'{"name"') :].decode(errors="replace")
        yield json.dumps(json.JSONDecoder().raw_decode(text)[0]).encode()
    entry = string("kernel") + struct.pack("<III", 64, 2, 1)
    yield (
        struct.pack("<i", 4)
        + string("code\0")
        + word(0) * 2
        + vector([string("a")])
        + vector([entry])
    )
    yield b"\2\0first\0second\0\0"


@seeds
def for_manifest(folder, _):
    for source in [*compiled(folder)][:2]:
        output = folder / "firmware"
        run("ferrule", "compile", f"{source}.onnx", "-o", output, "--emit", "c", "--name", "m")
        yield (output / "m.json").read_bytes()


@seeds
def for_object(folder, _):
    (folder / "user.cpp").write_text(
        "extern int table[]; inline int twice(int x) { return 2 * x; } static int count;\n"
        'extern "C" int pick(int i) { return twice(table[i]) + ++count; }\n'
    )
    for flags in (["-O0"], ["-O2", "-ffunction-sections", "-fdata-sections"]):
        run("c++", "-c", "-fPIC", *flags, folder / "user.cpp", "-o", folder / "user.o")
        yield (folder / "user.o").read_bytes()


@seeds
def for_npy(_folder, _):
    for dtype in ("?", "<i2", ">f4", ">c8", "<u8"):
        for shape, order, version in [((), "C", 1), ((2, 3), "F", 2), ((1, 0, 2), "C", 3)]:
            file = io.BytesIO()
            np.lib.format.write_array(file, np.ones(shape, dtype, order), (version, 0))
            yield file.getvalue()


def with_weights(model, test):
    """The model with all its tensors but the first as initializers, so that importers see them."""
    for position, value in list(enumerate(model.graph.input))[1:]:
        if value.type.HasField("tensor_type"):
            tensor = onnx.load_tensor(Path(test.model_dir, f"test_data_set_0/input_{position}.pb"))
            tensor.name = value.name
            model.graph.initializer.append(tensor)
    return model


@seeds
def for_onnx(_folder, pick):
    for test in pick(sorted(load_model_tests(kind="node"), key=lambda test: test.name)):
        model = onnx.load(Path(test.model_dir, "model.onnx"))
        yield model.SerializeToString()
        yield with_weights(model, test).SerializeToString()
    for offset in (0, 8, 1792):
        model = sample_models.residual_block()
        for tensor in model.graph.initializer:
            onnx.external_data_helper.set_external_data(tensor, "data", offset, 2304)
            tensor.ClearField("raw_data")
        yield model.SerializeToString()
    for seed in pick(range(100))[::2]:
        yield random_programs.Program(seed).model.SerializeToString()
        with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
            yield random_models.RandomModel(seed).model.SerializeToString()


@seeds
def for_tflite(_folder, pick):
    for case, name, dtype in (each.values for each in pick(tflite_cases.CASES)):
        builder = tflite_models.Builder(0, dtype)
        yield builder.serialize(case(builder, name))
    yield tflite_models.with_misaligned_zero_point(tflite_models.classifier().serialize(), 1)


@seeds
def for_composite(_folder, pick):
    for name, operands, expected, attributes in pick(composite_op_cases.CASES):
        yield json.dumps(single(name, operands, expected, **attributes)[0]).encode()
    for seed in pick(range(50)):
        yield json.dumps(random_descriptions.Writer(seed, 1, 1000).description()).encode()
    yield from (path.read_bytes() for path in pick(sorted(SHARED.glob("composite/cases/*"))))
