"""Arrays on a GPU, into and out of models and kernels that run through OpenCL."""

import concurrent.futures
import json
import multiprocessing
import os
import pickle
import re
import sys

import embedded
import numpy as np
import pytest
from descriptions import accumulate
from onnx_models import assert_close, assert_same, floats, parse

import ferrule
from ferrule import tvm

X = floats(4, 6)


def doubling(rows=4):
    return parse(f"g (float[{rows}, 6] x) => (float[{rows}, 6] y) {{ y = Add(x, x) }}")


def upload(array):
    return ferrule.to_gpu(array, "opencl")


class Foreign:
    """An array of another library, of which Ferrule sees only DLPack."""

    def __init__(self, array):
        self.array = upload(array)

    def __dlpack__(self, stream=None):
        return self.array.__dlpack__(stream=stream)

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()


@pytest.fixture(scope="module", params=[4, "n"], ids=["graph", "vm"])
def model(request):
    return ferrule.compile(doubling(request.param), target="opencl")


@pytest.fixture(scope="module")
def kernel():
    return ferrule.compile_kernel(accumulate(X.shape), target="opencl")


@pytest.mark.parametrize("source", [X, X.T, X > 0, np.float16(2), X[:0]], ids=range(5))
def test_an_array_goes_to_the_gpu_and_back(source):
    array = upload(source)
    assert (array.shape, array.dtype) == (source.shape, source.dtype)
    assert_same([array.numpy(), upload(array).numpy()], [np.asarray(source)] * 2)


def test_an_array_reaches_the_host_only_when_asked():
    array = upload(X)
    assert re.fullmatch(r"<ferrule.GpuArray float32\[4, 6\] on opencl:\d+>", repr(array))
    assert_same([np.from_dlpack(array, device="cpu")], [X])
    with pytest.raises(BufferError):
        np.from_dlpack(array, device="cpu", copy=False)
    with pytest.raises(ferrule.Error, match=r"copy it to the host with numpy\(\)"):
        np.asarray(array)
    with pytest.raises(ferrule.Error, match="but the model runs on the CPU"):
        ferrule.compile(doubling()).run([array])
    with pytest.raises(ferrule.Error, match=r"float32 \[6\] cannot be copied to float32 \[4, 6\]"):
        array.copy_from(X[0])


@pytest.mark.parametrize("name", ["gpu", "cpu", "opencl:", "opencl:-1", "cuda:1x", 0])
def test_a_device_that_is_no_gpu(name):
    with pytest.raises(ferrule.Error, match="the device must be"):
        ferrule.to_gpu(X, name)


def test_results_are_where_the_inputs_are(model):
    assert_same(model.run([X]), [2 * X])
    for array in upload(X), Foreign(X):
        (once,) = model.run([array])
        (twice,) = model.run({"x": once})
        assert (type(twice), twice.device) == (ferrule.GpuArray, model.device)
        assert_same([twice.numpy(), once.numpy()], [4 * X, 2 * X])


def test_threads_share_a_model(model):
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        results = pool.map(lambda i: model.run([upload(X + i)])[0].numpy(), range(24))
        assert_close(list(results), [2 * (X + i) for i in range(24)])


def test_a_kernel_writes_to_gpu_arrays(kernel):
    total, out = upload(X), Foreign(np.zeros_like(X))
    assert kernel.run([total, X], out=[out]) == [out]
    assert_close([total.numpy(), out.array.numpy()], [2 * X, X * X])
    total, out = Foreign(X), np.zeros_like(X)
    kernel.run([total, upload(2 * X)], out=[out])
    assert_close([total.array.numpy(), out], [3 * X, 2 * X * X])
    with pytest.raises(ferrule.Error, match="overlaps"):
        kernel.run([total, total.array])


def test_a_stream_needs_a_gpu(model):
    assert_same(model.run([X], stream=0), [2 * X])
    with pytest.raises(ferrule.Error, match="a stream is for a GPU"):
        ferrule.compile(doubling()).run([X], stream=0)


def test_a_stream_must_be_a_handle(model):
    with pytest.raises(ferrule.Error, match="must be a cl_command_queue, not 1"):
        model.run([X], stream=1)
    with pytest.raises(ferrule.Error, match="must be a cl_command_queue, not 2"):
        upload(X).__dlpack__(stream=2)


def test_an_instance_takes_gpu_arrays_and_pickles():
    source = parse("""g (float[n, 6] x, float[length, 6] past) => (float[?, 6] all, float[6] sum)
        <int64[1] axes = {0}> {
        all = Concat <axis = 0> (past, x)
        sum = ReduceSum <keepdims = 0> (all, axes)
    }""")
    instance = ferrule.compile(source, target="opencl", state={"past": "all"}).instance()
    instance.set_state({"past": upload(X)})
    for count in range(2, 6):
        (total,) = instance.run([upload(X) if count % 2 else X])
        assert_close([total.numpy() if count % 2 else total], [count * X.sum(0)])
    copy = pickle.loads(pickle.dumps(instance))
    assert_same([copy.get_state()["past"]], [np.tile(X, (5, 1))])


def test_a_saved_model_runs_on_the_device_that_is_chosen(model, tmp_path):
    model.save(tmp_path / "model.so")
    loaded = ferrule.load(tmp_path / "model.so", device="opencl:0")
    assert pickle.loads(pickle.dumps(loaded)).device == "opencl:0"
    with pytest.raises(ferrule.Error, match="there is no opencl:99; this machine has 0"):
        ferrule.load(tmp_path / "model.so", device="opencl:99")
    with pytest.raises(ferrule.Error, match="it was compiled for opencl, not for cuda"):
        ferrule.load(tmp_path / "model.so", device="cuda")
    with pytest.raises(ferrule.Error, match="it was compiled for opencl, not for the CPU"):
        ferrule.load(tmp_path / "model.so", device="cpu")


def test_only_running_needs_a_device(model, cli, cli_error, monkeypatch, tmp_path):
    model.save(tmp_path / "model.so")
    monkeypatch.setenv("OCL_ICD_VENDORS", str(tmp_path))
    assert "opencl" in cli("inspect", tmp_path / "model.so")
    assert "OpenCL finds no device; install" in cli_error("bench", tmp_path / "model.so")


def test_the_runtime_needs_its_gpu_library(model, build, execute, tmp_path):
    model.save(tmp_path / "model.so")
    (tmp_path / "alone.so").write_bytes((build / "lib" / "libferrule_runtime.so").read_bytes())
    code = """
import ctypes
runtime = ctypes.CDLL("./alone.so")
runtime.ferrule_model_load(b"model.so", None, ctypes.byref(ctypes.c_void_p()))
runtime.ferrule_last_error.restype = ctypes.c_char_p
print(runtime.ferrule_last_error())
"""
    assert "put it beside" in execute(sys.executable, "-c", code, cwd=tmp_path).stdout


def test_a_forked_process_is_refused_and_a_spawned_one_runs(model):
    model.run([X])
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        assert_same(pool.apply(model.run, [[X]]), [2 * X])
    with (
        multiprocessing.get_context("fork").Pool(1) as pool,
        pytest.raises(ferrule.Error, match="a GPU cannot be used after fork"),
    ):
        pool.apply(model.run, [[X]])


def test_looking_for_a_gpu_leaves_a_forked_process_free_to_use_one(execute, tmp_path):
    (tmp_path / "kernel.json").write_text(json.dumps(accumulate() | {"process": "cuda"}))
    code = """
import multiprocessing, numpy, ferrule
kernel = ferrule.compile_kernel("kernel.json", target="auto")
def run():
    return kernel.device, kernel.run([numpy.full((3, 5), n, "float32") for n in (2, 3)])[0].max()
with multiprocessing.get_context("fork").Pool(1) as pool:
    print(*pool.apply(run))
"""
    environment = os.environ | {"FERRULE_OPENCL_DEVICE": "0", "CUDA_VISIBLE_DEVICES": ""}
    process = execute(sys.executable, "-c", code, cwd=tmp_path, env=environment, timeout=120)
    assert process.stdout == "opencl:0 6.0\n"


def test_the_standalone_runtime_refuses_a_gpus_model(tmp_path):
    tvm.build(doubling(), "opencl").export_folder(tmp_path / "model")
    with pytest.raises(embedded.MicroError, match="it was compiled for a GPU, which only the full"):
        embedded.Micro(tmp_path / "model")


def test_tvms_arrays():
    device = tvm.opencl()
    assert device.exist and tvm.runtime.enabled("opencl") and not tvm.opencl(99).exist
    array = tvm.nd.array(X, device)
    assert array.device == device
    assert array.copyto(tvm.cpu()).device == tvm.cpu()
    other = array.copyto(tvm.nd.empty(X.shape, device=device))
    tvm.nd.from_dlpack(array).copyfrom(-X)
    saved = tvm.load_param_dict(tvm.save_param_dict({"w": other}))
    assert_same([array.numpy(), saved["w"].numpy()], [-X, X])


def test_tvms_graph_module():
    device = tvm.opencl()
    module = tvm.GraphModule(tvm.build(doubling(), "opencl")["default"](device))
    module.run(x=X)
    output = module.get_output(0)
    assert output.device == device
    module.run(x=output)
    assert_same([output.numpy(), module.get_output(0, tvm.nd.empty(X.shape)).numpy()], [4 * X] * 2)
    target = tvm.nd.empty(X.shape, device=device)
    module.set_input_zero_copy("x", tvm.nd.array(-X, device))
    module.set_output_zero_copy(0, target)
    module.run()
    assert_same([target.numpy()], [-2 * X])


def test_tvms_virtual_machine():
    device = tvm.opencl()
    machine = tvm.VirtualMachine(tvm.build(doubling("n"), "opencl", executor="vm"), device)
    once = machine.run(X)
    assert once.device == device
    target = tvm.nd.empty(X.shape, device=device)
    machine.invoke_with_outputs("main", {"x": once}, [target])
    assert_same([machine.run(target).numpy(), once.numpy()], [8 * X, 2 * X])
