"""Random changes to pictures, so that training never sees the same one twice. They run on the pictures' device."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from shredder_core.ml.batches import as_tensor

# A shorter side than this is usually a list of sensors or of features, which shifting would mix up.
_MIN_SHIFTED_SIDE = 16
_MAX_SHIFT = 1 / 8
_MAX_ZOOM = 1.3
_SYMMETRY_PICTURES = 4000
_SYMMETRY_VALUES = 1 << 25
_MIN_MIRROR_CORRELATION = 0.7


@dataclass(frozen=True)
class Augmentation:
    """Shifts pictures by whole pixels, and perhaps mirrors and zooms them."""

    mirror: bool
    zoom: bool
    """Whether half of the pictures are zoomed. That blurs them, and would teach a decoder to draw blurred pictures."""

    def __call__(self, pictures: Tensor, random: torch.Generator) -> Tensor:
        count, _, height, width = pictures.shape
        draws = torch.rand(5, count, generator=random, device=random.device).to(pictures.device)
        mirror, is_zoomed, zoom, *shifts = 2 * draws - 1
        zoom = torch.where(is_zoomed > 0, zoom, 0)
        transforms = torch.zeros(count, 2, 3, device=pictures.device)
        for axis, side in enumerate((width, height)):
            if side < _MIN_SHIFTED_SIDE:
                transforms[:, axis, axis] = 1
                continue
            transforms[:, axis, axis] = (zoom * math.log(_MAX_ZOOM)).exp() if self.zoom else 1
            # The grid runs from −1 to 1, so a pixel is 2 / side wide.
            transforms[:, axis, 2] = (shifts[axis] * _MAX_SHIFT * side).round() * 2 / side
        if self.mirror:
            transforms[:, 0, 0] *= torch.where(mirror < 0, -1, 1)
        grid = F.affine_grid(transforms, list(pictures.shape), align_corners=False)
        mode = "bilinear" if self.zoom else "nearest"
        return F.grid_sample(pictures, grid, mode, padding_mode="reflection", align_corners=False)


def training_augmentation(pictures: np.ndarray, labels: np.ndarray) -> Augmentation:
    """Return the augmentation that keeps these training pictures sharp and their labels true."""
    return Augmentation(mirror=is_symmetric(pictures, labels), zoom=False)


def is_symmetric(pictures: np.ndarray, labels: np.ndarray) -> bool:
    """Say whether the classes look the same in a mirror, as faces and animals do but digits and letters do not."""
    rows = min(_SYMMETRY_PICTURES, _SYMMETRY_VALUES // pictures[0].size)
    values = as_tensor(pictures[:rows])
    labels = labels[:rows]
    class_means = torch.stack([values[labels == label].mean(0) for label in np.unique(labels)])
    differences = class_means - class_means.mean(0)
    return bool((differences * differences.flip(-1)).sum() > _MIN_MIRROR_CORRELATION * differences.square().sum())
