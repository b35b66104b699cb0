"""Runs a compiled model over a Ray Data set. It needs the extra `ferrule[ray]`.

scored = ferrule.ray.predict(ray.data.read_parquet("/data/rows"), "model.so", cpus=4)
"""

from __future__ import annotations

import os
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING, Any

import ferrule
from ferrule._rows import RowMapper

try:
    import ray
    import ray.data
except ImportError as error:
    raise ImportError("ferrule.ray needs Ray Data: pip install 'ferrule[ray]'") from error

if TYPE_CHECKING:
    from collections.abc import Mapping

__all__ = ["predict"]


def predict(
    dataset: ray.data.Dataset,
    model: ferrule.Model | str | os.PathLike[str],
    *,
    inputs: Mapping[str, str] | None = None,
    outputs: Mapping[str, str] | None = None,
    batch_size: int = 64,
    cpus: int = 1,
    workers: int | None = None,
    limits: ferrule.Limits | None = None,
) -> ray.data.Dataset:
    """Returns the data set with a column for each of the model's outputs.

    The first axis of every input and output is the rows. Each worker loads the model once, from a
    copy that Ray brings it, so the file need only be on this machine. Ray replaces a worker that
    dies, and computes its rows again.

    Args:
        dataset: Its columns have the types that the model takes.
        model: A Model, or the path of a compiled file, for a target that the workers can run.
        inputs: The column for an input, by the input's name, where the two names differ.
        outputs: The outputs to keep, each with its column. None keeps all, under their own names.
        batch_size: The most rows in one call. A model with a fixed batch runs as often as it takes.
        cpus: Those that each worker reserves, and so the model's threads.
        workers: How many there are. None lets their number grow with the cluster.
        limits: What one run of the virtual machine may take.

    Raises:
        Error: An option is wrong, or the file cannot be read. What the model refuses comes out of
            Ray, when the data set is computed.
    """
    for name, count in {"batch_size": batch_size, "cpus": cpus, "workers": workers}.items():
        is_whole = isinstance(count, int) and count > 0
        if not is_whole and (name, count) != ("workers", None):
            raise ferrule.Error(f"{name} must be a whole number from 1 up, not {count!r}")
    return dataset.map_batches(
        _Worker,
        fn_constructor_args=(_Artifact(model), cpus, limits, inputs, outputs),
        batch_size=batch_size,
        batch_format="numpy",
        compute=ray.data.ActorPoolStrategy(size=workers),
        num_cpus=cpus,
    )


class _Artifact:
    """A compiled file in Ray's object store, which keeps one copy on each machine."""

    def __init__(self, model: ferrule.Model | str | os.PathLike[str]) -> None:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "model.so") if isinstance(model, ferrule.Model) else Path(model)
            if isinstance(model, ferrule.Model):
                model.save(path)
            try:
                contents = path.read_bytes()
            except OSError as error:
                raise ferrule.Error(f"cannot read {path}: {error.strerror}") from error
        self.name = path.name
        self.contents = ray.put(contents)

    def load(self, threads: int, limits: ferrule.Limits | None) -> ferrule.Model:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, self.name)
            path.write_bytes(ray.get(self.contents))
            return ferrule.load(path, threads, limits)


class _Worker(RowMapper):
    def __init__(
        self, artifact: _Artifact, threads: int, limits: ferrule.Limits | None, *columns: Any
    ) -> None:
        super().__init__(artifact.load(threads, limits), *columns)
