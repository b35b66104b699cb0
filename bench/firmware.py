"""MLPerf Tiny's models as firmware on an emulated Cortex-M4 and M55, against CMSIS-NN and microTVM.

Instructions are counted by QEMU, the same in every run. They are not cycles.
"""

import dataclasses
import json
import os
import statistics
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import quantized
import report
from workbench import Workbench, output_of

M4, M55 = "cortex-m4", "cortex-m55"
KB = 1024

LEAST_MEAN_GAIN = 1.5
MOST_OF_WORKSPACE = 0.75
MOST_SLOWDOWN = 1.15  # Under a limit on RAM.


@dataclasses.dataclass(frozen=True)
class Subject:
    task: str
    stem: str  # Of its file.
    cmsis_instructions: float | None = None  # CMSIS-NN 7.0's on a Cortex-M4, with GCC 12 at -O3.
    microtvm_workspace: int | None = None  # From MLPerf Tiny's published submissions.
    ram_limit: int | None = None

    @property
    def label(self) -> str:
        return f"{self.task}, in {self.ram_limit // KB} KB" if self.ram_limit else self.task


PERSON = Subject("person detection", "vww_96_int8", 24.2e6, 64_800)
SMALL_PERSON = dataclasses.replace(PERSON, ram_limit=32 * KB)
INT8 = [
    Subject("keyword spotting", "kws_ref_model", 7.69e6, 17_232),
    PERSON,
    Subject("CIFAR-10", "pretrainedResnet_quant", 29.7e6, 66_112),
    Subject("anomaly detection", "ad01_int8", 0.579e6, 1_160),
]
SUBJECTS = [*INT8, SMALL_PERSON, Subject("CIFAR-10, float", "pretrainedResnet")]


@dataclasses.dataclass
class Cost:
    instructions: int
    arena: int
    static_ram: int
    stack: int
    flash: int  # With what the code calls in libgcc and the C library.
    flash_limit: int


def parameter_bytes(source: Path) -> int:
    """Of the weights and biases, as the file has them."""
    from ai_edge_litert import schema_py_generated as schema

    model = schema.ModelT.InitFromPackedBuf(source.read_bytes())
    buffers = [model.buffers[i].data for i in {each.buffer for each in model.subgraphs[0].tensors}]
    return sum(len(data) for data in buffers if data is not None)


def check(source: Path, firmware: Path, scratch: Path) -> str:
    """Compares a result with LiteRT's reference kernels'. Returns the flag that gave the input."""
    (port,) = json.loads(output_of("ferrule", "inspect", firmware, "--json"))["inputs"]
    # Louder noise would leave a classifier sure of one class, whatever had gone wrong.
    noise = np.random.default_rng(0).normal(port.get("zero_point", 0), 3, port["shape"])
    value = noise.clip(-128, 127).astype(port["dtype"])
    np.save(scratch / "input.npy", value)
    given = f"--input={port['name']}={scratch / 'input.npy'}"
    output_of("ferrule", "run", firmware, given, "-o", scratch / "output.npz")
    (actual,) = np.load(scratch / "output.npz").values()
    quantized.check_with_litert(source, {port["name"]: value}, actual)
    return given


def measure(bench: Workbench, folder: Path, subject: Subject, core: str) -> Cost:
    source = folder / f"{subject.stem}.tflite"
    scratch = Path(tempfile.mkdtemp(dir=bench.scratch))
    firmware = scratch / "firmware"
    limit = [f"--ram-limit={subject.ram_limit}"] if subject.ram_limit else []
    output_of("ferrule", "compile", source, "-o", firmware, "--target", core, *limit)
    given = check(source, firmware, scratch)
    figures = json.loads(output_of("ferrule", "bench", firmware, given, "--json"))
    return Cost(
        instructions=figures["instructions"],
        arena=figures["arena_bytes"],
        static_ram=figures["static_ram_bytes"],
        stack=figures["stack_bytes"],
        flash=figures["flash_bytes"] + figures["library_bytes"],
        flash_limit=int(1.1 * parameter_bytes(source)) + 48 * KB,
    )


def gain(subject: Subject, cost: Cost) -> float:
    assert subject.cmsis_instructions
    return subject.cmsis_instructions / cost.instructions


def share_of_workspace(subject: Subject, cost: Cost) -> float:
    assert subject.microtvm_workspace
    return cost.arena / subject.microtvm_workspace


def row(subject: Subject, core: str, cost: Cost) -> list[str]:
    return [
        subject.label,
        core,
        f"{cost.instructions:,}",
        f"{gain(subject, cost):.2f}×" if subject.cmsis_instructions and core == M4 else "",
        f"{cost.arena:,}",
        f"{share_of_workspace(subject, cost):.2f}" if subject.microtvm_workspace else "",
        f"{cost.flash:,}",
        f"{cost.flash_limit:,}",
        f"{cost.stack:,}",
    ]


def add_instructions(targets: report.Targets, m4: dict[Subject, Cost]) -> None:
    if all(subject in m4 for subject in INT8):
        gains = [gain(subject, m4[subject]) for subject in INT8]
        for what, value, least in [
            ("geometric mean", statistics.geometric_mean(gains), LEAST_MEAN_GAIN),
            ("worst", min(gains), 1),
        ]:
            label = f"CMSIS-NN's instructions over the M4's, {what}"
            targets.add(label, f"≥ {least:.2f}×", f"{value:.2f}×", value >= least)
    if PERSON in m4 and SMALL_PERSON in m4:
        ratio = m4[SMALL_PERSON].instructions / m4[PERSON].instructions
        label = f"Instructions of {SMALL_PERSON.label}, over those with no limit"
        targets.add(label, f"≤ {MOST_SLOWDOWN:.2f}×", f"{ratio:.2f}×", ratio <= MOST_SLOWDOWN)


def add_memory(targets: report.Targets, costs: list[tuple[Subject, Cost]]) -> None:
    """Each figure is the worst of the int8 models on both cores."""
    if not costs:
        return
    share = max(share_of_workspace(subject, cost) for subject, cost in costs)
    ram = max(cost.static_ram for _, cost in costs)
    flash = max(cost.flash / cost.flash_limit for _, cost in costs)
    stack = max(cost.stack for _, cost in costs)
    what = "Arena over microTVM's workspace, worst"
    targets.add(what, f"≤ {MOST_OF_WORKSPACE}", f"{share:.2f}", share <= MOST_OF_WORKSPACE)
    targets.add("Other static RAM, most", "0 bytes", f"{ram:,} bytes", ram == 0)
    what = "Flash over 1.1× the weights and biases plus 48 KB, worst"
    targets.add(what, "≤ 1", f"{flash:.2f}", flash <= 1)
    targets.add("Stack, most", f"< {KB:,} bytes", f"{stack:,} bytes", stack < KB)


def run(bench: Workbench, folder: Path) -> str:
    subjects = [
        subject
        for subject in SUBJECTS
        if (folder / f"{subject.stem}.tflite").exists()
        and (not bench.chosen_models or subject.stem in bench.chosen_models)
    ]
    if not subjects:
        return f"{folder} has none of the models."
    cases = {f"{each.label}, {core}": (each, core) for core in (M4, M55) for each in subjects}
    targets = report.Targets()
    # Counts do not depend on the machine's load, so every core of it is put to work.
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        runs = {label: pool.submit(measure, bench, folder, *case) for label, case in cases.items()}
        results = targets.measure_each({label: each.result for label, each in runs.items()})
    costs = [(*cases[label], cost) for label, cost in results.items()]

    add_instructions(targets, {subject: cost for subject, core, cost in costs if core == M4})
    add_memory(targets, [(each, cost) for each, _, cost in costs if each.microtvm_workspace])
    header = ["Model", "Core", "Instructions", "Fewer than CMSIS-NN", "Arena", "Of microTVM's"]
    header += ["Flash", "Flash allowed", "Stack"]
    table = report.table(header, [row(*each) for each in costs], text_columns=2)
    return f"{table}\n\n{targets.table()}"
