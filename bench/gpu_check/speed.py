"""How fast the kernels and the networks are. Each result is checked before it is timed."""

import json
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .cases import NO_TORCH, Case, Outcome, WrongResultError, compare
from .runtime import Gpu, Model, Tensor
from .timing import Contestant, median_seconds, microseconds

MAX_ERROR = 1e-4

# What each model of `sources.BANDWIDTH` computes. Its inputs are small integers, so sums are exact.
STREAMS: dict[str, Callable[..., Any]] = {
    "relu": lambda x: np.maximum(x, 0),
    "multiply-add": lambda x, y: x * y + x,
    "row-sums": lambda x: x.sum(1),
    "column-sums": lambda x: x.sum(0),
    "total": lambda x: x.sum(),
}


def queued(gpu: Gpu, call: Callable[[], object]) -> Contestant:
    return Contestant(call, lambda: gpu.use_stream(gpu.default_stream), gpu.finish)


def device_of(torch: Any) -> str:
    return "cuda" if torch.cuda.is_available() else "cpu"


def wait_for(torch: Any) -> Callable[[], object]:
    return torch.cuda.synchronize if torch.cuda.is_available() else lambda: None


def alone(ours: Contestant, reason: str) -> Outcome:
    (seconds,) = median_seconds([ours])
    return Outcome(f"{microseconds(seconds)}; the peer is skipped, since {reason}")


def against(ours: Contestant, theirs: Contestant, peer: str) -> Outcome:
    mine, other = median_seconds([ours, theirs])
    return Outcome(f"{microseconds(mine)}, against {microseconds(other)} for {peer}", other / mine)


def bandwidth(case: Case, gpu: Gpu, torch: Any) -> Outcome:
    """Bytes read and written each second, over those of the faster copy: Ferrule's or PyTorch's."""
    random, shape = np.random.default_rng(0), tuple(case.arrays["shape"])
    count = int(case.arrays["inputs"])
    arrays = [random.integers(-4, 5, shape, np.int8).astype(np.float32) for _ in range(count)]
    expected = np.asarray(STREAMS[case.path.stem](*arrays))
    model, inputs = Model(case.artifact), [gpu.upload(array) for array in arrays]
    outputs = model.run(inputs)
    compare("the result", outputs[0].numpy(), expected)

    spare = gpu.upload(arrays[0])
    copies = [queued(gpu, lambda: inputs[0].copy_into(spare))]
    if torch is not None and torch.cuda.is_available():
        source, target = torch.tensor(arrays[0], device="cuda"), torch.empty(shape, device="cuda")
        copies.append(Contestant(lambda: target.copy_(source), finish=wait_for(torch)))
    seconds, *copy_seconds = median_seconds([queued(gpu, model.bind(inputs, outputs)), *copies])
    ours = (count * arrays[0].nbytes + expected.nbytes) / seconds
    best = 2 * arrays[0].nbytes / min(copy_seconds)
    return Outcome(f"{ours / 1e9:,.1f} GB/s, against {best / 1e9:,.1f} for a copy", ours / best)


def composite(case: Case, gpu: Gpu, torch: Any) -> Outcome:
    """Both sides queue many calls and then wait, as a training step does."""
    description, oracle = json.loads(str(case.arrays["description"])), case.oracle()
    given = oracle.make_inputs(description, 0)
    kernel, inputs = Model(case.artifact, "kernel"), [gpu.upload(array) for array in given]
    outputs = kernel.run(inputs)
    if complaint := oracle.check(description, given, on_host(inputs), on_host(outputs)):
        raise WrongResultError(complaint)
    ours = queued(gpu, kernel.bind(inputs, outputs))
    if torch is None:
        return alone(ours, NO_TORCH)

    from .torch_kernels import function_of

    device = device_of(torch)
    arguments = [torch.tensor(array, device=device) for array in given]
    function = torch.compile(function_of(description, device), fullgraph=True, dynamic=False)
    try:
        results = [result.cpu().numpy() for result in function(*arguments)]
    except Exception as error:  # Its compiler may be missing, and fails in many ways.
        return alone(ours, f"torch.compile fails: {str(error).strip().splitlines()[0]}")
    peer = f"torch.compile on {device}"
    after = [argument.cpu().numpy() for argument in arguments]
    if complaint := oracle.check(description, given, after, results):
        peer += f", which is outside the oracle's bounds ({complaint})"
    return against(ours, Contestant(lambda: function(*arguments), finish=wait_for(torch)), peer)


def on_host(tensors: Sequence[Tensor]) -> list[NDArray[Any]]:
    return [tensor.numpy() for tensor in tensors]


def check_distance(side: str, result: NDArray[Any], expected: NDArray[Any]) -> None:
    error = np.linalg.norm(result - expected) / np.linalg.norm(expected)
    if not error <= MAX_ERROR:
        raise WrongResultError(f"{side}'s result has a relative L2 error of {error:.1e}")


def network(case: Case, gpu: Gpu, torch: Any) -> Outcome:
    """The latency of one run, with its inputs and its output on the GPU."""
    arrays, (expected,) = case.of_run(0, "input"), case.of_run(0, "expected")
    model, inputs = Model(case.artifact), [gpu.upload(array) for array in arrays]
    outputs = model.run(inputs)
    check_distance("Ferrule", outputs[0].numpy(), expected)
    ours = Contestant(model.bind(inputs, outputs))
    if torch is None:
        return alone(ours, NO_TORCH)

    from .networks import NETWORKS

    # By default, PyTorch's convolutions keep only 10 bits of each float32 factor.
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = False
    torch.backends.cudnn.benchmark = True
    device, wait = device_of(torch), wait_for(torch)
    peer = NETWORKS[case.path.stem]().to(device)
    arguments = [torch.tensor(array, device=device) for array in arrays]
    with torch.inference_mode():
        check_distance("PyTorch", peer(*arguments).cpu().numpy(), expected)
        theirs = Contestant(lambda: (peer(*arguments), wait()))
        return against(ours, theirs, f"eager PyTorch on {device}")
