"""Compiling and running composite kernels, from Python and from the command."""

import ctypes
import json
import pickle
import re
import resource
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from descriptions import accumulate, description, op, random, single, tensor

import ferrule

TOTAL, X = random(3, 5), random(3, 5, seed=1)


@pytest.fixture(scope="module")
def kernel():
    return ferrule.compile_kernel(accumulate())


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("FERRULE_CACHE_DIR", str(tmp_path / "cache"))
    (tmp_path / "kernel.info").write_text(json.dumps(accumulate()))
    return tmp_path / "cache"


def check(kernel, total=None, x=X):
    total = TOTAL.copy() if total is None else total
    (product,) = kernel.run([total, x])
    np.testing.assert_array_equal(product, TOTAL * X)
    np.testing.assert_array_equal(total, TOTAL + X)


def read_only(array):
    view = array.view()
    view.flags.writeable = False
    return view


def test_the_signature(kernel):
    assert [(info.name, info.assigned) for info in kernel.inputs] == [("total", True), ("x", False)]
    assert kernel.outputs == [ferrule.TensorInfo("product", np.dtype("float32"), (3, 5))]
    assert (kernel.name, kernel.scratch_bytes) == ("accumulate", 0)


def test_out_is_written_and_returned(kernel):
    out = np.empty_like(X)
    assert kernel.run({"x": X, "total": TOTAL.copy()}, out=[out])[0] is out
    np.testing.assert_array_equal(out, TOTAL * X)


def test_strided_arguments(kernel):
    wide = np.zeros((3, 10), "float32")
    wide[::-1, ::2] = TOTAL
    check(kernel, wide[::-1, ::2], read_only(np.asfortranarray(X)))
    assert not wide[:, 1::2].any()
    check(kernel, np.asfortranarray(TOTAL), X.astype(">f4"))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (lambda t, o: ([t], [o]), "the kernel takes 2 inputs"),
        (lambda t, o: ([t, X.T], [o]), r"'x' has shape \[5, 3\], but the kernel takes \[3, 5\]"),
        (lambda t, o: ([t, X.astype("float64")], [o]), "'x' has type float64"),
        (lambda t, o: ([read_only(t), X], [o]), "'total'.*read-only"),
        (lambda t, o: ([t.view(">f4"), X], [o]), "'total'.*byte order"),
        (lambda t, o: ([t, t], None), "'total' is assigned to, but overlaps input 'x'"),
        (lambda t, o: ([np.ndarray((3, 5), "f4", t, 0, (4, 4)), X], [o]), "elements overlap"),
        (lambda t, o: ([t, X], [t]), "overlaps"),
        (lambda t, o: ([t, o], [o]), "output 'product' overlaps input 'x'"),
        (lambda t, o: ([t, X], [read_only(o)]), "'product'.*read-only"),
        (lambda t, o: ([t, X], [o[::-1]]), "'product' must be compact"),
        (lambda t, o: ([t, X], [o[:2]]), "'product' has shape"),
        (lambda t, o: ([t, X], [o, o]), "gives 1 output, but out has 2"),
        (lambda t, o: ([t, X], o), "out must be a list"),
    ],
)
def test_bad_arguments_are_refused_before_anything_is_written(kernel, arguments, message):
    total, out = TOTAL.copy(), np.zeros_like(X)
    with pytest.raises(ferrule.Error, match=message):
        kernel.run(*arguments(total, out))
    assert (total == TOTAL).all() and not out.any()


def test_inputs_that_are_only_read_may_be_one_array():
    source, _ = single("Mul", [X, X], X)
    np.testing.assert_array_equal(ferrule.compile_kernel(source).run([X, X])[0], X * X)


def test_runs_with_out_touch_no_fresh_pages():
    shape = (1024, 1024)
    x, turned = tensor("x", shape), tensor("turned", shape)
    ops = [op("Transpose", [x], turned, perm=[1, 0]), op("Assign", [x, turned], tensor("y", shape))]
    kernel = ferrule.compile_kernel(description([x], ops), threads=1)
    inputs = [random(*shape)]
    out = kernel.run(inputs)
    before = resource.getrusage(resource.RUSAGE_THREAD).ru_minflt
    for _ in range(10):
        kernel.run(inputs, out)
    assert resource.getrusage(resource.RUSAGE_THREAD).ru_minflt - before < 100


def test_threads_do_not_change_a_sum():
    x = random(700, 1500)
    source, _ = single("ReduceSum", [x], np.zeros(1, "float32"), axis=[])
    sums = {ferrule.compile_kernel(source, threads=n).run([x])[0].item() for n in (1, 2, 5)}
    assert len(sums) == 1
    assert sums.pop() == pytest.approx(x.sum(dtype="float64"), abs=0.1)


def test_threads_share_a_kernel_and_it_pickles(kernel):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(check, [pickle.loads(pickle.dumps(kernel))] * 50))


@pytest.mark.parametrize("name", ["a", 'Fused Add/Mul@v2 "é"\n', "llvm.x", "_init", "7" * 900])
def test_the_function_is_exported_under_any_name(tmp_path, name):
    ferrule.compile_kernel(accumulate(name=name)).save(tmp_path / "kernel.so")
    assert ctypes.CDLL(tmp_path / "kernel.so")[name]
    loaded = ferrule.load(tmp_path / "kernel.so")
    assert isinstance(loaded, ferrule.Kernel) and loaded.name == name
    check(loaded)


@pytest.mark.parametrize("name", ["", "a\0b", "__TVMAPISetLastError", "_lookup_linked_param"])
def test_a_name_that_no_symbol_can_have(name):
    kernel = ferrule.compile_kernel(accumulate(name=name))
    assert kernel.name == name
    check(kernel)


def test_a_kernel_for_another_machine_is_saved_but_not_run(tmp_path):
    kernel = ferrule.compile_kernel(accumulate(), target="aarch64")
    kernel.save(tmp_path / "kernel.so")
    with pytest.raises(ferrule.Error, match="AArch64"):
        check(kernel)


def test_auto_says_when_it_cannot_follow_the_process(recwarn):
    check(ferrule.compile_kernel(accumulate(), target="auto"))
    assert not recwarn
    with pytest.warns(UserWarning, match="'aicore'.*this CPU"):
        check(ferrule.compile_kernel(accumulate() | {"process": "aicore"}, target="auto"))


@pytest.mark.parametrize(
    ("variable", "value", "words"),
    [
        ("OCL_ICD_VENDORS", "/nonexistent", "no CUDA or OpenCL GPU, so auto took this CPU"),
        ("FERRULE_OPENCL_DEVICE", "0", " for opencl in "),
        ("LD_LIBRARY_PATH", "{build}/lib/mock", " for cuda in | no NVRTC "),
    ],
)
def test_auto_takes_the_gpu_that_there_is(cache, cli, build, monkeypatch, variable, value, words):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    monkeypatch.setenv(variable, value.format(build=build))
    (cache.parent / "kernel.info").write_text(json.dumps(accumulate() | {"process": "gpu"}))
    assert re.search(words, cli("compile", "kernel.info", "-o", "kernel.so", "--target=auto"))


def test_a_batch():
    kernels = ferrule.compile_kernels(accumulate(name=name) for name in "abcde")
    assert [kernel.name for kernel in kernels] == list("abcde")
    check(kernels[3])
    with pytest.raises(ferrule.Error, match=r"description 1: .*op_desc"):
        ferrule.compile_kernels([accumulate(), {}, "[]"])


def test_each_choice_can_be_set_within_its_range():
    x = random(70, 300)
    source, _ = single("ReduceSum", [x], x[0], axis=0)
    choices = ferrule.lower_kernel(source, tuning=True)
    listings = set()
    for name, choice in choices.items():
        for value in (choice["min"], choice["max"]):
            attrs = {name: value}
            assert ferrule.lower_kernel(source, attrs=attrs, tuning=True)[name]["value"] == value
            listings.add(ferrule.lower_kernel(source, attrs=attrs))
            (sums,) = ferrule.compile_kernel(source, attrs=attrs).run([x])
            np.testing.assert_allclose(sums, x.sum(0), atol=1e-4)
        with pytest.raises(ferrule.Error, match="must be from"):
            ferrule.compile_kernel(source, attrs={name: choice["max"] + 1})
    assert len(listings) > 1
    with pytest.raises(ferrule.Error, match="no attribute 'tile'"):
        ferrule.compile_kernel(source, attrs={"tile": 4})


def is_cached(cli, *flags):
    return "the cache" in cli("compile", "kernel.info", "-o", "kernel.so", *flags)


def test_the_cache_is_keyed_by_content_and_target(cache, cli):
    source = cache.parent / "kernel.info"
    assert not is_cached(cli)
    source.write_text("\ufeff" + json.dumps(accumulate() | {"id": 7}, sort_keys=True, indent=1))
    assert is_cached(cli)
    check(ferrule.load("kernel.so"))
    assert not is_cached(cli, "--no-cache")
    assert not is_cached(cli, "--target", "x86-64-v2")
    assert not is_cached(cli, "--target", "opencl")
    assert not is_cached(cli, "--target", "opencl", "--tensor-cores")
    source.write_text(json.dumps(accumulate()).replace("Add", "Sub"))
    assert not is_cached(cli)


@pytest.mark.parametrize("damage", [lambda b: b"", lambda b: b[:-9], lambda b: b[:-99] + b"x" * 99])
def test_a_damaged_entry_is_compiled_again(cache, cli, damage):
    ferrule.compile_kernel(accumulate())
    (entry,) = cache.glob("*/*")
    entry.write_bytes(damage(entry.read_bytes()))
    check(ferrule.compile_kernel(accumulate()))
    assert is_cached(cli)


def test_where_the_cache_is(cache, monkeypatch):
    cache.write_text("a file where the folder should be")
    check(ferrule.compile_kernel(accumulate()))
    monkeypatch.setenv("XDG_CACHE_HOME", str(cache.parent / "home"))
    monkeypatch.setenv("FERRULE_CACHE_DIR", "")
    check(ferrule.compile_kernel(accumulate()))
    assert not list(cache.parent.rglob("*.kernel"))
    monkeypatch.delenv("FERRULE_CACHE_DIR")
    ferrule.compile_kernel(accumulate())
    assert len(list(cache.parent.glob("home/ferrule/*/*.kernel"))) == 1


def test_the_oldest_entries_go(cache):
    for number in range(256):
        (cache / f"{number:02x}").mkdir(parents=True)
        for old in range(33):
            (cache / f"{number:02x}" / f"{old}.kernel").touch()
    ferrule.compile_kernel(accumulate())
    (entry,) = (path for path in cache.glob("*/*") if path.stat().st_size > 0)
    assert len(list(entry.parent.iterdir())) == 32


def test_processes_share_the_cache(cache, execute):
    program = "import ferrule; print(ferrule.compile_kernel('kernel.info').name)"
    with ThreadPoolExecutor(4) as pool:
        names = pool.map(lambda _: execute(sys.executable, "-c", program).stdout, range(4))
    assert set(names) == {"accumulate\n"}
    assert len(list(cache.glob("*/*"))) == 1


def test_the_command(cache, cli):
    (cache.parent / "kernel.info").write_text(json.dumps(accumulate() | {"process": "cuda"}))
    summary = cli("compile", "kernel.info", "-o", "kernel.so", "--target=auto", "--dump-ir=ir")
    assert "'cuda'" in summary
    dumped = {path.suffix for path in (cache.parent / "ir").rglob("*.*")}
    assert dumped == {".txt", ".stages", ".loops", ".ll", ".s"}
    np.save("total.npy", np.asfortranarray(TOTAL))
    np.save("x.npy", X)
    for path in ("kernel.info", "kernel.so"):
        cli("run", path, "-i", "total=total.npy", "-i", "x=x.npy", "-o", "out.npz")
        with np.load("out.npz") as archive:
            np.testing.assert_array_equal(archive["product"], TOTAL * X)
            np.testing.assert_array_equal(archive["total"], TOTAL + X)
        assert json.loads(cli("bench", path, "--runs=3", "--json"))["runs"] == 3
        assert "Updated in place\n  total" in cli("inspect", path)
    assert json.loads(cli("inspect", "kernel.info", "--json"))["assigned"] == ["total"]
    assert json.loads(cli("inspect", "kernel.so", "--json"))["format"] == "composite kernel"


def test_the_command_reads_and_writes_complex_numbers(cache, cli):
    z = (X + 1j * TOTAL).astype("complex64")
    (cache.parent / "kernel.info").write_text(json.dumps(single("Neg", [z], z)[0]))
    np.save("z.npy", z.astype(">c8"))
    cli("run", "kernel.info", "-i", "x0=z.npy", "-o", "out.npz")
    with np.load("out.npz") as archive:
        np.testing.assert_array_equal(archive["y"], -z)


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("compile empty.json -o out", "empty.json: invalid JSON: parse error at line 1, column 1"),
        ("compile kernel.info -o out --shape x=3", "--shape does not apply"),
        ("compile kernel.info -o out --attr rows", "NAME=NUMBER"),
        ("compile kernel.info -o out --attr rows=3", "no attribute 'rows'"),
        ("profile kernel.info", "ferrule bench"),
    ],
)
def test_the_command_refuses(cache, cli_error, command, message):
    (cache.parent / "empty.json").touch()
    assert message in cli_error(*command.split())


def test_the_example(root):
    weight, velocity, gradient = (random(256, 1024, seed=seed) for seed in range(3))
    direction = 0.9 * velocity + gradient
    expected = weight - 0.01 * direction
    kernel = ferrule.compile_kernel(root / "examples/kernels/momentum.json")
    (norm,) = kernel.run([weight, velocity, gradient])
    np.testing.assert_allclose([velocity, weight], [direction, expected], atol=1e-6)
    np.testing.assert_allclose(norm, np.linalg.norm(gradient.astype("float64")), rtol=1e-5)


class DLTensor(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_void_p),
        ("device", ctypes.c_int32 * 2),
        ("ndim", ctypes.c_int32),
        ("dtype", ctypes.c_uint8 * 4),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("byte_offset", ctypes.c_uint64),
    )


def extents(*values):
    return (ctypes.c_int64 * len(values))(*values)


@pytest.mark.parametrize(
    ("change", "is_right"),
    [
        ({}, True),
        ({"strides": extents(99, 1)}, True),
        ({"strides": extents(3, 2)}, False),
        ({"shape": extents(1, 4)}, False),
        ({"ndim": 1}, False),
        ({"dtype": (2, 32, 1, 0)}, False),
        ({"device": (2, 0)}, False),
        ({"byte_offset": 8}, False),
    ],
)
def test_another_runtime_can_call_the_packed_function(tmp_path, change, is_right):
    z, y = np.array([[1j, 2, 3]], "complex64"), np.zeros((1, 3), "complex64")
    workspace = np.empty(1024)
    ferrule.compile_kernel(single("Neg", [z], z)[0]).save(tmp_path / "kernel.so")
    library, errors = ctypes.CDLL(tmp_path / "kernel.so"), []
    allocator = ctypes.CFUNCTYPE(ctypes.c_void_p)
    hooks = {
        "__TVMAPISetLastError": ctypes.CFUNCTYPE(None, ctypes.c_char_p)(errors.append),
        "__TVMBackendAllocWorkspace": allocator(lambda: (workspace.ctypes.data + 127) & -128),
        "__TVMBackendFreeWorkspace": ctypes.CFUNCTYPE(ctypes.c_int)(lambda: 0),
    }
    for name, hook in hooks.items():
        ctypes.c_void_p.in_dll(library, name).value = ctypes.cast(hook, ctypes.c_void_p).value

    fields = {"device": (1, 0), "ndim": 2, "dtype": (5, 64, 1, 0), "shape": extents(1, 3)}
    tensors = [DLTensor(z.ctypes.data, **fields), DLTensor(y.ctypes.data, **fields | change)]
    values = (ctypes.c_void_p * 2)(*map(ctypes.addressof, tensors))
    status = library["test"](values, (ctypes.c_int * 2)(7, 7), 2, None, None, None)
    complaint = b"argument 1 of test must be a compact complex64 tensor of shape [1, 3] on the CPU"
    assert (status, errors) == ((0, []) if is_right else (-1, [complaint]))
    np.testing.assert_array_equal(y, -z * is_right)
