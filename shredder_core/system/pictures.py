"""Turning arrays into small PNG pictures that a page can embed."""

import base64
import io

import numpy as np
from PIL import Image

_THUMBNAIL_SIDE = 128
_WEBP_QUALITY = 88
_BLUE = (33, 102, 172)
_PALE_GREY = (240, 240, 240)
_RED = (178, 24, 43)
# The colours of a mask's classes are Okabe and Ito's, which colour-blind readers can tell apart.
_MASK_COLOURS = np.array([(230, 159, 0), (86, 180, 233), (0, 158, 115), (204, 121, 167), (240, 228, 66), (213, 94, 0)])
_MASK_OPACITY = 0.55


def to_uint8(pictures: np.ndarray) -> np.ndarray:
    """Convert values in [0, 1] to uint8. An array that is uint8 already is returned as it is."""
    if pictures.dtype == np.uint8:
        return pictures
    return np.rint(np.clip(pictures, 0, 1) * 255).astype(np.uint8)


def as_image(picture: np.ndarray) -> Image.Image:
    """Convert [channels, height, width] to a PIL image: RGB or RGBA, or else the first channel in grey."""
    pixels = to_uint8(picture)
    if len(pixels) in (3, 4):
        return Image.fromarray(np.moveaxis(pixels, 0, -1))
    return Image.fromarray(pixels[0])


def thumbnails(pictures: np.ndarray) -> np.ndarray:
    """Shrink [n, channels, height, width] pictures to the largest size that a page shows, as uint8."""
    channels_last = [np.atleast_3d(np.asarray(_thumbnail(picture))) for picture in pictures]
    return np.stack([np.moveaxis(picture, -1, 0) for picture in channels_last])


def data_uri(picture: np.ndarray) -> str:
    """Return a picture's thumbnail as a PNG data URI."""
    png = io.BytesIO()
    _thumbnail(picture).save(png, "PNG")
    return "data:image/png;base64," + base64.b64encode(png.getvalue()).decode()


def compressed_data_uri(picture: np.ndarray) -> str:
    """Return the same as a lossy WebP, which for a photograph is a tenth of the size."""
    webp = io.BytesIO()
    _thumbnail(picture).save(webp, "WEBP", quality=_WEBP_QUALITY, method=6)
    return "data:image/webp;base64," + base64.b64encode(webp.getvalue()).decode()


def _thumbnail(picture: np.ndarray) -> Image.Image:
    image = as_image(picture)
    image.thumbnail((_THUMBNAIL_SIDE, _THUMBNAIL_SIDE))
    return image


def diverging_colours(tiles: np.ndarray, limit: float) -> np.ndarray:
    """Colour [n, height, width] values as [n, 4, height, width] RGBA.

    A value is blue at −`limit`, pale at zero and red at +`limit`. NaN is transparent.
    """
    scaled = np.nan_to_num(tiles / (limit or 1))
    rgb = [np.interp(scaled, (-1, 0, 1), stops) for stops in zip(_BLUE, _PALE_GREY, _RED, strict=True)]
    alpha = np.where(np.isnan(tiles), 0, 255)
    return np.stack([*rgb, alpha], 1).astype(np.uint8)


def with_masks(pictures: np.ndarray, masks: np.ndarray) -> np.ndarray:
    """Tint [n, 1 or 3, height, width] pictures by their masks' classes, as RGB bytes. The background is left alone."""
    colours = np.moveaxis(_MASK_COLOURS[(masks.astype(int) - 1) % len(_MASK_COLOURS)], -1, 1)
    opacity = _MASK_OPACITY * (masks > 0)[:, None]
    return np.rint((1 - opacity) * to_uint8(pictures) + opacity * colours).astype(np.uint8)
