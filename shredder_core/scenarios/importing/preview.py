"""What a recipe would make, from a few of its rows. Nothing is downloaded, trained or saved."""

from collections import Counter
from itertools import islice
from pathlib import Path

import numpy as np

from shredder_core.analysis.time_estimate import seconds_for
from shredder_core.data import labels, text
from shredder_core.data.reading import read
from shredder_core.data.splits import Split, split_indices
from shredder_core.errors import ShredderError, short_list
from shredder_core.ml.batches import map_all
from shredder_core.scenarios.importing.build import automatic_epochs
from shredder_core.scenarios.importing.draft import Draft
from shredder_core.scenarios.manifest import input_range
from shredder_core.scenarios.samples import SAMPLES, samples_of
from shredder_core.scenarios.workload import trace_network
from shredder_core.spec.recipe import RANDOM, Preview, Recipe

_SECONDS_PER_ROW = 3e-4


def preview(recipe: Recipe) -> Preview:
    if recipe.data is None:
        raise ShredderError("Only data on this machine can be previewed. Give it with --data.")
    raw = read(Path(recipe.data), recipe.input)
    found = Preview(rows=len(raw.names), kind=raw.kind, columns=list(raw.columns))
    try:
        return _filled(found, Draft(recipe, raw))
    except ShredderError as error:
        return found.model_copy(update={"problem": str(error)})


def _filled(found: Preview, draft: Draft) -> Preview:
    rows, raw, recipe = draft.labelled, draft.raw, draft.recipe
    public, private = draft.numbers[rows], None
    if draft.private:
        _, private, notices = labels.private_label(draft.private, rows)
        draft.notices += notices
    sizes = {
        name: len(part)
        for name, part in split_indices(
            public, private, np.array(raw.parts or ["train"] * len(raw.names))[rows]
        ).items()
    }
    shuffled = np.random.default_rng(0).permutation(rows)
    firsts = shuffled[np.unique(draft.numbers[shuffled], return_index=True)[1][:SAMPLES]]
    items = dict(islice(draft.decoded(dict.fromkeys([*firsts.tolist(), *shuffled.tolist()]), draft.skipped), SAMPLES))
    vocabulary = recipe.vocabulary or text.build_vocabulary(item for item in items.values() if isinstance(item, str))
    shown = Split(np.stack([draft.prepare(item, vocabulary) for item in items.values()]), draft.numbers[list(items)])
    whole = trace_network(draft.network(len(vocabulary)), shown.inputs, draft.preprocessing)
    operations = max([1, *(cut.edge_operations + cut.cloud_operations for cut in whole.cuts)])
    trains = not (draft.state or draft.imagenet)
    epochs = recipe.epochs or (automatic_epochs(raw.kind, sizes["train"], operations) if trains else 0)
    names, counts, steps = draft.public.classes, Counter(public.tolist()), draft.preprocessing
    weights = "trained here" if trains else "random" if recipe.weights == RANDOM else draft.remote or "from the file"
    facts = {"Network": f"{draft.title}, with {sum(cut.natural for cut in whole.cuts)} cuts", "Weights": weights}
    if raw.kind == "picture":
        how = "cropped" if steps.resize == "crop" else "stretched"
        facts["Size"] = f"{how} to {draft.shape[1]}×{draft.shape[2]}, {'grey' if draft.shape[0] == 1 else 'colour'}"
        mean, std = (", ".join(f"{value:g}" for value in values) for values in (steps.mean, steps.std))
        facts["Normalisation"] = f"values from 0 to 1, then mean {mean} and std {std}"
    facts["Splits"] = ", ".join(f"{size:,} {name}" for name, size in sizes.items())
    facts["Class order"] = short_list([f"{index} = {names[index]} ({counts[index]:,})" for index in sorted(counts)], 20)
    answers = map_all(whole.whole, shown.inputs).argmax(1).tolist() if draft.state else []
    return found.model_copy(
        update={
            "public": draft.public.name,
            "private": draft.private.name if draft.private else None,
            "samples": samples_of(shown, raw.kind, input_range(shown.inputs), vocabulary),
            "captions": [
                [names[draft.numbers[row]], *([draft.private.cells[row]] if draft.private else [])] for row in items
            ],
            "answers": [names[answer] for answer in answers],
            "facts": facts,
            "notices": [
                *([f"To be skipped, among others: {short_list(draft.skipped)}."] if draft.skipped else []),
                *draft.notices,
            ],
            "seconds": len(rows) * _SECONDS_PER_ROW
            + seconds_for(operations * (3 * epochs * sizes["train"] + len(rows))),
        }
    )
