"""Measures what input past a limit costs to refuse, and how cost grows below the limits."""

import dataclasses
import os
import resource
import sys
import time
from collections.abc import Callable
from pathlib import Path

import memory
import report
import sized_files as files

MEMORY_CAP = 256 << 20
MAX_REFUSAL_SECONDS = 1
MAX_GROWTH = 15
REPEATS = 3


@dataclasses.dataclass(frozen=True)
class Excess:
    """A file past a limit, and the words that must be in its refusal."""

    verb: str
    contents: Callable[[], bytes]
    words: str
    length: int = 0  # If not zero, a hole extends the file to this.

    def write(self, path: Path) -> None:
        path.write_bytes(self.contents())
        if self.length:
            os.truncate(path, self.length)


def onnx_with(graph: bytes) -> bytes:
    return files.onnx_chain(3) + files.field(7, graph)


EXCESSES = {
    "ONNX of 3 GiB": Excess("compile", lambda: files.onnx_chain(3), "limit of 2 GiB", 3 << 30),
    "ONNX with 10⁷ nodes": Excess(
        "compile", lambda: onnx_with(files.field(1, b"") * 10**7), "more than 1000000 nodes"
    ),
    "ONNX with 2·10⁷ names": Excess(
        "compile",
        lambda: onnx_with(files.field(1, files.field(1, b"") * 2 * 10**7)),
        "more than 16777216 names",
    ),
    "ONNX of rank 1,000": Excess(
        "compile", lambda: files.onnx_chain(3, [1] * 1000), "the limit is 32"
    ),
    "ONNX of rank 3·10⁷": Excess(
        "compile", lambda: onnx_with(files.field(5, b"\x08\x01" * 3 * 10**7)), "the limit is 32"
    ),
    "ONNX with 10⁷ nodes, after groups 101 deep": Excess(
        "compile",
        lambda: b"\x6b" * 101 + b"\x6c" * 101 + onnx_with(files.field(1, b"") * 10**7),
        "damaged",
    ),
    "ONNX functions that expand to gigabytes of names": Excess(
        "compile", lambda: files.onnx_doubling(18, "n" * 10_000), "bytes of names and attributes"
    ),
    "ONNX with 2⁴⁰ elements": Excess(
        "compile", lambda: files.onnx_chain(3, [2**36, 16]), "elements"
    ),
    "ONNX nested 10,000 deep": Excess(
        "compile", lambda: files.onnx_nested(10_000), "nest more than 100 deep"
    ),
    "ONNX functions that expand to 2⁶⁰ nodes": Excess(
        "compile", lambda: files.onnx_doubling(61), "expand to more than 1000000 nodes"
    ),
    "ONNX loops that rebuild their bodies, 14 deep": Excess(
        "compile", lambda: files.onnx_growing_loops(14, 0), "built more than 10000 times"
    ),
    "The same loops, around 100 nodes": Excess(
        "compile", lambda: files.onnx_growing_loops(14, 100), "expand to more than 1000000 nodes"
    ),
    "ONNX with 30 ranks that only the run decides": Excess(
        "compile", lambda: files.onnx_free_ranks(30), "the limit on such nodes is 100"
    ),
    "ONNX with an arena of 256 GiB": Excess(
        "compile", lambda: files.onnx_chain(6, [2**32, 16]), "bytes at once"
    ),
    "TFLite with 10⁷ tables": Excess(
        "compile", lambda: files.tflite_buffers(10**7), "over 1000000 tensors"
    ),
    "TFLite of rank 1,000": Excess(
        "compile", lambda: files.tflite_chain(1, [1] * 1000), "the limit is 32"
    ),
    "Composite of 64 MiB": Excess(
        "compile", lambda: files.composite_chain(1), "the limit is 16777216", 64 << 20
    ),
    "Composite with 50,000 ops": Excess(
        "compile", lambda: files.composite_chain(50_000), "the limit is 8192"
    ),
    "Composite nested 10⁷ deep": Excess(
        "compile", lambda: b'{"op_desc":' + b"[" * 10**7, "deeper than 32"
    ),
    "Composite nested 33 deep, after 5·10⁶ values": Excess(
        "compile", lambda: b'{"op_desc":[' + b"{}," * 5 * 10**6 + b"[" * 31, "deeper than 32"
    ),
    "Graph with 4·10⁷ values": Excess(
        "inspect", lambda: b'{"nodes":[' + b"0," * 4 * 10**7, "more than 33554432 values"
    ),
    "Graph of 1 GiB": Excess(
        "inspect", lambda: files.graph_chain(1), "the limit is 268435456", 1 << 30
    ),
    "Graph with 10⁶ keys in an object": Excess(
        "inspect", lambda: b"{" + b'"nodes":0,' * 10**6, "more than 256 keys"
    ),
    "Params of rank 10⁶": Excess("inspect", lambda: files.params([1] * 10**6), "the limit is 32"),
    "Params of 2⁶² bytes": Excess("inspect", lambda: files.params([2**30] * 2), "over the limit"),
    "Bytecode with 2³¹ registers": Excess("inspect", lambda: files.bytecode(1, 2**31), "registers"),
}

# The command, the file at any size, and the smaller of the two sizes.
GROWING: dict[str, tuple[str, Callable[[int], bytes], int]] = {
    "ONNX nodes, in a chain": ("compile", files.onnx_chain, 6000),
    "ONNX nodes, side by side": ("compile", files.onnx_fan, 2000),
    "ONNX nodes, in branches": ("compile", files.onnx_branches, 1000),
    "ONNX inputs, each of a free size": ("compile", files.onnx_free_sizes, 300),
    "ONNX weights, in MB": ("compile", files.onnx_weights, 100),
    "TFLite operators": ("compile", files.tflite_chain, 1000),
    "Composite ops": ("compile", files.composite_chain, 800),
    "Graph nodes": ("inspect", files.graph_chain, 20_000),
    "Bytecode instructions": ("inspect", files.bytecode, 100_000),
}


@dataclasses.dataclass(frozen=True, order=True)
class Cost:
    seconds: float
    peak_bytes: int
    status: int
    message: str


def cost_of(verb: str, path: Path, memory_cap: int = resource.RLIM_INFINITY) -> Cost:
    """Of the whole command. The cap is on what it allocates; the peak counts mapped files too."""
    output = ["-o", str(path.with_name("output.so"))] if verb == "compile" else []
    start = time.perf_counter()
    process, peak = memory.run_for_peak(
        ["ferrule", verb, path, *output],
        env=os.environ | {"FERRULE_CACHE_DIR": str(path.with_name(f"cache{start}"))},
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (memory_cap, memory_cap)),
    )
    seconds = time.perf_counter() - start
    return Cost(seconds, peak, process.returncode, process.stderr)


def refusals(path: Path, targets: report.Targets) -> str:
    costs = {}
    for name, excess in EXCESSES.items():
        excess.write(path)
        costs[name] = min(cost_of(excess.verb, path, MEMORY_CAP) for _ in range(REPEATS))
        if excess.words not in costs[name].message:
            targets.add(name, "refused by its limit", costs[name].message.strip(), met=False)
    worst = max(costs.values()).seconds
    met = worst < MAX_REFUSAL_SECONDS
    targets.add("Refusal, worst", f"< {MAX_REFUSAL_SECONDS} s", f"{worst:.2f} s", met)
    rows = [
        [name, f"{c.seconds:.2f} s", report.megabytes(c.peak_bytes)] for name, c in costs.items()
    ]
    return report.table(["Past a limit", "Refused in", "Peak memory"], rows, 1)


def growth(path: Path, targets: report.Targets) -> str:
    rows, ratios = [], []
    for name, (verb, contents, size) in GROWING.items():
        print(f"measuring {name}", file=sys.stderr)
        costs = []
        for count in (size, 10 * size):
            path.write_bytes(contents(count))
            costs.append(min(cost_of(verb, path) for _ in range(REPEATS)))
            if costs[-1].status != 0:
                targets.add(name, "accepted", costs[-1].message.strip(), met=False)
        small, large = costs
        ratios += [large.seconds / small.seconds, large.peak_bytes / small.peak_bytes]
        times = [f"{small.seconds:.2f} s", f"{large.seconds:.2f} s", f"{ratios[-2]:.1f}×"]
        peaks = [*(report.megabytes(cost.peak_bytes) for cost in costs), f"{ratios[-1]:.1f}×"]
        rows.append([name, f"`{verb}`", f"{size:,}", *times, *peaks])
    worst = max(ratios)
    targets.add(
        "Cost of ten times the size", f"≤ {MAX_GROWTH}×", f"{worst:.1f}×", worst <= MAX_GROWTH
    )
    header = [
        "What grows",
        "Command",
        "Size",
        "Time",
        "At 10×",
        "Ratio",
        "Memory",
        "At 10×",
        "Ratio",
    ]
    return report.table(header, rows, 2)


def run(scratch: Path) -> str:
    targets = report.Targets()
    tables = [measure(scratch / "sized", targets) for measure in (refusals, growth)]
    return "\n\n".join([*tables, targets.table()])
