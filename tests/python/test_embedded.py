"""The C runtime and the standalone runtime, on what the compiler writes for them."""

import ctypes
import json
import os
from concurrent.futures import ThreadPoolExecutor

import embedded
import numpy as np
import onnx
import pytest
import sample_models
from embedded import Micro, MicroError, run_on_crt, run_on_micro
from onnx import helper
from onnx_models import assert_close, assert_same, floats, model_of, onnx_runtime, parse
from sample_models import FOREIGN_TARGET, IMAGE, A, B

import ferrule
from ferrule import tvm


@pytest.fixture
def emit(cli, tmp_path):
    def emit(model, form, *flags, name=None):
        onnx.save(model, tmp_path / "model.onnx")
        output = tmp_path / (name or form)
        cli("compile", tmp_path / "model.onnx", "-o", output, "--emit", form, *flags)
        return output

    return emit


def mobilenet_v2():
    """The whole network, with random weights."""
    nodes, weights = [], {"low": np.float32(0), "high": np.float32(6)}

    def add(operator, *inputs, **attributes):
        nodes.append(helper.make_node(operator, inputs, [f"t{len(nodes)}"], **attributes))
        return nodes[-1].output[0]

    def weight(*shape):
        name = f"w{len(weights)}"
        weights[name] = floats(*shape, seed=len(weights)) * np.float32(np.prod(shape[1:]) ** -0.5)
        return name

    def conv(x, before, after, size=1, stride=1, group=1, clips=True):
        filters, bias = weight(after, before // group, size, size), weight(after)
        y = add("Conv", x, filters, bias, strides=[stride] * 2, pads=[size // 2] * 4, group=group)
        return add("Clip", y, "low", "high") if clips else y

    x, width = conv("image", 3, 32, 3, 2), 32
    stages = [(16, 1, 1), (24, 2, 2), (32, 3, 2), (64, 4, 2), (96, 3, 1), (160, 3, 2), (320, 1, 1)]
    for after, blocks, stride in stages:
        for block in range(blocks):
            wide = width if after == 16 else 6 * width
            y = x if wide == width else conv(x, width, wide)
            y = conv(y, wide, wide, 3, 1 if block else stride, group=wide)
            y = conv(y, wide, after, clips=False)
            x, width = add("Add", x, y) if block else y, after
    x = add("Flatten", add("GlobalAveragePool", conv(x, width, 1280)))
    logits = add("Gemm", x, weight(1000, 1280), weight(1000), transB=1)
    return model_of(nodes, {"image": (1, 3, 224, 224)}, [logits], weights)


def test_mobilenet_gives_the_same_bits_on_all_three_executors(emit):
    model, inputs = mobilenet_v2(), {"image": floats(1, 3, 224, 224)}
    folder = emit(model, "tvm")
    full = ferrule.load(folder, threads=1).run(inputs)
    assert_close(full, onnx_runtime(model, inputs), atol=1e-4)
    for outputs in (run_on_micro(folder, inputs), run_on_crt(emit(model, "object"), inputs)):
        assert outputs[0].tobytes() == full[0].tobytes()


def test_linked_parameters_serve_all_three(emit):
    model, inputs = sample_models.residual_block(), {"image": IMAGE}
    expected = ferrule.compile(model).run(inputs)
    folder, objects = emit(model, "tvm", "--link-params"), emit(model, "object", "--link-params")
    for path in (folder, objects):
        assert tvm.load_param_dict((path / "params.bin").read_bytes()) == {}
    assert_same(ferrule.load(folder).run(inputs), expected)
    assert_same(run_on_micro(folder, inputs), expected)
    assert_same(run_on_micro(folder, inputs, emit(model, "so")), expected)
    assert_same(run_on_crt(objects, inputs), expected)


def test_tensors_of_every_type_and_shape(emit):
    dtypes = ["bool", "int8", "uint16", "int32", "uint64", "float32", "float64"]
    inputs = {f"é {dtype}": A.astype(dtype) for dtype in dtypes}
    inputs |= {"scalar": np.array(3, "int16"), "empty": np.zeros((2, 0), "float32")}
    model = sample_models.identities(inputs)
    assert_same(run_on_micro(emit(model, "tvm"), inputs), inputs.values())
    assert_same(run_on_crt(emit(model, "object"), inputs), inputs.values())


TWO_MODELS = """
#include <ferrule/crt.h>
#include <stdio.h>
#include <stdlib.h>

extern const TVMModule ferrule_one_module, ferrule_a_20b_module;
extern const char ferrule_one_graph[], ferrule_a_20b_graph[];

tvm_crt_error_t TVMPlatformMemoryAllocate(size_t bytes, DLDevice d, void** out) {
  return !(*out = malloc(bytes));
}
tvm_crt_error_t TVMPlatformMemoryFree(void* block, DLDevice d) { return free(block), 0; }

static void show(const char* graph, const TVMModule* module) {
  float values[2] = {1, 2};
  DLTensor x = {values, {kDLCPU, 0}, 1, {kDLFloat, 32, 1}, (int64_t[]){2}};
  TVMGraphExecutor* e;
  if (TVMGraphExecutor_Create(graph, (void*)module, NULL, &e) ||
      TVMGraphExecutor_SetInput(e, "x", &x) || TVMGraphExecutor_Run(e) ||
      TVMGraphExecutor_GetOutput(e, 0, &x)) puts(TVMGetLastError());
  else printf("%g %g\\n", values[0], values[1]);
}

int main(void) {
  show(ferrule_one_graph, &ferrule_one_module);
  show(ferrule_a_20b_graph, &ferrule_a_20b_module);
  show(ferrule_a_20b_graph, TVMSystemLibEntryPoint());
}
"""


def test_two_models_link_into_one_program(emit, execute, tmp_path):
    objects = []
    for name, w in [("one", "10, 20"), ("a b", "300, 400")]:
        model = parse(f"g (float[2] x) => (float[2] y) <float[2] w = {{{w}}}> {{ y = Add(x, w) }}")
        objects.append(emit(model, "object", "--link-params", "--name", name, name=name))
    (tmp_path / "main.c").write_text(TWO_MODELS)
    execute(
        "cc", f"-I{embedded.INCLUDE}", "main.c", *(folder / "kernels.o" for folder in objects),
        embedded.LIBRARIES / "libferrule_crt.a", cwd=tmp_path,
    )  # fmt: skip
    first, second, mixed = execute(tmp_path / "a.out").stdout.splitlines()
    assert (first, second) == ("11 22", "301 402")
    assert "which is not in the library" in mixed


@pytest.mark.parametrize(
    ("target", "machine"), [("aarch64", 183), ("x86-64-v2", 62), ("cortex-m4", 40)]
)
def test_objects_for_other_processors(emit, target, machine):
    flags = ["--target", target, "--link-params"]
    model = sample_models.residual_block()
    data = (emit(model, "object", *flags) / "kernels.o").read_bytes()
    assert (data[16], data[18]) == (1, machine)
    assert data == (emit(model, "object", *flags, name="again") / "kernels.o").read_bytes()


def test_one_kind_of_folder_replaces_another(emit):
    for form, library in [("tvm", "kernels.so"), ("object", "kernels.o"), ("tvm", "kernels.so")]:
        folder = emit(sample_models.difference(), form, name="folder")
        assert {path.name for path in folder.iterdir()} == {library, "graph.json", "params.bin"}


@pytest.mark.parametrize(
    ("model", "flags", "message"),
    [
        ("dense", ["--emit=object"], "fix it with --shape x=<batch>,32"),
        ("repeated_product", ["--emit=object"], "control flow; --emit object is for no other"),
        ("repeated_product", ["--emit=tvm", "--link-params"], "--link-params is for no other"),
        ("difference", ["--emit=object", "--executor=vm"], "is for the graph executor"),
        ("difference", ["--emit=object", "--state=a=y"], "--state does not apply"),
        ("difference", ["--emit=so", "--target=cortex-m4"], "cannot load a shared library"),
    ],
)
def test_what_cannot_be_an_object(cli_error, tmp_path, model, flags, message):
    onnx.save(getattr(sample_models, model)(), tmp_path / "model.onnx")
    assert message in cli_error("compile", tmp_path / "model.onnx", "-o", tmp_path / "out", *flags)
    assert not (tmp_path / "out").exists()


def test_micro_refuses_libraries_that_would_kill_the_process(emit, execute, tmp_path):
    folder = emit(sample_models.difference(), "tvm")
    whole = (folder / "kernels.so").read_bytes()
    foreign = emit(sample_models.difference(), "so", "--target", FOREIGN_TARGET)
    (tmp_path / "needy.c").write_text("int absent(void); int f(void) { return absent(); }")
    execute("cc", "-shared", "-fPIC", "needy.c", "-o", "needy.so", cwd=tmp_path)
    needy = (tmp_path / "needy.so").read_bytes()
    for data, message in [
        (b"", "the file is empty"),
        (b"{}", "it is not a compiled model"),
        (whole[:-9], "cut short"),
        (whole[:2000] + bytes([whole[2000] ^ 1]) + whole[2001:], "checksum does not match"),
        (foreign.read_bytes(), "it was compiled for"),
        (needy[:5000], "cut short"),
        (needy, "undefined symbol: absent"),
    ]:
        (tmp_path / "bad.so").write_bytes(data)
        with pytest.raises(MicroError, match=rf"bad\.so: [^/]*{message}"):
            Micro(folder, tmp_path / "bad.so")
    os.mkfifo(tmp_path / "pipe")
    for name, message in [("absent", "No such file"), ("pipe", "not a file"), ("", "not a file")]:
        with pytest.raises(MicroError, match=message):
            Micro(folder, tmp_path / name)


@pytest.mark.parametrize("function", ["getpid", "__TVMAPISetLastError"])
def test_micro_calls_only_the_librarys_own_code(emit, function):
    folder = emit(sample_models.difference(), "tvm")
    graph = json.loads((folder / "graph.json").read_text())
    graph["nodes"][2]["attrs"]["func_name"] = function
    (folder / "graph.json").write_text(json.dumps(graph))
    with pytest.raises(MicroError, match=f"calls '{function}', which is not in the library"):
        Micro(folder)


def test_micro_reports_failures_and_runs_again(emit, capfd):
    total, x = np.zeros(2, "float32"), np.int64([1, 2])
    with Micro(emit(sample_models.running_total([2]), "tvm")) as model:
        with pytest.raises(MicroError, match="/lookup"):
            model.run({"total": total, "x": x * 100})
        assert "/lookup" in capfd.readouterr().err
        with pytest.raises(MicroError, match=r"'x' should be a compact int64 \[2\]"):
            model.run({"x": total})
        for index in (-1, 3):
            with pytest.raises(MicroError, match="no such input"):
                embedded.set_input(model.executor, index, embedded.view(x))
        assert model.run({"x": x})[0].tolist() == [1, 2]


def test_micro_keeps_its_code_when_the_file_is_written_over(emit):
    folder = emit(sample_models.difference(), "tvm")
    model = sample_models.difference()
    model.graph.node[0].op_type = "Add"
    other = emit(model, "tvm", name="other")
    descriptors = len(os.listdir("/proc/self/fd"))  # noqa: PTH208
    with Micro(folder) as first:
        for file in other.iterdir():
            (folder / file.name).write_bytes(file.read_bytes())
        assert_same(run_on_micro(folder, {"a": A, "b": B}), [A + B])
        assert_same(first.run({"a": A, "b": B}), [A - B])
    assert len(os.listdir("/proc/self/fd")) == descriptors  # noqa: PTH208


def test_micro_runs_on_several_threads_beside_the_full_runtime(emit):
    folder = emit(sample_models.residual_block(), "tvm")
    full = ferrule.load(folder)

    def check(scale):
        inputs = {"image": IMAGE * np.float32(scale)}
        with Micro(folder) as model:
            for _ in range(50):
                assert_same(model.run(inputs), full.run(inputs))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(check, range(4)))


def test_micro_converts_every_float16():
    widen, narrow = embedded.MICRO["__gnu_h2f_ieee"], embedded.MICRO["__gnu_f2h_ieee"]
    widen.argtypes, widen.restype = [ctypes.c_uint16], ctypes.c_float
    narrow.argtypes, narrow.restype = [ctypes.c_float], ctypes.c_uint16
    bits = np.arange(2**16, dtype=np.uint16)
    with np.errstate(all="ignore"):
        exact = bits.view(np.float16).astype(np.float32)
        np.testing.assert_array_equal([widen(b) for b in bits.tolist()], exact)
        ties = np.append((exact[:-1] + exact[1:]) / 2, np.float32([65520, 1e9, 1e-20]))
        values = np.concatenate([exact, ties, np.nextafter(ties, 0), np.nextafter(ties, ties * 2)])
        narrowed = np.uint16([narrow(value) for value in values.tolist()]).view(np.float16)
        np.testing.assert_array_equal(narrowed, values.astype(np.float16))


def test_micro_needs_only_the_c_library(execute):
    symbols = execute("nm", "-D", "--undefined-only", embedded.LIBRARIES / "libferrule_micro.so")
    assert "malloc" in symbols.stdout
    assert not any(mark in symbols.stdout for mark in ("GLIBCXX", "CXXABI", "_Unwind"))
