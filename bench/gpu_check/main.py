"""Checks and times Ferrule on this machine's GPU. The status is 1 if anything is wrong."""

import argparse
import concurrent.futures
import dataclasses
import fnmatch
import importlib
import importlib.metadata
import importlib.util
import json
import multiprocessing
import shutil
import statistics
import subprocess
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from . import checks, runtime, speed
from .cases import Case, Outcome

BUNDLE = Path(__file__).parents[1]


@dataclasses.dataclass(frozen=True)
class Group:
    """A folder of cases. One that is timed has a target for a figure that sums up its ratios."""

    run: Callable[[Case, runtime.Gpu, Any], Outcome]
    uses_torch: bool = False
    target: float | None = None
    figure: Callable[[Sequence[float]], float] = min
    figure_name: str = "least"


GROUPS = {
    "random": Group(checks.stored_results),
    "composite": Group(checks.composite),
    "float16": Group(checks.stored_results),
    "models": Group(checks.stored_results),
    "huge": Group(checks.huge_tensor),
    "streams": Group(checks.streams, True),
    "bandwidth": Group(speed.bandwidth, True, 0.8),
    "networks": Group(speed.network, True, 1.0),
    "kernels": Group(speed.composite, True, 1.0, statistics.geometric_mean, "geometric mean"),
}


def run_case(path: Path, device_type: int, has_torch: bool) -> Outcome:
    group = GROUPS[path.parent.name]
    torch = importlib.import_module("torch") if has_torch and group.uses_torch else None
    if torch is not None and device_type == runtime.CUDA and not torch.cuda.is_available():
        torch = None
    gpu = runtime.Gpu(device_type)
    try:
        return group.run(Case(path), gpu, torch)
    finally:
        gpu.use_stream(None)


class Runner:
    """Runs cases in another process. A fault can leave a GPU unusable there, so each ends it."""

    def __init__(self, device_type: int, has_torch: bool) -> None:
        self.settings = device_type, has_torch
        self.pool = self.start()
        self.failures = 0

    @staticmethod
    def start() -> concurrent.futures.ProcessPoolExecutor:
        return concurrent.futures.ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))

    def run(self, path: Path) -> Outcome | None:
        name = f"{path.parent.name}/{path.stem}"
        try:
            outcome = self.pool.submit(run_case, path, *self.settings).result()
        except Exception as error:
            print(f"FAILED {name}: {type(error).__name__}: {error}", flush=True)
            self.failures += 1
            self.pool.shutdown()
            self.pool = self.start()
            return None
        if outcome.remark:
            lead = "skipped, since " if outcome.is_skipped else ""
            lead += "" if outcome.ratio is None else f"{outcome.ratio:.2f}x: "
            print(f"{name}: {lead}{outcome.remark}", flush=True)
        return outcome


def summary(group: Group, outcomes: Sequence[Outcome | None]) -> str:
    passed = [outcome for outcome in outcomes if outcome is not None and not outcome.is_skipped]
    text = f"{len(passed)} of {len(outcomes)} right"
    ratios = [outcome.ratio for outcome in passed if outcome.ratio is not None]
    if group.target is None:
        return text
    if len(ratios) < len(outcomes):
        return f"{text}; only {len(ratios)} were compared, so the target is not judged"
    figure = group.figure(ratios)
    verdict = "met" if figure >= group.target else "MISSED"
    return f"{text}; {group.figure_name} {figure:.2f}x, target {group.target:.2f}x: {verdict}"


def describe_machine(has_torch: bool) -> None:
    if has_torch:
        print(f"PyTorch {importlib.metadata.version('torch')}")
    sys.stdout.flush()
    if shutil.which("nvidia-smi"):
        subprocess.run(["nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "patterns",
        nargs="*",
        metavar="CASES",
        help=f"a group ({', '.join(GROUPS)}), or a pattern such as 'random/network-*'",
    )
    parser.add_argument("--no-torch", action="store_true", help="leave PyTorch out")
    arguments = parser.parse_args()

    def is_wanted(path: Path) -> bool:
        names = path.parent.name, f"{path.parent.name}/{path.stem}"
        return any(fnmatch.filter(names, pattern) for pattern in arguments.patterns or ["*"])

    paths = [path for path in sorted(BUNDLE.glob("cases/*/*.npz")) if is_wanted(path)]
    if not paths:
        sys.exit(f"error: no case matches {' or '.join(arguments.patterns)}")
    manifest = json.loads((BUNDLE / "manifest.json").read_text())
    print(f"Ferrule {manifest['version']}, for {manifest['target']}", *manifest["notes"], sep="\n")
    device_type = runtime.CUDA if manifest["target"].startswith("cuda") else runtime.OPENCL
    has_torch = not arguments.no_torch and importlib.util.find_spec("torch") is not None
    try:
        runtime.Gpu(device_type)
    except (OSError, runtime.Error) as error:
        sys.exit(f"error: {error}")

    describe_machine(has_torch)
    runner = Runner(device_type, has_torch)
    for name, group in GROUPS.items():
        if outcomes := [runner.run(path) for path in paths if path.parent.name == name]:
            print(f"== {name}: {summary(group, outcomes)}", flush=True)
    runner.pool.shutdown()
    print(f"{runner.failures} of {len(paths)} cases failed")
    sys.exit(1 if runner.failures else 0)
