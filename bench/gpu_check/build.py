"""Builds the bundle. `make gpu-check` runs this."""

import argparse
import importlib.util
import json
import shutil
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import onnxruntime
from numpy.typing import NDArray

import ferrule
from ferrule import tvm

from . import cases, sources

HERE = Path(__file__).parent
COMPOSITE = HERE.parents[2] / "shared" / "composite"
BUILD = Path(ferrule.__file__).parents[2]
LIBRARIES = ["libferrule_runtime.so", "libferrule_gpu.so"]
MAX_BYTES = 50_000_000
RANDOM_GRAPHS = 120
SMALLEST_SPEED_CASE = "level0_03"

Item = TypeVar("Item")


def of_run(run: int, **roles: Sequence[NDArray[Any]]) -> dict[str, NDArray[Any]]:
    return {
        f"{run}.{role}.{position}": array
        for role, arrays in roles.items()
        for position, array in enumerate(arrays)
    }


class Builder:
    """A small bundle has a few small cases of each group, and serves to test the bundle itself."""

    def __init__(self, folder: Path, scratch: Path, target: str, is_small: bool) -> None:
        self.folder = folder
        self.scratch = scratch
        self.target = target
        self.is_small = is_small
        self.random = np.random.default_rng(0)
        self.notes: list[str] = []

    def choose(self, whole: Item, small: Item) -> Item:
        return small if self.is_small else whole

    def add(self, name: str, compiled: ferrule.Model | ferrule.Kernel, **arrays: Any) -> None:
        compiled.save(self.scratch / "artifact.so")
        artifact = (self.scratch / "artifact.so").read_bytes()
        cases.save(self.folder / "cases" / name, artifact, arrays, name.startswith("networks/"))

    def add_runner(self) -> None:
        left_out = shutil.ignore_patterns("__pycache__", "build.py", "sources.py")
        shutil.copytree(HERE, self.folder / HERE.name, ignore=left_out)
        (self.folder / "__main__.py").write_text(f"from {HERE.name}.main import main\n\nmain()\n")
        (self.folder / "lib").mkdir()
        for library in LIBRARIES:
            shutil.copy(BUILD / "lib" / library, self.folder / "lib")

    def add_harness_cases(self) -> None:
        count = str(self.choose(RANDOM_GRAPHS, 1))
        exporter = BUILD / "bin" / "export_cases"
        subprocess.run([exporter, self.target, count, self.scratch], check=True)
        for params in self.scratch.glob("*/*.params"):
            tensors = tvm.load_param_dict(params.read_bytes())
            arrays = {name: tensor.numpy() for name, tensor in tensors.items()}
            artifact = params.with_suffix(".so").read_bytes()
            cases.save(self.folder / "cases" / params.parent.name / params.stem, artifact, arrays)

    def add_composites(self) -> None:
        if not COMPOSITE.is_dir():
            self.notes.append("The composite kernels are left out: ../shared/composite was absent.")
            return
        shutil.copyfile(COMPOSITE / "oracle.py", self.folder / "oracle.py")
        for group, pattern in [
            ("composite", self.choose("cases/*", "cases/bert_base_02.*")),
            ("kernels", self.choose("speed/*", f"speed/{SMALLEST_SPEED_CASE}.*")),
        ]:
            paths = sorted(COMPOSITE.glob(pattern))
            for path, kernel in zip(
                paths, ferrule.compile_kernels(paths, self.target), strict=True
            ):
                self.add(f"{group}/{path.stem}", kernel, description=path.read_text())

    def add_models(self) -> None:
        for name, source in sources.MODELS.items():
            model = sources.parse(source.text)
            session = onnxruntime.InferenceSession(model.SerializeToString())
            names = [port.name for port in model.graph.input]
            arrays: dict[str, NDArray[Any]] = {}
            for run, shapes in enumerate(source.runs):
                inputs = [self.random.normal(0, 0.5, shape).astype(np.float32) for shape in shapes]
                expected = session.run(None, dict(zip(names, inputs, strict=True)))
                tolerance = [np.asarray(1e-4 * abs(y).max()) for y in expected]
                arrays |= of_run(run, input=inputs, expected=expected, tolerance=tolerance)
            self.add(
                f"models/{name}", ferrule.compile(model, self.target, **source.options), **arrays
            )

    def add_large_tensors(self) -> None:
        huge = self.choose((2**15 + 3, 2**16 + 48), (35, 112))
        for name, shapes in [("fixed", {"x": huge}), ("free", None)]:
            model = ferrule.compile(sources.parse(sources.HUGE), self.target, shapes)
            self.add(f"huge/{name}", model, shape=huge)

        model = ferrule.compile(sources.parse(sources.DOUBLE), self.target, {"x": [2**20]})
        self.add("streams/torch", model, shape=[2**20])

        shape = self.choose((2**15, 2**12), (64, 256))
        for name, text in sources.BANDWIDTH.items():
            source = sources.parse(text)
            shapes = {port.name: shape for port in source.graph.input}
            model = ferrule.compile(source, self.target, shapes)
            self.add(f"bandwidth/{name}", model, shape=shape, inputs=len(shapes))

    def add_networks(self) -> None:
        import torch

        from .networks import NETWORKS, example_inputs

        for name in self.choose(["resnet50", "minilm"], ["small-resnet", "small-minilm"]):
            network, inputs = NETWORKS[name](), example_inputs(name)
            with warnings.catch_warnings(action="ignore"):
                torch.onnx.export(network, inputs, self.scratch / "model.onnx", dynamo=False)
            arrays = of_run(
                0, input=[x.numpy() for x in inputs], expected=[network(*inputs).numpy()]
            )
            model = ferrule.compile(self.scratch / "model.onnx", self.target)
            self.add(f"networks/{name}", model, **arrays)

    def build(self, has_torch: bool) -> None:
        steps = [self.add_runner, self.add_models, self.add_large_tensors, self.add_composites]
        steps.append(self.add_harness_cases)
        if has_torch:
            steps.append(self.add_networks)
        else:
            self.notes.append("The networks are left out: the bundle was built without PyTorch.")
        for step in steps:
            print(step.__name__.replace("add_", "adding the ").replace("_", " "), file=sys.stderr)
            step()
        manifest = {"version": ferrule.__version__, "target": self.target, "notes": self.notes}
        (self.folder / "manifest.json").write_text(json.dumps(manifest))


def main() -> None:
    parser = argparse.ArgumentParser(description="Builds the bundle that checks a GPU.")
    parser.add_argument("folder", type=Path, help="where it goes; an earlier bundle is replaced")
    parser.add_argument("--target", default="cuda+x86-64-v3", help="default: %(default)s")
    parser.add_argument("--small", action="store_true", help="a few small cases of each group")
    parser.add_argument("--no-torch", action="store_true", help="leave the networks out")
    arguments = parser.parse_args()
    folder: Path = arguments.folder
    if not arguments.target.startswith(("cuda", "opencl")):
        sys.exit(f"error: the bundle is for cuda or opencl, not for {arguments.target}")
    if folder.exists() and not all(
        (folder / name).exists() for name in (HERE.name, "manifest.json")
    ):
        sys.exit(f"error: {folder} exists, and is not a bundle")

    has_torch = not arguments.no_torch and importlib.util.find_spec("torch") is not None
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        bundle = Path(scratch) / "bundle"
        try:
            Builder(bundle, Path(scratch), arguments.target, arguments.small).build(has_torch)
        except ferrule.Error as error:
            sys.exit(f"error: {error}")
        size = sum(path.stat().st_size for path in bundle.rglob("*") if path.is_file())
        shutil.rmtree(folder, ignore_errors=True)
        bundle.rename(folder)
    if size > MAX_BYTES:
        sys.exit(f"error: the bundle has {size / 1e6:.1f} MB, over {MAX_BYTES / 1e6:.0f} MB")
    print(f"The bundle has {size / 1e6:.1f} MB. On the GPU's machine, run: python3 {folder}")


if __name__ == "__main__":
    main()
