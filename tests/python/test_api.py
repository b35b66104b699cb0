"""The Python package: compiling, saving, loading and running."""

import copy
import gc
import multiprocessing
import pickle
import re
import sys
import textwrap
import tomllib
import types
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest
import sample_models
from numpy.testing import assert_array_equal
from sample_models import FOREIGN_TARGET, IMAGE, A, B

import ferrule


@pytest.fixture(scope="module")
def model():
    return ferrule.compile(sample_models.difference())


@pytest.fixture(scope="module")
def block():
    return ferrule.compile(sample_models.residual_block(), threads=2)


@pytest.fixture
def python(execute):
    return lambda code, *arguments: execute(sys.executable, "-c", textwrap.dedent(code), *arguments)


class OnlyDLPack:
    def __init__(self, array):
        self.array = array

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()


def read_only(array):
    array = array.copy()
    array.flags.writeable = False
    return array


def field_of_records(array):
    records = np.zeros(array.shape, [("flag", "u1"), ("value", array.dtype)])
    records["value"] = array
    return records["value"]


LAYOUTS = {
    "fortran": np.asfortranarray,
    "reversed": lambda a: a[::-1, ::-1].copy()[::-1, ::-1],
    "sliced": lambda a: a.repeat(2, axis=1)[:, ::2],
    "unaligned": lambda a: np.frombuffer(b"\0" + a.tobytes(), a.dtype, offset=1).reshape(a.shape),
    "big-endian": lambda a: a.astype(a.dtype.newbyteorder(">")),
    "field of records": field_of_records,
    "read-only": read_only,
    "dlpack": OnlyDLPack,
    "strided dlpack": lambda a: OnlyDLPack(np.asfortranarray(a)),
}


def test_the_version_is_the_projects(root):
    project = tomllib.loads((root / "pyproject.toml").read_text())["project"]
    assert ferrule.__version__ == project["version"]


def test_every_kind_of_source_compiles(tmp_path):
    proto, path = sample_models.difference(), tmp_path / "modèle 1.onnx"
    onnx.save(proto, path)
    data = path.read_bytes()
    for source in [proto, path, str(path), data, bytearray(data), memoryview(data)]:
        assert_array_equal(ferrule.compile(source).run([A, B]), [A - B])


def test_inputs_go_by_name_or_in_order(model):
    by_name = {"b": B, "a": A}
    for inputs in [by_name, types.MappingProxyType(by_name), [A, B], (A, B)]:
        outputs = model.run(inputs)
        assert type(outputs) is list
        assert_array_equal(outputs, [A - B], strict=True)


def test_the_signature(model):
    float32 = np.dtype("float32")
    assert model.inputs == [ferrule.TensorInfo(name, float32, (2, 3)) for name in "ab"]
    assert model.outputs == [ferrule.TensorInfo("y", float32, (2, 3))]
    assert "(a: float32[2, 3], b: float32[2, 3]) -> (y: float32[2, 3])" in repr(model)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_any_layout_is_an_input_or_a_constant(model, layout):
    b = LAYOUTS[layout](B)
    assert_array_equal(model.run([A, b]), [A - B])
    folded = ferrule.compile(sample_models.difference(), constants={"b": b})
    assert [info.name for info in folded.inputs] == ["a"]
    assert_array_equal(folded.run([A]), [A - B])


def test_a_broadcast_input(model):
    assert_array_equal(model.run([A, np.broadcast_to(np.float32(1), (2, 3))]), [A - 1])


def test_numpy_scalars():
    source, three, one = sample_models.difference(shape=()), np.float32(3), np.float32(1)
    for result in [
        *ferrule.compile(source).run([three, np.array(one)]),
        *ferrule.compile(source, constants={"b": one}).run([three]),
    ]:
        assert_array_equal(result, np.array(2, np.float32), strict=True)


def test_every_element_type_and_empty_arrays():
    arrays = {np.dtype(code).name: A.astype(code) for code in "?bhilBHILfd"}
    arrays["empty"] = np.zeros((0, 3), np.float32)
    model = ferrule.compile(sample_models.identities(arrays))
    for info, result, array in zip(model.outputs, model.run(arrays), arrays.values(), strict=True):
        assert info.dtype == array.dtype
        assert_array_equal(result, array, strict=True)
        assert not np.shares_memory(result, array)


def test_names_are_any_text():
    names = ('a="1"', "入力/b\\\n", "<y>")
    model = ferrule.compile(sample_models.difference(names=names))
    assert tuple(info.name for info in model.inputs + model.outputs) == names
    assert_array_equal(model.run({names[0]: A, names[1]: B}), [A - B])


def test_shapes_fix_free_dimensions():
    source = sample_models.difference(shape=("batch", 3))
    model = ferrule.compile(source, shapes={"a": np.array([2, 3]), "b": (np.int32(2), 3)})
    assert_array_equal(model.run([A, B]), [A - B])
    with pytest.raises(ferrule.Error, match="batch"):
        ferrule.compile(source, executor="graph")


def test_results_belong_to_the_caller():
    model = ferrule.compile(sample_models.difference())
    (first,), (second,) = model.run([A, B]), model.run([B, A])
    del model
    gc.collect()
    second += 1
    assert_array_equal(first, A - B)
    assert_array_equal(second, B - A + 1)


def test_saving_and_loading(model, tmp_path):
    first, second = tmp_path / "first \udcff.so", tmp_path / "second.so"
    model.save(first)
    loaded = ferrule.load(str(first), threads=1)
    first.unlink()
    loaded.save(second)
    assert_array_equal(ferrule.load(second).run([A, B]), [A - B])


def test_a_model_for_the_cpu_warns_of_a_gpu_that_it_will_not_use(model, tmp_path):
    model.save(tmp_path / "model.so")
    on_cpu = pickle.loads(pickle.dumps(ferrule.load(tmp_path / "model.so", device="cpu")))
    assert_array_equal(on_cpu.run([A, B]), [A - B])
    with pytest.warns(UserWarning, match="runs on the CPU, not on cuda; compile it with a GPU"):
        ferrule.load(tmp_path / "model.so", device="cuda")
    with pytest.raises(ferrule.Error, match="must be 'cpu', 'cuda' or 'opencl', not 'gpu'"):
        ferrule.load(tmp_path / "model.so", device="gpu")


def test_loading_a_rebuilt_path_gives_the_new_code(model, tmp_path):
    path = tmp_path / "model.so"
    model.save(path)
    old = ferrule.load(path)
    ferrule.compile(sample_models.difference(), constants={"a": B}).save(path)
    assert_array_equal(ferrule.load(path).run([A]), [B - A])
    assert_array_equal(old.run([A, B]), [A - B])


def test_pickling(model):
    pickled = pickle.dumps(model)
    assert b"_runtime" not in pickled
    for twin in [pickle.loads(pickled), copy.deepcopy(model)]:
        assert_array_equal(twin.run([A, B]), [A - B])
    assert pickle.loads(pickle.dumps(model.inputs)) == model.inputs
    assert type(pickle.loads(pickle.dumps(ferrule.Error("message")))) is ferrule.Error


def test_a_model_for_another_machine_is_saved_but_not_run(tmp_path):
    model = ferrule.compile(sample_models.difference(), target=FOREIGN_TARGET)
    model = pickle.loads(pickle.dumps(model))
    assert [(info.name, info.shape) for info in model.outputs] == [("y", (2, 3))]
    model.save(tmp_path / "foreign.so")
    with pytest.raises(ferrule.Error, match=r"compiled for .*, but this CPU is"):
        model.run([A, B])
    with pytest.raises(ferrule.Error, match=r"compiled for .*, but this CPU is"):
        ferrule.load(tmp_path / "foreign.so")


def test_many_threads_share_a_model(block):
    inputs = [[IMAGE * scale] for scale in range(200)]
    with ThreadPoolExecutor(8) as pool:
        assert_array_equal(list(pool.map(block.run, inputs)), list(map(block.run, inputs)))


def test_threads_compile_at_once():
    def subtract(value):
        source = sample_models.difference()
        return ferrule.compile(source, constants={"b": B * value}).run([A])[0]

    with ThreadPoolExecutor(4) as pool:
        assert_array_equal(list(pool.map(subtract, range(8))), [A - B * i for i in range(8)])


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_a_model_runs_in_another_process(block, method):
    expected = block.run([IMAGE])
    with multiprocessing.get_context(method).Pool(1) as pool:
        result = pool.apply_async(block.run, [[IMAGE]]).get(timeout=120)
    assert_array_equal(result, expected)


def test_running_releases_the_gil_and_daemon_threads_end_quietly(block, python, tmp_path):
    """No thread is ever preempted here, so the main one gets to end only if `run` lets it."""
    block.save(tmp_path / "block.so")
    process = python(
        """
        import sys, threading, time, numpy, ferrule
        model = ferrule.load(sys.argv[1])
        image = numpy.zeros(model.inputs[0].shape, "float32")
        def serve():
            deadline = time.monotonic() + 60
            while time.monotonic() < deadline:
                model.run([image])
            print("the GIL was never released")
        sys.setswitchinterval(1000)
        threading.Thread(target=serve, daemon=True).start()
        time.sleep(0.05)
        """,
        tmp_path / "block.so",
    )
    assert process.stdout + process.stderr == ""


def test_a_signal_abandons_compiling(python):
    """The source is unsupported, so only an early check gives KeyboardInterrupt and not Error."""
    code = """
        import _thread, functools, operator, signal, sys, ferrule
        from ferrule import _compiler
        # A shell's background job starts with the signal ignored.
        signal.signal(signal.SIGINT, signal.default_int_handler)
        compile = functools.partial(
            _compiler.compile, bytes.fromhex(sys.argv[1]), "native", None, None, "auto", None)
        try:
            # No bytecode runs between the two calls, so the interpreter cannot raise there.
            list(map(operator.call, [_thread.interrupt_main, compile]))
        except KeyboardInterrupt as interrupt:
            print("interrupted after", interrupt.__context__)
        """
    source = sample_models.unsupported().SerializeToString()
    assert python(code, source.hex()).stdout == "interrupted after None\n"


def test_running_maps_no_compiler(model, python, tmp_path):
    model.save(tmp_path / "model.so")
    code = """
        import sys, numpy, ferrule
        ferrule.load(sys.argv[1]).run([numpy.ones((2, 3), "float32")] * 2)
        print(open("/proc/self/maps").read())
        """
    maps = python(code, tmp_path / "model.so").stdout
    assert "libferrule_runtime" in maps
    assert not re.search("LLVM|protobuf|libferrule_compiler", maps)


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ({"a": A}, "'b'"),
        ({}, "input"),
        ({"a": A, "b": B, "c": B}, "'c'"),
        ({"a": A, "b\0": B}, "NUL"),
        ({"a": A, "\ud800": B}, "Unicode"),
        ({"a": A, 1: B}, "name must be a string, not int"),
        ([A], "takes 2 inputs, not 1"),
        ([A, B, B], "takes 2 inputs, not 3"),
        ([A, B, None], "takes 2 inputs, not 3"),
        ([A, B.T], r"'b'.*\[3, 2\].*\[2, 3\]"),
        ([A, B.astype("float64")], "'b'.*float64.*float32"),
        ([A, B.astype("float16")], "'b'.*float16.*float32"),
        ([A, B.astype("complex64")], "'b'"),
        ([A, B.astype(object)], "'b' has type object"),
        ([A, B.astype(str)], "'b' has type <U"),
        ([A, B.tolist()], "'b' must be a NumPy array.*not list"),
        ([A, None], "'b' must be a NumPy array.*not NoneType"),
        (A, "a dict or a list.*not ndarray"),
        (None, "a dict or a list"),
        ("ab", "a dict or a list"),
    ],
)
def test_bad_inputs(model, inputs, message):
    with pytest.raises(ferrule.Error, match=message):
        model.run(inputs)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"source": None}, "a path, bytes or an onnx.ModelProto, not NoneType"),
        ({"source": onnx.GraphProto()}, "not GraphProto"),
        ({"source": b""}, "ONNX|empty"),
        ({"source": b"\xff" * 64}, "ONNX"),
        ({"source": "absent \udcff.onnx"}, r"absent \\xff.onnx"),
        ({"source": "model\0.onnx"}, "NUL"),
        ({"source": sample_models.unsupported()}, "(?s)Frobnicate.*Twiddle"),
        ({"target": "z80"}, "z80"),
        ({"target": None}, "target must be a string"),
        ({"executor": "fast"}, "'auto', 'graph' or 'vm', not 'fast'"),
        ({"threads": 0}, "threads must be a positive integer or None, not 0"),
        ({"threads": 1.5}, "threads"),
        ({"threads": True}, "threads"),
        ({"threads": 2**70}, "threads"),
        ({"threads": 2**31 - 1}, "threads"),
        ({"shapes": [(2, 3)]}, "shapes must be a dict"),
        ({"shapes": {"c": (2, 3)}}, "'c'"),
        ({"shapes": {"a": (2, -3)}}, r"input 'a'.*negative"),
        ({"shapes": {"a": "23"}}, "input 'a'"),
        ({"shapes": {"a": 6}}, "input 'a'"),
        ({"shapes": {"a": (2.0, 3)}}, "input 'a'"),
        ({"constants": {"c": B}}, "'c'"),
        ({"constants": {"b": B.T}}, "'b'"),
        ({"constants": {"b": B.astype("int32")}}, "'b'"),
        ({"constants": {"b": 1.0}}, "constant 'b' must be a NumPy array"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(ferrule.Error, match=message):
        ferrule.compile(**{"source": sample_models.difference(), **options})


def test_bad_files(model, tmp_path):
    model.save(tmp_path / "whole.so")
    (tmp_path / "cut.so").write_bytes((tmp_path / "whole.so").read_bytes()[:-1])
    onnx.save(sample_models.difference(), tmp_path / "source.onnx")
    for name in ["cut.so", "source.onnx", "absent.so"]:
        with pytest.raises(ferrule.Error, match=name):
            ferrule.load(tmp_path / name)
    with pytest.raises(ferrule.Error, match="absent"):
        model.save(tmp_path / "absent" / "model.so")
    for use in [ferrule.load, model.save]:
        with pytest.raises(ferrule.Error, match="path must be a string"):
            use(None)
