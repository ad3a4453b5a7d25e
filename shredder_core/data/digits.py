"""Bringing a photograph of a handwritten digit to MNIST's look: thick white ink on black, centred in 28×28."""

import numpy as np
from PIL import Image
from scipy import ndimage

from shredder_core.data import ink
from shredder_core.errors import ShredderError

MNIST_SIDE = 28
# MNIST's digits fit a box of this side, and their strokes are about this share of a digit's height thick.
DIGIT_SIDE = 20
STROKE_SHARE = 0.13
# A picture that is no larger than this, and darker than this, is taken to be from MNIST already.
MAX_MNIST_SIDE = 32
MAX_MNIST_BACKGROUND = 32


def to_mnist_style(pixels: np.ndarray, name: str) -> np.ndarray:
    """Turn bytes of [height, width, channels] into [28, 28, 1]. A picture that looks like MNIST is left as it is."""
    grey = Image.fromarray(pixels if pixels.shape[2] == 3 else pixels[..., 0]).convert("L")
    if max(grey.size) <= MAX_MNIST_SIDE and np.median(np.asarray(grey)) < MAX_MNIST_BACKGROUND:
        return pixels
    scale = ink.SIDE / max(grey.size)
    working_size = (max(1, round(grey.width * scale)), max(1, round(grey.height * scale)))
    digit = ink.find_figure(np.asarray(grey.resize(working_size, Image.Resampling.BICUBIC), np.float32) / 255)
    if digit is None:
        raise ShredderError(f"No digit stands out in {name}. Write one with a dark pen on plain paper, and come close.")
    return _centre(_thicken(digit))[..., None]


def _thicken(digit: np.ndarray) -> np.ndarray:
    """Widen thin strokes to MNIST's thickness."""
    size = 1 + ink.extent(digit)
    padded = np.pad(digit, size // 8 + 1)
    # Across a stroke, the mean distance from its edge is a quarter of its width.
    stroke_width = 4 * ndimage.distance_transform_edt(padded)[padded].mean() - 2
    growth = max(0, (STROKE_SHARE * size - stroke_width) / 2)
    return np.asarray(ndimage.distance_transform_edt(~padded) <= growth)


def _centre(digit: np.ndarray) -> np.ndarray:
    """Scale the digit into its box, and put its centre of mass in the middle, as MNIST's makers did."""
    bounding_box = ndimage.find_objects(digit.astype(np.uint8))[0]
    image = Image.fromarray(digit[bounding_box].astype(np.uint8) * 255)
    width, height = (max(1, round(side * DIGIT_SIDE / max(image.size))) for side in image.size)
    scaled = image.resize((width, height), Image.Resampling.BILINEAR)
    row, column = ndimage.center_of_mass(np.asarray(scaled, float) + 1e-6)
    canvas = Image.new("L", (MNIST_SIDE, MNIST_SIDE))
    canvas.paste(scaled, (round(MNIST_SIDE / 2 - column), round(MNIST_SIDE / 2 - row)))
    return np.asarray(canvas)
