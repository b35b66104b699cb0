"""Times Ferrule and its peers against each other, fairly.

They take short turns, so that a change in the machine's load or clock falls on all. Each keeps
its default of spinning while idle, which is its fastest setting, so a turn starts only once the
others' threads have gone to sleep, and its first runs, which wake threads and refill caches, are
not counted.
"""

import contextlib
import dataclasses
import functools
import statistics
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from engines import FERRULE, ONNX_RUNTIME, PEERS, Feed, Run
from numpy.typing import NDArray

MAX_ERROR = 1e-4
TURNS = 20
LEAST_TURNS = 10  # For runs so slow that fewer fill the time.
WARM_SHARE = 0.25  # Of each turn.
QUIET_SECONDS = 0.02
PATIENCE_SECONDS = 10


def other_threads_are_running() -> bool:
    states = []
    for task in Path("/proc/self/task").iterdir():
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):  # It has just ended.
            states.append((task / "stat").read_text().rpartition(")")[2].split()[0])
    return states.count("R") > 1


def wait_until_quiet() -> None:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while time.monotonic() < deadline:
        used = time.process_time()
        time.sleep(QUIET_SECONDS)
        # A spinning thread that a busy machine has descheduled uses no time, but is runnable.
        if time.process_time() - used < QUIET_SECONDS / 20 and not other_threads_are_running():
            return
    raise RuntimeError("idle threads never stop spinning, so a comparison would be unfair")


def time_runs(run: Callable[[], object], seconds: float, least: int) -> list[float]:
    times: list[float] = []
    deadline = time.perf_counter() + seconds
    while len(times) < least or time.perf_counter() < deadline:
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return times


def at_typical_load(rounds: Sequence[Sequence[float]]) -> list[float]:
    """Each engine's median time, from rounds that have one time for each.

    A shared machine flips between fast and slow, so plain medians can fall on different sides.
    Every round is therefore first scaled to the speed of the median round.
    """
    loads = np.array([statistics.geometric_mean(times) for times in rounds])
    return list(np.median(np.array(rounds) / loads[:, None], axis=0) * np.median(loads))


def median_latencies(runs: Sequence[Callable[[], object]], seconds: float) -> list[float]:
    """The median seconds that each of `runs` takes, after about `seconds` spent on each."""
    rounds: list[list[float]] = []
    order = list(range(len(runs)))
    spent = 0.0
    while len(rounds) < LEAST_TURNS or (len(rounds) < TURNS and spent < seconds * len(runs)):
        rounds.append([0.0] * len(runs))
        for index in order:
            wait_until_quiet()
            warm = time_runs(runs[index], seconds / TURNS * WARM_SHARE, least=1)
            counted = time_runs(runs[index], seconds / TURNS * (1 - WARM_SHARE), least=1)
            rounds[-1][index] = statistics.median(counted)
            spent += sum(warm + counted)
        order.reverse()
    return at_typical_load(rounds)


@dataclasses.dataclass
class Comparison:
    error: float
    seconds: dict[str, float]  # By engine.

    @property
    def speedup(self) -> float:
        """Over the faster peer."""
        return min(self.seconds[peer] for peer in PEERS) / self.seconds[FERRULE]


class WrongResultError(Exception):
    """Raised so that a wrong result is never timed."""


def distance(result: NDArray[Any], expected: NDArray[Any]) -> float:
    """The relative L2 error. It is never NaN, which `max` would pass over."""
    if result.shape != expected.shape or not np.isfinite([result, expected]).all():
        return float("inf")
    if np.array_equal(result, expected):
        return 0
    return float(np.linalg.norm(result - expected) / np.linalg.norm(expected))


def check(results: Mapping[str, NDArray[Any]], reference: str = ONNX_RUNTIME) -> float:
    """Holds every result to the reference's, and returns Ferrule's error."""
    errors = {name: distance(result, results[reference]) for name, result in results.items()}
    for name, error in errors.items():
        if not error <= MAX_ERROR:
            raise WrongResultError(f"{name}'s result is {error:.1e} from {reference}'s")
    return errors[FERRULE]


def compare(engines: Mapping[str, Run], feed: Feed, seconds: float) -> Comparison:
    error = check({name: run(feed)[0] for name, run in engines.items()})
    times = median_latencies([functools.partial(run, feed) for run in engines.values()], seconds)
    return Comparison(error, dict(zip(engines, times, strict=True)))
