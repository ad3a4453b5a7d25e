"""Everything that follows from a recipe and a first look at its files, before any long work."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from pathlib import Path

import numpy as np
import torch
from torch import nn

from shredder_core.data import images, labels, text
from shredder_core.data.raw import RawData
from shredder_core.data.reading import read
from shredder_core.data.tree import READ_ERRORS
from shredder_core.errors import ShredderError, short_list
from shredder_core.ml.batches import as_tensor
from shredder_core.ml.randomness import seeded
from shredder_core.networks import pretrained
from shredder_core.networks.architectures import build
from shredder_core.networks.own_code import build_from_code
from shredder_core.networks.weights import State, aligned, load_weights, read_weights
from shredder_core.scenarios.workload import trace_network
from shredder_core.spec.architectures import (
    DEFAULT_ARCHITECTURES,
    IMAGENET_MEAN,
    IMAGENET_STD,
    find_architecture,
    is_code,
)
from shredder_core.spec.recipe import PRETRAINED, RANDOM, Recipe
from shredder_core.spec.scenario import UNLABELLED, Preprocessing
from shredder_core.system import limits
from shredder_core.system.download import Progress

_PROBED = 64
_LARGEST_SIDE = 224


def read_data(recipe: Recipe, scratch: Path, progress: Progress) -> RawData:
    local = Path(recipe.data) if recipe.data else None
    if recipe.source:
        from shredder_core.data import sources  # torchvision and scikit-learn come with it

        if raw := sources.load(recipe.source, local, scratch, progress):
            return raw
    assert local is not None
    return read(local, recipe.input)


class Draft:
    def __init__(self, recipe: Recipe, raw: RawData) -> None:
        self.recipe, self.raw, self.notices = recipe, raw, list(raw.notices)
        self.network_name = recipe.network or DEFAULT_ARCHITECTURES[raw.kind]
        self.architecture = None if is_code(self.network_name) else find_architecture(self.network_name)
        self.title = self.architecture.title if self.architecture else self.network_name
        if self.architecture and self.architecture.kind != raw.kind:
            raise ShredderError(
                f"{self.title} takes {self.architecture.kind} data, and this is {raw.kind} data. "
                f"Use --network {DEFAULT_ARCHITECTURES[raw.kind]}."
            )
        self.imagenet = bool(self.architecture and self.architecture.pretrained)
        self.remote = self._remote()
        """Where the weights are downloaded from, if they are."""
        local = recipe.weights not in (None, RANDOM) and not self.remote
        self.state: State | None = read_weights(Path(str(recipe.weights))) if local else None
        if raw.kind == "text" and self.state and not recipe.vocabulary:
            raise ShredderError("Weights for text need the words that they number. Give them with --vocabulary.")
        answer, self.private = labels.choose(raw, recipe.public, recipe.private, recipe.groups)
        self.public, self.numbers = labels.public_label(answer, *self._outputs(answer))
        self.labelled = np.flatnonzero(self.numbers != UNLABELLED)
        self.skipped = [
            *raw.skipped,
            *(f"{raw.names[row]} (no label)" for row in np.flatnonzero(self.numbers < 0).tolist()),
        ]
        if empty := [name for name in answer.order if name not in set(answer.present)]:
            self.notices.append(f"Classes with no rows: {short_list(empty)}.")
        limits.check(len(self.labelled) * np.prod(self.shape, dtype=float), limits.BYTES, "Prepared, the data", "bytes")

    def _remote(self) -> str | None:
        weights, origin = self.recipe.weights, self.architecture.pretrained if self.architecture else None
        if weights == PRETRAINED and not origin:
            raise ShredderError(f"There are no pretrained weights for {self.title}. Leave --weights out to train it.")
        return weights if weights and weights.startswith("hf:") else origin if weights in (None, PRETRAINED) else None

    def _outputs(self, answer: labels.Column) -> tuple[labels.Outputs | None, int | None]:
        """The names of the network's outputs and their number, as far as they are fixed already."""
        count = self._from_weights(classes=3) if self.architecture else self._own_outputs()
        named: labels.Outputs | None = self.recipe.classes
        if named is None and self.imagenet and (count == 1000 or self.remote) and len(answer.order) != 1000:
            known = pretrained.imagenet_outputs()
            # With downloaded weights, numbers are the data's own classes rather than ImageNet's.
            if labels.match(answer, known) and (count or not all(name.isdecimal() for name in answer.present)):
                named = known
        return named, count

    def _from_weights(self, *, classes: int = 2, channels: int = 3) -> int | None:
        """The size in the weights file of whichever of the two is not at its default."""
        if self.state is None or self.architecture is None:
            return None
        side = self.architecture.side
        shapes = [(4,)] * 2 if self.raw.kind == "values" else [(3, side, side), (channels, side, side)]
        with torch.device("meta"):
            usual, other = (
                build(self.network_name, *form, 2).state_dict() for form in zip((2, classes), shapes, strict=True)
            )
        given = aligned(self.state, usual)
        for name, tensor in usual.items():
            if tensor.shape != other[name].shape and name in given and given[name].ndim == tensor.ndim:
                return next(
                    size
                    for size, a, b in zip(given[name].shape, tensor.shape, other[name].shape, strict=True)
                    if a != b
                )
        return None

    def _own_outputs(self) -> int:
        vocabulary = self.recipe.vocabulary or [text.UNKNOWN]
        example = np.stack([self.prepare(item, vocabulary) for item in self._probed[:3]])
        with torch.no_grad():
            return int(trace_network(self._own_network, example, self.preprocessing).whole(as_tensor(example)).shape[1])

    @cached_property
    def _own_network(self) -> nn.Module:
        with seeded(0, "architecture"):
            network = build_from_code(self.network_name, self.recipe.code_folder or ".")
        if self.state:
            load_weights(network, self.state, self.title)
        return network

    def network(self, words: int = 0, classes: int | None = None) -> nn.Module:
        """With the weights that are at hand, if any."""
        if self.architecture is None:
            return self._own_network
        try:
            with seeded(0, "architecture"):
                network = build(self.network_name, classes or len(self.public.classes), self.shape, words)
        except AssertionError as error:
            raise ShredderError(f"{self.title} cannot take pictures of this size: {error} Change --size.") from error
        if self.state:
            load_weights(network, self.state, self.title)
        return network

    def decoded(self, rows: Iterable[int], skipped: list[str]) -> Iterator[tuple[int, np.ndarray | str]]:
        """Those of the rows that can be read. The others are added to `skipped`."""
        for row in rows:
            name = self.raw.names[row]
            try:
                item = self.raw.item(row)
                if isinstance(item, str) and not item.strip():
                    skipped.append(f"{name} (no text)")
                else:
                    yield row, images.decode(item, name) if self.raw.kind == "picture" else item
            except READ_ERRORS as error:
                skipped.append(f"{name} ({'missing' if isinstance(error, FileNotFoundError) else 'corrupt'})")

    @cached_property
    def _probed(self) -> list:
        skipped: list[str] = []
        rows = self.decoded(np.random.default_rng(0).permutation(len(self.raw.names)).tolist(), skipped)
        found = []
        for _, item in rows:
            found.append(item)
            if len(found) == _PROBED or (len(found) >= 3 and sum(np.size(item) for item in found) > 2e8):
                break
        if not found:
            raise ShredderError(f"None of the data could be read: {short_list(skipped)}.")
        return found

    @cached_property
    def shape(self) -> tuple[int, ...]:
        if self.raw.kind != "picture":
            return (text.TOKENS,) if self.raw.kind == "text" else self._probed[0].shape
        usual = Counter(pixels.shape[:2] for pixels in self._probed).most_common(1)[0][0]
        own = usual if max(usual) <= _LARGEST_SIDE else (_LARGEST_SIDE,) * 2
        size = self.recipe.size or ((self.architecture.side,) * 2 if self.architecture else own)
        if self.imagenet and self.recipe.channels == 1:
            raise ShredderError(f"{self.title} takes three channels. Leave --channels out; grey pictures are repeated.")
        needed = 3 if self.imagenet else self._from_weights(channels=1)
        if self.architecture is None:
            first = next((layer for layer in self._own_network.modules() if isinstance(layer, nn.Conv2d)), None)
            needed = first.in_channels if first else None
        found = 1 if all(map(images.is_grey, self._probed)) else 3
        return self.recipe.channels or (needed if needed in (1, 3) else found), *size

    @cached_property
    def preprocessing(self) -> Preprocessing:
        recipe = self.recipe
        if self.raw.kind != "picture":
            if recipe.mean or recipe.std or recipe.size:
                raise ShredderError("--size, --mean and --std are for pictures, and this data has none.")
            return Preprocessing()
        # Floats outside [0, 1] have been normalised by their owner.
        standard = self.imagenet and all(p.dtype == np.uint8 or 0 <= p.min() <= p.max() <= 1 for p in self._probed)
        mean, std = (
            recipe.mean or (IMAGENET_MEAN if standard else (0,)),
            recipe.std or (IMAGENET_STD if standard else (1,)),
        )
        if not {len(mean), len(std)} <= {1, self.shape[0]}:
            raise ShredderError(f"The mean and std need one value, or one for each of the {self.shape[0]} channels.")
        return Preprocessing(resize=recipe.resize or ("crop" if self.imagenet else "stretch"), mean=mean, std=std)

    def prepare(self, item: np.ndarray | str, vocabulary: Sequence[str] = ()) -> np.ndarray:
        """One decoded item as it is stored."""
        if isinstance(item, str):
            return text.Tokeniser(vocabulary)(item)
        return (
            images.Resizer(self.shape, self.preprocessing.resize == "crop")(item)
            if self.raw.kind == "picture"
            else item
        )
