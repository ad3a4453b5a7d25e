"""Reading one segmentation mask as it was saved. `mask_classes.py` decides what its values mean."""

import io
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageOps

from shredder_core.data import images
from shredder_core.errors import ShredderError, counted

MASKS_OFFER = "To make the masks the public label, give --task segmentation."
READ_FOR_CLASSES = f"Warning: the data seems to have both masks and classes, and was read for classes. {MASKS_OFFER}"
MAX_MASK_CLASSES = 100
COLOUR = 1 << 24
"""Is added to a colour's 0xRRGGBB, to tell it from a grey level or a class number."""
_MAX_VALUES_IN_FILE = 256
_HALF_PRECISION = 2**-10


class MaskFile(NamedTuple):
    """One mask, before its values have been given classes."""

    name: str
    positions: np.ndarray
    """[height, width] bytes: the position in `values` of each pixel's value."""
    values: tuple[int, ...]
    """The grey levels, colours or class numbers that the mask holds."""
    palette_indices: tuple[int, ...] | None = None
    """For a picture with a palette, the index of each of `values` in that."""
    was_divided: bool = False
    """Whether the values came divided by 255, as torchvision's `ToTensor` leaves them."""

    def resized(self, height: int, width: int, *, crop: bool) -> "MaskFile":
        """Resize the mask as its picture is resized, without blending classes."""
        image, nearest = Image.fromarray(self.positions), Image.Resampling.NEAREST
        image = ImageOps.fit(image, (width, height), nearest) if crop else image.resize((width, height), nearest)
        return self._replace(positions=np.asarray(image))


def decode_mask(content: bytes, name: str, picture_size: tuple[int, ...]) -> MaskFile:
    """Read a mask's file. Raises OSError if it is corrupt, and ShredderError if it cannot be its picture's mask."""
    try:
        saved = Image.open(io.BytesIO(content), formats=images.PILLOW_FORMATS)
        image = ImageOps.exif_transpose(saved)
    except (ValueError, SyntaxError, EOFError, RuntimeError, Image.DecompressionBombError) as error:
        raise OSError(str(error)) from error
    _check_size(name, (image.height, image.width), picture_size)
    if image.mode.startswith("I") or image.mode == "F":
        return mask_from_array(np.asarray(image), name, picture_size)

    pixels = np.asarray(image.convert("RGBA")).astype(np.int32)
    red, green, blue, alpha = np.moveaxis(pixels, -1, 0)
    values = np.where((red == green) & (green == blue), red, COLOUR + (red << 16 | green << 8 | blue))
    if saved.format == "JPEG" and 0 < values.max() < MAX_MASK_CLASSES:
        raise ShredderError(f"The mask {name} holds class numbers, which JPEG changes. Save the original as PNG.")
    if alpha.min() < 255:
        # A drawing in black on a transparent layer is all in its opacity.
        values = values * (alpha >= 128) if values[alpha > 0].any() else alpha
    if image.mode != "P":
        return _indexed(values, name)
    indices, first_pixels, positions = np.unique(np.asarray(image), return_index=True, return_inverse=True)
    colours = tuple(values.ravel()[first_pixels].tolist())
    return MaskFile(name, positions.reshape(values.shape).astype(np.uint8), colours, tuple(indices.tolist()))


def mask_from_array(array: np.ndarray, name: str, picture_size: tuple[int, ...]) -> MaskFile:
    """Read class numbers, probabilities of one class, or a channel of zeros and ones for each class."""
    if array.ndim == 3 and array.shape[:2] != picture_size:
        array = np.moveaxis(array, 0, -1)
    _check_size(name, array.shape[:2], picture_size)
    if not np.isfinite(array).all():
        raise ShredderError(f"The mask {name} holds NaN or infinity. Give each pixel the number of its class.")
    if array.ndim == 3 and array.shape[2] > 1:
        if not (array.max() <= 1 and np.allclose(array.sum(2), 1, atol=0.01)):
            raise ShredderError(
                f"The channels of the mask {name} do not add up to 1 at each pixel. Give each pixel its class's number."
            )
        array = array.argmax(2)
    numbers = array.reshape(picture_size).astype(float)
    if not (numbers % 1).any():
        return _indexed(numbers.astype(np.int64), name)
    if numbers.min() < 0 or numbers.max() > 1:
        raise ShredderError(f"The mask {name} holds fractions above 1 or below 0. Give each pixel its class's number.")
    levels = np.rint(255 * numbers)
    if np.allclose(255 * numbers, levels, rtol=_HALF_PRECISION, atol=0):
        return _indexed(levels.astype(np.int64), name)._replace(was_divided=True)
    return _indexed(numbers.round().astype(np.int64), name)


def too_many_values(name: str, count: int) -> ShredderError:
    """Return the error for masks that hold more values than there can be classes."""
    return ShredderError(
        f"There are {counted(count, 'different value')} in {name}, and the limit on classes is {MAX_MASK_CLASSES}. "
        "JPEG and smooth resizing blend a mask's values. Save the original masks as PNG."
    )


def _indexed(values: np.ndarray, name: str) -> MaskFile:
    distinct, positions = np.unique(values, return_inverse=True)
    if len(distinct) > _MAX_VALUES_IN_FILE:
        raise too_many_values(name, len(distinct))
    return MaskFile(name, positions.reshape(values.shape).astype(np.uint8), tuple(distinct.tolist()))


def _check_size(name: str, size: tuple[int, ...], picture_size: tuple[int, ...]) -> None:
    if size != picture_size:
        raise ShredderError(
            f"The mask {name} is {size[0]}×{size[1]} pixels, and its picture is {picture_size[0]}×{picture_size[1]}. "
            "Give each mask the size of its picture."
        )
