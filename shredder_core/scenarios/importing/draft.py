"""The decisions that follow from a recipe and a first look at its files, before any long work."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import nn

from shredder_core.data import images, labels, text
from shredder_core.data.decoding import encoding_notices
from shredder_core.data.division import LabelledRows
from shredder_core.data.file_tree import READ_ERRORS
from shredder_core.data.raw import RawData
from shredder_core.errors import ShredderError, counted, short_list
from shredder_core.ml.batches import as_tensor
from shredder_core.ml.randomness import seeded
from shredder_core.networks import pretrained
from shredder_core.networks.architectures import build
from shredder_core.networks.user_code import build_from_code
from shredder_core.networks.weights import State, load_weights, read_weights, strip_prefix
from shredder_core.scenarios.importing.answers import answer_label
from shredder_core.scenarios.workload import trace_network
from shredder_core.spec.architectures import (
    DEFAULT_ARCHITECTURES,
    IMAGENET_MEAN,
    IMAGENET_STD,
    find_architecture,
    is_code,
)
from shredder_core.spec.recipe import HUB_PREFIX, PRETRAINED, RANDOM, Recipe
from shredder_core.spec.scenario import UNLABELLED, Label, Preprocessing
from shredder_core.system import limits

IMAGENET_CLASSES = 1000
NO_VOCABULARY = "Weights for text need the words that they number. Give them with --vocabulary."
# The inputs' shape and range are judged from this many of them, or from fewer that hold this many values.
MAX_SAMPLE_INPUTS = 64
MAX_SAMPLE_VALUES = 2e8
# This many inputs are enough to trace a network.
TRACING_INPUTS = 3
# For the user's own network, pictures keep their size up to this.
MAX_DEFAULT_SIDE = 224


class DecodedInput(NamedTuple):
    """A row's pixels, values or text, not yet resized or tokenised."""

    row: int
    content: np.ndarray | str


class NumberedRows(NamedTuple):
    """Some rows' classes and parts, with the private labels that those classes number."""

    rows: LabelledRows
    private_labels: list[Label]


class Draft:
    """A scenario that has been decided on but not made: its network, labels, input shape and preprocessing.

    Making a draft reads the labels, a local weights file and a few inputs. It downloads and trains nothing.

    Attributes:
        architecture: None if the network is the user's own code.
        is_imagenet_network: Whether the architecture has weights that were pretrained on ImageNet.
        weights_origin: Where the weights are to be downloaded from, if they are.
        state: The weights, if there are any yet.
        public: The public label, and each row's class index. Those of unlabelled data are all UNLABELLED.
        private_columns: The private labels' columns. They are numbered only once the readable rows are known.
        wanted_rows: The rows that have a public label, or all rows of unlabelled data.
        skipped: Each file or row that is left out, with the reason.
        notices: What the user should be told.
    """

    def __init__(self, recipe: Recipe, raw: RawData) -> None:
        self.recipe = recipe
        self.raw = raw
        self.network_name = recipe.network or DEFAULT_ARCHITECTURES[raw.kind]
        self.architecture = None if is_code(self.network_name) else find_architecture(self.network_name)
        self.network_title = self.architecture.title if self.architecture else self.network_name
        if self.architecture and self.architecture.kind != raw.kind:
            raise ShredderError(
                f"{self.network_title} takes {self.architecture.kind} data, and this is {raw.kind} data. "
                f"Use --network {DEFAULT_ARCHITECTURES[raw.kind]}."
            )
        self.is_imagenet_network = bool(self.architecture and self.architecture.pretrained)
        self.weights_origin = self._find_weights_origin()
        self.state = self._read_local_weights()

        assumptions = [] if recipe.encoding else encoding_notices(raw.encodings | recipe.list_encodings)
        try:
            class_notices = self._choose_no_public_label() if recipe.unlabelled else self._choose_labels()
        except ShredderError as error:
            # A wrong guess at an encoding is a likely reason why names do not match.
            raise ShredderError(" ".join([str(error), *assumptions])) from error

        is_wanted = (self.public.indices != UNLABELLED) | recipe.unlabelled
        self.wanted_rows = np.flatnonzero(is_wanted)
        unlabelled_rows = np.flatnonzero(~is_wanted).tolist()
        self.skipped = [*raw.skipped, *(f"{raw.row_names[row]} (no label)" for row in unlabelled_rows)]
        self.notices = [*raw.notices, *assumptions, *class_notices]
        prepared_bytes = len(self.wanted_rows) * np.prod(self.input_shape, dtype=float)
        limits.check(prepared_bytes, limits.MAX_TOTAL_BYTES, "Prepared, the data", "bytes")

    @property
    def has_weights(self) -> bool:
        """Whether the recipe gives weights that were trained elsewhere, in a file or to be downloaded."""
        return self.state is not None or self.weights_origin is not None

    @cached_property
    def input_shape(self) -> tuple[int, ...]:
        """The shape of one input as the network takes it."""
        if self.raw.kind == "text":
            return (text.TOKENS_PER_TEXT,)
        if self.raw.kind == "values":
            return self._sample_inputs[0].shape
        height, width = self._picture_size()
        return self._picture_channels(), height, width

    @cached_property
    def preprocessing(self) -> Preprocessing:
        """How pictures are resized and normalised: as the recipe says, or else as is usual for the network."""
        recipe = self.recipe
        if self.raw.kind != "picture":
            if recipe.mean or recipe.std or recipe.size:
                raise ShredderError("--size, --mean and --std are for pictures, and this data has none.")
            return Preprocessing()
        if not self.is_imagenet_network:
            default = Preprocessing()
        elif any(map(_is_normalised, self._sample_inputs)):
            default = Preprocessing(resize="crop")
        else:
            default = Preprocessing(resize="crop", mean=IMAGENET_MEAN, std=IMAGENET_STD)
        mean = recipe.mean or default.mean
        std = recipe.std or default.std
        channels = self.input_shape[0]
        if not {len(mean), len(std)} <= {1, channels}:
            raise ShredderError(
                f"The mean and std need one value, or one for each of the {counted(channels, 'channel')}."
            )
        return Preprocessing(resize=recipe.resize or default.resize, mean=mean, std=std)

    def use_downloaded_weights(self, state: State) -> None:
        """Keep the weights that `weights_origin` gave. Only they tell how many answers unlabelled data can get."""
        self.state = state
        if self.recipe.unlabelled:
            self.__dict__.pop("_user_network", None)  # It was built without them.
            self.public = self._number_answers()

    def number_rows(self, rows: np.ndarray) -> NumberedRows:
        """Number the private classes of these rows, and keep any notices about them."""
        private = [labels.number_private_label(column, rows) for column in self.private_columns]
        self.notices += [notice for numbered in private for notice in numbered.notices]
        labelled = LabelledRows(
            public=self.public.indices[rows],
            private={numbered.label.name: numbered.indices for numbered in private},
            parts=np.array(self.raw.parts or ["train"] * len(self.raw.row_names))[rows],
        )
        return NumberedRows(labelled, [numbered.label for numbered in private])

    def build_network(self, vocabulary_size: int = 0, output_count: int | None = None) -> nn.Module:
        """Return the network, with the weights if there are any. By default it has an output for each class."""
        if self.architecture is None:
            return self._user_network
        output_count = output_count or len(self.public.label.classes)
        try:
            with seeded(0, "architecture"):
                network = build(self.network_name, output_count, self.input_shape, vocabulary_size)
        except AssertionError as error:  # This is how torchvision refuses a size.
            raise ShredderError(
                f"{self.network_title} cannot take pictures of this size: {error} Change --size."
            ) from error
        if self.state:
            load_weights(network, self.state, self.network_title)
        return network

    def decode_rows(self, rows: Iterable[int], skipped: list[str]) -> Iterator[DecodedInput]:
        """Yield the inputs of those rows that can be read, and add the others to `skipped`."""
        for row in rows:
            name = self.raw.row_names[row]
            try:
                content = self.raw.load_input(row)
                if self.raw.kind == "picture":
                    content = images.decode(content, name)
            except FileNotFoundError:
                skipped.append(f"{name} (missing)")
            except READ_ERRORS:
                skipped.append(f"{name} (corrupt)")
            else:
                if isinstance(content, str) and not content.strip():
                    skipped.append(f"{name} (no text)")
                else:
                    yield DecodedInput(row, content)

    def prepare(self, content: np.ndarray | str, vocabulary: Sequence[str] = ()) -> np.ndarray:
        """Resize or tokenise one decoded input, to the form in which it is stored."""
        if isinstance(content, str):
            return text.Tokeniser(vocabulary)(content)
        if self.raw.kind == "picture":
            return images.Resizer(self.input_shape, crop=self.preprocessing.resize == "crop")(content)
        return content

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

    def _choose_labels(self) -> list[str]:
        """Set the public label and the private labels' columns, and return any notice about the classes."""
        recipe = self.recipe
        column, self.private_columns = labels.choose_label_columns(
            self.raw, recipe.public, recipe.private_names, recipe.groups
        )
        self.public = self._number_public_label(column)
        classes_with_rows = set(column.classes_with_rows)
        empty_classes = [name for name in column.classes if name not in classes_with_rows]
        return [f"Classes with no rows: {short_list(empty_classes)}."] if empty_classes else []

    def _choose_no_public_label(self) -> list[str]:
        """Do the same for unlabelled data, whose public label will be the trained network's answer."""
        if not (self.has_weights or self._loads_its_own_weights()):
            raise ShredderError(
                f"Unlabelled data needs a trained network, and {self.network_title} has no trained weights. "
                "Give them with --weights, or give labels to train it on."
            )
        if self.raw.kind == "text" and not self.recipe.vocabulary:
            raise ShredderError(NO_VOCABULARY)
        self.private_columns = labels.choose_private_columns(self.raw, self.recipe.private_names)
        self.public = self._number_answers()
        return ["The public label is the clean network's own answer, so accuracy means agreement with it."]

    def _loads_its_own_weights(self) -> bool:
        """Tell whether the user's function gives the same weights whatever the seed, as only loaded ones are."""
        if self.architecture:
            return False
        with seeded(1, "architecture"):
            again = build_from_code(self.network_name, self.recipe.code_folder or ".")
        return all(map(torch.equal, self._user_network.parameters(), again.parameters()))

    def _number_answers(self) -> labels.NumberedLabel:
        """Name the network's outputs. Until its weights are downloaded, a named one is taken to have ImageNet's."""
        names = self.recipe.classes
        output_count = self._size_in_weights(classes=3) if self.architecture else self._count_user_outputs()
        output_count = output_count or (len(names) if names else IMAGENET_CLASSES)
        if names is None and self.is_imagenet_network and output_count == IMAGENET_CLASSES:
            names = pretrained.imagenet_outputs()
        return labels.NumberedLabel(answer_label(names, output_count), np.full(len(self.raw.row_names), UNLABELLED))

    def _number_public_label(self, column: labels.LabelColumn) -> labels.NumberedLabel:
        """Number the classes to agree with the network's outputs, as far as those are fixed already."""
        output_count = self._size_in_weights(classes=3) if self.architecture else self._count_user_outputs()
        output_names: labels.OutputNames | None = self.recipe.classes
        has_imagenet_outputs = self.is_imagenet_network and (output_count == IMAGENET_CLASSES or self.weights_origin)
        if output_names is None and has_imagenet_outputs and len(column.classes) != IMAGENET_CLASSES:
            imagenet_names = pretrained.imagenet_outputs()
            # With downloaded weights, numbers are taken for the data's own classes and not for ImageNet's.
            has_own_numbers = not output_count and all(name.isdecimal() for name in column.classes_with_rows)
            if labels.match_outputs(column, imagenet_names) and not has_own_numbers:
                output_names = imagenet_names
        return labels.number_public_label(column, output_names, output_count)

    def _size_in_weights(self, *, classes: int = 2, channels: int = 3) -> int | None:
        """Return the number of classes, or of channels, that the weights were made for.

        Give the one that is wanted any value but its default. The architecture is built both ways, and the
        dimension in which the two differ is looked up in the weights.
        """
        if self.state is None or self.architecture is None:
            return None
        side = self.architecture.side

        def empty_state(classes: int, channels: int) -> State:
            input_shape = (4,) if self.raw.kind == "values" else (channels, side, side)  # Any width of row will do.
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
            traced = trace_network(self._user_network, example, self.preprocessing)
            return int(traced.whole(as_tensor(example)).shape[1])

    @cached_property
    def _user_network(self) -> nn.Module:
        with seeded(0, "architecture"):
            network = build_from_code(self.network_name, self.recipe.code_folder or ".")
        if self.state:
            load_weights(network, self.state, self.network_title)
        return network

    @cached_property
    def _sample_inputs(self) -> list:
        """A few decoded inputs, drawn at random."""
        skipped: list[str] = []
        shuffled_rows = np.random.default_rng(0).permutation(len(self.raw.row_names)).tolist()
        samples = []
        value_count = 0
        for _, content in self.decode_rows(shuffled_rows, skipped):
            samples.append(content)
            value_count += np.size(content)
            if len(samples) == MAX_SAMPLE_INPUTS or (
                len(samples) >= TRACING_INPUTS and value_count > MAX_SAMPLE_VALUES
            ):
                break
        if not samples:
            raise ShredderError(f"None of the data could be read: {short_list(skipped)}.")
        return samples

    def _picture_size(self) -> tuple[int, int]:
        """Return the recipe's height and width, or else the architecture's, or else the commonest in the data."""
        if self.recipe.size:
            return self.recipe.size
        if self.architecture:
            return self.architecture.side, self.architecture.side
        commonest, _ = Counter(pixels.shape[:2] for pixels in self._sample_inputs).most_common(1)[0]
        return commonest if max(commonest) <= MAX_DEFAULT_SIDE else (MAX_DEFAULT_SIDE, MAX_DEFAULT_SIDE)

    def _picture_channels(self) -> int:
        """Return the recipe's number of channels, or else the network's, or else the data's."""
        data_channels = 1 if all(map(images.is_grey, self._sample_inputs)) else 3
        network_channels: int | None
        if self.is_imagenet_network:
            if self.recipe.channels == 1:
                raise ShredderError(
                    f"{self.network_title} takes three channels. Leave --channels out; grey pictures are repeated."
                )
            network_channels = 3
        elif self.architecture:
            network_channels = self._size_in_weights(channels=1)
        else:
            convolutions = (layer for layer in self._user_network.modules() if isinstance(layer, nn.Conv2d))
            network_channels = next((layer.in_channels for layer in convolutions), None)
        return self.recipe.channels or (network_channels if network_channels in (1, 3) else data_channels)


def _is_normalised(pixels: np.ndarray) -> bool:
    """Tell whether a picture is of floats outside [0, 1], which its owner must have normalised."""
    return bool(pixels.dtype != np.uint8 and (pixels.min() < 0 or pixels.max() > 1))
