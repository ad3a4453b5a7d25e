"""Read the data that a recipe names, and decode its inputs, leaving out those that cannot be read."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from shredder_core.data import images
from shredder_core.data.file_tree import READ_ERRORS
from shredder_core.data.raw import RawData
from shredder_core.data.reading import read_data
from shredder_core.errors import ShredderError, short_list
from shredder_core.spec.recipe import Recipe

# The inputs' shape and range are judged from this many of them, or from fewer that hold this many values.
MAX_SAMPLE_INPUTS = 64
MAX_SAMPLE_VALUES = 2e8
# This many inputs are enough to trace a network.
TRACING_INPUTS = 3


def read_recipe_data(recipe: Recipe) -> RawData:
    """Read the user's own files. A table's columns that the recipe names as labels are kept out of its inputs."""
    assert recipe.data is not None
    public = [name.strip() for name in (recipe.public or "").split(",") if name.strip()]
    return read_data(
        Path(recipe.data),
        recipe.input,
        recipe.encoding,
        unlabelled=recipe.unlabelled,
        public=public[0] if len(public) > 1 else recipe.public,
        private=[*recipe.private_names, *public[1:]],
        task=recipe.task or ("classes" if recipe.groups else None),
    )


class DecodedInput(NamedTuple):
    """A row's pixels, values or text, not yet resized or tokenised."""

    row: int
    content: np.ndarray | str


def decode_rows(raw: RawData, rows: Iterable[int], skipped: list[str]) -> Iterator[DecodedInput]:
    """Yield the inputs of those rows that can be read, and add the others to `skipped`."""
    for row in rows:
        name = raw.row_names[row]
        try:
            content = raw.load_input(row)
            if raw.kind == "picture":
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


def sample_inputs(raw: RawData) -> list:
    """Return a few decoded inputs, drawn at random."""
    skipped: list[str] = []
    shuffled_rows = np.random.default_rng(0).permutation(len(raw.row_names)).tolist()
    samples = []
    value_count = 0
    for _, content in decode_rows(raw, shuffled_rows, skipped):
        samples.append(content)
        value_count += np.size(content)
        if len(samples) == MAX_SAMPLE_INPUTS or (len(samples) >= TRACING_INPUTS and value_count > MAX_SAMPLE_VALUES):
            break
    if not samples:
        raise ShredderError(f"None of the data could be read: {short_list(skipped)}.")
    return samples
