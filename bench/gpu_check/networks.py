"""ResNet-50 and MiniLM in plain PyTorch, with weights that come from a seed.

Trained weights would be four times the size of the bundle. These take four values in each layer, so
an artifact that holds them compresses sixteenfold, and the peer makes the same ones where it runs.
"""

import math
from collections.abc import Callable

import numpy as np
import torch
from torch import nn
from torch.nn import functional

LEVELS = np.array([-1, -0.25, 0.25, 1], np.float32)  # They differ only in their highest bytes.
BRANCH_SCALE = 0.25  # Keeps a sum of many residual branches from growing.


def convolution(channels: int, filters: int, taps: int, stride: int = 1) -> nn.Sequential:
    return nn.Sequential(
        nn.Conv2d(channels, filters, taps, stride, taps // 2, bias=False), nn.BatchNorm2d(filters)
    )


class Bottleneck(nn.Module):  # type: ignore[misc]
    def __init__(self, channels: int, width: int, stride: int) -> None:
        super().__init__()
        self.narrow = convolution(channels, width, 1)
        self.window = convolution(width, width, 3, stride)
        self.widen = convolution(width, 4 * width, 1)
        nn.init.constant_(self.widen[1].weight, BRANCH_SCALE)
        changes = stride > 1 or channels != 4 * width
        self.skip = convolution(channels, 4 * width, 1, stride) if changes else nn.Identity()

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        branch = self.widen(self.window(self.narrow(x).relu_()).relu_())
        return branch.add_(self.skip(x)).relu_()


def resnet(depths: tuple[int, ...], width: int, classes: int) -> nn.Module:
    layers = [convolution(3, width, 7, 2), nn.ReLU(inplace=True), nn.MaxPool2d(3, 2, 1)]
    channels = width
    for stage, depth in enumerate(depths):
        for block in range(depth):
            layers.append(Bottleneck(channels, width << stage, 2 if stage and not block else 1))
            channels = 4 * width << stage
    pooling = nn.AdaptiveAvgPool2d(1), nn.Flatten()
    return nn.Sequential(*layers, *pooling, nn.Linear(channels, classes))


class EncoderLayer(nn.Module):  # type: ignore[misc]
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.head_shape = heads, width // heads
        self.projections = nn.ModuleList(nn.Linear(width, width) for _ in range(3))
        self.merge = nn.Linear(width, width)
        self.feed_forward = nn.Sequential(
            nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)
        )
        self.norms = nn.ModuleList(nn.LayerNorm(width, 1e-12) for _ in range(2))

    def forward(self, x: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
        shape = 1, -1, *self.head_shape
        heads = [project(x).view(shape).transpose(1, 2) for project in self.projections]
        attended = functional.scaled_dot_product_attention(*heads, mask)
        x = self.norms[0](x + self.merge(attended.transpose(1, 2).flatten(2)))
        return self.norms[1](x + self.feed_forward(x))


class Encoder(nn.Module):  # type: ignore[misc]
    """BERT, for one sentence."""

    def __init__(self, depth: int, width: int, heads: int, words: int) -> None:
        super().__init__()
        self.embeddings = nn.ModuleList(nn.Embedding(count, width) for count in (words, 512, 2))
        self.norm = nn.LayerNorm(width, 1e-12)
        self.layers = nn.ModuleList(EncoderLayer(width, heads) for _ in range(depth))

    def forward(
        self, tokens: torch.Tensor, kept: torch.Tensor, kinds: torch.Tensor
    ) -> torch.Tensor:
        word, position, kind = self.embeddings
        x = self.norm(word(tokens) + position.weight[: tokens.shape[1]] + kind(kinds))
        mask = (1 - kept[:, None, None, :].float()) * -1e9
        for layer in self.layers:
            x = layer(x, mask)
        return x


def seeded(model: nn.Module) -> nn.Module:
    random = np.random.RandomState(0)  # Unlike a Generator's, its numbers never change.
    # A batch norm's scales stay equal, so that folding them leaves a layer its four values.
    for name, parameter in model.requires_grad_(False).named_parameters():
        if parameter.ndim > 1:
            gain = 2 if parameter.ndim == 4 else 1
            scale = math.sqrt(gain / parameter[0].numel() / float(np.mean(LEVELS**2)))
            picks = random.randint(0, len(LEVELS), tuple(parameter.shape), np.uint8)
            parameter.copy_(torch.from_numpy((LEVELS * np.float32(scale))[picks]))
        elif name.endswith("bias"):
            parameter.copy_(torch.from_numpy(random.uniform(-0.1, 0.1, tuple(parameter.shape))))
    return model.eval()


NETWORKS: dict[str, Callable[[], nn.Module]] = {
    "resnet50": lambda: seeded(resnet((3, 4, 6, 3), 64, 1000)),
    "minilm": lambda: seeded(Encoder(6, 384, 12, 30522)),
    "small-resnet": lambda: seeded(resnet((1,), 4, 10)),
    "small-minilm": lambda: seeded(Encoder(1, 16, 2, 1000)),
}


def example_inputs(name: str) -> tuple[torch.Tensor, ...]:
    generator = torch.Generator().manual_seed(0)
    if "resnet" in name:
        return (torch.randn(1, 3, 224, 224, generator=generator),)
    tokens = torch.randint(0, 1000, (1, 128), generator=generator)
    return tokens, (torch.arange(128) < 120).long()[None], torch.zeros_like(tokens)
