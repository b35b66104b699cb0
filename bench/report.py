"""The benchmark's results, and how they stand against Ferrule's targets, as Markdown."""

import importlib.metadata
import os
import re
import statistics
import subprocess
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import TypeVar

from engines import FERRULE, ONNX_RUNTIME, OPENVINO, PEERS
from latency import MAX_ERROR, Comparison, WrongResultError

import ferrule

Result = TypeVar("Result")

PACKAGES = {ONNX_RUNTIME: "onnxruntime", OPENVINO: "openvino", "JAX": "jax"}


def table(header: Sequence[str], rows: Iterable[Sequence[str]], text_columns: int) -> str:
    lines = [header, *rows]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    rule = ["-" * (w - 1) + ("-" if i < text_columns else ":") for i, w in enumerate(widths)]

    def line(cells: Sequence[str]) -> str:
        padded = (
            f"{cell:{'<' if i < text_columns else '>'}{widths[i]}}" for i, cell in enumerate(cells)
        )
        return f"| {' | '.join(padded)} |"

    return "\n".join(map(line, [header, rule, *lines[1:]]))


def megabytes(size: float) -> str:
    return f"{size / 1e6:.1f} MB"


def milliseconds(seconds: float) -> str:
    return f"{seconds * 1e3:.{2 if seconds < 0.1 else 0}f} ms"


def on_threads(count: int) -> str:
    return "1 thread" if count == 1 else f"{count} threads"


def machine() -> str:
    """Names the peers that are installed, since no suite needs them all."""
    names = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    peers = [
        f"{peer} {package.version}"
        for peer, name in PACKAGES.items()
        for package in importlib.metadata.distributions(name=name)
    ]
    return (
        f"{', '.join([f'Ferrule {ferrule.__version__}', *peers])}, "
        f"on {len(os.sched_getaffinity(0))} cores of {names[0] if names else 'a CPU'}."
    )


def speed_header(threads: int) -> list[str]:
    return [f"Ferrule, {on_threads(threads)}", *PEERS, "Speed"]


def speed_cells(comparison: Comparison) -> list[str]:
    times = [milliseconds(comparison.seconds[engine]) for engine in (FERRULE, *PEERS)]
    return [*times, f"{comparison.speedup:.2f}×"]


class Targets:
    def __init__(self) -> None:
        self.rows: list[list[str]] = []

    def add(self, what: str, target: str, measured: str, met: bool) -> None:
        self.rows.append([what, target, measured, "yes" if met else "**no**"])

    def measure_each(self, measures: Mapping[str, Callable[[], Result]]) -> dict[str, Result]:
        """A model that is refused, or gives a wrong result, has a missed target and no result."""
        results = {}
        for label, measure in measures.items():
            try:
                results[label] = measure()
            except subprocess.CalledProcessError:
                self.add(label, "compiles", "refused", met=False)
            except WrongResultError as error:
                self.add(label, "the same result", str(error), met=False)
        return results

    def add_error(self, errors: Iterable[float]) -> None:
        worst = max(errors)
        what = "Relative L2 error, worst"
        self.add(what, f"≤ {MAX_ERROR:.0e}", f"{worst:.1e}", worst <= MAX_ERROR)

    def add_speedups(
        self,
        threads: int,
        speedups: Sequence[float],
        least_mean: float | None,
        least_each: float,
        of: str = "",
    ) -> None:
        speed = f"{of}'s speed" if of else "Speed"
        for what, value, least in [
            ("geometric mean", statistics.geometric_mean(speedups), least_mean),
            ("worst", min(speedups), least_each),
        ]:
            if least is not None:
                label = f"{speed} on {on_threads(threads)}, {what}"
                self.add(label, f"≥ {least:.2f}×", f"{value:.2f}×", value >= least)

    def table(self) -> str:
        return table(["", "Target", "Measured", "Met"], self.rows, text_columns=4)
