"""The bundle's files. Each case is one .npz archive, with an artifact and what goes with it."""

import dataclasses
import importlib.util
import zlib
from collections.abc import Mapping
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
from numpy.typing import NDArray

WORD_BYTES = 4
NO_TORCH = "there is no PyTorch for this device"


class WrongResultError(Exception):
    """Raised before anything is timed."""


@dataclasses.dataclass(frozen=True)
class Outcome:
    """What a case that has not failed has to say."""

    remark: str = ""
    ratio: float | None = None  # Of Ferrule's speed to its peer's, if that was measured.
    is_skipped: bool = False


def squeeze(artifact: bytes) -> bytes:
    """Gathers the same byte of every word, which leaves long runs where weights take few values."""
    padded = np.frombuffer(artifact + bytes(-len(artifact) % WORD_BYTES), np.uint8)
    compressor = zlib.compressobj(strategy=zlib.Z_RLE)
    return compressor.compress(padded.reshape(-1, WORD_BYTES).T.tobytes()) + compressor.flush()


def unsqueeze(squeezed: bytes, size: int) -> bytes:
    planes = np.frombuffer(zlib.decompress(squeezed), np.uint8).reshape(WORD_BYTES, -1)
    return planes.T.tobytes()[:size]


def save(path: Path, artifact: bytes, arrays: Mapping[str, Any], has_weights: bool = False) -> None:
    contents = dict(arrays)
    if has_weights:
        contents["artifact_size"] = len(artifact)
    contents["artifact"] = np.frombuffer(squeeze(artifact) if has_weights else artifact, np.uint8)
    path.parent.mkdir(parents=True, exist_ok=True)
    np.savez_compressed(f"{path}.npz", **contents)


class Case:
    def __init__(self, path: Path) -> None:
        self.path = path
        with np.load(path) as archive:
            self.arrays: dict[str, NDArray[Any]] = dict(archive)
        self.artifact = self.arrays["artifact"].tobytes()
        if "artifact_size" in self.arrays:
            self.artifact = unsqueeze(self.artifact, int(self.arrays["artifact_size"]))

    def count_runs(self) -> int:
        return sum(name.endswith(".expected.0") for name in self.arrays)

    def of_run(self, run: int, role: str) -> list[NDArray[Any]]:
        """`role` is "input", "expected" or "tolerance"."""
        prefix = f"{run}.{role}."
        count = sum(name.startswith(prefix) for name in self.arrays)
        return [self.arrays[f"{prefix}{position}"] for position in range(count)]

    def oracle(self) -> ModuleType:
        """That of composite descriptions."""
        spec = importlib.util.spec_from_file_location("oracle", self.path.parents[2] / "oracle.py")
        assert spec is not None and spec.loader is not None
        module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
        return module


def compare(what: str, actual: NDArray[Any], expected: NDArray[Any], tolerance: Any = 0) -> None:
    """Each tolerance is absolute. An infinite one marks an element that may have any value."""
    if (actual.dtype, actual.shape) != (expected.dtype, expected.shape):
        raise WrongResultError(
            f"{what} is {actual.dtype} {actual.shape}, not {expected.dtype} {expected.shape}"
        )
    is_right = np.asarray(actual == expected)
    if is_right.all():
        return
    with np.errstate(all="ignore"):
        distance = abs(actual.astype(np.float64) - expected.astype(np.float64))
    # Integers that differ may still round to one float64, so no tolerance asks for equality.
    is_right |= (distance <= tolerance) & (tolerance > 0) | np.isinf(tolerance)
    is_right |= np.isnan(actual) & np.isnan(expected)
    if not is_right.all():
        at = tuple(map(int, np.unravel_index(is_right.argmin(), is_right.shape)))
        raise WrongResultError(
            f"{what} has {np.count_nonzero(~is_right)} wrong elements of {actual.size}; "
            f"{list(at)} is {actual[at]}, not {expected[at]}"
        )
