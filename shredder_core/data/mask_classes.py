"""Deciding which class each of the masks' values stands for."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from shredder_core.data.mask_values import COLOUR, MAX_MASK_CLASSES, MaskFile, too_many_values
from shredder_core.errors import ShredderError, counted, short_list
from shredder_core.spec.scenario import UNLABELLED

_WHITE = 255
_MID_GREY = 128
# JPEG and smooth resizing turn white into several of these values.
_NEARLY_WHITE = range(224, 256)
# Blurred edges hold all greys alike. If more than this share of the pixels that are not dark are near mid-grey, those
# are a class of their own.
_MAX_MID_GREY_SHARE = 0.25
_NEAR_MID_GREY = range(112, 144)
_NOT_DARK = range(64, 256)
# Beside values below this, 255 marks the pixels that have no label, as in Pascal VOC and Cityscapes.
_SMALL_NUMBERS = 40
_LISTED_CLASSES = 12


class NumberedMasks(NamedTuple):
    """Masks of one size, as class numbers."""

    masks: np.ndarray
    """[n, height, width] int8. The background is 0, and a pixel that counts for nothing is UNLABELLED."""
    names: tuple[str, ...]
    notices: list[str]


def number_masks(files: Sequence[MaskFile], names: Sequence[str] | None, outputs: int | None) -> NumberedMasks:
    """Give the masks' values their classes. `names` and `outputs` are those of the network's classes, if known."""
    files = _in_one_form(files)
    pixels: Counter[int] = Counter()
    for file in files:
        for value, count in zip(file.values, np.bincount(file.positions.ravel()).tolist(), strict=False):
            pixels[value] += count
    expected = len(names) if names else max(2, outputs) if outputs else None
    if _are_blurred(pixels, files):
        class_of = {value: int(value >= _MID_GREY) for value in pixels}
        sources = {0: "dark", 1: "light"}
    else:
        class_of = _classes_of_values(pixels, files, expected, are_named=bool(names))
        sources = {number: _describe_value(value) for value, number in class_of.items()}

    count = max(class_of.values()) + 1
    if count > (expected or count):
        owner = "--classes names" if names else "the network has"
        held = counted(count, "class", "classes")
        raise ShredderError(f"The masks hold {held} with the background, and {owner} {expected}.")
    count = expected or count
    names = names or ["background", *(["object"] if count == 2 else (f"class {n}" for n in range(1, count)))]
    # Resizing may have left out a value that a file had, and no pixel then reads its entry.
    tables = (np.array([class_of.get(value, 0) for value in file.values], np.int8) for file in files)
    masks = np.stack([table[file.positions] for table, file in zip(tables, files, strict=True)])
    return NumberedMasks(masks, tuple(names), _notices(masks, names, sources))


def _notices(masks: np.ndarray, names: Sequence[str], sources: Mapping[int, str]) -> list[str]:
    """Say what each class was in the files, and how much of the masks it covers."""
    shares = {number: float((masks == number).mean()) for number in sources}
    meanings = [
        f"{source} is {'left out' if number == UNLABELLED else names[number]} ({shares[number]:.1%})"
        for number, source in sources.items()
    ]
    notices = [f"The task is segmentation, scored by Dice. In the masks, {short_list(meanings, _LISTED_CLASSES)}."]
    if (commonest := max(shares, key=shares.__getitem__)) > 0:
        notices.append(
            f"Warning: Dice takes the first class for the background, but {sources[commonest]} covers more of the "
            "masks. If that is the background, save it as 0."
        )
    return notices


def _in_one_form(files: Sequence[MaskFile]) -> Sequence[MaskFile]:
    """Make the values of all files mean the same."""
    if any(file.was_divided for file in files):  # A file of only 0 and 255 gave no sign of having been divided.
        return [
            file if file.was_divided else file._replace(values=tuple(_WHITE * value for value in file.values))
            for file in files
        ]
    if _have_one_palette(files):
        return [file._replace(values=file.palette_indices or file.values) for file in files]
    return files


def _have_one_palette(files: Sequence[MaskFile]) -> bool:
    """Say whether each index has one colour in every file. A program that shrinks files gives each its own palette."""
    pairs = {pair for file in files for pair in zip(file.palette_indices or (), file.values, strict=False)}
    colours = dict(pairs)
    in_other_files = {value for file in files if not file.palette_indices for value in file.values}
    # Black and white say more than their indices do, which programs put either way round.
    return len(pairs) == len(colours) and in_other_files <= colours.keys() and set(colours.values()) != {0, _WHITE}


def _are_blurred(pixels: Counter[int], files: Sequence[MaskFile]) -> bool:
    """Say whether the masks were black and white before they were blurred. Refuse any that had more classes."""
    if max(pixels) > _WHITE or sum(value in pixels for value in _NEARLY_WHITE) < 2:
        return False
    mid_grey, not_dark = (sum(pixels[value] for value in values) for values in (_NEAR_MID_GREY, _NOT_DARK))
    if mid_grey > _MAX_MID_GREY_SHARE * not_dark:
        raise ShredderError(
            f"Masks such as {_most_varied(files).name} have grey regions and blurred edges, so their classes cannot be "
            "told apart. Save the original masks as PNG."
        )
    return True


def _classes_of_values(
    pixels: Counter[int], files: Sequence[MaskFile], expected: int | None, *, are_named: bool
) -> dict[int, int]:
    """Keep values that are class numbers already, and number any others in order. Negative ones are left out."""
    values = sorted(pixels)
    if len(values) > MAX_MASK_CLASSES:
        raise too_many_values(f"{counted(len(files), 'mask')}, such as {_most_varied(files).name}", len(values))
    if len(values) < 2:
        raise ShredderError("Every pixel of every mask has the same value, so there is nothing to find.")
    if values[-2] >= 0:
        values = [value for value in values if value >= 0]
    if len(values) > 2 and values[-1] == _WHITE and values[-2] < max(_SMALL_NUMBERS, expected or 0):
        _check_white_is_no_class(files, values)
        values.pop()

    # Without a count to go by, a few gaps are taken for classes that happen to be missing.
    limit = expected or (2 * len(values) if values[0] == 0 else 0)
    numbers = values if values[0] >= 0 and values[-1] < min(limit, MAX_MASK_CLASSES) else range(len(values))
    if values[0] > 0 and numbers is not values and not (are_named and values[-1] < _SMALL_NUMBERS):
        commonest = max(values, key=pixels.__getitem__)
        values = sorted(values, key=lambda value: value != commonest)
    left_out = sorted(pixels.keys() - set(values))
    return dict(zip(values, numbers, strict=True)) | dict.fromkeys(left_out, UNLABELLED)


def _check_white_is_no_class(files: Sequence[MaskFile], values: Sequence[int]) -> None:
    """Refuse a set in which some masks mark the object with 1 and the others, it seems, with 255."""
    with_white = [file for file in files if _WHITE in file.values]
    if len(values) == 3 and not any(values[1] in file.values for file in with_white):
        other = next(file for file in files if values[1] in file.values)
        raise ShredderError(
            f"It is not clear whether {_WHITE} in {with_white[0].name} means what {values[1]} does in {other.name}. "
            "Save all the masks with the same values."
        )


def _most_varied(files: Sequence[MaskFile]) -> MaskFile:
    return max(files, key=lambda file: len(file.values))


def _describe_value(value: int) -> str:
    return f"#{value - COLOUR:06X}" if value >= COLOUR else str(value)
