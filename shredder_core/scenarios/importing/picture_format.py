"""Decide the size, the channels and the normalisation of a new scenario's pictures."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np
from PIL import Image

from shredder_core.data import images
from shredder_core.data.preparing import resize_picture
from shredder_core.errors import ShredderError, counted
from shredder_core.ml.batches import as_tensor
from shredder_core.networks.cutting import Normalise
from shredder_core.networks.hub_files import HubFiles, PictureInput
from shredder_core.spec.architectures import IMAGENET_MEAN, IMAGENET_STD, Architecture
from shredder_core.spec.recipe import Recipe
from shredder_core.spec.scenario import Preprocessing

# For the user's own network, pictures keep their size up to this.
MAX_DEFAULT_SIDE = 224
_SIDE_STEP = 16
# The mean difference from a library's own input may be this share of that input's deviation, for rounding.
_MAX_DIFFERENCE = 0.02


@dataclass(frozen=True)
class PictureFormat:
    """What is known of the pictures. The recipe decides first, then the model's files, the network and the data."""

    recipe: Recipe
    described: PictureInput | None
    """What the model's own files say, if it has any."""
    architecture: Architecture | None
    network_channels: int | None
    """How many channels the network's first layer takes, if that is known."""
    samples: list[np.ndarray]
    has_masks: bool = False

    @property
    def shape(self) -> tuple[int, int, int]:
        """The channels, height and width."""
        return self._channels(), *self._size()

    @property
    def preprocessing(self) -> Preprocessing:
        """How pictures are resized and normalised."""
        recipe, usual, channels = self.recipe, self._usual_preprocessing(), self._channels()
        changes: dict[str, Any] = {"mean": recipe.mean or usual.mean, "std": recipe.std or usual.std}
        if not {len(changes["mean"]), len(changes["std"])} <= {1, channels}:
            raise ShredderError(
                f"The mean and std need one value, or one for each of the {counted(channels, 'channel')}."
            )
        if recipe.size or recipe.resize:
            changes |= {"resize": recipe.resize or usual.resize, "resize_to": None}
        return usual.model_copy(update=changes)

    def _size(self) -> tuple[int, int]:
        if self.recipe.size:
            return self.recipe.size
        if self.described:
            return self.described.shape[1], self.described.shape[2]
        if self.has_masks:
            return self._size_for_masks(self.architecture.side if self.architecture else MAX_DEFAULT_SIDE)
        if self.architecture:
            return self.architecture.side, self.architecture.side
        commonest, _ = Counter((pixels.shape[0], pixels.shape[1]) for pixels in self.samples).most_common(1)[0]
        return commonest if max(commonest) <= MAX_DEFAULT_SIDE else (MAX_DEFAULT_SIDE, MAX_DEFAULT_SIDE)

    def _size_for_masks(self, max_side: int) -> tuple[int, int]:
        """Keep the pictures' size if they share a small one. Otherwise take a typical one that a U-Net can halve."""
        sizes = np.array([pixels.shape[:2] for pixels in self.samples])
        typical = np.median(sizes, axis=0)
        if (sizes != typical).any() or typical.max() > max_side:
            typical *= min(1, max_side / typical.max())
            typical = _SIDE_STEP * np.maximum(1, np.round(typical / _SIDE_STEP))
        return int(typical[0]), int(typical[1])

    def _channels(self) -> int:
        if self.architecture and self.architecture.pretrained:
            if self.recipe.channels == 1:
                raise ShredderError(
                    f"{self.architecture.title} takes three channels. Leave --channels out; grey pictures are repeated."
                )
            return 3
        if self.described:
            return self.described.shape[0]
        data_channels = 1 if all(map(images.is_grey, self.samples)) else 3
        return self.recipe.channels or (self.network_channels if self.network_channels in (1, 3) else data_channels)

    def _usual_preprocessing(self) -> Preprocessing:
        if self.described:
            usual = self.described.preprocessing
        elif self.architecture and self.architecture.pretrained:
            usual = Preprocessing(resize="crop", mean=IMAGENET_MEAN, std=IMAGENET_STD)
        else:
            return Preprocessing()
        if any(map(_is_normalised, self.samples)):
            return usual.model_copy(update={"mean": (0,), "std": (1,)})
        return usual


def check_against_library(files: HubFiles) -> None:
    """Refuse a model whose own library prepares a trial picture otherwise than Shredder would."""
    assert files.picture_input is not None
    shape, preprocessing = files.picture_input
    rows, columns = np.mgrid[0:1:300j, 0:1:400j]
    pixels = (255 * np.stack([columns, rows, (1 - rows) * columns][: shape[0]], -1)).astype(np.uint8)
    expected = files.prepare_with_library(Image.fromarray(pixels.squeeze()))
    prepared = as_tensor(np.array([resize_picture(pixels, shape, preprocessing)]))
    ours = Normalise(preprocessing.mean, preprocessing.std)(prepared)[0]
    if ours.shape != expected.shape or (ours - expected).abs().mean() > _MAX_DIFFERENCE * expected.std():
        raise ShredderError(
            f"{files.reference} prepares its pictures with a step that Shredder lacks, such as padding them or "
            "swapping their channels. Use another model, or wrap this one in a network of your own."
        )


def _is_normalised(pixels: np.ndarray) -> bool:
    """Tell whether a picture is of floats outside [0, 1], which its owner must have normalised."""
    return bool(pixels.dtype != np.uint8 and (pixels.min() < 0 or pixels.max() > 1))
