"""Reading a live `torch.utils.data.Dataset`."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch.utils.data import Dataset, IterableDataset

from shredder_core.errors import ShredderError, quoted
from shredder_core.ml.randomness import seeded
from shredder_core.system.cache import concatenate_batches

_FORM = "Each item must be (input, public label) or (input, public label, private label)."


@dataclass(frozen=True)
class Rows:
    inputs: np.ndarray
    labels: np.ndarray
    """[n, 1 or 2]: the public label, then the private one."""
    parts: np.ndarray
    """For each row, the position of the data set that it came from."""


def read(*datasets: Dataset) -> Rows:
    labels: list[list[int]] = []
    parts: list[int] = []

    def inputs() -> Iterator[np.ndarray]:
        first = None
        for part, dataset in enumerate(datasets):
            for index, item in enumerate(_items(dataset)):
                values, classes = _parse(item, index)
                form = values.shape, values.dtype.name, len(classes)
                if form != (first := first or form):
                    raise ShredderError(
                        f"Item {index} has shape {form[0]}, type {form[1]} and {form[2]} labels, but the first has "
                        f"{first[0]}, {first[1]} and {first[2]}. Give all items one form."
                    )
                labels.append(classes)
                parts.append(part)
                yield values[None]
        if first is None:
            raise ShredderError("The data set is empty.")

    # Seeded, so that a data set with random transforms is the same data each time.
    with seeded(0, "reading"):
        return Rows(concatenate_batches(inputs()), np.array(labels), np.array(parts))


def _items(dataset: Any) -> Iterator[Any]:
    if isinstance(dataset, IterableDataset):
        return iter(dataset)
    if not (hasattr(dataset, "__getitem__") and hasattr(dataset, "__len__")) or isinstance(dataset, str):
        raise ShredderError(f"The data must be a torch Dataset, not {type(dataset).__name__}. {_FORM}")
    return (dataset[index] for index in range(len(dataset)))


def _parse(item: Any, index: int) -> tuple[np.ndarray, list[int]]:
    if isinstance(item, tuple | list) and len(item) == 2 and isinstance(item[1], tuple | list):
        item = (item[0], *item[1])
    if not isinstance(item, tuple | list) or len(item) not in (2, 3):
        raise ShredderError(f"Item {index} is {quoted(item)}. {_FORM}")
    source, *classes = item
    if isinstance(source, Image.Image):
        source = np.moveaxis(np.atleast_3d(np.array(source)), -1, 0)
    try:
        values = torch.as_tensor(source).detach().cpu()
        whole = [int(label) for label in classes]
    except (TypeError, ValueError, RuntimeError, OverflowError) as error:
        raise ShredderError(f"Item {index} is not a tensor with whole-number labels ({error}). {_FORM}") from error
    if whole != classes:
        raise ShredderError(f"Item {index} has the labels {quoted(classes)}, which are not whole numbers. {_FORM}")
    values = values.float() if values.is_floating_point() else values
    if not values.isfinite().all():
        raise ShredderError(f"Item {index} holds NaN or infinity. Remove it, or fill in its values.")
    return values.numpy(), whole
