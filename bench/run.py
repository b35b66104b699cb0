"""Measures Ferrule against ONNX Runtime, OpenVINO and JAX, and prints the results as Markdown."""

import argparse
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import chart
import compile_time
import dynamic
import exports
import firmware
import footprint
import generation
import kernels
import large_model
import latency
import limits
import pretrained
import quantized
import report
import size
import startup
import static
import tasks
from workbench import Workbench

Measure = Callable[[Workbench, argparse.Namespace], str]

SUITES: dict[str, tuple[str, Measure]] = {
    "latency": (static.LATENCY.title, lambda bench, _: static.run(bench, static.LATENCY)),
    "architectures": (
        static.ARCHITECTURES.title,
        lambda bench, _: static.run(bench, static.ARCHITECTURES),
    ),
    "batch": (static.BATCH.title, lambda bench, _: static.run(bench, static.BATCH)),
    "lengths": ("Free batch and length", lambda bench, _: dynamic.run_lengths(bench)),
    "tasks": ("Speech, text and detection", lambda bench, _: tasks.run(bench)),
    "generation": ("Generating text", lambda bench, _: generation.run(bench)),
    "pretrained": ("Error on pretrained weights", lambda bench, _: pretrained.run(bench)),
    "startup": ("Start and peak memory", lambda bench, _: startup.run(bench)),
    "compile": ("Compile time", lambda bench, _: compile_time.run(bench)),
    "footprint": ("Weights and arena", lambda bench, _: footprint.run(bench)),
    "growth": ("Growth in memory", lambda bench, given: dynamic.run_growth(bench, given.calls)),
    "kernels": (
        "Composite kernels",
        lambda _, given: kernels.run(given.descriptions, given.seconds),
    ),
    "large": ("Models over 2 GB", lambda bench, _: large_model.run(bench.scratch)),
    "quantized": ("Quantised models", lambda bench, _: quantized.run_onnx(bench)),
    "tflite": ("TFLite models", lambda bench, given: quantized.run_tflite(bench, given.tflite)),
    "firmware": ("Microcontrollers", lambda bench, given: firmware.run(bench, given.tflite)),
    "size": ("Code size", lambda *_: size.run()),
    "limits": ("What size costs", lambda bench, _: limits.run(bench.scratch)),
}
GROUPS = {
    "models": list(SUITES)[: list(SUITES).index("growth")],
    "vision": ["latency", "footprint"],
    "dynamic": ["lengths", "growth"],
}


def parse_options() -> argparse.Namespace:
    groups = " ".join(f"`{name}` is {', '.join(suites)}." for name, suites in GROUPS.items())
    parser = argparse.ArgumentParser(
        description=__doc__, epilog=groups, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    add = parser.add_argument
    suites = [*SUITES, *GROUPS]
    add(
        "--suites",
        nargs="+",
        choices=suites,
        default=list(SUITES),
        metavar="NAME",
        help=f"any of {', '.join(suites)}",
    )
    add("--threads", nargs="+", type=int, default=[1, 2], help="thread counts")
    add("--seconds", type=float, default=3, help="spent on each engine, model and thread count")
    add(
        "--models",
        nargs="+",
        help="timm's names, transformers' repositories or MiniLM; for firmware, as in ad01_int8",
    )
    add("--exporters", nargs="+", choices=exports.EXPORTERS, default=["dynamo"], help="of torch")
    add("--chart", type=Path, help="an SVG file to draw the speeds in")
    add("--calls", type=int, default=10_000, help="growth: calls over which memory is watched")
    add("--descriptions", type=Path, default=kernels.FOLDER, help="kernels: has speed/, oracle.py")
    add(
        "--tflite",
        type=Path,
        default=quantized.TINY,
        help="tflite, firmware: models of one input each",
    )
    return parser.parse_args()


def main() -> None:
    options = parse_options()
    chosen = {suite for name in options.suites for suite in GROUPS.get(name, [name])}
    print(report.machine(), flush=True)
    exports.CACHE.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=exports.CACHE) as scratch:
        bench = Workbench(
            Path(scratch), options.threads, options.seconds, options.exporters, options.models
        )
        for name, (title, measure) in SUITES.items():
            if name in chosen:
                print(f"\n## {title}\n\n{measure(bench, options)}", flush=True)
    if options.chart and bench.speedups:
        options.chart.write_text(chart.draw(bench.speedups))


if __name__ == "__main__":
    try:
        main()
    except latency.WrongResultError as error:
        sys.exit(f"error: {error}")
