"""Bringing a photograph of a garment, a shoe or a bag to Fashion-MNIST's look: light on black, filling 28×28."""

import numpy as np
from PIL import Image
from scipy import ndimage

from shredder_core.data.digits import MAX_MNIST_BACKGROUND, MAX_MNIST_SIDE, MNIST_SIDE
from shredder_core.errors import ShredderError

_WORKING_SIDE = 224
_BORDER_PIXELS = 4
# A pixel of the border is background if its colour is this near the estimate. Each tolerance gives a better estimate.
_BACKGROUND_TOLERANCES = (0.25, 0.1, 0.05)
# The article differs from the background by at least this much, and by this many times the background's own spread.
_MIN_DIFFERENCE = 0.06
_SPREADS = 3
_MIN_AREA_SHARE = 0.005
# Parts this close together are one article, such as the straps of a sandal.
_JOIN_PIXELS = 7


def to_fashion_style(pixels: np.ndarray, name: str) -> np.ndarray:
    """Turn bytes of [height, width, channels] into [28, 28, 1]. A picture like Fashion-MNIST's is left as it is.

    A pixel's brightness becomes its difference from the background, so dark cloth on white and white cloth on dark
    give the same picture.
    """
    corners = pixels[[0, 0, -1, -1], [0, -1, 0, -1]]
    if max(pixels.shape[:2]) <= MAX_MNIST_SIDE and np.median(corners) < MAX_MNIST_BACKGROUND:
        return pixels
    image = Image.fromarray(pixels if pixels.shape[2] == 3 else pixels[..., 0])
    colours = np.atleast_3d(np.asarray(_with_longer_side(image, _WORKING_SIDE), np.float32)) / 255
    difference, spread = _difference_from_background(colours)
    article = _largest_object(difference > max(_MIN_DIFFERENCE, _SPREADS * spread))
    if article.mean() < _MIN_AREA_SHARE:
        raise ShredderError(
            f"No article stands out in {name}. Lay one garment, shoe or bag on a plain background of another colour, "
            "and keep all of it in the picture."
        )
    brightness = (article * difference / np.percentile(difference[article], 99)).clip(0, 1)
    bounding_box = ndimage.find_objects(article.astype(np.uint8))[0]
    scaled = _with_longer_side(Image.fromarray((255 * brightness[bounding_box]).astype(np.uint8)), MNIST_SIDE)
    canvas = Image.new("L", (MNIST_SIDE, MNIST_SIDE))
    canvas.paste(scaled, ((MNIST_SIDE - scaled.width + 1) // 2, (MNIST_SIDE - scaled.height + 1) // 2))
    return np.asarray(canvas)[..., None]


def _with_longer_side(image: Image.Image, side: int) -> Image.Image:
    width, height = (max(1, round(length * side / max(image.size))) for length in image.size)
    return image.resize((width, height), Image.Resampling.BICUBIC)


def _difference_from_background(colours: np.ndarray) -> tuple[np.ndarray, float]:
    """Return each pixel's distance from the background's colour, and the usual distance of the background's own.

    The background is a plane for each channel, fitted to the border, so the light may fade across the picture.
    """
    height, width, _ = colours.shape
    y, x = np.meshgrid(np.linspace(-1, 1, height), np.linspace(-1, 1, width), indexing="ij")
    positions = np.stack([np.ones_like(x), x, y], -1)  # [height, width, 3]
    is_border = np.ones((height, width), bool)
    is_border[_BORDER_PIXELS:-_BORDER_PIXELS, _BORDER_PIXELS:-_BORDER_PIXELS] = False
    difference = np.abs(colours - np.median(colours[is_border], 0)).max(2)
    for tolerance in _BACKGROUND_TOLERANCES:
        is_background = is_border & (difference <= max(tolerance, np.median(difference[is_border])))
        plane = np.linalg.lstsq(positions[is_background], colours[is_background])[0]
        difference = np.abs(colours - positions @ plane).max(2)
    return difference, float(np.median(difference[is_border]))


def _largest_object(differs: np.ndarray) -> np.ndarray:
    """Return the largest connected part of a mask, with its holes filled."""
    solid = ndimage.binary_opening(differs)
    components, _ = ndimage.label(ndimage.maximum_filter(solid, _JOIN_PIXELS))
    largest = np.bincount(components[solid], minlength=1).argmax()
    return np.asarray(ndimage.binary_fill_holes(solid & (components == largest)))
