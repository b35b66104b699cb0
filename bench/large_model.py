"""The memory that compiling takes, for models over 2 GB whose weights are external data."""

import dataclasses
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import memory
import numpy as np
import numpy.typing as npt
import onnx
import report
from latency import MAX_ERROR, WrongResultError
from onnx import TensorProto, helper

import ferrule

MAX_RATIO = 2
ROWS = 4

Floats = npt.NDArray[np.float32]


@dataclasses.dataclass
class Network:
    """A chain of layers of one operator, or a lookup in one table."""

    label: str
    operator: str
    shape: tuple[int, int]
    layers: int = 1
    rows: int | str = ROWS

    def weights(self) -> Iterator[Floats]:
        generator = np.random.default_rng(0)
        for _ in range(self.layers):
            values = generator.random(self.shape, np.float32)
            values -= 0.5
            values *= (12 / self.shape[1]) ** 0.5
            yield values

    def save(self, path: Path) -> tuple[npt.NDArray[Any], Floats]:
        """Returns an input, and the output that NumPy computes of it."""
        is_lookup = self.operator == "Gather"
        x: npt.NDArray[Any] = (
            np.linspace(0, self.shape[0] - 1, ROWS).astype(np.int64)
            if is_lookup
            else np.random.default_rng(1).standard_normal((ROWS, self.shape[0]), np.float32)
        )
        kind = helper.np_dtype_to_tensor_dtype(x.dtype)
        inputs = [helper.make_tensor_value_info("x0", kind, [self.rows, *x.shape[1:]])]
        outputs = [helper.make_empty_tensor_value_info(f"x{self.layers}")]
        graph = helper.make_graph([], self.label, inputs, outputs)
        y: Floats = x
        with path.with_suffix(".data").open("wb") as data:
            for i, values in enumerate(self.weights()):
                tensor = graph.initializer.add(
                    name=f"w{i}", data_type=TensorProto.FLOAT, dims=self.shape
                )
                tensor.data_location = TensorProto.EXTERNAL
                tensor.external_data.add(key="location", value=Path(data.name).name)
                tensor.external_data.add(key="offset", value=str(data.tell()))
                values.tofile(data)
                operands = [f"w{i}", f"x{i}"] if is_lookup else [f"x{i}", f"w{i}"]
                graph.node.append(helper.make_node(self.operator, operands, [f"x{i + 1}"]))
                if self.operator == "Gemm":
                    graph.node[-1].attribute.append(helper.make_attribute("transB", 1))
                y = (
                    values[x]
                    if is_lookup
                    else y @ (values.T if self.operator == "Gemm" else values)
                )
        onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 19)]), path)
        return x, y


NETWORKS = [
    Network("130 × `MatMul` of 2048²", "MatMul", (2048, 2048), 130),
    Network("9 × transposed `Gemm` of 8192², free batch", "Gemm", (8192, 8192), 9, "batch"),
    Network("`Gather` from one table", "Gather", (140_000, 4096)),
]


def measure(network: Network, folder: Path) -> tuple[list[str], float]:
    source, artifact = folder / "model.onnx", folder / "model.so"
    x, expected = network.save(source)
    size = source.with_suffix(".data").stat().st_size
    script = "import ferrule, sys; ferrule.compile(sys.argv[1]).save(sys.argv[2])"
    cells, ratios = [network.label, f"{size / 1e9:.2f} GB"], []
    commands: list[list[str | Path]] = [
        ["ferrule", "compile", source, "-o", artifact],
        [sys.executable, "-c", script, source, artifact],
    ]
    for command in commands:
        _, peak = memory.run_for_peak(command, check=True)
        ratios.append(peak / size)
        cells.append(f"{ratios[-1]:.2f}×")
        (actual,) = ferrule.load(artifact).run([x])
        if not np.linalg.norm(actual - expected) <= MAX_ERROR * np.linalg.norm(expected):
            raise WrongResultError(f"{network.label} differs from NumPy")
        artifact.unlink()
    return cells, max(ratios)


def run(scratch: Path | None = None) -> str:
    with tempfile.TemporaryDirectory(dir=scratch) as folder:
        results = [measure(network, Path(folder)) for network in NETWORKS]
    header = ["Model", "Size", "Command's peak", "Python's peak"]
    worst = max(ratio for _, ratio in results)
    targets = report.Targets()
    targets.add(
        "Peak memory over the model's size, worst",
        f"≤ {MAX_RATIO}×",
        f"{worst:.2f}×",
        worst <= MAX_RATIO,
    )
    table = report.table(header, [cells for cells, _ in results], text_columns=1)
    return f"{table}\n\n{targets.table()}"


if __name__ == "__main__":
    print(run())
