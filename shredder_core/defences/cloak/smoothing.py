"""Blurring Cloak's map of noise, so that it suppresses regions of a picture rather than scattered pixels."""

import torch
from torch import Tensor

# A shorter side than this is usually a list of sensors or of features, whose neighbours have nothing in common.
_MIN_SMOOTHED_SIDE = 16
# A Gaussian that is narrower than this many pixels leaves a picture as it is.
_MIN_DEVIATION = 0.01


def smoothed(picture: Tensor, width: float) -> Tensor:
    """Average a picture, [channels, height, width], over its channels and a Gaussian of `width` times each side.

    A width of zero changes nothing.
    """
    if width == 0:
        return picture
    rows, columns = (_blur_matrix(side, width * side).to(picture) for side in picture.shape[1:])
    return (rows @ picture.mean(0) @ columns.T).expand_as(picture)


def _blur_matrix(side: int, deviation: float) -> Tensor:
    if side < _MIN_SMOOTHED_SIDE or deviation < _MIN_DEVIATION:
        return torch.eye(side)
    positions = torch.arange(side)
    return (-((positions[:, None] - positions) / deviation).square() / 2).softmax(1)
