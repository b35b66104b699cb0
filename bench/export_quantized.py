"""Quantises an exported model with ONNX Runtime's own tool.

Usage: export_quantized.py FORM SOURCE FOLDER. SOURCE names a folder in the cache that has
model.onnx and a .npy file for each input, and FOLDER receives the same. The forms are `qdq`,
`qlinear` and `dynamic`, each with int8 weights that have a scale for each channel; and `published`,
the dynamic form that comes with MiniLM, which has free sizes and weights of 7 bits.
"""

import shutil
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import huggingface_hub
import numpy as np
from numpy.typing import NDArray
from onnxruntime import quantization
from onnxruntime.quantization import QuantFormat, QuantType

CACHE = Path(__file__).parent.parent / ".cache" / "bench"
STATIC = {
    "qdq": (QuantFormat.QDQ, QuantType.QInt8),
    "qlinear": (QuantFormat.QOperator, QuantType.QUInt8),
}


class Calibration:
    """The sample input, and its mirror images."""

    def __init__(self, source: Path) -> None:
        feed = {file.stem: np.load(file) for file in source.glob("*.npy")}
        self.feeds: Iterator[dict[str, NDArray[Any]]] = (
            {name: np.flip(value, axes).copy() for name, value in feed.items()}
            for axes in [(), (-1,), (-2,)]
        )

    def get_next(self) -> dict[str, NDArray[Any]] | None:
        return next(self.feeds, None)


def export(form: str, source: Path, folder: Path) -> None:
    files = source / "model.onnx", folder / "model.onnx"
    if form == "published":
        name = "Xenova/all-MiniLM-L6-v2", "onnx/model_quantized.onnx"
        shutil.copy(huggingface_hub.hf_hub_download(*name), files[1])
    elif form == "dynamic":
        quantization.quantize_dynamic(*files, per_channel=True)
    else:
        layout, activations = STATIC[form]
        quantization.quantize_static(
            *files, Calibration(source), layout, per_channel=True, activation_type=activations
        )
    for file in source.glob("*.npy"):
        shutil.copy(file, folder)


if __name__ == "__main__":
    export(sys.argv[1], CACHE / sys.argv[2], Path(sys.argv[3]))
