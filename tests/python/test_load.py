"""A model in a server: many threads, long runs, quiet spells, and saves that go wrong."""

import ctypes
import gc
import os
import pickle
import signal
import sys
import time
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
import sample_models
import sized_files
from numpy.testing import assert_array_equal
from onnx import helper
from sample_models import model_of, tensor

import ferrule


def wide_product():
    """Enough work that its kernel is shared among threads."""
    weights = np.random.default_rng(0).standard_normal((256, 256), np.float32)
    nodes = [helper.make_node("MatMul", ["x", "w"], ["y"])]
    return model_of(nodes, [tensor("x", [64, 256])], [tensor("y", [64, 256])], w=weights)


ROW = np.ones((1, 32), np.float32)
MODELS = {
    "graph": (sample_models.residual_block, {}, [sample_models.IMAGE]),
    "threads": (wide_product, {}, [np.ones((64, 256), np.float32)]),
    "loop": (sample_models.repeated_product, {}, [np.int64(3), ROW]),
    "cache": (sample_models.growing_cache, {"past": "present"}, [ROW, ROW]),
}


@pytest.fixture(scope="module")
def paths(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    for name, (source, state, _) in MODELS.items():
        ferrule.compile(source(), state=state).save(folder / name)
    return {name: folder / name for name in MODELS}


def test_eight_threads_share_a_model(execute, paths):
    assert execute("crowd", *paths.values()).stdout == "0 wrong\n" * len(paths)


@pytest.mark.slow
def test_eight_threads_are_clean_under_thread_sanitizer(execute, root, paths):
    build, flags = root / "build" / "threads", ["-fsanitize=thread", "-O1", "-g1"]
    settings = ["-DCMAKE_BUILD_TYPE=None", f"-DCMAKE_CXX_FLAGS={' '.join(flags)}"]
    execute("cmake", "-S", root / "runtime", "-B", build, "-G", "Ninja", *settings)
    execute("cmake", "--build", build, "--target", "ferrule_runtime")
    execute(
        "c++", "-std=c++20", *flags, f"-I{root}/include", root / "tests" / "load" / "crowd.cpp",
        build / "lib" / "libferrule_runtime.so", f"-Wl,-rpath,{build}/lib", "-o", build / "crowd",
    )  # fmt: skip
    # GCC 12's sanitizer needs mappings to lie where kernels before Linux 6.5 put them.
    process = execute("setarch", "--addr-no-randomize", build / "crowd", *paths.values())
    assert (process.stdout, process.stderr) == ("0 wrong\n" * len(paths), "")


def activity(threads):
    """The state of each, and the nanoseconds that it has run for."""
    return [
        ((task / "stat").read_text().split()[2], (task / "schedstat").read_text().split()[0])
        for task in threads
    ]


def test_an_idle_model_uses_no_cpu(paths):
    others = set(Path("/proc/self/task").iterdir())
    model = ferrule.load(paths["threads"], threads=4)
    model.run(MODELS["threads"][2])
    workers = set(Path("/proc/self/task").iterdir()) - others
    assert len(workers) == 3
    deadline = time.monotonic() + 60
    while any(state != "S" for state, _ in activity(workers)):
        assert time.monotonic() < deadline, "a worker never went to sleep"
        time.sleep(0.01)
    time.sleep(0.1)  # A thread that is starting may also sleep, on a lock.
    asleep = activity(workers)
    time.sleep(0.5)
    assert activity(workers) == asleep


class Heap(ctypes.Structure):
    """glibc's struct mallinfo2."""

    _fields_ = (("before", ctypes.c_size_t * 4), ("mapped", ctypes.c_size_t))
    _fields_ += (("between", ctypes.c_size_t * 2), ("used", ctypes.c_size_t))
    _fields_ += (("after", ctypes.c_size_t * 2),)


mallinfo = ctypes.CDLL(None).mallinfo2
mallinfo.restype = Heap


def holdings():
    """All that the process holds, in counts that do not depend on timing."""
    gc.collect()
    heap = mallinfo()
    return {
        "heap": heap.mapped + heap.used,
        "objects": sys.getallocatedblocks(),
        "mappings": Path("/proc/self/maps").read_text().count("\n"),
        "descriptors": len(list(os.scandir("/proc/self/fd"))),
        "threads": len(list(os.scandir("/proc/self/task"))),
    }


def assert_flat(action, times):
    """A leak grows in every spell, and by far more than this allows. Python's own tables and the
    allocator's caches grow once."""
    marks = [holdings()]
    for _ in range(2):
        for _ in range(times):
            action()
        marks.append(holdings())
    growth = {name: min(b[name] - a[name] for a, b in pairwise(marks)) for name in marks[0]}
    allowed = dict.fromkeys(growth, 8) | {"heap": 16_000, "objects": 100}
    assert {name: count for name, count in growth.items() if count > allowed[name]} == {}


@pytest.mark.parametrize("name", ["graph", "loop"])
def test_memory_is_flat_over_many_calls(paths, name):
    model, inputs = ferrule.load(paths[name], threads=2), MODELS[name][2]
    assert_flat(lambda: model.run(inputs), 100_000)


def test_memory_is_flat_over_many_failures_and_instances(paths):
    model = ferrule.load(paths["cache"])

    def action():
        instance = model.instance()
        instance.run([ROW])
        try:
            instance.run([np.ones((2, 1), np.float32)])
        except ferrule.Error:
            return
        raise AssertionError("the batch changed")

    assert_flat(action, 10_000)


@pytest.mark.parametrize("name", MODELS)
def test_memory_is_flat_over_many_loads(paths, name):
    def action():
        model = ferrule.load(paths[name], threads=2)
        pickle.loads(pickle.dumps(model)).run(MODELS[name][2])

    assert_flat(action, 1000)


def test_ctrl_c_is_heard_all_through_a_compile(execute, tmp_path):
    """If signals had to wait for the compile to end, the handler would run only once by then."""
    (tmp_path / "long.onnx").write_bytes(sized_files.onnx_chain(6000))
    code = """
import signal, sys, ferrule, ferrule._compiler
heard = []
def handle(_, frame):
    heard.extend([1] if frame.f_code.co_name == "compile" else [])
    if len(heard) == 10:
        signal.setitimer(signal.ITIMER_REAL, 0)
        raise KeyboardInterrupt
signal.signal(signal.SIGALRM, handle)
signal.setitimer(signal.ITIMER_REAL, 0.001, 0.001)
try:
    ferrule.compile(sys.argv[1])
except KeyboardInterrupt:
    print("stopped")
"""
    assert execute(sys.executable, "-c", code, tmp_path / "long.onnx").stdout == "stopped\n"


SAVE = """
import resource, signal, sys, ferrule
model = ferrule.load(sys.argv[1])
if sys.argv[3:]:
    signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    resource.setrlimit(resource.RLIMIT_FSIZE, (int(sys.argv[3]),) * 2)
model.save(sys.argv[2])
"""


@pytest.mark.parametrize("written", [0, 100_000])
def test_a_kill_during_a_save_leaves_the_old_file(execute, paths, tmp_path, written):
    """The system kills a process at the moment that a file passes the limit on its size."""
    path = tmp_path / "model.so"
    path.write_bytes(paths["graph"].read_bytes())
    execute(sys.executable, "-Bc", SAVE, paths["threads"], path, written, status=-signal.SIGXFSZ)
    assert path.read_bytes() == paths["graph"].read_bytes()

    execute(sys.executable, "-c", SAVE, paths["threads"], path)
    inputs = MODELS["threads"][2]
    assert_array_equal(ferrule.load(path).run(inputs), ferrule.load(paths["threads"]).run(inputs))


def test_a_full_disk_leaves_the_old_file_and_nothing_else(execute, paths, tmp_path):
    private = ["unshare", "--map-root-user", "--mount"]
    if os.spawnvp(os.P_WAIT, "unshare", [*private, "mount", "-t", "tmpfs", "none", tmp_path]) != 0:
        pytest.skip("a small disk takes a mount namespace, which is not allowed here")
    script = """
        mount -t tmpfs -o size=200k none "$1" && cd "$1" && cp "$2" model.so || exit
        "$4" -c "$5" "$3" model.so
        cmp model.so "$2" && ls -A
        """
    arguments = [tmp_path, paths["graph"], paths["threads"], sys.executable, SAVE]
    process = execute(*private, "sh", "-c", script, "sh", *arguments)
    assert "Error: cannot write model.so: No space left on device" in process.stderr
    assert process.stdout == "model.so\n"
