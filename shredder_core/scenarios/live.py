"""Making a workload from live Python objects: a module and a data set that have no files."""

import copy
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np
import torch
from torch import nn
from torch.utils.data import Dataset

from shredder_core.data import live
from shredder_core.data.division import LabelledRows, divide_rows
from shredder_core.data.labels import NumberedLabel
from shredder_core.data.mask_classes import number_masks
from shredder_core.data.mask_values import mask_from_array
from shredder_core.data.splits import Splits
from shredder_core.data.subwords import Subwords
from shredder_core.data.targets import Targets
from shredder_core.errors import ShredderError, counted
from shredder_core.ml.batches import as_tensor
from shredder_core.networks.hub_files import HubFiles
from shredder_core.networks.hub_models import adapt, is_transformers_model, predicts_next_token
from shredder_core.scenarios.importing.answers import clean_answers, token_label
from shredder_core.scenarios.importing.kinds import is_time_first, kind_taken_by
from shredder_core.scenarios.importing.question import Question
from shredder_core.scenarios.importing.segmentation import mask_question, mask_scoring
from shredder_core.scenarios.manifest import build_workload
from shredder_core.scenarios.workload import EXAMPLE_ROWS, Workload, trace_network
from shredder_core.spec.input_kind import Kind
from shredder_core.spec.scenario import LIVE, Label, Preprocessing
from shredder_core.system.download import no_progress

_PUBLIC_NAME = "public label"


def live_workload(network: object, data: Dataset | None, test_data: Dataset | None) -> Workload:
    """Check a user's network and data, split the data and measure the network on it."""
    if not isinstance(network, nn.Module):
        raise ShredderError(f"Give a scenario's name or a torch.nn.Module, not {type(network).__name__}.")
    if data is None:
        raise ShredderError("A network needs its data: pass a torch Dataset as `data`.")
    arrays = live.read_datasets(data) if test_data is None else live.read_datasets(data, test_data)
    inputs = arrays.inputs
    vocabulary = _subwords(network) if arrays.are_tokens else ()
    is_adapted = arrays.are_tokens or is_transformers_model(network)
    if is_adapted and not arrays.are_tokens and inputs.ndim != 4:
        raise ShredderError('A model of transformers needs each input as {"input_ids": …} or {"pixel_values": …}.')
    adapted = adapt(copy.deepcopy(network).cpu().eval(), inputs.shape[1:]) if is_adapted else network
    has_masks = arrays.public.ndim > 2
    traced = trace_network(adapted, inputs, scoring=mask_scoring(inputs.shape[1:]) if has_masks else None)
    with torch.no_grad():
        output_count = traced.whole(as_tensor(inputs[:EXAMPLE_ROWS]).clone()).shape[1]

    if predicts_next_token(network) and arrays.are_tokens:
        label = token_label(vocabulary, output_count)
        question = Question("next-token", NumberedLabel(label, clean_answers(traced, inputs, label, no_progress)))
    elif has_masks:
        files = [mask_from_array(mask, f"of item {row}", inputs.shape[2:]) for row, mask in enumerate(arrays.public)]
        numbered_masks = number_masks(files, None, output_count)
        question = mask_question(numbered_masks.masks, numbered_masks.names, notices=numbered_masks.notices)
    else:
        question = _question(arrays.public, _output_names(network, data, output_count))
    if question.task in ("one-logit", "regression"):
        traced = trace_network(adapted, inputs, scoring=question.scoring)

    private = [_private_label(column, position) for position, column in enumerate(arrays.private.T, 1)]
    rows = LabelledRows(
        public=question.public.indices,
        private={numbered.label.name: numbered.indices for numbered in private},
        parts=np.array(["train", "test"])[arrays.parts],
    )
    division = divide_rows(rows, trained_elsewhere=True)
    class_name = type(network).__name__
    kind = "text" if vocabulary else _kind(network, inputs)
    measure = partial(
        build_workload,
        vocabulary=vocabulary,
        name=LIVE + re.sub(r"\W", "", class_name).lower(),
        title=f"{class_name}, from Python",
        kind=kind,
        takes_tokens=_takes_tokens(network, inputs),
        task=question.task,
        outputs=question.outputs,
        preprocessing=Preprocessing(time_first=kind == "signal" and is_time_first(inputs.shape[1:], network)),
        public=question.public.label,
        private=private[0].label if private else None,
        other_private=[numbered.label for numbered in private[1:]],
    )
    splits = division.splits(inputs)
    if question.targets:
        splits = splits.with_targets(question.targets.values, division.indices)
    notices = [*question.notices, *division.notices]
    workload = measure(traced, splits, holdout_is_unseen=division.holdout_is_unseen, notices=notices)

    def as_in_release_1() -> Workload:
        try:
            legacy = trace_network(network, inputs, legacy=True)
        except ShredderError:  # Release 1 could not run this network.
            return workload
        return measure(legacy, Splits.of(rows.with_inputs(inputs), rows.plain_indices()), as_in_release_1=True)

    return workload if question.task != "classes" or is_adapted else replace(workload, as_in_release_1=as_in_release_1)


def _question(labels: np.ndarray, output_names: Sequence[str]) -> Question:
    """Work out the task from the labels and the network's outputs, and check that they fit."""
    outputs = len(output_names)
    if labels.ndim == 1 and outputs == 1 and set(labels.tolist()) <= {0, 1}:
        return Question("one-logit", NumberedLabel(Label(name=_PUBLIC_NAME, classes=("0", "1")), labels))
    if labels.ndim == 2 or outputs == 1:
        values = labels.reshape(len(labels), -1).astype(float)
        if values.shape[1] != outputs:
            raise ShredderError(
                f"Each public label is {counted(values.shape[1], 'number')}, but the network has "
                f"{counted(outputs, 'output')}. Classes must be whole numbers."
            )
        if outputs > 1 and (values.sum(1) == 1).all() and (values.max(1) == 1).all():
            return _question(values.argmax(1), output_names)
        targets = Targets.of(_PUBLIC_NAME, output_names, values, None).in_target_units()
        return Question(targets.task, targets.groups(), targets)
    if labels.min() < 0 or labels.max() >= outputs:
        raise ShredderError(
            f"The public labels run from {labels.min()} to {labels.max()}, but the network has "
            f"{counted(outputs, 'output')}. Number them from 0 to {outputs - 1}."
        )
    return Question("classes", NumberedLabel(Label(name=_PUBLIC_NAME, classes=tuple(output_names)), labels))


def _output_names(network: nn.Module, data: Dataset, outputs: int) -> list[str]:
    """Name the outputs as the data set names its classes, or as a model of transformers does, or by number."""
    by_number = getattr(getattr(network, "config", None), "id2label", None) or {}
    for names in (getattr(data, "classes", ()), [by_number[number] for number in sorted(by_number)]):
        if len(names) == outputs:
            return list(map(str, names))
    return list(map(str, range(outputs)))


def _subwords(network: nn.Module) -> Sequence[str]:
    """Return the tokenizer that was saved with the model if it is on this machine. Otherwise tokens go by number."""
    if files := HubFiles.from_cache_or_folder(getattr(network, "name_or_path", "")):
        with suppress(ShredderError):
            return Subwords(files.tokenizer_json()).truncating(None)
    return ()


def _takes_tokens(network: nn.Module, inputs: np.ndarray) -> bool:
    """Say whether the inputs are rows of numbers that one embedding looks up."""
    sizes = [layer.num_embeddings for layer in network.modules() if isinstance(layer, nn.Embedding)]
    return inputs.ndim == 2 and inputs.dtype.kind == "i" and max(sizes, default=0) > inputs.max()


def _private_label(values: np.ndarray, position: int) -> NumberedLabel:
    """Number the classes of the first, second or later private label."""
    name = "private label" if position == 1 else f"private label {position}"
    classes, indices = np.unique(values, return_inverse=True)
    if len(classes) < 2:
        raise ShredderError(f"The {name} has only one class, so there is nothing to guess. Leave it out.")
    return NumberedLabel(Label(name=name, classes=tuple(map(str, classes))), indices)


def _kind(network: nn.Module, inputs: np.ndarray) -> Kind:
    """Pictures are [n, channels, height, width], grey or in colour, and large enough for SSIM."""
    if inputs.ndim == 4 and inputs.shape[1] in (1, 3) and min(inputs.shape[2:]) >= 3:
        return "picture"
    is_signal = inputs.ndim == 3 and inputs.dtype.kind == "f" and kind_taken_by(network) == "signal"
    return "signal" if is_signal else "values"
