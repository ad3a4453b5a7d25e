"""Deciding which class each of the masks' values stands for, and which masks are alike."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from shredder_core.data.mask_values import COLOUR, MAX_MASK_CLASSES, MaskFile, too_many_values
from shredder_core.errors import ShredderError, counted, short_list
from shredder_core.spec.scenario import UNLABELLED

_WHITE = 255
_MID_GREY = 128
# Masks of black and white were blurred if they have this many light greys, and most of their light pixels are whiter
# than the next figure.
_MIN_BLURRED_GREYS = 8
_NEARLY_WHITE = 224
_LISTED_CLASSES = 12
# Masks are compared on a grid of at most this side.
_GROUPING_SIDE = 16


class NumberedMasks(NamedTuple):
    """Masks of one size, as class numbers."""

    masks: np.ndarray
    """[n, height, width] int8. The background is 0, and a pixel that counts for nothing is UNLABELLED."""
    names: tuple[str, ...]
    notice: str


def number_masks(files: Sequence[MaskFile], names: Sequence[str] | None, outputs: int | None) -> NumberedMasks:
    """Give the masks' values their classes. `names` and `outputs` are those of the network's classes, if known."""
    if _share_one_palette(files):
        files = [file._replace(values=file.palette_indices or ()) for file in files]
    pixels: Counter[int] = Counter()
    for file in files:
        for value, count in zip(file.values, np.bincount(file.places.ravel(), minlength=256).tolist(), strict=False):
            pixels[value] += count
    expected = len(names) if names else max(2, outputs) if outputs else None
    if _are_blurred(pixels):
        class_of = {value: int(value >= _MID_GREY) for value in pixels}
        sources = {0: "dark", 1: "light"}
    else:
        class_of = _classes_of_values(pixels, files, expected)
        sources = {number: _describe_value(value) for value, number in class_of.items()}

    count = max(class_of.values()) + 1
    if count > (expected or count):
        owner = "--classes names" if names else "the network has"
        raise ShredderError(f"The masks hold {count} classes with the background, and {owner} {expected}.")
    count = expected or count
    names = names or ["background", *(["object"] if count == 2 else (f"class {n}" for n in range(1, count)))]
    masks = np.stack([np.array([class_of[value] for value in file.values], np.int8)[file.places] for file in files])
    meanings = [
        f"{source} is {'left out' if number == UNLABELLED else names[number]} ({(masks == number).mean():.1%})"
        for number, source in sources.items()
    ]
    notice = f"The task is segmentation, scored by Dice. In the masks, {short_list(meanings, _LISTED_CLASSES)}."
    return NumberedMasks(masks, tuple(names), notice)


def group_masks(masks: np.ndarray, count: int) -> tuple[list[str], np.ndarray]:
    """Put masks whose objects cover similar pixels into at most `count` groups. Returns their names and numbers."""
    from sklearn.cluster import KMeans  # slow to import

    rows, columns = (-(-side // _GROUPING_SIDE) for side in masks.shape[1:])
    coarse = (masks[:, ::rows, ::columns] > 0).reshape(len(masks), -1)
    count = min(count, len(np.unique(coarse, axis=0)))
    if count < 2:
        raise ShredderError(
            "The masks are all alike, so there is nothing to answer. Check that they are the right ones."
        )
    groups = KMeans(count, n_init=1, random_state=0).fit_predict(coarse.astype(float))
    return [f"masks of group {number}" for number in range(1, count + 1)], groups.astype(np.int64)


def _share_one_palette(files: Sequence[MaskFile]) -> bool:
    """Say whether each index has one colour in every file. A program that shrinks files gives each its own palette."""
    if any(file.palette_indices is None for file in files):
        return False
    pairs = {pair for file in files for pair in zip(file.palette_indices or (), file.values, strict=True)}
    # Black and white say more than their indices do, which programs put either way round.
    return len(pairs) == len(dict(pairs)) and {value for _, value in pairs} != {0, _WHITE}


def _are_blurred(pixels: Mapping[int, int]) -> bool:
    light = {value: count for value, count in pixels.items() if value >= _MID_GREY}
    nearly_white = sum(count for value, count in light.items() if value >= _NEARLY_WHITE)
    return max(pixels) <= _WHITE and len(light) >= _MIN_BLURRED_GREYS and nearly_white > sum(light.values()) / 2


def _classes_of_values(pixels: Counter[int], files: Sequence[MaskFile], expected: int | None) -> dict[int, int]:
    """Keep values that are class numbers already. Otherwise number them in order, with the background first."""
    values = sorted(value for value in pixels if value >= 0)
    left_out = [value for value in pixels if value < 0]
    if len(values) > MAX_MASK_CLASSES:
        raise too_many_values(f"{counted(len(files), 'mask')}, such as {_most_varied(files).name}", len(values))
    if len(values) < 2:
        raise ShredderError("Every pixel of every mask has the same value, so there is nothing to find.")

    def are_class_numbers(numbers: Sequence[int]) -> bool:
        return numbers[0] == 0 and numbers[-1] < min(MAX_MASK_CLASSES, max(2 * len(numbers), expected or 0))

    if len(values) > 2 and values[-1] == _WHITE and are_class_numbers(values[:-1]):
        _check_white_is_no_class(files, values)
        left_out.append(values.pop())  # Pascal VOC and Cityscapes mark the pixels that have no label so.
    if are_class_numbers(values):
        numbers = values
    else:
        background = pixels.most_common(1)[0][0] if values[0] != 0 else 0
        values.sort(key=lambda value: value != background)
        numbers = list(range(len(values)))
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
