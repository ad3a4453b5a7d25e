"""Bringing a decoded picture or a text to the form that a scenario's network takes."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from PIL import Image

from shredder_core.data import images, text
from shredder_core.data.subwords import Subwords
from shredder_core.spec.scenario import Preprocessing


def tokeniser_for(vocabulary: Sequence[str], length: int) -> Callable[[str], np.ndarray]:
    """Return the function that turns a text into `length` tokens."""
    if isinstance(vocabulary, Subwords):
        return partial(vocabulary.encode, length=length)
    return text.Tokeniser(vocabulary, length)


def text_of(tokens: np.ndarray, vocabulary: Sequence[str]) -> str:
    """Return as much of a text as its tokens give back."""
    if isinstance(vocabulary, Subwords):
        return vocabulary.decode(tokens)
    return " ".join(vocabulary[token] for token in tokens)


def resize_picture(pixels: np.ndarray, shape: tuple[int, ...], preprocessing: Preprocessing) -> np.ndarray:
    """Bring pixels of [height, width, 1 or 3] to `shape`, which is [channels, height, width]."""
    if preprocessing.resize_to is not None:
        pixels = _crop_centre(_scaled(pixels, preprocessing), shape, preprocessing)
    return images.Resizer(shape, crop=preprocessing.resize == "crop")(pixels)


def _scaled(pixels: np.ndarray, preprocessing: Preprocessing) -> np.ndarray:
    target = preprocessing.resize_to
    if isinstance(target, int):
        shorter = min(pixels.shape[:2])
        target = (target * pixels.shape[0] // shorter, target * pixels.shape[1] // shorter)
    assert target is not None
    height, width = target
    resampling = Image.Resampling[preprocessing.interpolation.upper()]
    # One channel at a time, because Pillow has no mode for colour pictures of floats.
    planes = [Image.fromarray(np.ascontiguousarray(plane)) for plane in np.moveaxis(pixels, -1, 0)]
    return np.stack([np.asarray(plane.resize((width, height), resampling)) for plane in planes], -1)


def _crop_centre(pixels: np.ndarray, shape: tuple[int, ...], preprocessing: Preprocessing) -> np.ndarray:
    _, height, width = shape
    whole_number = round if preprocessing.centring == "round" else int
    top = whole_number(max(0, pixels.shape[0] - height) / 2)
    left = whole_number(max(0, pixels.shape[1] - width) / 2)
    return pixels[top : top + height, left : left + width]
