"""Measures int8 models: ONNX files against ONNX Runtime, and TFLite files against LiteRT."""

import functools
import importlib.metadata
from collections.abc import Sequence
from pathlib import Path

import engines
import exports
import latency
import numpy as np
import report
from engines import FERRULE, ONNX_RUNTIME, Feed, Run
from exports import MINILM, Export
from workbench import Workbench

TINY = Path(__file__).parents[2] / "shared" / "tiny"
MODELS = [
    ("resnet50.a1_in1k", "qdq"),
    ("resnet50.a1_in1k", "qlinear"),
    ("mobilenetv2_100.ra_in1k", "qdq"),
    ("mobilenetv2_100.ra_in1k", "qlinear"),
    (MINILM, "dynamic"),
    (MINILM, "published"),
]
# Two right engines round some ties differently, and later layers amplify that. So each is compared
# with the float model, and Ferrule may be only this much further from it than ONNX Runtime is.
MAX_ERROR_RATIO = 1.25


def has_vnni() -> bool:
    """With it, ONNX Runtime's sums are exact as they come, and its option would only slow them."""
    return bool({"avx_vnni", "avx512_vnni"} & set(Path("/proc/cpuinfo").read_text().split()))


def timed(ours: Run, theirs: Run, feed: Feed, seconds: float) -> tuple[float, list[str]]:
    """Ferrule's speed, and the cells that show it."""
    runs = [functools.partial(run, feed) for run in (ours, theirs)]
    times = latency.median_latencies(runs, seconds)
    speed = times[1] / times[0]
    cells = [report.milliseconds(t) if t > 1e-3 else f"{t * 1e6:.1f} µs" for t in times]
    return speed, [*cells, f"{speed:.2f}×"]


def summary(
    header: list[str], rows: list[list[str]], peer: str, speeds: dict[int, list[float]]
) -> str:
    targets = report.Targets()
    for threads, each in speeds.items():
        header = [*header, f"{FERRULE}, {report.on_threads(threads)}", peer, "Speed"]
        targets.add_speedups(threads, each, None, least_each=1.0)
    return f"{report.table(header, rows, text_columns=2)}\n\n{targets.table()}"


def run_onnx(bench: Workbench) -> str:
    rows = []
    speeds: dict[int, list[float]] = {threads: [] for threads in bench.threads}
    for name, form in MODELS:
        (original,) = exports.static_models([name], ["dynamo"])
        model = Export(name, exports.exported("export_quantized.py", form, original.folder.name))
        feed, artifact = model.feed(), bench.artifact(model.source)
        exact = engines.open_onnx_runtime(original.source, 1)(feed)[0]
        cells = []
        for threads in bench.threads:
            ours = engines.open_ferrule(artifact, threads)
            theirs = engines.open_onnx_runtime(model.source, threads, exact_sums=not has_vnni())
            errors = [latency.distance(run(feed)[0], exact) for run in (ours, theirs)]
            if not errors[0] <= errors[1] * MAX_ERROR_RATIO:
                raise latency.WrongResultError(f"{name}, {form}, has the errors {errors}")
            speed, shown = timed(ours, theirs, feed, bench.seconds)
            speeds[threads].append(speed)
            cells += shown
        rows.append([name, form, " / ".join(f"{error:.3f}" for error in errors), *cells])
    return summary(["Model", "Form", "From the float model"], rows, ONNX_RUNTIME, speeds)


def open_litert(source: Path, threads: int, reference: bool = False) -> Run:
    """By default it hands the model to XNNPACK."""
    from ai_edge_litert.interpreter import Interpreter, OpResolverType

    kernels = OpResolverType.BUILTIN_REF if reference else OpResolverType.AUTO
    engine = Interpreter(str(source), num_threads=threads, experimental_op_resolver_type=kernels)
    engine.allocate_tensors()
    inputs = {port["name"]: port["index"] for port in engine.get_input_details()}
    outputs = [port["index"] for port in engine.get_output_details()]

    def run(feed: Feed) -> Sequence[np.ndarray]:
        for name, value in feed.items():
            engine.set_tensor(inputs[name], value)
        engine.invoke()
        return [engine.get_tensor(index) for index in outputs]

    return run


def check_with_litert(source: Path, feed: Feed, actual: np.ndarray) -> None:
    """Compares a result with that of LiteRT's reference kernels. Integers must be equal."""
    expected = open_litert(source, 1, reference=True)(feed)[0]
    error = latency.distance(actual.astype(float), expected.astype(float))
    if not error <= (latency.MAX_ERROR if expected.dtype.kind == "f" else 0):
        raise latency.WrongResultError(f"{source.name}'s result is {error:.1e} from LiteRT's")


def run_tflite(bench: Workbench, folder: Path) -> str:
    import ferrule

    rows = []
    speeds: dict[int, list[float]] = {threads: [] for threads in bench.threads}
    for source in sorted(folder.glob("*.tflite")):
        artifact = bench.artifact(source)
        (port,) = ferrule.load(artifact).inputs
        steps = np.random.default_rng(0).integers(-128, 128, np.array(port.shape))
        feed: Feed = {port.name: steps.astype(port.dtype)}
        cells = []
        for threads in bench.threads:
            ours = engines.open_ferrule(artifact, threads)
            result = ours(feed)[0]
            check_with_litert(source, feed, result)
            speed, shown = timed(ours, open_litert(source, threads), feed, bench.seconds)
            speeds[threads].append(speed)
            cells += shown
        rows.append([source.stem, str(result.dtype), *cells])
    if not rows:
        return f"{folder} has no TFLite models."
    peer = f"LiteRT {importlib.metadata.version('ai-edge-litert')}"
    return summary(["Model", "Type"], rows, peer, speeds)
