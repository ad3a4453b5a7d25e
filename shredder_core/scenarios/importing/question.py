"""Choose the task, and map the data's labels to the network's outputs."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from shredder_core.data import labels
from shredder_core.data.one_hot import is_one_hot, with_class_column
from shredder_core.data.raw import RawData
from shredder_core.data.targets import Targets, column_targets, holds_numbers, may_hold_tags, several_columns
from shredder_core.errors import ShredderError, counted, short_list
from shredder_core.ml.task import Scoring, network_outputs, scoring_for
from shredder_core.spec.recipe import ChosenTask, Recipe
from shredder_core.spec.scenario import Outputs
from shredder_core.spec.task import TaskName


@dataclass(frozen=True)
class Head:
    """What is known of a network's outputs before it meets the data."""

    count: int | None = None
    """None if the network can be built with any number."""
    names: labels.OutputNames | None = None
    is_replaceable: bool = False
    """True for a pretrained model, which gets a new last layer if the data has other classes than it knows."""
    task: ChosenTask | None = None
    """The task that the model's own files name."""


@dataclass(frozen=True)
class Question:
    """The question that the cloud answers for each input: a task, and each row's true answer."""

    task: TaskName
    public: labels.NumberedLabel
    targets: Targets | None = None
    needs_new_head: bool = False
    private_columns: Sequence[labels.LabelColumn] = ()
    notices: list[str] = field(default_factory=list)

    @property
    def outputs(self) -> Outputs | None:
        return self.targets.outputs if self.targets else None

    @property
    def scoring(self) -> Scoring:
        return scoring_for(self.task, self.public.label.classes, self.outputs)

    @property
    def output_count(self) -> int:
        """How many outputs the network itself must have."""
        return network_outputs(self.task, self.public.label.classes, self.outputs)

    @property
    def truth(self) -> np.ndarray:
        return self.targets.values if self.targets else self.public.indices

    def for_a_trained_network(self) -> "Question":
        """Return the question for a network that gives a regression's targets in their own units."""
        return replace(self, targets=self.targets.in_target_units()) if self.targets else self


def labelled_question(raw: RawData, recipe: Recipe, head: Head) -> Question:
    """Choose the labels among the data's columns, and the task that they and the network call for."""
    task = recipe.task or head.task
    asks_for_classes = task == "classes" or bool(recipe.groups and not recipe.task)
    several = several_columns(raw, recipe.public, "classes" if asks_for_classes else task)
    targets: Targets | None
    if several and asks_for_classes:
        raw = with_class_column(raw, several)
        column, private = labels.choose_label_columns(raw, several.name, recipe.private_names, recipe.groups)
        _check_apart(several.columns, private)
        return replace(_for_classes(column, recipe, head), private_columns=private)
    if several:
        targets = several.as_targets(task)
        private = labels.choose_private_columns(raw, recipe.private_names)
    else:
        column, private = labels.choose_label_columns(raw, recipe.public, recipe.private_names, recipe.groups)
        if recipe.task is None and not _column_fits_task(column, head):
            task = None
        targets = None if recipe.groups else column_targets(column, raw, task, head.count)
        if targets is None:
            return replace(_for_classes(column, recipe, head), private_columns=private)
    _check_apart(targets.columns, private)
    return replace(_for_several_outputs(targets, recipe, head), private_columns=private)


def _check_apart(public_names: Sequence[str], private: Sequence[labels.LabelColumn]) -> None:
    if shared := [each.name for each in private if each.name in public_names]:
        raise ShredderError(f"{shared[0]} cannot be both the public and the private label. Choose another.")


def _column_fits_task(column: labels.LabelColumn, head: Head) -> bool:
    """Say whether a column can hold the answers to the task that the model's files name."""
    if head.task == "regression":
        return holds_numbers(column)
    own_names = {names[-1].casefold() for names in head.names or ()}
    return may_hold_tags(column) or any(name.casefold() in own_names for name in column.classes)


def _for_classes(column: labels.LabelColumn, recipe: Recipe, head: Head) -> Question:
    present = column.classes_with_rows
    has_rows = set(present)
    empty_classes = [name for name in column.classes if name not in has_rows]
    notices = [f"Classes with no rows: {short_list(empty_classes)}."] if empty_classes else []
    if recipe.task is None and may_hold_tags(column):
        notices.append(
            f"Each value of {column.name} was taken for one class. If they list several labels, give "
            "--task multi-label."
        )
    if head.count == 1 and len(present) == 2:
        public = labels.number_public_label(column, recipe.classes, 2)
        notices.append(f"The network has one output, which was taken for the logit of {public.label.classes[1]}.")
        return Question("one-logit", public, notices=notices)

    names: labels.OutputNames | None = recipe.classes
    # Numeric labels are output indices only if there are as many classes as outputs. Otherwise a new head is trained.
    has_own_numbers = head.is_replaceable and len(column.classes) != head.count and all(map(str.isdecimal, present))
    if names is None and head.names and not has_own_numbers and labels.match_outputs(column, head.names):
        names = head.names
    if names is None:
        # ImageNet's folders are named by WordNet id, and sort into the order of its outputs.
        may_be_in_order = head.names is None or len(column.classes) >= 1000
        keeps_head = may_be_in_order and len(column.classes) == head.count
    else:
        keeps_head = len(names) == head.count
    needs_new_head = head.is_replaceable and not keeps_head
    if needs_new_head and head.names and len(present) == head.count:
        notices.append(
            f"The model's outputs are {short_list([each[-1] for each in head.names])}, which are not this data's "
            "classes. To keep its own last layer, list the data's classes in that order with --classes."
        )
    public = labels.number_public_label(column, names, None if needs_new_head else head.count)
    if head.is_replaceable and keeps_head and not (names or head.names or all(map(str.isdecimal, present))):
        notices.append(
            "The model does not name its outputs, so they were taken to be, in order: "
            f"{short_list(public.label.classes)}. If they are in another order, give it with --classes."
        )
    return Question("classes", public, needs_new_head=needs_new_head, notices=notices)


def _for_several_outputs(targets: Targets, recipe: Recipe, head: Head) -> Question:
    """Fit several labels, or a regression, to the network's outputs."""
    own_names = [names[-1] for names in recipe.classes or head.names or ()]
    names_cover_targets = set(map(str.casefold, own_names)) >= set(map(str.casefold, targets.outputs.names))
    count = len(targets.outputs.names)
    # A multi-label network may have outputs that no row has, whereas a regression needs a target for each.
    if (recipe.classes or names_cover_targets) and (targets.task == "multi-label" or len(own_names) == count > 1):
        targets = targets.in_order_of(own_names)
        count = len(own_names)
    may_be_in_order = head.names is None and (targets.task == "multi-label" or head.task == "regression")
    keeps_head = count == head.count and (names_cover_targets or may_be_in_order or count == 1)
    if head.count not in (None, count) and not head.is_replaceable:
        raise ShredderError(
            f"The network has {counted(head.count, 'output')}, and {targets.name} needs {count:,}: "
            f"{short_list(targets.outputs.names)}. Check the weights, --public and --task."
        )
    meaning = {"multi-label": "several labels at once, scored by F1", "regression": "a regression, scored by R²"}
    notices = [f"The task is {meaning[targets.task]}. Its outputs are, in order: {short_list(targets.outputs.names)}."]
    if targets.task == "multi-label" and is_one_hot(targets.values):
        notices.append("Every row has exactly one of these labels. To read them as classes, give --task classes.")
    needs_new_head = head.is_replaceable and not keeps_head
    return Question(targets.task, targets.groups(), targets, needs_new_head, notices=notices)
