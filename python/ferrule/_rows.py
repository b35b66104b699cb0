"""Runs a model on the columns of a table, whatever batch the model takes."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from ferrule._runtime import Error

if TYPE_CHECKING:
    from collections.abc import Mapping

    from numpy.typing import NDArray

    from ferrule import Model

    Columns = dict[str, NDArray[Any]]


class RowMapper:
    """Adds a column for each output. The first axis of every tensor is the rows."""

    def __init__(
        self, model: Model, inputs: Mapping[str, str] | None, outputs: Mapping[str, str] | None
    ) -> None:
        self._model = model
        self._inputs = {each.name: each.name for each in model.inputs} | dict(inputs or {})
        self._names = [each.name for each in model.outputs]
        self._outputs = dict(outputs or zip(self._names, self._names, strict=True))

    def __call__(self, columns: Columns) -> Columns:
        self._check(columns)
        given = {name: columns[column] for name, column in self._inputs.items()}
        count = len(next(iter(columns.values())))
        # Rows of different shapes come as objects, and can only run one at a time.
        is_ragged = any(values.dtype == object for values in given.values())
        fixed = self._fixed_batch()
        size = 1 if is_ragged else fixed or max(count, 1)
        parts = [
            self._run({name: values[first : first + size] for name, values in given.items()}, fixed)
            for first in range(0, count, size)
        ]
        added = {
            column: _joined([p[name] for p in parts]) for name, column in self._outputs.items()
        }
        return columns | added

    def _check(self, columns: Columns) -> None:
        taken = [each.name for each in self._model.inputs]
        for name, column in self._inputs.items():
            if name not in taken:
                raise Error(f"the model has no input '{name}'; it has {taken}")
            if column not in columns:
                raise Error(
                    f"input '{name}' needs the column '{column}', but there are {list(columns)}; "
                    "name its column in inputs="
                )
        written = set(columns)
        for name, column in self._outputs.items():
            if name not in self._names:
                raise Error(f"the model has no output '{name}'; it has {self._names}")
            if column in written:
                raise Error(
                    f"output '{name}' would replace the column '{column}'; name another in outputs="
                )
            written.add(column)

    def _fixed_batch(self) -> int | None:
        extents = (each.shape[0] for each in self._model.inputs if each.shape)
        return next((extent for extent in extents if isinstance(extent, int)), None)

    def _run(self, given: Columns, fixed: int | None) -> Columns:
        """A fixed batch is filled up with its last row, which the model is known to take."""
        count = min(map(len, given.values()), default=0)
        rows = np.minimum(np.arange(fixed or count), count - 1)
        feeds = {}
        for name, values in given.items():
            dense = np.stack(list(values)) if values.dtype == object else values
            feeds[name] = dense if len(rows) == count else dense[rows]
        results = dict(zip(self._names, self._model.run(feeds), strict=True))
        for name in self._outputs:
            shape = getattr(results[name], "shape", None)
            if not shape or shape[0] != len(rows):
                what = "is not a tensor" if shape is None else f"has the shape {list(shape)}"
                raise Error(
                    f"output '{name}' {what}, but needs a row for each of {len(rows)} that went "
                    "in; leave it out of outputs="
                )
        return {name: results[name][:count] for name in self._outputs}


def _joined(parts: list[NDArray[Any]]) -> NDArray[Any]:
    if len({part.shape[1:] for part in parts}) == 1:
        return np.concatenate(parts)
    return np.fromiter((row for part in parts for row in part), dtype=object)
