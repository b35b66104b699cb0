"""Times contestants in short turns, so that a change of clock or of load falls on all."""

import dataclasses
import statistics
import time
from collections.abc import Callable, Sequence

ROUNDS = 10
TURN_SECONDS = 0.05
WARM_UP_CALLS = 3


@dataclasses.dataclass(frozen=True)
class Contestant:
    """`call` may only queue its work, once `begin` has been called. `finish` waits for that."""

    call: Callable[[], object]
    begin: Callable[[], object] = lambda: None
    finish: Callable[[], object] = lambda: None

    def seconds_per_call(self, calls: int) -> float:
        self.begin()
        start = time.perf_counter()
        for _ in range(calls):
            self.call()
        self.finish()
        return (time.perf_counter() - start) / calls


def median_seconds(contestants: Sequence[Contestant]) -> list[float]:
    for contestant in contestants:
        contestant.seconds_per_call(WARM_UP_CALLS)
    calls = [max(1, round(TURN_SECONDS / each.seconds_per_call(1))) for each in contestants]
    samples: list[list[float]] = [[] for _ in contestants]
    order = list(range(len(contestants)))
    for _ in range(ROUNDS):
        for index in order:
            samples[index].append(contestants[index].seconds_per_call(calls[index]))
        order.reverse()
    return [statistics.median(times) for times in samples]


def microseconds(seconds: float) -> str:
    return f"{seconds * 1e6:,.1f} us"
