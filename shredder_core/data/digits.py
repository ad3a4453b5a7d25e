"""Bringing a photograph of a handwritten digit to MNIST's look: thick white ink on black, centred in 28×28."""

import numpy as np
from PIL import Image
from scipy import ndimage

from shredder_core.errors import ShredderError

SIDE, BOX = 28, 20
_WORKING_SIDE = 320
_STROKE = 0.13
"""MNIST's strokes are about this share of a digit's height thick."""
_FAINTEST = 0.06


def as_mnist(pixels: np.ndarray, name: str) -> np.ndarray:
    """From bytes of [height, width, channels] to [28, 28, 1]. What looks like MNIST already is left as it is."""
    grey = Image.fromarray(pixels if pixels.shape[2] == 3 else pixels[..., 0]).convert("L")
    if max(grey.size) <= 32 and np.median(np.asarray(grey)) < 32:
        return pixels
    scale = _WORKING_SIDE / max(grey.size)
    grey = grey.resize(
        (max(1, round(grey.width * scale)), max(1, round(grey.height * scale))), Image.Resampling.BICUBIC
    )
    ink = _ink(ndimage.gaussian_filter(np.asarray(grey, np.float32) / 255, 0.7))
    peak = np.percentile(ink, 99.9)
    if peak < _FAINTEST:
        raise ShredderError(f"No digit stands out in {name}. Write one with a dark pen on plain paper, and come close.")
    return _centred(_thickened(_main_mark(ink > 0.45 * peak)))[..., None]


def _ink(grey: np.ndarray) -> np.ndarray:
    """How far each pixel stands out from the paper around it, so that shadows do not count."""
    window = _WORKING_SIDE // 4
    coarse = ndimage.median_filter(grey[::8, ::8], 21, mode="reflect")
    if ((grey[::8, ::8] - coarse) ** 3).mean() > 0:  # chalk on a board
        return grey - ndimage.grey_opening(grey, window)
    paper = ndimage.grey_closing(grey, window)
    return (paper - grey) / np.maximum(paper, 0.3)


def _main_mark(inked: np.ndarray) -> np.ndarray:
    """The largest mark near the middle, with the loose strokes that belong to it."""
    marks, count = ndimage.label(ndimage.binary_dilation(inked, iterations=3))
    rows, columns = (np.linspace(-1, 1, side) for side in inked.shape)
    central = inked * np.exp(-3 * (rows[:, None] ** 2 + columns**2))
    weights = ndimage.sum_labels(central, marks, np.arange(count + 1))
    main = marks == weights.argmax()
    reach = 0.25 * max(np.ptp(places) for places in np.nonzero(main))
    near = np.unique(marks[ndimage.distance_transform_edt(~main) <= reach])
    return inked & np.isin(marks, near[weights[near] >= 0.08 * weights.max()])


def _thickened(mark: np.ndarray) -> np.ndarray:
    size = 1 + max(np.ptp(places) for places in np.nonzero(mark))
    padded = np.pad(mark, size // 8 + 1)
    # Across a stroke, the mean distance from its edge is a quarter of its width.
    width = 4 * ndimage.distance_transform_edt(padded)[padded].mean() - 2
    return np.asarray(ndimage.distance_transform_edt(~padded) <= max(0, (_STROKE * size - width) / 2))


def _centred(mark: np.ndarray) -> np.ndarray:
    image = Image.fromarray(mark[ndimage.find_objects(mark.astype(np.uint8))[0]].astype(np.uint8) * 255)
    width, height = (max(1, round(side * BOX / max(image.size))) for side in image.size)
    small = image.resize((width, height), Image.Resampling.BILINEAR)
    row, column = ndimage.center_of_mass(np.asarray(small, float) + 1e-6)
    canvas = Image.new("L", (SIDE, SIDE))
    canvas.paste(small, (round(SIDE / 2 - column), round(SIDE / 2 - row)))
    return np.asarray(canvas)
