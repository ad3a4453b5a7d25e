"""The bottleneck's encoders, each with the linear decoder that takes its code back to the activation's shape."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from shredder_core.defences.bottleneck import BottleneckSettings
from shredder_core.errors import ShredderError
from shredder_core.ml.defence import Site, TrainingData
from shredder_core.ml.layers import PooledFlatten, Standardise, is_spatial
from shredder_core.ml.linear import first_rows, principal_axes

# With less work than this left for the cloud, a spatial code would only carry what a vector can.
_REAL_WORK = 4e6


@dataclass(frozen=True)
class Design:
    encoder: str
    size: int
    """Values of a vector code, or channels of a spatial one."""
    hidden: int
    amplitude: float
    activation: tuple[int, ...]

    @classmethod
    def of(cls, site: Site, settings: BottleneckSettings) -> "Design":
        shape, classes = site.cut.shape, len(site.scenario.public.classes)
        early = is_spatial(shape) and site.cut.cloud_operations > _REAL_WORK and classes > 2
        encoder = settings.encoder or ("strided" if early else "hidden")
        if encoder in ("1x1", "strided") and not is_spatial(shape):
            raise ShredderError(f"The {encoder} encoder needs a spatial cut. Set encoder to linear or hidden.")
        amplitude = settings.amplitude or (8.0 if encoder in ("1x1", "strided") else 4.0)
        usual = {"1x1": max(1, shape[0] // 4), "strided": max(1, shape[0] // 2)}.get(encoder, min(classes - 1, 16))
        return cls(encoder, settings.code_size or min(usual, 1024), settings.hidden_units, amplitude, shape)

    @property
    def stride(self) -> int:
        """Zero for a vector code."""
        return {"1x1": 1, "strided": 2}.get(self.encoder, 0)

    @property
    def rate(self) -> float:
        """A spatial code starts as a good autoencoder, which full steps would wreck."""
        return 0.25 if self.stride else 1

    @property
    def code(self) -> tuple[int, ...]:
        return (self.size, *(math.ceil(side / self.stride) for side in self.activation[1:] if self.stride))

    @property
    def operations(self) -> int:
        if self.stride:
            return 2 * self.activation[0] * self.stride**2 * math.prod(self.code)
        width = PooledFlatten(self.activation).size
        return 2 * (width * self.size if self.encoder == "linear" else self.hidden * (width + self.size))

    def encode(self) -> nn.Sequential:
        if self.stride:
            _, height, width = self.activation
            even = nn.ZeroPad2d((0, -width % self.stride, 0, -height % self.stride))
            return nn.Sequential(
                _Channels(self.activation[0]), even, nn.Conv2d(self.activation[0], self.size, self.stride, self.stride)
            )
        narrow = PooledFlatten(self.activation)
        front = narrow, Standardise((narrow.size,))
        if self.encoder == "linear":
            return nn.Sequential(*front, _Scaled(narrow.size, self.size))
        return nn.Sequential(*front, _Scaled(narrow.size, self.hidden), nn.ReLU(), nn.Linear(self.hidden, self.size))

    def decode(self) -> nn.Module:
        return (
            _SpatialDecode(self)
            if self.stride
            else nn.Sequential(nn.Linear(self.size, math.prod(self.activation)), nn.Unflatten(1, self.activation))
        )

    @torch.no_grad()
    def start(self, encode: nn.Sequential, decode: nn.Module, train: TrainingData) -> None:
        """Fit the encoder's standardising, and start the decoder where the cloud half can read it."""
        clean = first_rows(train.activations)
        if isinstance(decode, _SpatialDecode):
            return self._as_an_autoencoder(encode, decode, clean)
        encode[1].fit(encode[0](clean))  # type: ignore[operator]
        labels, linear = torch.as_tensor(train.public[: len(clean)]), decode.get_submodule("0")
        means = torch.stack([clean[labels == label].flatten(1).mean(0) for label in labels.unique()])
        centre, axes, deviations = principal_axes(means, self.size)
        linear.get_parameter("weight").copy_(axes.T * deviations / (self.amplitude / 2))
        linear.get_parameter("bias").copy_(centre)

    def _as_an_autoencoder(self, encode: nn.Sequential, decode: "_SpatialDecode", clean: Tensor) -> None:
        channels, _, convolution = encode
        channels.mean.copy_(mean := clean.mean((0, 2, 3))[:, None, None])  # type: ignore[operator]
        channels.spread.fill_(spread := float((clean - mean).std()) or 1)  # type: ignore[operator]
        patches = F.unfold(encode[:2](clean[:256]), self.stride, stride=self.stride).transpose(1, 2).flatten(0, 1)
        _, axes, deviations = principal_axes(patches, self.size)
        # Small enough for tanh to be nearly straight, with the weaker axes raised part of the way.
        gains = 0.6 / (deviations * deviations[0]).sqrt().clamp_min(1e-6)
        convolution.get_parameter("weight").copy_((axes * gains[:, None]).view_as(convolution.get_parameter("weight")))
        convolution.get_parameter("bias").zero_()
        decode.convolution.weight.zero_()[:, :, 1, 1] = (axes / (gains[:, None] * self.amplitude)).T
        decode.convolution.get_parameter("bias").zero_()
        decode.mean.copy_(mean)
        decode.spread.fill_(spread)


class _Channels(nn.Module):
    mean: Tensor
    spread: Tensor

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(channels, 1, 1))
        self.register_buffer("spread", torch.ones(()))

    def forward(self, activation: Tensor) -> Tensor:
        return (activation - self.mean) / self.spread


class _Scaled(nn.Linear):
    """A layer whose steps mean the same however many values it reads."""

    def forward(self, values: Tensor) -> Tensor:
        return F.linear(values, self.weight * min(1, (128 / self.in_features) ** 0.5), self.bias)


class _SpatialDecode(_Channels):
    def __init__(self, design: Design) -> None:
        super().__init__(design.activation[0])
        self._stride, self._sides = design.stride, design.activation[1:]
        self.convolution = nn.Conv2d(design.size, design.activation[0] * design.stride**2, 3, padding=1)

    def forward(self, sent: Tensor) -> Tensor:
        drawn = F.pixel_shuffle(self.convolution(sent), self._stride)
        return drawn[..., : self._sides[0], : self._sides[1]] * self.spread + self.mean
