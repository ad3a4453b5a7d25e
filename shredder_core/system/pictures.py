"""Arrays as small PNGs that a page can embed."""

import base64
import io

import numpy as np
from PIL import Image

_MAX_SIDE = 128


def to_bytes(pictures: np.ndarray) -> np.ndarray:
    """Values in [0, 1] as bytes; bytes stay as they are."""
    if pictures.dtype == np.uint8:
        return pictures
    return np.rint(np.clip(pictures, 0, 1) * 255).astype(np.uint8)


def as_image(picture: np.ndarray) -> Image.Image:
    """From [channels, height, width]."""
    pixels = to_bytes(picture)
    return Image.fromarray(np.moveaxis(pixels, 0, -1) if len(pixels) in (3, 4) else pixels[0])


def _small(picture: np.ndarray) -> Image.Image:
    image = as_image(picture)
    image.thumbnail((_MAX_SIDE, _MAX_SIDE))
    return image


def thumbnails(pictures: np.ndarray) -> np.ndarray:
    """[n, channels, height, width] as bytes, no larger than a page shows them."""
    return np.stack([np.moveaxis(np.atleast_3d(np.asarray(_small(picture))), -1, 0) for picture in pictures])


def data_uri(picture: np.ndarray) -> str:
    """A picture's thumbnail as a PNG data URI."""
    encoded = io.BytesIO()
    _small(picture).save(encoded, "PNG")
    return "data:image/png;base64," + base64.b64encode(encoded.getvalue()).decode()


def diverging_colours(tiles: np.ndarray, reach: float) -> np.ndarray:
    """[n, height, width] values as RGBA: blue at −`reach`, pale at zero, red at +`reach`, clear where NaN."""
    share = np.nan_to_num(tiles / (reach or 1))
    stops = np.array([(33, 102, 172), (240, 240, 240), (178, 24, 43)])
    colours = [np.interp(share, (-1, 0, 1), channel) for channel in stops.T]
    return np.stack([*colours, 255 * ~np.isnan(tiles)], 1).astype(np.uint8)
