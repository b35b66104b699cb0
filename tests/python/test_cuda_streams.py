"""DLPack's protocol for streams, with compiled models on the mock of CUDA in tests/devices.

The mock runs nothing until something waits for it, and its kernels compute nothing. Each scenario
has a process of its own, since a process keeps the first driver that it finds.
"""

import contextlib
import ctypes
import os
import sys

import numpy as np
import pytest
from descriptions import accumulate

import ferrule
from ferrule import tvm

X = np.ones((3, 5), "float32")
LEGACY_STREAM = 1


class Foreign:
    """An array of another library, which notes the streams that it is asked for.

    Its memory lasts as long as it or a capsule does.
    """

    def __init__(self, device="cuda"):
        self.array = ferrule.to_gpu(X, device)
        self.streams = []

    def __dlpack__(self, stream=None):
        self.streams.append(stream)
        return self.array.__dlpack__(stream=-1)

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()

    @property
    def address(self):
        contents = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
        capsule = self.array.__dlpack__(stream=-1)
        tensor = contents(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"dltensor")
        return ctypes.c_void_p.from_address(tensor).value


class Mock:
    def __init__(self):
        self.driver = ctypes.CDLL("libcuda.so.1")
        self.driver.mock_make_stream.restype = ctypes.c_void_p

    def make_stream(self):
        return self.driver.mock_make_stream()

    def finish(self, stream):
        self.driver.mock_finish_stream(ctypes.c_void_p(stream))

    @property
    def kernels_run(self):
        return self.driver.mock_kernels_run()


def a_run_is_queued_on_the_default_stream(kernel, mock):
    x = Foreign()
    (product,) = kernel.run([ferrule.to_gpu(X, "cuda"), x])
    assert (x.streams, mock.kernels_run) == ([LEGACY_STREAM], 0)
    product.wait()
    assert mock.kernels_run == 1


def a_run_is_queued_on_the_callers_stream(kernel, mock):
    stream, total, x, out = mock.make_stream(), Foreign(), Foreign(), Foreign()
    kernel.run([total, x], out=[out], stream=stream)
    assert (x.streams, out.streams, mock.kernels_run) == ([stream], [stream], 0)
    mock.finish(stream)
    assert mock.kernels_run == 1


def a_run_that_writes_to_a_foreign_array_waits(kernel, mock):
    kernel.run([Foreign(), X])
    assert mock.kernels_run == 1


def a_consumer_waits_for_a_result(kernel, mock):
    producer, consumer = mock.make_stream(), mock.make_stream()
    total = ferrule.to_gpu(X, "cuda")
    (product,) = kernel.run([total, X], stream=producer)
    product.__dlpack__(stream=consumer)
    assert mock.kernels_run == 0
    mock.finish(consumer)
    assert mock.kernels_run == 1


def a_run_waits_for_an_array_that_another_updates(kernel, mock):
    first, second = mock.make_stream(), mock.make_stream()
    total, other = ferrule.to_gpu(X, "cuda"), ferrule.to_gpu(X, "cuda")
    results = kernel.run([total, X], stream=first)
    another = ferrule.load("kernel.so")
    results += another.run([other, total], stream=second)
    mock.finish(second)
    assert mock.kernels_run == 2


def a_copy_follows_the_work_that_made_its_source(kernel, mock):
    target = ferrule.to_gpu(X, "cuda")
    for copy in (
        lambda x: ferrule.to_gpu(x, "cuda"),
        target.copy_from,
        tvm.nd.from_dlpack,
        tvm.nd.NDArray,
    ):
        x = Foreign()
        copy(x)
        assert LEGACY_STREAM in x.streams


def a_write_waits_for_the_runs_that_read_an_array(kernel, mock):
    first, second, writer = mock.make_stream(), mock.make_stream(), mock.make_stream()
    another, third = ferrule.load("kernel.so"), ferrule.load("kernel.so")
    x, *others = (ferrule.to_gpu(X, "cuda") for _ in range(5))
    kernel.run([others[0], x], out=[others[1]], stream=first)
    another.run([others[2], x], out=[others[3]], stream=second)
    results = third.run([x, X], stream=writer)
    assert mock.kernels_run == 0
    mock.finish(writer)
    assert (mock.kernels_run, len(results)) == (3, 1)


def a_copy_waits_for_the_runs_that_read_its_target(kernel, mock):
    x, total, out = (ferrule.to_gpu(X, "cuda") for _ in range(3))
    kernel.run([total, x], out=[out], stream=mock.make_stream())
    x.copy_from(2 * X)
    assert mock.kernels_run == 1


def an_input_lasts_until_its_run_is_done(kernel, mock):
    total, x, out = ferrule.to_gpu(X, "cuda"), Foreign(), ferrule.to_gpu(X, "cuda")
    kernel.run([total, x], out=[out])
    address = x.address
    del x
    assert Foreign().address != address
    ferrule.synchronize()
    assert address in [it.address for it in [Foreign() for _ in range(3)]]


def a_streams_id_is_refused(kernel, mock):
    x = Foreign()
    with pytest.raises(ferrule.Error, match="the stream must be a CUstream, not 3"):
        kernel.run([X.copy(), x], stream=3)
    assert x.streams == []


def another_gpus_array_is_refused(kernel, mock):
    x = Foreign("cuda:1")
    with pytest.raises(ferrule.Error, match="'x' is on cuda:1, but the kernel runs on cuda:0"):
        kernel.run([X.copy(), x])
    assert x.streams == []


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    try:
        kernel = ferrule.compile_kernel(accumulate(X.shape), target="cuda")
    except ferrule.Error as error:
        if "NVRTC" not in str(error):
            raise
        pytest.skip(str(error))
    result = tmp_path_factory.mktemp("streams")
    kernel.save(result / "kernel.so")
    return result


@pytest.mark.parametrize(
    "scenario",
    [
        a_run_is_queued_on_the_default_stream,
        a_run_is_queued_on_the_callers_stream,
        a_run_that_writes_to_a_foreign_array_waits,
        a_consumer_waits_for_a_result,
        a_run_waits_for_an_array_that_another_updates,
        a_copy_follows_the_work_that_made_its_source,
        a_write_waits_for_the_runs_that_read_an_array,
        a_copy_waits_for_the_runs_that_read_its_target,
        an_input_lasts_until_its_run_is_done,
        a_streams_id_is_refused,
        another_gpus_array_is_refused,
    ],
)
def test_on_the_mock(scenario, folder, build, execute):
    mock = build / "lib" / "mock"
    if not (mock / "libcuda.so.1").exists():
        pytest.skip("the C++ tests, which have the mock of CUDA, have not been built")
    environment = os.environ | {"LD_LIBRARY_PATH": str(mock)}
    execute(sys.executable, __file__, scenario.__name__, cwd=folder, env=environment)


def test_with_no_driver_a_kernel_is_described_but_not_loaded(folder, cli):
    assert "cuda" in cli("inspect", folder / "kernel.so")
    with contextlib.suppress(OSError):
        ctypes.CDLL("libcuda.so.1")
        pytest.skip("there is a CUDA driver")
    with pytest.raises(ferrule.Error, match=r"there is no CUDA driver \(libcuda.so.1\); install"):
        ferrule.load(folder / "kernel.so")


if __name__ == "__main__":
    globals()[sys.argv[1]](ferrule.load("kernel.so"), Mock())
