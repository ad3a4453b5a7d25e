"""The decisions that follow from a recipe and a first look at its files, before any long work."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import nn

from shredder_core.data import labels, text
from shredder_core.data.arrays import ArrayData
from shredder_core.data.decoding import encoding_notices
from shredder_core.data.division import LabelledRows
from shredder_core.data.preparing import resize_picture, tokeniser_for
from shredder_core.data.raw import RawData
from shredder_core.errors import ShredderError
from shredder_core.ml.batches import as_tensor
from shredder_core.ml.randomness import seeded
from shredder_core.networks import pretrained
from shredder_core.networks.architectures import build
from shredder_core.networks.hub_files import HubFiles
from shredder_core.networks.splitter import Splitter
from shredder_core.networks.user_code import build_from_code
from shredder_core.networks.weights import State, load_weights, read_weights, strip_prefix
from shredder_core.scenarios.importing import kinds
from shredder_core.scenarios.importing.answers import answer_label
from shredder_core.scenarios.importing.inputs import TRACING_INPUTS, sample_inputs
from shredder_core.scenarios.importing.picture_format import PictureFormat
from shredder_core.scenarios.importing.question import Head, Question, labelled_question
from shredder_core.scenarios.importing.segmentation import mask_scoring, segmentation_question
from shredder_core.scenarios.workload import trace_network
from shredder_core.spec.architectures import (
    DEFAULT_SEGMENTER,
    HUB_PREFIX,
    Architecture,
    find_architecture,
    is_code,
    is_hub_model,
)
from shredder_core.spec.input_kind import INPUT_KINDS, Kind
from shredder_core.spec.recipe import PRETRAINED, RANDOM, Recipe
from shredder_core.spec.scenario import UNLABELLED, HubModel, Label, Preprocessing
from shredder_core.spec.task import TaskName
from shredder_core.system import limits
from shredder_core.system.download import Progress

IMAGENET_CLASSES = 1000
NO_VOCABULARY = "Weights for text need the words that they number. Give them with --vocabulary."


class NumberedRows(NamedTuple):
    """Some rows' classes and parts, with the private labels that those classes number."""

    rows: LabelledRows
    private_labels: list[Label]


class Draft:
    """A scenario that has been decided on but not made: its network, labels, input shape and preprocessing.

    Making a draft reads the labels, a local weights file and a few inputs. It trains nothing, and downloads nothing but
    a repository's description of its model. `HubDraft` is the draft of a model that its own files describe.

    Attributes:
        architecture: None unless Shredder knows the network by name.
        is_imagenet_network: Whether the architecture has weights that were pretrained on ImageNet.
        weights_origin: Where the weights are to be downloaded from, if they are.
        state: The weights, if there are any yet.
        question: The task and the labels. Every row of unlabelled data has the class UNLABELLED.
        wanted_rows: The rows that have a public label, or all rows of unlabelled data.
        skipped: Each file or row that is left out, with the reason.
        notices: What the user should be told.
    """

    def __init__(self, recipe: Recipe, raw: RawData) -> None:
        self.recipe = recipe
        self.raw = raw
        self.notices = list(raw.notices)
        self.architecture: Architecture | None = None
        self.state: State | None = None
        self.weights_origin: str | None = None
        self._choose_network()
        self.is_imagenet_network = bool(self.architecture and self.architecture.pretrained)

        assumptions = [] if recipe.encoding else encoding_notices(raw.encodings | recipe.list_encodings)
        try:
            self.question = self._choose_question()
        except ShredderError as error:
            # A wrong guess at an encoding is a likely reason why names do not match.
            raise ShredderError(" ".join([str(error), *assumptions])) from error

        is_wanted = (self.question.public.indices != UNLABELLED) | recipe.unlabelled
        self.wanted_rows = np.flatnonzero(is_wanted)
        unlabelled_rows = np.flatnonzero(~is_wanted).tolist()
        self.skipped = [*raw.skipped, *(f"{raw.row_names[row]} (no label)" for row in unlabelled_rows)]
        self.notices += assumptions
        self.notices += kinds.assumptions(
            self.raw, self.input_shape, time_first=self.preprocessing.time_first, is_chosen=recipe.kind is not None
        )
        if self.architecture and self.raw.kind == "values":
            limits.check(self.input_shape[0], limits.MAX_COLUMNS, "Each row of the data", "numbers")
        prepared_bytes = len(self.wanted_rows) * np.prod(self.input_shape, dtype=float)
        limits.check(prepared_bytes, limits.MAX_TOTAL_BYTES, "Prepared, the data", "bytes")

    @property
    def has_weights(self) -> bool:
        """Whether the recipe gives weights that were trained elsewhere, in a file or to be downloaded."""
        return self.state is not None or self.weights_origin is not None

    @property
    def hub(self) -> HubModel | None:
        """The manifest's description of a model of transformers or timm."""
        return None

    @cached_property
    def input_shape(self) -> tuple[int, ...]:
        """The shape of one input as the network takes it."""
        if self.recipe.length:
            raise ShredderError("--length is for a transformer of text. Leave it out.")
        if self.raw.kind == "text":
            return (text.TOKENS_PER_TEXT,)
        if self.raw.kind != "picture":
            return self._sample_inputs[0].shape
        return self._picture_format.shape

    @cached_property
    def preprocessing(self) -> Preprocessing:
        """How pictures are resized and normalised, or which way round a signal is."""
        if self.raw.kind == "picture":
            return self._picture_format.preprocessing
        if self.recipe.mean or self.recipe.std or self.recipe.size:
            raise ShredderError("--size, --mean and --std are for pictures, and this data has none.")
        own_network = self._user_network if is_code(self.network_name) else None
        time_first = self.raw.kind == "signal" and kinds.is_time_first(self.input_shape, own_network)
        return Preprocessing(time_first=time_first)

    def download_weights(self, progress: Progress) -> None:
        """Fetch any weights that are to be downloaded. Only they tell for sure how many outputs the network has."""
        if self.weights_origin:
            self.state = read_weights(pretrained.fetch_weights(self.weights_origin, self.network_name, progress))
            self.__dict__.pop("_user_network", None)  # It was built without them.
            self.question = self._choose_question()

    def vocabulary_for(self, texts: Iterable[str]) -> Sequence[str]:
        """Return the word of each token, given the training texts. Only a scenario of text has any."""
        if self.raw.kind != "text":
            return ()
        return self.recipe.vocabulary or text.build_vocabulary(texts)

    def trace(self, network: nn.Module, inputs: np.ndarray) -> Splitter:
        """Find the cuts of a network that `build_network` gave."""
        return trace_network(network, inputs, self.preprocessing, self.question.scoring)

    def number_rows(self, rows: np.ndarray) -> NumberedRows:
        """Number the private classes of these rows, and keep any notices about them."""
        private = [labels.number_private_label(column, rows) for column in self.question.private_columns]
        self.notices += [notice for numbered in private for notice in numbered.notices]
        labelled = LabelledRows(
            public=self.question.public.indices[rows],
            private={numbered.label.name: numbered.indices for numbered in private},
            parts=np.array(self.raw.parts or ["train"] * len(self.raw.row_names))[rows],
        )
        return NumberedRows(labelled, [numbered.label for numbered in private])

    def build_network(self, vocabulary_size: int = 0) -> nn.Module:
        """Return the network, with the weights if there are any. If it needs a new head, it still has its old one."""
        if self.architecture is None:
            return self._user_network
        output_count = self.question.output_count
        if self.question.needs_new_head:
            output_count = self._size_in_weights(classes=3) or output_count
        try:
            with seeded(0, "architecture"):
                network = build(self.network_name, output_count, self.input_shape, vocabulary_size)
        except AssertionError as error:  # This is how torchvision refuses a size.
            raise ShredderError(
                f"{self.network_title} cannot take pictures of this size: {error} Change --size."
            ) from error
        if self.state:
            self._tell(load_weights(network, self.state, self.network_title))
        return network

    def prepare(self, content: np.ndarray | str, vocabulary: Sequence[str] = ()) -> np.ndarray:
        """Resize or tokenise one decoded input, to the form in which it is stored."""
        if isinstance(content, str):
            return tokeniser_for(vocabulary, self.input_shape[0])(content)
        if self.raw.kind == "picture":
            return resize_picture(content, self.input_shape, self.preprocessing)
        return content

    def _choose_network(self) -> None:
        """Settle the network's name and title, its weights or their origin, and the kind of the data."""
        recipe = self.recipe
        has_picture_options = bool(recipe.size or recipe.channels or recipe.resize or recipe.mean or recipe.std)
        if recipe.network and is_code(recipe.network):
            self.network_name = self.network_title = recipe.network
            self.weights_origin = self._find_weights_origin()
            self.state = self._read_local_weights()
            self._read_data_as(kinds.kind_taken_by(self._user_network))
            self._read_as_signals_if_needed(asks_for_pictures=has_picture_options or recipe.kind == "picture")
            return
        named = find_architecture(recipe.network) if recipe.network else None
        self._read_data_as(named.kind if named else "picture" if has_picture_options else None)
        default = DEFAULT_SEGMENTER if self.raw.load_mask else INPUT_KINDS[self.raw.kind].default_architecture
        self.architecture = named or find_architecture(default)
        self.network_name = self.architecture.name
        self.network_title = self.architecture.title
        self._check_kind(self.architecture.kind, segments=self.architecture.segments)
        self.weights_origin = self._find_weights_origin()
        self.state = self._read_local_weights()

    def _read_data_as(self, wanted_by_network: Kind | None) -> None:
        self.raw = kinds.read_as_kind(self.raw, self.recipe.kind, wanted_by_network)

    def _read_as_signals_if_needed(self, *, asks_for_pictures: bool) -> None:
        """Read arrays as signals if the user's network runs on those and not on pictures, whatever its layers."""
        raw = self.raw
        if not (isinstance(raw, ArrayData) and kinds.holds_grids(raw)):
            return
        with seeded(0, "architecture"):  # A trial can change a network, so it gets its own.
            network = build_from_code(self.network_name, self.recipe.code_folder or ".")
            if not kinds.runs_only_on_signals(network, raw, self._picture_format.shape):
                return
        if asks_for_pictures or raw.stored[0].dtype == np.uint8:
            raise ShredderError(
                f"The network cannot run on pictures of shape {'×'.join(map(str, self._picture_format.shape))}, but "
                "it runs on the arrays as they are stored. To give it those, unscaled, use --kind signal."
            )
        self.raw = raw.read_as("signal")
        del self._sample_inputs, self._picture_format

    def _check_kind(self, taken: Kind, *, segments: bool = False) -> None:
        if segments and not self.raw.load_mask:
            raise ShredderError(
                f"{self.network_title} needs masks as the public label. Put a folder masks beside a folder images, "
                "and give --task segmentation."
            )
        if self.raw.load_mask and not segments:
            raise ShredderError(
                f"The public label is a mask, and Shredder cannot segment with {self.network_title}. Use --network "
                f"{DEFAULT_SEGMENTER}, or a module:function of your own."
            )
        if taken != self.raw.kind:
            raise ShredderError(
                f"{self.network_title} takes {taken} data, and this is {self.raw.kind} data. "
                f"Use --network {INPUT_KINDS[self.raw.kind].default_architecture}."
            )

    @cached_property
    def _files(self) -> HubFiles | None:
        """The files beside weights that the user named on the hub, if those describe the model."""
        if str(self.recipe.weights).startswith(HUB_PREFIX):
            with suppress(ShredderError):
                files = HubFiles.open(str(self.recipe.weights))
                if files.has_config:
                    return files
            self.notices.append(f"{self.recipe.weights} has no config.json to say what its inputs and outputs are.")
        return None

    def _find_weights_origin(self) -> str | None:
        weights = self.recipe.weights
        if weights not in (None, PRETRAINED):
            return weights if str(weights).startswith(HUB_PREFIX) else None
        origin = self.architecture.pretrained if self.architecture else None
        if weights == PRETRAINED and not origin:
            raise ShredderError(
                f"There are no pretrained weights for {self.network_title}. Leave --weights out to train it."
            )
        return origin

    def _read_local_weights(self) -> State | None:
        if self.recipe.weights is None or self.recipe.weights == RANDOM or self.weights_origin:
            return None
        state = read_weights(Path(self.recipe.weights))
        if self.raw.kind == "text" and not self.recipe.vocabulary:
            raise ShredderError(NO_VOCABULARY)
        return state

    def _tell(self, notices: Iterable[str]) -> None:
        self.notices += [notice for notice in notices if notice not in self.notices]

    def _choose_question(self) -> Question:
        if self.raw.load_mask:
            return segmentation_question(
                self.raw, self.recipe, self.input_shape, self.preprocessing, self._head().count
            )
        if not self.recipe.unlabelled:
            question = labelled_question(self.raw, self.recipe, self._head())
            return question.for_a_trained_network() if self.has_weights and not question.needs_new_head else question
        if not (self.has_weights or self._loads_its_own_weights()):
            raise ShredderError(
                f"Unlabelled data needs a trained network, and {self.network_title} has no trained weights. "
                "Give them with --weights, or give labels to train it on."
            )
        task, label = self._answer_label()
        return Question(
            task,
            labels.NumberedLabel(label, np.full(len(self.raw.row_names), UNLABELLED)),
            private_columns=labels.choose_private_columns(self.raw, self.recipe.private_names),
            notices=["The public label is the clean network's own answer, so accuracy means agreement with it."],
        )

    def _answer_label(self) -> tuple[TaskName, Label]:
        """Return the task of unlabelled data, and the label that names the network's outputs."""
        if self.raw.kind == "text" and not (self.recipe.vocabulary or is_hub_model(self.network_name)):
            raise ShredderError(NO_VOCABULARY)
        head = self._head()
        names = self.recipe.classes or head.names
        if head.count == 1:
            raise ShredderError("The network has one output, and without labels it is not known what that means.")
        return "unlabelled", answer_label(names, head.count or len(names or ()))

    def _head(self) -> Head:
        """Describe the network's outputs. Until weights are downloaded, their files or else ImageNet tell."""
        if self.architecture is None:
            return Head(self._count_user_outputs())
        count = self._size_in_weights(classes=3)
        if self._files:
            names = self._files.output_names
            count = count or self._files.config.get("num_classes") or (len(names) if names else None)
            return Head(count, names if names and len(names) == count else None, is_replaceable=True)
        if self.is_imagenet_network and self.weights_origin:
            count = count or IMAGENET_CLASSES
        names = pretrained.imagenet_outputs() if self.is_imagenet_network and count == IMAGENET_CLASSES else None
        return Head(count, names, is_replaceable=self.weights_origin is not None)

    def _loads_its_own_weights(self) -> bool:
        """Tell whether the user's function gives the same weights whatever the seed, as only loaded ones are."""
        if self.architecture:
            return False
        with seeded(1, "architecture"):
            again = build_from_code(self.network_name, self.recipe.code_folder or ".")
        return all(map(torch.equal, self._user_network.parameters(), again.parameters()))

    def _size_in_weights(self, *, classes: int = 2, channels: int = 3) -> int | None:
        """Return the number of classes, or of channels, that the weights were made for.

        Give the one that is wanted any value but its default. The architecture is built both ways, and the
        dimension in which the two differ is looked up in the weights.
        """
        if self.state is None or self.architecture is None:
            return None
        side = self.architecture.side

        def empty_state(classes: int, channels: int) -> State:
            input_shape = (channels, side, side) if self.raw.kind == "picture" else self.input_shape
            with torch.device("meta"):
                return build(self.network_name, classes, input_shape, 2).state_dict()

        default = empty_state(classes=2, channels=3)
        varied = empty_state(classes, channels)
        given = strip_prefix(self.state, default)
        for name, tensor in default.items():
            if name in given and given[name].ndim == tensor.ndim:
                for dimension in range(tensor.ndim):
                    if tensor.shape[dimension] != varied[name].shape[dimension]:
                        return given[name].shape[dimension]
        return None

    def _count_user_outputs(self) -> int:
        """Run the user's own network on a few inputs, and count its outputs."""
        vocabulary = self.recipe.vocabulary or [text.UNKNOWN_WORD]
        example = np.stack([self.prepare(content, vocabulary) for content in self._sample_inputs[:TRACING_INPUTS]])
        with torch.no_grad():
            scoring = mask_scoring(self.input_shape) if self.raw.load_mask else None
            traced = trace_network(self._user_network, example, self.preprocessing, scoring)
            return int(traced.whole(as_tensor(example)).shape[1])

    @cached_property
    def _user_network(self) -> nn.Module:
        with seeded(0, "architecture"):
            network = build_from_code(self.network_name, self.recipe.code_folder or ".")
        if self.state:
            self._tell(load_weights(network, self.state, self.network_title))
        return network

    @cached_property
    def _sample_inputs(self) -> list:
        return sample_inputs(self.raw)

    @cached_property
    def _picture_format(self) -> PictureFormat:
        described = self._files.picture_input if self._files else None
        channels = None
        has_masks = self.raw.load_mask is not None
        if is_code(self.network_name):
            convolutions = (layer for layer in self._user_network.modules() if isinstance(layer, nn.Conv2d))
            channels = next((layer.in_channels for layer in convolutions), None)
        elif not self.is_imagenet_network:
            channels = self._size_in_weights(channels=1)
        return PictureFormat(self.recipe, described, self.architecture, channels, self._sample_inputs, has_masks)
