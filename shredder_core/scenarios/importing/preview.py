"""Showing what a recipe would make, from a few of its rows. No weights are downloaded, and nothing is saved."""

from collections import Counter
from collections.abc import Mapping
from itertools import islice

import numpy as np

from shredder_core.analysis.time_estimate import seconds_for
from shredder_core.data.decoding import describe_encoding
from shredder_core.data.division import divide_rows
from shredder_core.data.splits import Split
from shredder_core.errors import ShredderError, counted, short_list
from shredder_core.ml.batches import map_all
from shredder_core.networks.splitter import Splitter
from shredder_core.scenarios.importing.draft import Draft
from shredder_core.scenarios.importing.fitting import PASSES_PER_TRAINING_ROW, automatic_epochs, forward_operations
from shredder_core.scenarios.importing.hub_draft import make_draft
from shredder_core.scenarios.importing.inputs import DecodedInput, decode_rows, read_recipe_data
from shredder_core.scenarios.manifest import input_range
from shredder_core.scenarios.samples import SAMPLE_COUNT, InputDisplay, describe_samples
from shredder_core.spec.recipe import RANDOM, Preview, Recipe

SECONDS_TO_READ_A_ROW = 3e-4
MAX_LISTED_CLASSES = 20


def preview(recipe: Recipe) -> Preview:
    """Return what the recipe would make.

    If the data can be read but the recipe does not suit it, the preview has a `problem`, and still lists the
    columns so that the user can choose among them.
    """
    if recipe.data is None:
        raise ShredderError("Only data on this machine can be previewed. Give it with --data.")
    raw = read_recipe_data(recipe)
    outline = Preview(
        rows=len(raw.row_names),
        kind=raw.kind,
        columns=list(raw.columns),
        encodings=raw.encodings | recipe.list_encodings,
    )
    try:
        return _complete(outline, make_draft(recipe, raw))
    except ShredderError as error:
        return outline.model_copy(update={"problem": str(error)})


def _complete(outline: Preview, draft: Draft) -> Preview:
    """Add samples, facts, notices and a time estimate to the outline."""
    rows, private_labels = draft.number_rows(draft.wanted_rows)
    private_names = [label.name for label in private_labels]
    division = divide_rows(rows, trained_elsewhere=draft.has_weights or draft.recipe.unlabelled)
    question = draft.question
    draft.notices += [*question.notices, *division.notices]
    split_sizes = {name: len(split_rows) for name, split_rows in division.indices.items()}

    decoded = _choose_samples(draft)
    texts = [content for _, content in decoded if isinstance(content, str)]
    vocabulary = draft.vocabulary_for(texts)
    sample_rows = [row for row, _ in decoded]
    samples = Split(
        np.stack([draft.prepare(content, vocabulary) for _, content in decoded]),
        question.public.indices[sample_rows],
        targets=question.truth[sample_rows] if question.targets else None,
    )
    network = draft.trace(draft.build_network(len(vocabulary)), samples.inputs)
    predictions = question.scoring.predictions(map_all(network.whole, samples.inputs)) if draft.state else []
    display = InputDisplay(
        draft.raw.kind, input_range(samples.inputs), vocabulary, draft.raw.value_names, draft.preprocessing.time_first
    )

    if draft.skipped:
        draft.notices.insert(0, f"To be skipped, among others: {short_list(draft.skipped)}.")
    return outline.model_copy(
        update={
            "kind": draft.raw.kind,
            "public": draft.question.public.label.name,
            "private": next(iter(private_names), None),
            "other_private": private_names[1:],
            "samples": describe_samples(samples, display, question.scoring),
            "captions": [_caption(draft, row) for row, _ in decoded],
            "answers": [prediction.name for prediction in predictions],
            "facts": _facts(draft, network, split_sizes, outline.encodings),
            "notices": draft.notices,
            "seconds": _estimate_seconds(draft, forward_operations(network), split_sizes["train"]),
        }
    )


def _choose_samples(draft: Draft) -> list[DecodedInput]:
    """Decode a few rows: one of each class first, and then any others."""
    shuffled = np.random.default_rng(0).permutation(draft.wanted_rows)
    _, first_of_each_class = np.unique(draft.question.public.indices[shuffled], return_index=True)
    rows = dict.fromkeys([*shuffled[first_of_each_class[:SAMPLE_COUNT]].tolist(), *shuffled.tolist()])
    return list(islice(decode_rows(draft.raw, rows, draft.skipped), SAMPLE_COUNT))


def _caption(draft: Draft, row: int) -> list[str]:
    question = draft.question
    answer = "no label" if draft.recipe.unlabelled else question.scoring.describe(question.truth[row])
    return [answer, *(column.cells[row] for column in question.private_columns)]


def _trains_from_scratch(draft: Draft) -> bool:
    return not (draft.has_weights or draft.is_imagenet_network or draft.recipe.unlabelled)


def _facts(
    draft: Draft, network: Splitter, split_sizes: Mapping[str, int], encodings: Mapping[str, str]
) -> dict[str, str]:
    """Return the draft's decisions in words, for the user to check."""
    if _trains_from_scratch(draft):
        weights = "trained here"
    elif draft.recipe.weights == RANDOM:
        weights = "random"
    else:
        weights = draft.weights_origin or ("from the file" if draft.state else "loaded by your function")
    cut_count = sum(cut.natural for cut in network.cuts)
    facts = {"Network": f"{draft.network_title}, with {counted(cut_count, 'cut')}", "Weights": weights}

    if draft.raw.kind == "picture":
        channels, height, width = draft.input_shape
        resized = "cropped" if draft.preprocessing.resize == "crop" else "stretched"
        mean = ", ".join(f"{value:g}" for value in draft.preprocessing.mean)
        std = ", ".join(f"{value:g}" for value in draft.preprocessing.std)
        facts["Size"] = f"{resized} to {height}×{width}, {'grey' if channels == 1 else 'colour'}"
        facts["Normalisation"] = f"values from 0 to 1, then mean {mean} and std {std}"
    elif draft.hub:
        facts["Length"] = f"up to {draft.input_shape[0]:,} tokens"
    facts["Splits"] = ", ".join(f"{size:,} {name}" for name, size in split_sizes.items())

    facts["Class order"] = short_list(_class_order(draft), MAX_LISTED_CLASSES)
    if encodings:
        facts["Encoding"] = short_list(
            [f"{describe_encoding(encoding)} in {name}" for name, encoding in encodings.items()]
        )
    return facts


def _class_order(draft: Draft) -> list[str]:
    """List the public classes by number, with their rows if they have labels."""
    names = draft.question.scoring.names
    if draft.recipe.unlabelled or draft.question.targets:
        return [f"{index} = {name}" for index, name in enumerate(names)]
    counts = Counter(draft.question.public.indices[draft.wanted_rows].tolist())
    return [f"{index} = {names[index]} ({counts[index]:,})" for index in sorted(counts)]


def _estimate_seconds(draft: Draft, operations: int, training_rows: int) -> float:
    """Estimate the time to read the data, train the network, and run it once on every row."""
    epochs = draft.recipe.epochs or 0
    if not epochs and _trains_from_scratch(draft):
        epochs = automatic_epochs(draft.raw.kind, training_rows, operations, draft.recipe.effort)
    row_count = len(draft.wanted_rows)
    forward_passes = PASSES_PER_TRAINING_ROW * epochs * training_rows + row_count
    return row_count * SECONDS_TO_READ_A_ROW + seconds_for(operations * forward_passes)
