"""Random changes to an attacker's own pictures, so that it never sees the same one twice. All run on the device."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from shredder_core.ml.batches import map_all
from shredder_core.ml.statistics import paired_margin
from shredder_core.scenarios.prepared_cut import PreparedCut

# A shorter side than this is usually a list of sensors or of features, which shifting would mix up.
_MIN_SHIFTED_SIDE = 16
_MAX_SHIFT = 1 / 8
_MAX_ZOOM = 1.3
# Mirroring is tried on as many pictures as cost the network this much, within the two limits.
_MIRROR_TEST_OPERATIONS = 5e10
_MIN_MIRROR_TEST_ROWS = 48
_MAX_MIRROR_TEST_ROWS = 1000
_MAX_MIRROR_LOSS = 0.05


@dataclass(frozen=True)
class Augmentation:
    """Shifts pictures by whole pixels, and perhaps mirrors and zooms them."""

    mirror: bool
    zoom: bool
    """Whether half of the pictures are zoomed. That blurs them, and would teach a decoder to draw blurred pictures."""

    def __call__(self, pictures: Tensor, random: torch.Generator) -> Tensor:
        count, _, height, width = pictures.shape
        mirror, is_zoomed, zoom, *shifts = 2 * torch.rand(5, count, generator=random, device=pictures.device) - 1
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


def augmentation_for(prepared: PreparedCut, *, zoom: bool) -> Augmentation | None:
    """Return the augmentation that suits a scenario's inputs. Only pictures have one."""
    if prepared.scenario.kind != "picture":
        return None
    return Augmentation(mirror=_survives_mirroring(prepared), zoom=zoom)


def _survives_mirroring(prepared: PreparedCut) -> bool:
    """Say whether the network answers mirrored pictures as well as others. It does for faces, and not for writing."""
    attack = prepared.splits.attack
    affordable_rows = int(_MIRROR_TEST_OPERATIONS / (prepared.cut.edge_operations + prepared.cut.cloud_operations + 1))
    rows = max(_MIN_MIRROR_TEST_ROWS, min(_MAX_MIRROR_TEST_ROWS, affordable_rows))
    network = prepared.network
    mirrored = map_all(lambda batch: network.cloud(network.edge(batch.flip(3))), attack.inputs[:rows], prepared.device)
    labels = attack.public[:rows]
    was_right = prepared.scores(attack)[:rows].argmax(1) == labels
    losses = np.subtract(was_right, mirrored.argmax(1).numpy() == labels, dtype=float)
    return bool(losses.mean() <= _MAX_MIRROR_LOSS + paired_margin(losses))
