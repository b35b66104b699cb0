"""Ferrule and its peers behind one call, at equal precision and on a given number of threads.

An engine is imported when it is first opened, so that a new process can measure one alone.
"""

import os
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

Feed = dict[str, NDArray[Any]]
Run = Callable[[Feed], Sequence[NDArray[Any]]]

FERRULE = "Ferrule"
ONNX_RUNTIME = "ONNX Runtime"
OPENVINO = "OpenVINO"
PEERS = [ONNX_RUNTIME, OPENVINO]

# Both peers report their use over the network by default. OpenVINO's reports come from its model
# converter, which it does without if that fails to import.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
sys.modules.update(dict.fromkeys(["openvino.tools.ovc", "openvino_telemetry"]))  # type: ignore[arg-type]


def open_ferrule(artifact: Path, threads: int) -> Run:
    import ferrule

    return ferrule.load(artifact, threads).run


def open_onnx_runtime(source: Path, threads: int, exact_sums: bool = False) -> Run:
    """As it comes, with every graph optimisation. By default its int8 sums may saturate."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.add_session_config_entry("session.x64quantprecision", str(int(exact_sums)))
    session = onnxruntime.InferenceSession(source, options, providers=["CPUExecutionProvider"])
    return lambda feed: session.run(None, feed)


def open_openvino(source: Path, threads: int) -> Run:
    """Set for latency, and reading its inputs in place. Left alone, it may use bfloat16."""
    import openvino

    settings = {
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_PRECISION_HINT": "f32",
        "INFERENCE_NUM_THREADS": threads,
    }
    request = openvino.Core().compile_model(source, "CPU", settings).create_infer_request()
    return lambda feed: request.infer(feed, share_inputs=True).to_tuple()


OPENERS: dict[str, Callable[[Path, int], Run]] = {
    FERRULE: open_ferrule,
    ONNX_RUNTIME: open_onnx_runtime,
    OPENVINO: open_openvino,
}


def open_all(artifact: Path, source: Path, threads: int) -> dict[str, Run]:
    return {
        name: opener(artifact if name == FERRULE else source, threads)
        for name, opener in OPENERS.items()
    }
