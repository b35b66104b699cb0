"""Exports a pretrained model from transformers, or half of one, with its sizes left free.

Usage: export_task.py PART EXPORTER FOLDER. The folder receives model.onnx, and a .npy file for each
input. Those have other sizes than the example that the exporter sees.
"""

import dataclasses
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers

Sizes = dict[str, int]


@dataclasses.dataclass
class Part:
    loader: str  # A class of transformers.
    repository: str
    inputs: dict[str, list[int | str]]  # Their shapes, in which a name is a free size.
    outputs: list[str]
    call: Callable[..., Any]  # Takes the model, and the inputs by name.
    sizes: Sizes  # But for the batch, which is 1.


def whole(model: Any, **inputs: torch.Tensor) -> Any:
    return model(**inputs)


def encoder(model: Any, **inputs: torch.Tensor) -> Any:
    return model.get_encoder()(**inputs)


def decoder(model: Any, encoded: torch.Tensor, **inputs: torch.Tensor) -> Any:
    return model(encoder_outputs=(encoded,), **inputs)


WHISPER = ("WhisperForConditionalGeneration", "openai/whisper-tiny")
T5 = ("T5ForConditionalGeneration", "google-t5/t5-small")
IMAGE: dict[str, list[int | str]] = {"pixel_values": ["batch", 3, "height", "width"]}
STATES = ["last_hidden_state"]

PARTS = {
    "whisper-tiny-encoder": Part(
        *WHISPER, {"input_features": ["batch", 80, 3000]}, STATES, encoder, {}
    ),
    "whisper-tiny-decoder": Part(
        *WHISPER,
        {"decoder_input_ids": ["batch", "written"], "encoded": ["batch", "read", 384]},
        ["logits"],
        decoder,
        {"written": 24, "read": 1500},
    ),
    "t5-small-encoder": Part(
        *T5,
        {"input_ids": ["batch", "read"], "attention_mask": ["batch", "read"]},
        STATES,
        encoder,
        {"read": 100},
    ),
    "t5-small-decoder": Part(
        *T5,
        {
            "decoder_input_ids": ["batch", "written"],
            "encoded": ["batch", "read", 512],
            "attention_mask": ["batch", "read"],
        },
        ["logits"],
        decoder,
        {"written": 24, "read": 100},
    ),
    "detr-resnet-50": Part(
        "DetrForObjectDetection",
        "facebook/detr-resnet-50",
        IMAGE,
        ["logits", "pred_boxes"],
        whole,
        {"height": 480, "width": 640},
    ),
    "wav2vec2-base-960h": Part(
        "Wav2Vec2ForCTC",
        "facebook/wav2vec2-base-960h",
        {"input_values": ["batch", "samples"]},
        ["logits"],
        whole,
        {"samples": 48_000},
    ),
    "dinov2-small": Part(
        "Dinov2Model", "facebook/dinov2-small", IMAGE, STATES, whole, {"height": 224, "width": 224}
    ),
}


class Wrapper(torch.nn.Module):  # type: ignore[misc]
    def __init__(self, part: Part) -> None:
        super().__init__()
        self.part = part
        self.model = getattr(transformers, part.loader).from_pretrained(
            part.repository,
            dtype=torch.float32,
            # The exporters fail on T5's default.
            attn_implementation="eager" if part.repository == T5[1] else None,
        )

    def forward(self, inputs: list[torch.Tensor]) -> list[torch.Tensor]:
        result = self.part.call(self.model, **dict(zip(self.part.inputs, inputs, strict=True)))
        return [result[name] for name in self.part.outputs]


def example(part: Part, sizes: Sizes) -> dict[str, torch.Tensor]:
    tensors = {}
    for name, declared in part.inputs.items():
        shape = [sizes[size] if isinstance(size, str) else size for size in declared]
        if name.endswith("_ids"):
            tensors[name] = torch.randint(1000, 30000, shape)
        elif name.endswith("_mask"):
            tensors[name] = torch.ones(shape, dtype=torch.int64)
        else:
            tensors[name] = torch.randn(shape) / 2
    return tensors


def export(part: Part, exporter: str, folder: Path) -> None:
    torch.manual_seed(0)
    for name, tensor in example(part, part.sizes | {"batch": 1}).items():
        np.save(folder / f"{name}.npy", tensor.numpy())
    traced = {name: size // 2 + 7 * i for i, (name, size) in enumerate(part.sizes.items(), 2)}
    inputs = example(part, traced | {"batch": 2})
    if "attention_mask" in inputs:
        inputs["attention_mask"][0, -1] = 0  # A trace would drop a mask that hides nothing.
    free = {
        name: {axis: size for axis, size in enumerate(shape) if isinstance(size, str)}
        for name, shape in part.inputs.items()
    }
    dynamo = exporter == "dynamo"
    torch.onnx.export(
        Wrapper(part).eval(),
        (list(inputs.values()),),
        folder / "model.onnx",
        dynamo=dynamo,
        external_data=False,
        input_names=list(inputs),
        output_names=part.outputs,
        verbose=False,
        **({"dynamic_shapes": (list(free.values()),)} if dynamo else {"dynamic_axes": free}),
    )


if __name__ == "__main__":
    export(PARTS[sys.argv[1]], sys.argv[2], Path(sys.argv[3]))
