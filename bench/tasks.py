"""Measures pretrained models as people export them, with free sizes, against ONNX Runtime."""

import dataclasses
import functools
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import engines
import exports
import latency
import numpy as np
import report
from engines import FERRULE, ONNX_RUNTIME, Feed
from workbench import Workbench

PIPER = "piper"
MODELS = [
    "whisper-tiny-encoder",
    "whisper-tiny-decoder",
    "t5-small-encoder",
    "t5-small-decoder",
    "detr-resnet-50",
    "wav2vec2-base-960h",
    "dinov2-small",
    PIPER,
]
MIN_SPEEDUP = 0.9
MAX_COMPILE_SECONDS = 60
PHONEMES = 45


@dataclasses.dataclass
class Subject:
    label: str
    source: Path
    feed: Feed


@dataclasses.dataclass
class Result:
    compile_seconds: float
    error: float
    seconds: dict[int, list[float]]  # By threads: Ferrule's, and ONNX Runtime's.

    def speedup(self, threads: int) -> float:
        ours, theirs = self.seconds[threads]
        return theirs / ours


def piper() -> Subject:
    """A published voice. Its noise is scaled by zero, so that two engines can agree."""
    import huggingface_hub  # The other suites run without it.

    voice = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
    # A sentence starts with 1 and ends with 2, and a 0 follows each symbol but the last.
    symbols = [1, *np.random.default_rng(0).integers(14, 60, PHONEMES)]
    ids = [*(each for symbol in symbols for each in (symbol, 0)), 2]
    feed: Feed = {
        "input": np.array([ids]),
        "input_lengths": np.array([len(ids)]),
        "scales": np.array([0, 1, 0], np.float32),
    }
    return Subject(
        PIPER, Path(huggingface_hub.hf_hub_download("rhasspy/piper-voices", voice)), feed
    )


def subjects(bench: Workbench) -> Iterator[Subject]:
    for name in bench.chosen_models or MODELS:
        if name == PIPER:
            yield piper()
            continue
        for exporter in bench.exporters:
            export = exports.Export(name, exports.exported("export_task.py", name, exporter))
            yield Subject(f"{name}, {exporter}", export.source, export.feed())


def measure(bench: Workbench, subject: Subject) -> Result:
    print(f"measuring {subject.label}", file=sys.stderr)
    start = time.perf_counter()
    artifact = bench.artifact(subject.source)
    result = Result(time.perf_counter() - start, 0, {})
    for threads in bench.threads:
        ours = functools.partial(engines.open_ferrule(artifact, threads), subject.feed)
        theirs = functools.partial(engines.open_onnx_runtime(subject.source, threads), subject.feed)
        for actual, expected in zip(ours(), theirs(), strict=True):
            error = latency.check({FERRULE: actual, ONNX_RUNTIME: expected})
            result.error = max(result.error, error)
        result.seconds[threads] = latency.median_latencies([ours, theirs], bench.seconds)
    return result


def speed_table(results: dict[str, Result], threads: list[int]) -> str:
    header = ["Model", "Compile", "Error"]
    for count in threads:
        header += [f"Ferrule, {report.on_threads(count)}", ONNX_RUNTIME, "Speed"]
    rows = []
    for label, result in results.items():
        rows.append([label, f"{result.compile_seconds:.1f} s", f"{result.error:.1e}"])
        for count in threads:
            rows[-1] += map(report.milliseconds, result.seconds[count])
            rows[-1].append(f"{result.speedup(count):.2f}×")
    return report.table(header, rows, text_columns=1)


def run(bench: Workbench) -> str:
    targets = report.Targets()
    results = targets.measure_each(
        {each.label: functools.partial(measure, bench, each) for each in subjects(bench)}
    )
    if not results:
        return targets.table()

    targets.add_error(result.error for result in results.values())
    slowest = max(result.compile_seconds for result in results.values())
    limit = MAX_COMPILE_SECONDS
    targets.add("Compile time, worst", f"< {limit} s", f"{slowest:.1f} s", slowest < limit)
    for count in bench.threads:
        speedups = [result.speedup(count) for result in results.values()]
        targets.add_speedups(count, speedups, None, MIN_SPEEDUP)
    return f"{speed_table(results, bench.threads)}\n\n{targets.table()}"
