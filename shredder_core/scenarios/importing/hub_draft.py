"""The draft of a model of transformers or timm, whose own files say how its inputs are prepared."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from pathlib import Path

from torch import nn

from shredder_core.data.raw import RawData
from shredder_core.data.subwords import Subwords
from shredder_core.errors import ShredderError, counted
from shredder_core.ml.randomness import seeded
from shredder_core.networks.hub_files import HubFiles
from shredder_core.networks.hub_models import build_hub_model, describe_model, max_length, own_outputs
from shredder_core.scenarios.importing.answers import token_label
from shredder_core.scenarios.importing.draft import Draft
from shredder_core.scenarios.importing.inputs import decode_rows
from shredder_core.scenarios.importing.picture_format import check_against_library
from shredder_core.scenarios.importing.question import Head
from shredder_core.spec.architectures import HUB_PREFIX, is_hub_model
from shredder_core.spec.recipe import ChosenTask, Recipe
from shredder_core.spec.scenario import HubModel, Label
from shredder_core.spec.task import TaskName
from shredder_core.system.download import Progress

_MIN_LENGTH = 8
# Beyond this many tokens, the user is told that runs would be faster with fewer.
_LONG_TEXT = 128
_TASKS: dict[str, ChosenTask] = {"multi_label_classification": "multi-label", "regression": "regression"}


def make_draft(recipe: Recipe, raw: RawData) -> Draft:
    """Make the kind of draft that the recipe's network needs."""
    return HubDraft(recipe, raw) if is_hub_model(recipe.network or "") else Draft(recipe, raw)


class HubDraft(Draft):
    """Until `download_weights` is called, it builds the model with random weights, which is enough for a preview."""

    _weights_file: Path | None = None

    @property
    def hub(self) -> HubModel:
        return self._model.model_copy(update={"role": "encoder"}) if self.question.needs_new_head else self._model

    @cached_property
    def input_shape(self) -> tuple[int, ...]:
        if self.raw.kind != "text":
            return super().input_shape
        limit = max_length(self._model)
        if (self.recipe.length or 0) > limit:
            raise ShredderError(f"{self.network_title} takes at most {limit:,} tokens. Lower --length.")
        length = self.recipe.length or max(min(_MIN_LENGTH, limit), min(limit, max(self._token_counts)))
        if too_long := sum(count > length for count in self._token_counts):
            self.notices.append(f"Truncated to their first {length:,} tokens: {counted(too_long, 'text')}.")
        if length > _LONG_TEXT and not self.recipe.length:
            self.notices.append(f"Texts have up to {length:,} tokens. Runs are much faster with a lower --length.")
        return (length,)

    def download_weights(self, progress: Progress) -> None:
        self._weights_file = self._files.fetch_weights(progress)

    def vocabulary_for(self, texts: Iterable[str]) -> Sequence[str]:
        if self.raw.kind != "text":
            return ()
        (length,) = self.input_shape
        # Unless texts are truncated here, a longer one is refused later, and never silently truncated.
        return self._subwords.truncating(length if self.recipe.length or max(self._token_counts) > length else None)

    def build_network(self, vocabulary_size: int = 0) -> nn.Module:
        with seeded(0, "architecture"):
            return build_hub_model(self.hub, self.input_shape, self.question.output_count, self._weights_file)

    def _choose_network(self) -> None:
        self.network_name = self.weights_origin = str(self.recipe.network)
        self.network_title = self.network_name.removeprefix(HUB_PREFIX)
        self._model = describe_model(self._files)
        self._read_data_as("picture" if self._files.takes_pictures else None)
        self._check_kind("picture" if self._files.takes_pictures else "text")
        if self._files.takes_pictures and self._files.picture_input is None:
            raise ShredderError(
                f"{self.network_title} does not say how its pictures are prepared. Save its image processor beside it."
            )
        if self._files.takes_pictures:
            check_against_library(self._files)

    @cached_property
    def _files(self) -> HubFiles:
        return HubFiles.open(str(self.recipe.network))

    def _head(self) -> Head:
        if self._model.role != "classifier":
            return Head(is_replaceable=True)
        task = _TASKS.get(self._model.config.get("problem_type") or "")
        return Head(own_outputs(self._model), self._files.output_names, is_replaceable=True, task=task)

    def _answer_label(self) -> tuple[TaskName, Label]:
        if self._model.role == "encoder":
            raise ShredderError(
                f"{self.network_title} is a bare encoder, so it has no answer to agree with. Give labels to train a "
                "head on."
            )
        if self._model.role == "language model":
            return "next-token", token_label(self._subwords, own_outputs(self._model) or 0)
        return super()._answer_label()

    @cached_property
    def _subwords(self) -> Subwords:
        return Subwords(self._files.tokenizer_json()).truncating(None)

    @cached_property
    def _token_counts(self) -> list[int]:
        texts = [str(content) for _, content in decode_rows(self.raw, self.wanted_rows.tolist(), [])]
        return self._subwords.count_tokens(texts) or [0]
