"""Choosing the bottleneck's kind of encoder, and the size of its code, for a cut."""

import math
from dataclasses import dataclass, replace

from shredder_core.defences.bottleneck import BottleneckSettings, is_early
from shredder_core.errors import ShredderError
from shredder_core.ml.defence import Site
from shredder_core.ml.layers import PooledFlatten, is_spatial
from shredder_core.ml.padding import TokenMean

_SPATIAL_ENCODER_STRIDES = {"1x1": 1, "strided": 2, "deep": 2}
_VECTOR_AMPLITUDE = 4.0
_SPATIAL_AMPLITUDE = 8.0
_MAX_AUTOMATIC_VECTOR_SIZE = 16
_MAX_AUTOMATIC_CHANNELS = 1024
# A wider encoder hid no more at the same accuracy, and every operation on the device makes the cloud less needed.
_DEEP_CHANNELS_PER_CODE_CHANNEL = 1.5
_MIN_DEEP_CHANNELS = 12
_RECONSTRUCTION_WEIGHT = 3.0
_PRIVATE_WEIGHT = 2.0
# SSIM needs a window of a few pixels.
_MIN_PICTURE_SIDE = 7


@dataclass(frozen=True)
class Design:
    """The bottleneck's settings at one cut, with the automatic ones worked out.

    A spatial code is a feature map, made by a convolution. A vector code is made by dense layers.
    """

    encoder: str
    code_size: int
    """The number of values in a vector code, or of channels in a spatial one."""
    hidden_units: int
    amplitude: float
    activation_shape: tuple[int, ...]
    reconstruction_weight: float = 0
    private_weight: float = 0
    masked: bool = False
    """True for a text's tokens, which the encoder averages."""

    @property
    def is_deep(self) -> bool:
        return self.encoder == "deep"

    @property
    def deep_channels(self) -> int:
        """The channels between the deep encoder's two convolutions."""
        return max(_MIN_DEEP_CHANNELS, round(_DEEP_CHANNELS_PER_CODE_CHANNEL * self.code_size))

    @property
    def is_spatial(self) -> bool:
        return self.encoder in _SPATIAL_ENCODER_STRIDES

    @property
    def stride(self) -> int:
        """The stride of a spatial encoder's first convolution."""
        return _SPATIAL_ENCODER_STRIDES[self.encoder]

    @property
    def code_values(self) -> int:
        """The number of values that are sent for one input."""
        if not self.is_spatial:
            return self.code_size
        return self.code_size * math.prod(math.ceil(side / self.stride) for side in self.activation_shape[1:])

    def flatten(self) -> PooledFlatten | TokenMean:
        """Make the layer that turns the activation into the vector which a dense encoder reads."""
        return (TokenMean if self.masked else PooledFlatten)(self.activation_shape)

    @property
    def encoder_operations(self) -> int:
        """The encoder's multiplications and additions for one input."""
        if self.is_deep:
            positions = self.code_values // self.code_size
            return 2 * positions * self.deep_channels * (9 * self.activation_shape[0] + self.code_size)
        if self.is_spatial:
            return 2 * self.activation_shape[0] * self.stride**2 * self.code_values
        inputs = self.flatten().size
        if self.encoder == "linear":
            return 2 * inputs * self.code_size
        return 2 * self.hidden_units * (inputs + self.code_size)


def choose_design(site: Site, settings: BottleneckSettings) -> Design:
    """Work out the automatic settings. Raises `ShredderError` for a spatial encoder at a cut that is not spatial."""
    encoder = settings.encoder or _automatic_encoder(site)
    spatial_code = encoder in _SPATIAL_ENCODER_STRIDES
    if spatial_code and not is_spatial(site.cut.shape):
        raise ShredderError(f"The {encoder} encoder needs a spatial cut. Set encoder to linear or hidden.")
    return Design(
        encoder=encoder,
        code_size=settings.code_size or _automatic_code_size(site, encoder),
        hidden_units=settings.hidden_units,
        amplitude=settings.amplitude or (_SPATIAL_AMPLITUDE if spatial_code else _VECTOR_AMPLITUDE),
        activation_shape=site.cut.shape,
        masked=site.cut.masked,
    )


def with_adversaries(design: Design, site: Site, settings: BottleneckSettings) -> Design:
    """Add the adversaries' weights, which only training needs. Raises `ShredderError` for one that cannot apply."""
    encoder = design.encoder
    return replace(
        design,
        reconstruction_weight=_adversary_weight(
            "reconstruction_weight",
            settings.reconstruction_weight,
            _RECONSTRUCTION_WEIGHT,
            encoder,
            missing=None if _has_pictures(site) else "pictures",
        ),
        private_weight=_adversary_weight(
            "private_weight",
            settings.private_weight,
            _PRIVATE_WEIGHT,
            encoder,
            missing=None if site.scenario.private else "a private label",
        ),
    )


def _adversary_weight(name: str, chosen: float | None, default: float, encoder: str, missing: str | None) -> float:
    """Return an adversary's weight. `missing` is what the adversary needs and the scenario lacks."""
    if encoder != "deep":
        missing = "encoder=deep"
    if chosen and missing:
        raise ShredderError(f"{name} needs {missing}. Leave it automatic, or set it to 0.")
    if chosen is None:
        return 0 if missing else default
    return chosen


def _has_pictures(site: Site) -> bool:
    return site.scenario.kind == "picture" and min(site.scenario.input_shape[1:]) >= _MIN_PICTURE_SIDE


def _automatic_encoder(site: Site) -> str:
    if not is_early(site.cut):
        return "hidden"
    if _has_pictures(site):
        return "deep"
    return "strided" if len(site.scenario.public.classes) > 2 else "hidden"


def _automatic_code_size(site: Site, encoder: str) -> int:
    if encoder not in _SPATIAL_ENCODER_STRIDES:
        if outputs := site.scenario.outputs:
            return min(len(outputs.names), _MAX_AUTOMATIC_VECTOR_SIZE)
        # The means of k classes span k − 1 dimensions.
        return min(len(site.scenario.public.classes) - 1, _MAX_AUTOMATIC_VECTOR_SIZE)
    channels = site.cut.shape[0] // (4 if encoder == "1x1" else 2)
    return max(1, min(channels, _MAX_AUTOMATIC_CHANNELS))
