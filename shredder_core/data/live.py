"""Reading a live `torch.utils.data.Dataset` into arrays."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from PIL import Image
from torch.utils.data import Dataset, IterableDataset

from shredder_core.errors import ShredderError, counted, quoted
from shredder_core.ml.randomness import seeded
from shredder_core.spec.scenario import PADDING
from shredder_core.system.cache import concatenate_batches

ACCEPTED_ITEMS = (
    "Each item must be (input, public label), (input, public label, private label, …), or a dictionary with one "
    'input, a "label" and perhaps a "private" label.'
)
_LABEL_KEYS = ("labels", "label", "target", "y")
_TOKEN_KEYS = {"input_ids", "attention_mask", "token_type_ids"}


@dataclass(frozen=True)
class DatasetArrays:
    """The items of one or more data sets, joined end to end."""

    inputs: np.ndarray
    public: np.ndarray
    """[n] whole numbers for classes, [n, outputs] floats for several labels or a regression, or masks."""
    private: np.ndarray
    """[n, private labels]"""
    are_tokens: bool
    """True if the inputs came as a transformer's `input_ids`. They are then followed by PADDING."""
    parts: np.ndarray
    """For each row, the position of the data set that it came from."""


class _Item(NamedTuple):
    values: np.ndarray
    public: np.ndarray
    private: list[int]
    are_tokens: bool


def read_datasets(*datasets: Dataset) -> DatasetArrays:
    """Read every item of the data sets. All must have one form, except that texts may differ in length."""
    items: list[_Item] = []
    parts: list[int] = []

    def input_batches() -> Iterator[np.ndarray]:
        first = None
        for part, dataset in enumerate(datasets):
            for index, raw_item in enumerate(_iterate(dataset)):
                item = _parse_item(raw_item, index)
                first = first or item
                _check_like_first(item, first, index)
                # Texts are padded at the end, once the longest is known.
                items.append(item if item.are_tokens else item._replace(values=np.empty(0)))
                parts.append(part)
                yield np.empty((1, 1)) if item.are_tokens else item.values[None]
        if first is None:
            raise ShredderError("The data set is empty.")

    # Seeded, so that a data set with random transforms is the same data each time.
    with seeded(0, "reading"):
        inputs = concatenate_batches(input_batches())
    public = np.stack([item.public for item in items])
    if public.ndim == 1:
        public = public.astype(np.int64) if (public == public.round()).all() else public[:, None]
    return DatasetArrays(
        inputs=_padded([item.values for item in items]) if items[0].are_tokens else inputs,
        public=public,
        private=np.array([item.private for item in items], dtype=np.int64),
        are_tokens=items[0].are_tokens,
        parts=np.array(parts),
    )


def _padded(texts: Sequence[np.ndarray]) -> np.ndarray:
    length = max(map(len, texts))
    return np.stack([np.pad(tokens, (0, length - len(tokens)), constant_values=PADDING) for tokens in texts])


def _iterate(dataset: Any) -> Iterator[Any]:
    if isinstance(dataset, IterableDataset):
        return iter(dataset)
    if not (hasattr(dataset, "__getitem__") and hasattr(dataset, "__len__")) or isinstance(dataset, str):
        raise ShredderError(f"The data must be a torch Dataset, not {type(dataset).__name__}. {ACCEPTED_ITEMS}")
    return (dataset[index] for index in range(len(dataset)))


def _parse_item(item: Any, index: int) -> _Item:
    """Accept (input, public), (input, public, private, …), (input, (public, private, …)) and dictionaries."""
    if isinstance(item, Mapping):
        item = _without_keys(item, index)
    elif isinstance(item, tuple | list) and len(item) == 2 and isinstance(item[1], tuple | list):
        item = (item[0], *item[1])
    if not isinstance(item, tuple | list) or len(item) < 2:
        raise ShredderError(f"Item {index} is {quoted(item)}. {ACCEPTED_ITEMS}")
    given_input, given_public, *given_private = item
    are_tokens = isinstance(given_input, Mapping) and "input_ids" in given_input
    try:
        values = _input_tensor(given_input, index)
        public = torch.as_tensor(given_public, dtype=torch.float64).detach().cpu().squeeze().numpy()
        private = [int(label) for label in given_private]
    except (TypeError, ValueError, RuntimeError, OverflowError) as error:
        raise ShredderError(
            f"Item {index} is not a tensor with numbers as labels ({error}). {ACCEPTED_ITEMS}"
        ) from error
    is_mask = values.ndim == 3 and public.ndim in (2, 3) and public.shape[-2:] == values.shape[1:]
    if is_mask:
        public = public.astype(np.float16)  # It holds class numbers exactly, in a quarter of the memory.
    if private != given_private or (public.ndim > 1 and not is_mask):
        raise ShredderError(
            f"Item {index} has the labels {quoted(item[1:])}. A public label is a number, a row of them or a mask of "
            "the picture's size, and a private one is a whole number."
        )
    if values.is_floating_point():
        values = values.float()
    if not (values.isfinite().all() and np.isfinite(public).all()):
        raise ShredderError(f"Item {index} holds NaN or infinity. Remove it, or fill in its values.")
    return _Item(values.numpy(), public, private, are_tokens)


def _without_keys(item: Mapping[str, Any], index: int) -> tuple[Any, ...]:
    """Turn a dictionary into a tuple of its input, which is still a dictionary, and its labels."""
    label_key = next((key for key in _LABEL_KEYS if key in item), None)
    if label_key is None:
        raise ShredderError(f"Item {index} has the keys {quoted(list(item))}, and no label. {ACCEPTED_ITEMS}")
    private_keys = [key for key in item if str(key).startswith("private")]
    inputs = {key: value for key, value in item.items() if key not in (label_key, *private_keys)}
    return (inputs, item[label_key], *(item[key] for key in private_keys))


def _input_tensor(given: Any, index: int) -> torch.Tensor:
    if isinstance(given, Mapping):
        # Texts and single numbers beside the input, such as a sentence or its id, are not given to the network.
        arrays = {key: value for key, value in given.items() if isinstance(value, Image.Image) or np.ndim(value) > 0}
        if "input_ids" in arrays and arrays.keys() <= _TOKEN_KEYS:
            return _text_tokens(arrays, index)
        if len(arrays) != 1:
            raise ShredderError(
                f"Item {index} has the inputs {quoted(list(arrays))}, and Shredder's networks take one tensor. Join "
                "them, or leave the others out."
            )
        (given,) = arrays.values()
    if isinstance(given, Image.Image):
        given = np.moveaxis(np.atleast_3d(np.array(given)), -1, 0)  # [channels, height, width]
    return torch.as_tensor(given).detach().cpu()


def _text_tokens(encoding: Mapping[str, Any], index: int) -> torch.Tensor:
    """Return the tokens that the attention mask keeps."""
    tokens = torch.as_tensor(encoding["input_ids"]).flatten().cpu()
    if torch.as_tensor(encoding.get("token_type_ids", 0)).any():
        raise ShredderError(f"Item {index} is a pair of texts, and Shredder takes single ones.")
    if "attention_mask" in encoding:
        tokens = tokens[torch.as_tensor(encoding["attention_mask"]).flatten().cpu() != 0]
    if not len(tokens):
        raise ShredderError(f"Item {index} has no tokens. Remove it.")
    return tokens.int()


def _check_like_first(item: _Item, first: _Item, index: int) -> None:
    def form(each: _Item) -> str:
        shape = "tokens" if each.are_tokens else f"shape {each.values.shape}"
        return f"{shape}, type {each.values.dtype} and {counted(each.public.size + len(each.private), 'label')}"

    if form(item) != form(first) or item.public.shape != first.public.shape:
        raise ShredderError(f"Item {index} has {form(item)}, but the first has {form(first)}. Give all items one form.")
