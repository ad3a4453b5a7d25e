"""Turning any picture into what a network takes."""

import io
import warnings
from dataclasses import dataclass

import numpy as np
from PIL import Image, ImageOps

from shredder_core.system import limits

SUFFIXES = (".png", ".jpg", ".jpeg", ".jfif", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".ppm", ".pgm", ".avif")
# Pillow can open more, but some of its other decoders start outside programs.
_FORMATS = ("PNG", "JPEG", "BMP", "GIF", "TIFF", "WEBP", "PPM", "AVIF")
_GREY = np.array([0.299, 0.587, 0.114], dtype=np.float32)


def decode(item: bytes | np.ndarray | Image.Image, name: str) -> np.ndarray:
    """[height, width, 1 or 3], upright and opaque. Raises OSError if the picture is corrupt."""
    pixels = item if isinstance(item, np.ndarray) else _pixels(item, name)
    if pixels.shape[2] == 4:  # shown on white, as a viewer would
        white = 255 if pixels.dtype == np.uint8 else 1
        opacity = pixels[..., 3:] / white
        blended = pixels[..., :3] * opacity + white * (1 - opacity)
        return (blended.round() if white == 255 else blended).astype(pixels.dtype)
    return pixels


def _pixels(item: bytes | Image.Image, name: str) -> np.ndarray:
    try:
        with warnings.catch_warnings(action="ignore"):
            image = Image.open(io.BytesIO(item), formats=_FORMATS) if isinstance(item, bytes) else item
            limits.check(image.width * image.height, limits.PIXELS, f"The picture {name}", "pixels")
            image = ImageOps.exif_transpose(image)
            if image.mode.startswith("I") or image.mode == "F":
                values = np.nan_to_num(np.asarray(image, dtype=np.float64))
                white = 65535 if image.mode != "F" and (image.mode != "I" or values.max() > 255) else 255
                white = 1 if image.mode == "F" and values.max() <= 1 else white
                return np.rint(values.clip(0, white) * (255 / white)).astype(np.uint8)[..., None]
            mode = "RGBA" if image.has_transparency_data else "L" if image.mode in ("1", "L") else "RGB"
            return np.atleast_3d(np.asarray(image.convert(mode)))
    except Image.DecompressionBombError:
        limits.check(np.inf, limits.PIXELS, f"The picture {name}", "pixels")
        raise
    except (ValueError, SyntaxError, EOFError) as error:
        raise OSError(str(error)) from error


def is_grey(pixels: np.ndarray) -> bool:
    return bool((pixels == pixels[..., :1]).all())


@dataclass(frozen=True)
class Resizer:
    shape: tuple[int, ...]
    """[channels, height, width]"""
    crop: bool
    """Keep the proportions and cut off the overhang, rather than stretch."""

    def __call__(self, pixels: np.ndarray) -> np.ndarray:
        channels, height, width = self.shape
        if channels == 1 and pixels.shape[2] == 3:
            grey = pixels @ _GREY
            pixels = (grey.round() if pixels.dtype == np.uint8 else grey).astype(pixels.dtype)[..., None]
        planes = np.moveaxis(pixels, -1, 0)
        if planes.shape[1:] != (height, width):
            resize = ImageOps.fit if self.crop else Image.Image.resize
            images = (Image.fromarray(np.ascontiguousarray(plane)) for plane in planes)
            planes = np.stack(
                [np.asarray(resize(image, (width, height), Image.Resampling.BILINEAR)) for image in images]
            )
        return np.broadcast_to(planes, self.shape)
