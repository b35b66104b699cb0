"""Whether the results are right."""

import contextlib
import ctypes
import json
from typing import Any

import numpy as np

from .cases import NO_TORCH, Case, Outcome, WrongResultError, compare
from .runtime import CUDA, DLTensor, Gpu, Model, Tensor

CAPSULE_NAME = b"dltensor"
DELAY_CYCLES = 100_000_000  # Far longer than it takes to queue a run.


def stored_results(case: Case, gpu: Gpu, _torch: Any) -> Outcome:
    """Runs on the host's tensors, and then twice on the GPU's, as a later run may be a replay."""
    model = Model(case.artifact)
    for run in range(case.count_runs()):
        inputs = case.of_run(run, "input")
        on_gpu = [gpu.upload(array) for array in inputs]
        on_host = [Tensor.borrowing(array.copy()) for array in inputs]
        for where, tensors in [("host", on_host), ("GPU", on_gpu), ("GPU again", on_gpu)]:
            wanted = case.of_run(run, "expected"), case.of_run(run, "tolerance")
            results = zip(model.run(tensors), *wanted, strict=True)
            for position, (result, expected, tolerance) in enumerate(results):
                what = f"output {position} of run {run}, from the {where},"
                compare(what, result.numpy(), expected, tolerance)
            for position, (tensor, array) in enumerate(zip(tensors, inputs, strict=True)):
                compare(f"input {position}, after the run,", tensor.numpy(), array)
    return Outcome()


def composite(case: Case, gpu: Gpu, _torch: Any) -> Outcome:
    description, oracle = json.loads(str(case.arrays["description"])), case.oracle()
    kernel = Model(case.artifact, "kernel")
    for seed in range(2):
        before = oracle.make_inputs(description, seed)
        inputs = [gpu.upload(array) for array in before]
        outputs = [tensor.numpy() for tensor in kernel.run(inputs)]
        after = [tensor.numpy() for tensor in inputs]
        if complaint := oracle.check(description, before, after, outputs):
            raise WrongResultError(complaint)
    return Outcome()


def huge_tensor(case: Case, gpu: Gpu, _torch: Any) -> Outcome:
    """The input is a sum of a row and a column, so its transpose is as easily made."""
    random = np.random.default_rng(0)
    rows, columns = (random.integers(0, 100, extent, np.uint8) for extent in case.arrays["shape"])
    results = Model(case.artifact).run([gpu.upload(np.add.outer(rows, columns))])
    compare("the map", results[0].numpy(), np.add.outer(2 * rows, 2 * columns))
    compare("the transpose", results[1].numpy(), np.add.outer(columns, rows))
    compare("the rows' maxima", results[2].numpy(), rows + columns.max())
    compare("the columns' maxima", results[3].numpy(), columns + rows.max())
    return Outcome(f"{rows.size * columns.size:,} elements")


def from_torch(torch: Any, tensor: Any) -> Tensor:
    get_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    capsule = torch.utils.dlpack.to_dlpack(tensor)
    address = get_pointer(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, CAPSULE_NAME)
    return Tensor(DLTensor.from_address(address), capsule)


def to_torch(torch: Any, address: int) -> Any:
    new = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.c_char_p, ctypes.c_void_p)
    capsule = new(("PyCapsule_New", ctypes.pythonapi))(address, CAPSULE_NAME, None)
    return torch.utils.dlpack.from_dlpack(capsule)


def streams(case: Case, gpu: Gpu, torch: Any) -> Outcome:
    """The model doubles its input, which PyTorch writes late, on a stream of its own.

    A run that did not wait its turn would read an earlier value, and one that the stream did not
    wait for would leave its result unwritten. PyTorch has no OpenCL, so there it takes the host.
    """
    if torch is None:
        return Outcome(NO_TORCH, is_skipped=True)
    model = Model(case.artifact)
    stream = torch.cuda.Stream() if gpu.device.type == CUDA else None
    totals = []
    with torch.cuda.stream(stream) if stream is not None else contextlib.nullcontext():
        gpu.use_stream(stream.cuda_stream if stream is not None else None)
        x = torch.zeros(case.arrays["shape"].tolist(), device="cpu" if stream is None else "cuda")
        for turn in range(1, 9):
            if stream is not None:
                torch.cuda._sleep(DELAY_CYCLES)
            x.fill_(turn)
            result = to_torch(torch, *model.run_for_addresses([from_torch(torch, x)]))
            if result.device != x.device:
                raise WrongResultError(f"the result is on {result.device}, not {x.device}")
            totals.append(torch.stack([result.min(), result.max()]))
        extremes = torch.stack(totals).cpu().numpy()
    compare(
        "the results' extremes",
        extremes,
        np.arange(2, 18, 2, dtype=np.float32).repeat(2).reshape(-1, 2),
    )
    return Outcome("on the host's tensors" if stream is None else "")
