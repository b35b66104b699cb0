"""What a compiled model costs to load and to hold, against its weights and its arena."""

import dataclasses
import json
import sys
import time
from pathlib import Path

import memory
import report
from exports import Export
from report import megabytes
from workbench import Workbench, output_of

import ferrule

MAX_OVERHEAD_BYTES = 10e6
MAX_ARENA_RATIO = 1.1
MAX_COPIED_SHARE = 0.25  # Of the weights' size. Loading also parses the graph, which takes memory.


@dataclasses.dataclass
class Footprint:
    load_seconds: float
    weight_bytes: int
    copied_bytes: int  # The private memory that loading takes. Mapped pages are not private.
    arena_bytes: int
    peak_live_bytes: int
    peak_resident_bytes: int  # Of the whole `ferrule run` process.

    @property
    def overhead_bytes(self) -> int:
        return self.peak_resident_bytes - self.weight_bytes - self.arena_bytes

    @property
    def arena_ratio(self) -> float:
        return self.arena_bytes / self.peak_live_bytes


def private_bytes() -> int:
    return memory.own_bytes("RssAnon", "RssShmem")


def report_load(artifact: Path) -> None:
    """Runs in a new process, where no freed memory lies ready to hide a copy."""
    before, start = private_bytes(), time.perf_counter()
    model = ferrule.load(artifact)
    print(json.dumps([time.perf_counter() - start, private_bytes() - before]))
    del model


def measure(bench: Workbench, model: Export) -> Footprint:
    artifact = bench.artifact(model.source)
    metadata = json.loads(output_of("ferrule", "inspect", "--json", artifact))["metadata"]
    load_seconds, copied_bytes = json.loads(output_of(sys.executable, __file__, artifact))
    inputs = [f"--input={name}={file}" for name, file in model.input_files().items()]
    options = [*inputs, f"--threads={max(bench.threads)}", "-o", f"{bench.scratch}/outputs.npz"]
    _, peak = memory.run_for_peak(["ferrule", "run", artifact, *options], check=True)
    return Footprint(
        load_seconds=load_seconds,
        weight_bytes=metadata["constant_bytes"],
        copied_bytes=copied_bytes,
        arena_bytes=metadata["arena_bytes"],
        peak_live_bytes=metadata["peak_live_bytes"],
        peak_resident_bytes=peak,
    )


def cost_table(footprints: dict[str, Footprint]) -> str:
    header = ["Model", "Load", "Weights", "Private after load", "Arena", "Arena / live peak"]
    rows = [
        [
            label,
            f"{cost.load_seconds * 1e3:.1f} ms",
            *map(megabytes, (cost.weight_bytes, cost.copied_bytes, cost.arena_bytes)),
            f"{cost.arena_ratio:.2f}×",
            megabytes(cost.overhead_bytes),
        ]
        for label, cost in footprints.items()
    ]
    return report.table([*header, "`ferrule run` adds"], rows, text_columns=1)


def target_table(footprints: list[Footprint]) -> str:
    targets = report.Targets()
    copied = max(cost.copied_bytes / cost.weight_bytes for cost in footprints)
    measured = f"{copied:.1%} of the weights"
    targets.add("Private memory after load, worst", "no copy", measured, copied < MAX_COPIED_SHARE)

    overhead = max(cost.overhead_bytes for cost in footprints)
    what, target = "`ferrule run` beyond weights and arena, worst", megabytes(MAX_OVERHEAD_BYTES)
    targets.add(what, f"≤ {target}", megabytes(overhead), overhead <= MAX_OVERHEAD_BYTES)

    ratio = max(cost.arena_ratio for cost in footprints)
    what = "Arena over the peak of live tensors, worst"
    targets.add(what, f"≤ {MAX_ARENA_RATIO:.2f}×", f"{ratio:.2f}×", ratio <= MAX_ARENA_RATIO)

    return targets.table()


def run(bench: Workbench) -> str:
    footprints = {model.label: measure(bench, model) for model in bench.models()}
    return f"{cost_table(footprints)}\n\n{target_table(list(footprints.values()))}"


if __name__ == "__main__":
    report_load(Path(sys.argv[1]))
