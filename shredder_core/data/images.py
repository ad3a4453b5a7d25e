"""Decoding any picture, and bringing it to the shape that a network takes."""

import io
import warnings
from dataclasses import dataclass

import numpy as np
import pillow_heif
from PIL import Image, ImageOps

from shredder_core.system import limits

SUFFIXES = (
    ".png",
    ".jpg",
    ".jpeg",
    ".jfif",
    ".bmp",
    ".gif",
    ".tif",
    ".tiff",
    ".webp",
    ".ppm",
    ".pgm",
    ".avif",
    ".heic",
    ".heif",
)
# Pillow can open more, but some of its other decoders start outside programs.
PILLOW_FORMATS = ("PNG", "JPEG", "BMP", "GIF", "TIFF", "WEBP", "PPM", "AVIF", "HEIF")
# The shares of red, green and blue in grey (ITU-R BT.601).
LUMA_WEIGHTS = np.array([0.299, 0.587, 0.114], dtype=np.float32)

# iPhones save their photographs as HEIC, which Pillow cannot read by itself.
pillow_heif.register_heif_opener(thumbnails=False, depth_images=False, aux_images=False)


def decode(picture: bytes | np.ndarray | Image.Image, name: str) -> np.ndarray:
    """Return pixels of [height, width, 1 or 3], upright and opaque. Raises OSError if the picture is corrupt."""
    pixels = picture if isinstance(picture, np.ndarray) else _decode_with_pillow(picture, name)
    return _blend_onto_white(pixels) if pixels.shape[2] == 4 else pixels


def _decode_with_pillow(picture: bytes | Image.Image, name: str) -> np.ndarray:
    """Return bytes of [height, width, 1, 3 or 4]."""
    try:
        with warnings.catch_warnings(action="ignore"):
            image = Image.open(io.BytesIO(picture), formats=PILLOW_FORMATS) if isinstance(picture, bytes) else picture
            limits.check(image.width * image.height, limits.MAX_PIXELS, f"The picture {name}", "pixels")
            image = ImageOps.exif_transpose(image)
            if image.mode.startswith("I") or image.mode == "F":
                return _deep_grey_to_bytes(image)
            if image.has_transparency_data:
                mode = "RGBA"
            elif image.mode in ("1", "L"):
                mode = "L"
            else:
                mode = "RGB"
            return np.atleast_3d(np.asarray(image.convert(mode)))
    except Image.DecompressionBombError:
        raise limits.exceeded(limits.MAX_PIXELS, f"The picture {name}", "pixels") from None
    except (ValueError, SyntaxError, EOFError, RuntimeError) as error:
        raise OSError(str(error)) from error


def _deep_grey_to_bytes(image: Image.Image) -> np.ndarray:
    """Scale a grey picture of floats (mode F), 32-bit integers (I) or 16-bit integers (I;16) to bytes."""
    values = np.nan_to_num(np.asarray(image, dtype=np.float64))
    if image.mode == "F":
        white = 1 if values.max() <= 1 else 255
    elif image.mode == "I":
        white = 255 if values.max() <= 255 else 65535
    else:
        white = 65535
    return np.rint(values.clip(0, white) * (255 / white)).astype(np.uint8)[..., None]


def _blend_onto_white(rgba: np.ndarray) -> np.ndarray:
    """Remove transparency as a picture viewer would."""
    white = 255 if rgba.dtype == np.uint8 else 1
    opacity = rgba[..., 3:] / white
    return _cast(rgba[..., :3] * opacity + white * (1 - opacity), rgba.dtype)


def _cast(values: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """Return `values` as `dtype`, rounded to the nearest if that is bytes."""
    return (values.round() if dtype == np.uint8 else values).astype(dtype)


def is_grey(pixels: np.ndarray) -> bool:
    return bool((pixels == pixels[..., :1]).all())


@dataclass(frozen=True)
class Resizer:
    """Brings pixels of [height, width, 1 or 3] to a network's input shape."""

    shape: tuple[int, ...]
    """[channels, height, width]"""
    crop: bool
    """Keep the proportions and cut off the overhang, rather than stretch."""

    def __call__(self, pixels: np.ndarray) -> np.ndarray:
        channels, height, width = self.shape
        if channels == 1 and pixels.shape[2] == 3:
            pixels = _cast(pixels @ LUMA_WEIGHTS, pixels.dtype)[..., None]
        planes = np.moveaxis(pixels, -1, 0)
        if planes.shape[1:] != (height, width):
            # One channel at a time, because Pillow has no mode for colour pictures of floats.
            planes = np.stack([self._resize_plane(plane, (width, height)) for plane in planes])
        return np.broadcast_to(planes, self.shape)

    def _resize_plane(self, plane: np.ndarray, size: tuple[int, int]) -> np.ndarray:
        image = Image.fromarray(np.ascontiguousarray(plane))
        if self.crop:
            return np.asarray(ImageOps.fit(image, size, Image.Resampling.BILINEAR))
        return np.asarray(image.resize(size, Image.Resampling.BILINEAR))
