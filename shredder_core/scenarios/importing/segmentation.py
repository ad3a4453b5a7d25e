"""The question of a scenario whose public label is a mask."""

from collections.abc import Sequence

import numpy as np

from shredder_core.data import labels
from shredder_core.data.arrays import ArrayData
from shredder_core.data.file_tree import READ_ERRORS
from shredder_core.data.mask_classes import number_masks
from shredder_core.data.mask_values import MaskFile
from shredder_core.data.raw import RawData
from shredder_core.data.targets import Targets
from shredder_core.errors import ShredderError, counted, short_list
from shredder_core.ml.task import Scoring, scoring_for
from shredder_core.scenarios.importing.question import Question
from shredder_core.spec.recipe import Recipe
from shredder_core.spec.scenario import UNLABELLED, Outputs, Preprocessing
from shredder_core.system import limits

MASK = "mask"
"""The name of the public label."""
MAX_SCORES = 2_000_000_000
"""The most that the rows times their pixels times the classes may be, since the clean network's scores are cached."""


def segmentation_question(
    raw: RawData, recipe: Recipe, input_shape: tuple[int, ...], preprocessing: Preprocessing, outputs: int | None
) -> Question:
    """Read every mask, at the size of the network's input. `outputs` is the network's count of them, if it has one."""
    assert raw.load_mask is not None
    if recipe.groups:
        raise ShredderError("--group is for classes of whole pictures, and the public label is a mask. Leave it out.")
    _, height, width = input_shape
    _check_scores(len(raw.row_names) * height * width * 2)

    files: dict[int, MaskFile] = {}
    for row in range(len(raw.row_names)):
        try:
            files[row] = raw.load_mask(row).resized(height, width, crop=preprocessing.resize == "crop")
        except READ_ERRORS:
            continue  # The row is left unlabelled, and the draft lists it as skipped.
    if not files:
        raise ShredderError(f"No picture could be read together with its mask: {short_list(raw.row_names)}.")

    listed = raw.class_list if isinstance(raw, ArrayData) else None
    names = [each[-1] for each in recipe.classes] if recipe.classes else listed
    if names and outputs and len(names) != max(2, outputs):
        named = counted(len(names), "class", "classes")
        raise ShredderError(f"The list names {named} with the background, and the network has {max(2, outputs)}.")
    numbered = number_masks(list(files.values()), names, outputs)
    _check_scores(numbered.masks.size * len(numbered.names))
    masks = np.full((len(raw.row_names), height, width), UNLABELLED, np.int8)
    masks[list(files)] = numbered.masks
    private = labels.choose_private_columns(raw, recipe.private_names)
    return mask_question(masks, numbered.names, private, numbered.notices)


def mask_question(
    masks: np.ndarray, names: Sequence[str], private: Sequence[labels.LabelColumn] = (), notices: Sequence[str] = ()
) -> Question:
    """Return the question whose answers are these [n, height, width] class numbers."""
    targets = Targets("segmentation", MASK, Outputs(names=tuple(names), mask_size=masks.shape[1:]), masks)
    return Question("segmentation", targets.groups(), targets, private_columns=private, notices=list(notices))


def mask_scoring(input_shape: tuple[int, ...]) -> Scoring:
    """Return a scoring with which a network can be traced before its classes are known."""
    return scoring_for("segmentation", (), Outputs(names=(), mask_size=input_shape[1:]))


def _check_scores(count: int) -> None:
    limits.check(count, MAX_SCORES, "At this --size, the data", "scores (pictures times pixels times classes)")
