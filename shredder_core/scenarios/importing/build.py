"""Making a scenario from a recipe: reading all of the data, fitting the network, and installing the result."""

import os
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from shredder_core.data.division import divide_rows
from shredder_core.data.preparing import tokeniser_for
from shredder_core.data.raw import RawData
from shredder_core.data.splits import Splits
from shredder_core.data.subwords import Subwords
from shredder_core.errors import short_list
from shredder_core.ml.devices import choose_device
from shredder_core.scenarios import registry
from shredder_core.scenarios.importing.answers import clean_answers
from shredder_core.scenarios.importing.diagnosis import diagnose
from shredder_core.scenarios.importing.draft import Draft
from shredder_core.scenarios.importing.fitting import TRAINING_ENDS, TRAINING_STARTS, arrives_trained, fit_network
from shredder_core.scenarios.importing.hub_draft import make_draft
from shredder_core.scenarios.importing.inputs import decode_rows, read_recipe_data
from shredder_core.scenarios.manifest import build_workload
from shredder_core.scenarios.samples import sample_rows, with_original_texts
from shredder_core.scenarios.storage import save_workload
from shredder_core.spec.recipe import SOURCES, Recipe
from shredder_core.spec.scenario import Label, Scenario
from shredder_core.system.cache import concatenate_batches
from shredder_core.system.download import Progress

ROWS_PER_PROGRESS_UPDATE = 500


@dataclass(frozen=True)
class _PreparedData:
    splits: Splits
    private_labels: Sequence[Label]
    vocabulary: Sequence[str]
    is_trained: bool
    holdout_is_unseen: bool
    sample_texts: Sequence[str]
    """The samples as they were written. Only a scenario of text has any."""


def build_scenario(recipe: Recipe, progress: Progress, device: str = "auto") -> Scenario:
    """Make the scenario and put it in the registry. If anything fails, nothing is left behind."""
    registry.check_name_is_free(recipe.name, replace=recipe.replace)
    registry.added_folder().mkdir(parents=True, exist_ok=True)
    # `remove_orphaned_scratch` knows a folder of this name, and removes it if this process is killed.
    with tempfile.TemporaryDirectory(".partial", f".{os.getpid()}.", registry.added_folder()) as scratch_name:
        scratch = Path(scratch_name)
        progress("Looking at the data", 0)
        draft = make_draft(recipe, _open_data(recipe, scratch / "source", progress))
        draft.download_weights(progress)
        data = _prepare_data(draft, progress)
        network = fit_network(
            draft, data.splits.train, len(data.vocabulary), progress, choose_device(device), is_trained=data.is_trained
        )

        progress("Measuring the network", TRAINING_ENDS)
        if draft.skipped:
            draft.notices.insert(0, f"Skipped {len(draft.skipped):,}: {short_list(draft.skipped)}.")
        traced = draft.trace(network, data.splits.train.inputs)
        draft.notices += draft.question.notices
        if draft.has_weights:
            draft.notices += diagnose(draft, traced, data.splits.train)
        workload = build_workload(
            traced,
            data.splits,
            data.vocabulary,
            name=recipe.name,
            title=recipe.title or recipe.name,
            architecture=draft.network_name,
            hub=draft.hub,
            code_folder=recipe.code_folder,
            credit=recipe.credit or (SOURCES[recipe.source].credit if recipe.source else ""),
            kind=draft.raw.kind,
            task=draft.question.task,
            outputs=draft.question.outputs,
            takes_tokens=isinstance(data.vocabulary, Subwords),
            value_names=draft.raw.value_names,
            preprocessing=draft.preprocessing,
            public=draft.question.public.label,
            private=next(iter(data.private_labels), None),
            other_private=data.private_labels[1:],
            holdout_is_unseen=data.holdout_is_unseen,
            notices=draft.notices,
            skipped=draft.skipped,
        )
        if data.sample_texts:
            workload = replace(workload, scenario=with_original_texts(workload.scenario, data.sample_texts))
        save_workload(workload, network, scratch / "scenario")
        registry.install(recipe.name, scratch / "scenario", replace=recipe.replace)
    return workload.scenario


def _open_data(recipe: Recipe, scratch: Path, progress: Progress) -> RawData:
    """Read a public data set in its published format if that is what the recipe gives, or else the user's files."""
    path = Path(recipe.data) if recipe.data else None
    if recipe.source:
        from shredder_core.data.sources import load_source  # It is slow to import torchvision and scikit-learn.

        if raw := load_source(recipe.source, path, scratch, progress):
            return raw
    return read_recipe_data(recipe)


def _prepare_data(draft: Draft, progress: Progress) -> _PreparedData:
    """Decode every wanted row, and divide those that can be read into the four splits."""
    readable_rows: list[int] = []

    def decode_all() -> Iterator[np.ndarray | str]:
        for row, content in decode_rows(draft.raw, draft.wanted_rows.tolist(), draft.skipped):
            if len(readable_rows) % ROWS_PER_PROGRESS_UPDATE == 0:
                progress("Reading the data", TRAINING_STARTS * len(readable_rows) / len(draft.wanted_rows))
            readable_rows.append(row)
            yield content

    # Texts are tokenised only after the splits are known, since the vocabulary comes from the training split.
    if draft.raw.kind == "text":
        texts = [str(content) for content in decode_all()]
    else:
        inputs = concatenate_batches(draft.prepare(content)[None] for content in decode_all())
    rows, private_labels = draft.number_rows(np.array(readable_rows))

    # These rows are in the training split wherever the hold-out split is taken from.
    train_rows = rows.plain_indices()["train"]
    vocabulary = draft.vocabulary_for(texts[row] for row in train_rows)
    if vocabulary:
        inputs = np.stack(list(map(tokeniser_for(vocabulary, draft.input_shape[0]), texts)))
    truth = draft.question.truth[readable_rows]
    is_trained = arrives_trained(draft, inputs, truth, train_rows)
    if is_trained and not draft.question.needs_new_head:
        draft.question = draft.question.for_a_trained_network()
    division = divide_rows(rows, trained_elsewhere=is_trained)
    draft.notices += division.notices
    if draft.recipe.unlabelled:
        answers = _ask_network(draft, inputs, len(vocabulary), progress)
        division = replace(division, rows=replace(division.rows, public=answers))
    splits = division.splits(inputs)
    if draft.question.targets:
        splits = splits.with_targets(truth, division.indices)
    sample_texts = [texts[row] for row in division.indices["test"][sample_rows(splits.test)]] if vocabulary else []
    return _PreparedData(splits, private_labels, vocabulary, is_trained, division.holdout_is_unseen, sample_texts)


def _ask_network(draft: Draft, inputs: np.ndarray, vocabulary_size: int, progress: Progress) -> np.ndarray:
    """Return the clean network's answers. They take the part of the progress bar that training would."""

    def report_answers(stage: str, done: float) -> None:
        progress(stage, TRAINING_STARTS + (TRAINING_ENDS - TRAINING_STARTS) * done)

    network = draft.trace(draft.build_network(vocabulary_size), inputs)
    return clean_answers(network, inputs, draft.question.public.label, report_answers)
