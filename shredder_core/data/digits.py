"""Bringing a photograph of a handwritten digit to MNIST's look: thick white ink on black, centred in 28×28."""

import numpy as np
from PIL import Image
from scipy import ndimage

from shredder_core.errors import ShredderError

MNIST_SIDE = 28
# MNIST's digits fit a box of this side, and their strokes are about this share of a digit's height thick.
DIGIT_SIDE = 20
STROKE_SHARE = 0.13
# A picture that is no larger than this, and darker than this, is taken to be from MNIST already.
MAX_MNIST_SIDE = 32
MAX_MNIST_BACKGROUND = 32
# Photographs are scaled to this size first, so that the filters below have the same reach in all of them.
WORKING_SIDE = 320
BLUR_PIXELS = 0.7
# The strongest ink must stand out from the paper by this much, and a pixel is ink from this share of the strongest.
MIN_CONTRAST = 0.06
INK_THRESHOLD = 0.45
# Paper is taken to be at least this bright, so that noise in deep shadow is not magnified into ink.
MIN_PAPER_BRIGHTNESS = 0.3
# A loose stroke belongs to the digit if it is this near and this heavy, as shares of the main stroke's size and ink.
MAX_STROKE_GAP = 0.25
MIN_STROKE_WEIGHT = 0.08


def to_mnist_style(pixels: np.ndarray, name: str) -> np.ndarray:
    """Turn bytes of [height, width, channels] into [28, 28, 1]. A picture that looks like MNIST is left as it is."""
    grey = Image.fromarray(pixels if pixels.shape[2] == 3 else pixels[..., 0]).convert("L")
    if max(grey.size) <= MAX_MNIST_SIDE and np.median(np.asarray(grey)) < MAX_MNIST_BACKGROUND:
        return pixels
    scale = WORKING_SIDE / max(grey.size)
    working_size = (max(1, round(grey.width * scale)), max(1, round(grey.height * scale)))
    grey = grey.resize(working_size, Image.Resampling.BICUBIC)
    contrast = _ink_contrast(ndimage.gaussian_filter(np.asarray(grey, np.float32) / 255, BLUR_PIXELS))
    peak = np.percentile(contrast, 99.9)
    if peak < MIN_CONTRAST:
        raise ShredderError(f"No digit stands out in {name}. Write one with a dark pen on plain paper, and come close.")
    digit = _isolate_digit(contrast > INK_THRESHOLD * peak)
    return _centre(_thicken(digit))[..., None]


def _ink_contrast(grey: np.ndarray) -> np.ndarray:
    """Return how far each pixel stands out from the paper around it, so that shadows do not count as ink."""
    window = WORKING_SIDE // 4
    thumbnail = grey[::8, ::8]
    background = ndimage.median_filter(thumbnail, 21, mode="reflect")
    skew = ((thumbnail - background) ** 3).mean()
    if skew > 0:  # The ink is lighter than its background, like chalk on a board.
        return grey - ndimage.grey_opening(grey, window)
    paper = ndimage.grey_closing(grey, window)
    return (paper - grey) / np.maximum(paper, MIN_PAPER_BRIGHTNESS)


def _isolate_digit(is_ink: np.ndarray) -> np.ndarray:
    """Keep the largest connected stroke near the middle, with the loose strokes that belong to it."""
    components, count = ndimage.label(ndimage.binary_dilation(is_ink, iterations=3))
    y, x = (np.linspace(-1, 1, side) for side in is_ink.shape)
    centre_weighted = is_ink * np.exp(-3 * (y[:, None] ** 2 + x**2))
    weights = ndimage.sum_labels(centre_weighted, components, np.arange(count + 1))
    main_stroke = components == weights.argmax()
    is_near = ndimage.distance_transform_edt(~main_stroke) <= MAX_STROKE_GAP * _extent(main_stroke)
    nearby = np.unique(components[is_near])
    return is_ink & np.isin(components, nearby[weights[nearby] >= MIN_STROKE_WEIGHT * weights.max()])


def _extent(mask: np.ndarray) -> int:
    """Return the distance between a mask's outermost pixels, along its longer side."""
    return int(max(np.ptp(coordinates) for coordinates in np.nonzero(mask)))


def _thicken(digit: np.ndarray) -> np.ndarray:
    """Widen thin strokes to MNIST's thickness."""
    size = 1 + _extent(digit)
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
