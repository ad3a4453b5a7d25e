"""Reading a live `torch.utils.data.Dataset` into arrays."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from PIL import Image
from torch.utils.data import Dataset, IterableDataset

from shredder_core.errors import ShredderError, counted, quoted
from shredder_core.ml.randomness import seeded
from shredder_core.system.cache import concatenate_batches

ACCEPTED_ITEMS = "Each item must be (input, public label) or (input, public label, private label, …)."


@dataclass(frozen=True)
class DatasetArrays:
    """The items of one or more data sets, joined end to end."""

    inputs: np.ndarray
    labels: np.ndarray
    """[n, labels]: the public label, then any private ones."""
    parts: np.ndarray
    """For each row, the position of the data set that it came from."""


class _Item(NamedTuple):
    values: np.ndarray
    labels: list[int]


def read_datasets(*datasets: Dataset) -> DatasetArrays:
    """Read every item of the data sets. All must have one shape, one type and as many labels."""
    labels: list[list[int]] = []
    parts: list[int] = []

    def input_batches() -> Iterator[np.ndarray]:
        first = None
        for part, dataset in enumerate(datasets):
            for index, raw_item in enumerate(_iterate(dataset)):
                item = _parse_item(raw_item, index)
                first = first or item
                _check_like_first(item, first, index)
                labels.append(item.labels)
                parts.append(part)
                yield item.values[None]
        if first is None:
            raise ShredderError("The data set is empty.")

    # Seeded, so that a data set with random transforms is the same data each time.
    with seeded(0, "reading"):
        inputs = concatenate_batches(input_batches())
    return DatasetArrays(inputs, np.array(labels), np.array(parts))


def _iterate(dataset: Any) -> Iterator[Any]:
    if isinstance(dataset, IterableDataset):
        return iter(dataset)
    if not (hasattr(dataset, "__getitem__") and hasattr(dataset, "__len__")) or isinstance(dataset, str):
        raise ShredderError(f"The data must be a torch Dataset, not {type(dataset).__name__}. {ACCEPTED_ITEMS}")
    return (dataset[index] for index in range(len(dataset)))


def _parse_item(item: Any, index: int) -> _Item:
    """Accept (input, public), (input, public, private, …) and (input, (public, private, …))."""
    if isinstance(item, tuple | list) and len(item) == 2 and isinstance(item[1], tuple | list):
        item = (item[0], *item[1])
    if not isinstance(item, tuple | list) or len(item) < 2:
        raise ShredderError(f"Item {index} is {quoted(item)}. {ACCEPTED_ITEMS}")
    given_input, *given_labels = item
    if isinstance(given_input, Image.Image):
        given_input = np.moveaxis(np.atleast_3d(np.array(given_input)), -1, 0)  # [channels, height, width]
    try:
        values = torch.as_tensor(given_input).detach().cpu()
        labels = [int(label) for label in given_labels]
    except (TypeError, ValueError, RuntimeError, OverflowError) as error:
        raise ShredderError(
            f"Item {index} is not a tensor with whole-number labels ({error}). {ACCEPTED_ITEMS}"
        ) from error
    if labels != given_labels:
        raise ShredderError(
            f"Item {index} has the labels {quoted(given_labels)}, which are not whole numbers. {ACCEPTED_ITEMS}"
        )
    if values.is_floating_point():
        values = values.float()
    if not values.isfinite().all():
        raise ShredderError(f"Item {index} holds NaN or infinity. Remove it, or fill in its values.")
    return _Item(values.numpy(), labels)


def _check_like_first(item: _Item, first: _Item, index: int) -> None:
    if (
        item.values.shape != first.values.shape
        or item.values.dtype != first.values.dtype
        or len(item.labels) != len(first.labels)
    ):
        raise ShredderError(
            f"Item {index} has shape {item.values.shape}, type {item.values.dtype} and "
            f"{counted(len(item.labels), 'label')}, "
            f"but the first has {first.values.shape}, {first.values.dtype} and {len(first.labels)}. "
            "Give all items one form."
        )
