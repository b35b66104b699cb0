"""Measures models with a free batch and length: one artifact each, at many sizes."""

import dataclasses
import sys
from collections.abc import Callable
from pathlib import Path

import engines
import exports
import latency
import memory
import numpy as np
import report
from engines import FERRULE, Feed
from workbench import Workbench

import ferrule

SIZES = [(batch, length) for batch in (1, 3) for length in (7, 64, 250)]
STATIC_SIZE = (1, 128)
MIN_MEAN_SPEEDUP = 1.0
MIN_SPEEDUPS = {"MiniLM": 1.0, "LSTM": 0.8}
MAX_DYNAMIC_COST = 1.1
MAX_GROWTH_BYTES = 2e6

random = np.random.default_rng(0)


def sentences(batch: int, length: int) -> Feed:
    tokens = random.integers(1000, 30000, (batch, length))
    ones = np.ones_like(tokens)
    return {"input_ids": tokens, "attention_mask": ones, "token_type_ids": 0 * ones}


def frames(batch: int, length: int) -> Feed:
    return {"frames": random.standard_normal((batch, length, 80), np.float32)}


@dataclasses.dataclass
class Subject:
    name: str
    source: Path
    feed: Callable[[int, int], Feed]
    artifact: Path


def subjects(bench: Workbench) -> list[Subject]:
    import huggingface_hub  # The other suites run without it.

    minilm = Path(huggingface_hub.hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"))
    lstm = exports.exported("export_lstm.py") / "lstm.onnx"
    return [
        Subject("MiniLM", minilm, sentences, bench.artifact(minilm)),
        Subject("LSTM", lstm, frames, bench.artifact(lstm)),
    ]


def compare_sizes(subject: Subject, threads: int, seconds: float) -> list[latency.Comparison]:
    print(f"measuring {subject.name} on {report.on_threads(threads)}", file=sys.stderr)
    opened = engines.open_all(subject.artifact, subject.source, threads)
    return [latency.compare(opened, subject.feed(*size), seconds / 2) for size in SIZES]


def dynamic_cost(subject: Subject, threads: int, seconds: float) -> float:
    """The time that the artifact takes, over that of a build for the one size."""
    feed = subject.feed(*STATIC_SIZE)
    shapes = {name: tensor.shape for name, tensor in feed.items()}
    free = ferrule.load(subject.artifact, threads)
    fixed = ferrule.compile(subject.source, shapes=shapes, executor="graph", threads=threads)
    results = {FERRULE: free.run(feed)[0], "the static build": fixed.run(feed)[0]}
    latency.check(results, reference="the static build")
    free_time, fixed_time = latency.median_latencies(
        [lambda: free.run(feed), lambda: fixed.run(feed)], seconds
    )
    return free_time / fixed_time


def growth_bytes(subject: Subject, calls: int) -> int:
    """How much more is resident in the last tenth of the calls than in the first, at most."""
    print(f"calling {subject.name} {calls} times", file=sys.stderr)
    model = ferrule.load(subject.artifact)
    batches, lengths = max(SIZES)
    model.run(subject.feed(batches, lengths))
    sizes = np.full(calls, -1)  # Resident from the start, so the readings add nothing.
    for call in range(calls):
        # Short inputs are the more common, as in real use.
        batch, length = int(random.integers(1, batches + 1)), round(lengths ** random.random())
        model.run(subject.feed(batch, length))
        sizes[call] = memory.own_bytes("VmRSS")
    tenth = max(calls // 10, 1)
    return int(sizes[-tenth:].max() - sizes[:tenth].max())


def speed_table(results: dict[str, dict[int, list[latency.Comparison]]]) -> str:
    header = ["Model", "Batch", "Length", "Error"]
    for threads in next(iter(results.values())):
        header += report.speed_header(threads)
    rows = []
    for name, by_threads in results.items():
        for size, *compared in zip(SIZES, *by_threads.values(), strict=True):
            error = max(comparison.error for comparison in compared)
            cells = [cell for comparison in compared for cell in report.speed_cells(comparison)]
            rows.append([name, *map(str, size), f"{error:.1e}", *cells])
    return report.table(header, rows, text_columns=1)


def run_lengths(bench: Workbench) -> str:
    models = subjects(bench)
    results = {
        subject.name: {
            count: compare_sizes(subject, count, bench.seconds) for count in bench.threads
        }
        for subject in models
    }
    targets = report.Targets()
    for name, by_threads in results.items():
        for threads, compared in by_threads.items():
            speedups = [comparison.speedup for comparison in compared]
            targets.add_speedups(threads, speedups, MIN_MEAN_SPEEDUP, MIN_SPEEDUPS[name], name)
    for threads in bench.threads:
        cost = dynamic_cost(models[0], threads, bench.seconds)
        what = f"MiniLM's time over its static build's, on {report.on_threads(threads)}"
        targets.add(what, f"≤ {MAX_DYNAMIC_COST:.2f}×", f"{cost:.2f}×", cost <= MAX_DYNAMIC_COST)
    return f"{speed_table(results)}\n\n{targets.table()}"


def run_growth(bench: Workbench, calls: int) -> str:
    targets = report.Targets()
    for subject in subjects(bench):
        growth = growth_bytes(subject, calls)
        what = f"{subject.name}'s growth in memory over {calls:,} calls"
        targets.add(what, "flat", report.megabytes(growth), growth <= MAX_GROWTH_BYTES)
    return targets.table()
