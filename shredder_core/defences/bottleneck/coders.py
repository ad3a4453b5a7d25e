"""The bottleneck's encoders, each with the decoder that takes its code back to the activation's shape."""

import math
from abc import ABC, abstractmethod

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from shredder_core.defences.bottleneck.design import Design
from shredder_core.ml.layers import Standardise
from shredder_core.ml.pca import principal_axes
from shredder_core.ml.randomness import seeded

_REFERENCE_FAN_IN = 128
_MAX_PATCH_ROWS = 256
# A spatial code's leading channel starts with this deviation, which is small enough for tanh to be nearly linear.
_INITIAL_DEVIATION = 0.6
_DECODER_CHANNELS_PER_CODE_CHANNEL = 4
# A text's code is restored as this many tokens, whatever the text's length, so no mask is sent.
_RESTORED_TOKENS = 4


class Coders(ABC):
    """An encoder for the edge, and its decoder for the cloud."""

    encoder: nn.Sequential
    decoder: nn.Module

    @abstractmethod
    def initialise(self, clean: Tensor, labels: Tensor) -> None:
        """Set starting weights from clean activations and their public labels, so that the cloud can read the code."""

    @abstractmethod
    def amplify_decoder(self, factor: float) -> None:
        """Make the decoder read a code that is `factor` times smaller as it read the original."""


def make_coders(design: Design, seed: int) -> Coders:
    """Make the design's encoder and decoder, with random weights."""
    with seeded(seed, "coders"):
        if design.is_deep:
            return _DeepCoders(design)
        return _SpatialCoders(design) if design.is_spatial else _VectorCoders(design)


class _VectorCoders(Coders):
    """Dense layers to a vector code, and one linear layer back."""

    def __init__(self, design: Design) -> None:
        self._design = design
        self._flatten = design.flatten()
        inputs = self._flatten.size
        self._standardise = Standardise((inputs,))
        dense: list[nn.Module]
        if design.encoder == "linear":
            dense = [_ScaledLinear(inputs, design.code_size)]
        else:
            hidden_units = design.hidden_units
            dense = [_ScaledLinear(inputs, hidden_units), nn.ReLU(), nn.Linear(hidden_units, design.code_size)]
        self.encoder = nn.Sequential(self._flatten, self._standardise, *dense)
        restored_shape = design.activation_shape
        padding = []
        if design.masked:
            width, length = design.activation_shape
            restored_shape = (width, _RESTORED_TOKENS)
            padding = [nn.ZeroPad1d((0, length - _RESTORED_TOKENS))]
        self._expand = nn.Linear(design.code_size, math.prod(restored_shape))
        self.decoder = nn.Sequential(self._expand, nn.Unflatten(1, restored_shape), *padding)

    @torch.no_grad()
    def initialise(self, clean: Tensor, labels: Tensor) -> None:
        """Fit the encoder's standardisation, and make the decoder span the public classes' mean activations."""
        self._standardise.fit(self._flatten(clean))
        if self._design.masked:
            clean = clean[:, :, :_RESTORED_TOKENS]
        class_means = torch.stack([clean[labels == label].flatten(1).mean(0) for label in labels.unique()])
        mean, axes, deviations = principal_axes(class_means, self._design.code_size)
        # A code at half its limit moves the activation by one deviation.
        self._expand.weight.copy_(axes.T * deviations / (self._design.amplitude / 2))
        self._expand.bias.copy_(mean)

    def amplify_decoder(self, factor: float) -> None:
        self._expand.weight.data *= factor


class _SpatialCoders(Coders):
    """One convolution to a feature map with fewer channels, and one back."""

    decoder: "_SpatialDecoder"

    def __init__(self, design: Design) -> None:
        self._design = design
        channels, height, width = design.activation_shape
        self._normalise = _ChannelNormaliser(channels)
        self._pad = nn.ZeroPad2d((0, -width % design.stride, 0, -height % design.stride))  # to a multiple of the stride
        self._convolution = nn.Conv2d(channels, design.code_size, kernel_size=design.stride, stride=design.stride)
        self.encoder = nn.Sequential(self._normalise, self._pad, self._convolution)
        self.decoder = _SpatialDecoder(design)

    @torch.no_grad()
    def initialise(self, clean: Tensor, labels: Tensor) -> None:
        """Start as the best linear autoencoder of the activation's patches."""
        _fit_normalisation(clean, self._normalise, self.decoder)
        stride = self._design.stride
        normalised = self._pad(self._normalise(clean[:_MAX_PATCH_ROWS]))
        patches = F.unfold(normalised, stride, stride=stride).transpose(1, 2).flatten(0, 1)  # [n, channels × stride²]
        _, axes, deviations = principal_axes(patches, self._design.code_size)
        # The weaker axes are amplified half of the way to the leading one, on a logarithmic scale.
        gains = (_INITIAL_DEVIATION / (deviations * deviations[0]).sqrt().clamp_min(1e-6))[:, None]

        self._convolution.weight.copy_((axes * gains).view_as(self._convolution.weight))
        self._convolution.get_parameter("bias").zero_()
        # The centre of the decoder's 3×3 kernel inverts the encoder, and the rest starts at zero.
        self.decoder.convolution.weight.zero_()
        self.decoder.convolution.weight[:, :, 1, 1] = (axes / (gains * self._design.amplitude)).T
        self.decoder.convolution.get_parameter("bias").zero_()

    def amplify_decoder(self, factor: float) -> None:
        self.decoder.convolution.weight.data *= factor


class _DeepCoders(Coders):
    """A strided 3×3 and a 1×1 convolution to the code, and a small residual network back.

    The ReLU between them lets the code keep the features that the cloud needs, such as where there are edges, and drop
    their sign and colour. A linear code cannot.
    """

    def __init__(self, design: Design) -> None:
        channels = design.activation_shape[0]
        self._normalise = _ChannelNormaliser(channels)
        self.encoder = nn.Sequential(
            self._normalise,
            nn.Conv2d(channels, design.deep_channels, kernel_size=3, stride=design.stride, padding=1),
            nn.ReLU(),
            nn.Conv2d(design.deep_channels, design.code_size, kernel_size=1),
            _ChannelGain(design.code_size),
        )
        width = _DECODER_CHANNELS_PER_CODE_CHANNEL * design.code_size
        self._scale = _Scale(2 / design.amplitude)
        self._restore = _RestoreActivation(design)
        self.decoder = nn.Sequential(
            self._scale,
            nn.Conv2d(design.code_size, width, kernel_size=3, padding=1),
            ResidualConvolution(width),
            nn.ReLU(),
            nn.Conv2d(width, channels * design.stride**2, kernel_size=1),
            self._restore,
        )

    @torch.no_grad()
    def initialise(self, clean: Tensor, labels: Tensor) -> None:
        """Fit the normalisation. The weights stay random, and training first teaches them to copy the activation."""
        _fit_normalisation(clean, self._normalise, self._restore)

    def amplify_decoder(self, factor: float) -> None:
        self._scale.factor *= factor


def _fit_normalisation(clean: Tensor, *layers: "_ChannelNormaliser | _RestoreActivation") -> None:
    mean = clean.mean((0, 2, 3))[:, None, None]
    deviation = float((clean - mean).std()) or 1
    for layer in layers:
        layer.mean.copy_(mean)
        layer.spread.fill_(deviation)


class _ChannelGain(nn.Module):
    """Multiplies each channel by a learned gain, by which training can turn a channel down into the noise."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.log_gain = nn.Parameter(torch.zeros(channels, 1, 1))

    def forward(self, values: Tensor) -> Tensor:
        return values * self.log_gain.exp()


class _Scale(nn.Module):
    """Multiplies by a constant."""

    factor: Tensor

    def __init__(self, factor: float) -> None:
        super().__init__()
        self.register_buffer("factor", torch.tensor([factor]))

    def forward(self, values: Tensor) -> Tensor:
        return values * self.factor


class ResidualConvolution(nn.Module):
    """A ReLU and a 3×3 convolution, added to their input."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.convolution = nn.Conv2d(channels, channels, kernel_size=3, padding=1)

    def forward(self, features: Tensor) -> Tensor:
        return features + self.convolution(features.relu())


class _RestoreActivation(nn.Module):
    """Upsamples a decoder's output to the activation's shape, and reverses the encoder's normalisation."""

    mean: Tensor
    spread: Tensor

    def __init__(self, design: Design) -> None:
        super().__init__()
        channels, self._height, self._width = design.activation_shape
        self._stride = design.stride
        self.register_buffer("mean", torch.zeros(channels, 1, 1))
        self.register_buffer("spread", torch.ones(()))

    def forward(self, features: Tensor) -> Tensor:
        upsampled = F.pixel_shuffle(features, self._stride)
        return upsampled[..., : self._height, : self._width] * self.spread + self.mean


class _ScaledLinear(nn.Linear):
    """A linear layer whose weights are scaled down if it has many inputs, so that one learning rate suits any cut."""

    def forward(self, values: Tensor) -> Tensor:
        return F.linear(values, self.weight * min(1, (_REFERENCE_FAN_IN / self.in_features) ** 0.5), self.bias)


class _ChannelNormaliser(nn.Module):
    """Subtracts each channel's mean, and divides all the channels by one standard deviation."""

    mean: Tensor
    spread: Tensor

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(channels, 1, 1))
        self.register_buffer("spread", torch.ones(()))

    def forward(self, activation: Tensor) -> Tensor:
        return (activation - self.mean) / self.spread


class _SpatialDecoder(_RestoreActivation):
    """Convolves a spatial code once, and restores the activation from that."""

    def __init__(self, design: Design) -> None:
        super().__init__(design)
        outputs = design.activation_shape[0] * design.stride**2
        self.convolution = nn.Conv2d(design.code_size, outputs, kernel_size=3, padding=1)

    def forward(self, features: Tensor) -> Tensor:
        return super().forward(self.convolution(features))
