"""Timing, for both executors of ferrule.tvm."""

from __future__ import annotations

import statistics
import time
from typing import TYPE_CHECKING

from ferrule._tvm_values import to_integer

if TYPE_CHECKING:
    from collections.abc import Callable, Sequence


class BenchmarkResult:
    """The seconds that a call took, in each repeat."""

    def __init__(self, results: Sequence[float]) -> None:
        self.results = results
        self.mean = statistics.fmean(results)
        self.median = statistics.median(results)
        self.min = min(results)
        self.max = max(results)
        self.std = statistics.pstdev(results)

    def __repr__(self) -> str:
        return f"<BenchmarkResult mean {self.mean:.3g} s, from {self.min:.3g} to {self.max:.3g}>"


def measure(
    call: Callable[[], object],
    repeat: int,
    number: int,
    min_repeat_ms: float | None,
    cooldown_interval_ms: float = 0,
    repeats_to_cooldown: int = 1,
) -> BenchmarkResult:
    """Each repeat gives the mean of `number` calls, or of as many more as take `min_repeat_ms`."""
    repeat = to_integer(repeat, "repeat", 1, 2**31)
    number = to_integer(number, "number", 1, 2**31)
    repeats_to_cooldown = to_integer(repeats_to_cooldown, "repeats_to_cooldown", 1, 2**31)
    results: list[float] = []
    for _ in range(repeat):
        start, calls = time.perf_counter(), 0
        while calls < number or (time.perf_counter() - start) * 1000 < (min_repeat_ms or 0):
            call()
            calls += 1
        results.append((time.perf_counter() - start) / calls)
        if cooldown_interval_ms > 0 and len(results) % repeats_to_cooldown == 0:
            time.sleep(cooldown_interval_ms / 1000)
    return BenchmarkResult(results)
