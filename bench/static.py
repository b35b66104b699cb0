"""Measures the latency of models of fixed shapes, against the faster peer on each."""

import dataclasses
import functools
import sys

import engines
import latency
import report
from exports import MINILM, Export
from workbench import HEADLINE, Workbench


@dataclasses.dataclass
class Suite:
    title: str
    models: list[str]
    least_mean: float | None
    least_each: float
    batch: int = 1


LATENCY = Suite("Latency at batch 1", HEADLINE, least_mean=1.25, least_each=1.0)
ARCHITECTURES = Suite(
    "Other architectures",
    [
        "densenet121",  # Concatenation, with norms before the convolutions.
        "convnext_tiny",  # Large depthwise kernels, and layer norms over channels.
        "regnety_016",  # Narrow groups, and squeeze-excite.
        "resnext50_32x4d",  # Groups of 4 to 32 channels.
        "mobilenetv3_large_100",  # Channel counts that do not fill a vector.
        "ghostnet_100",  # Slices and concatenations of thin tensors.
        "inception_v3",  # Branches, pooling, and 1×7 kernels.
        "vgg11",  # Plain 3×3 convolutions, and products that stream their weights.
        "swin_tiny_patch4_window7_224",  # Attention in shifted windows.
        "mixer_s16_224",  # Products along both axes.
        "mobilevit_xs",  # Convolutions and attention in turn.
        "distilbert/distilbert-base-uncased",
        "google-t5/t5-small",  # RMS norms, and a bias on attention.
        "openai/whisper-tiny",  # Attention over 1,500 positions.
    ],
    least_mean=1.2,
    least_each=0.95,
)
BATCH = Suite(
    "Batch 8", ["resnet18", "resnet50", "mobilenetv2_100", MINILM], None, least_each=1.0, batch=8
)

Compared = dict[int, latency.Comparison]  # By threads.


def measure(bench: Workbench, model: Export) -> Compared:
    print(f"measuring {model.label}", file=sys.stderr)
    artifact, feed = bench.artifact(model.source), model.feed()
    return {
        count: latency.compare(engines.open_all(artifact, model.source, count), feed, bench.seconds)
        for count in bench.threads
    }


def error_of(compared: Compared) -> float:
    return max(comparison.error for comparison in compared.values())


def speed_table(results: dict[str, Compared], threads: list[int]) -> str:
    header = ["Model", "Error", *(cell for count in threads for cell in report.speed_header(count))]
    rows = [
        [
            label,
            f"{error_of(compared):.1e}",
            *(cell for count in threads for cell in report.speed_cells(compared[count])),
        ]
        for label, compared in results.items()
    ]
    return report.table(header, rows, text_columns=1)


def run(bench: Workbench, suite: Suite) -> str:
    targets = report.Targets()
    results = targets.measure_each(
        {
            each.label: functools.partial(measure, bench, each)
            for each in bench.models(suite.models, suite.batch)
        }
    )
    if not results:
        return targets.table()

    targets.add_error(map(error_of, results.values()))
    for count in bench.threads:
        speedups = [compared[count].speedup for compared in results.values()]
        targets.add_speedups(count, speedups, suite.least_mean, suite.least_each)
    bench.speedups[suite.title] = {
        label: {count: comparison.speedup for count, comparison in compared.items()}
        for label, compared in results.items()
    }
    return f"{speed_table(results, bench.threads)}\n\n{targets.table()}"
