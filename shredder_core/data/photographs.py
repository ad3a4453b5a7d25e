"""The embedded sample photographs, and the crops of them that make a scenario. Their folder has the credits."""

import csv
from collections.abc import Iterable, Iterator
from functools import cache
from itertools import permutations
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from shredder_core.data.splits import SPLIT_NAMES, Split, Splits
from shredder_core.system.paths import ASSETS

CREDIT = (
    "Sample photographs of scikit-image (public domain or CC0) and of scikit-learn (CC BY 2.0, from the Flickr "
    "accounts danielbuechele and vultilion)"
)
FOLDER = ASSETS / "photos"
CROPS_FILE = FOLDER / "crops.csv"
SIDE = 128
"""The height and width of a crop, once it is resized."""
SHOWN_ROWS = 10
"""Pages show this many crops from the start of the test split."""
RGB = "RGB"

# A crop covers at least this share of its photograph's shorter side, so that it usually holds a whole thing.
_MIN_SHARE = 0.45
_MAX_STORED_SIDE = 640
_WEBP_QUALITY = 92


class Crop(NamedTuple):
    """A square of one photograph, in its pixels."""

    photograph: str
    left: int
    top: int
    side: int
    mirrored: bool = False
    channels: str = RGB
    """The order of its colours. Any but RGB gives a few photographs more colours to learn from."""

    def pixels(self) -> np.ndarray:
        """Return the crop as bytes of [3, SIDE, SIDE]."""
        box = (self.left, self.top, self.left + self.side, self.top + self.side)
        resized = np.asarray(_open(self.photograph).resize((SIDE, SIDE), Image.Resampling.BICUBIC, box))
        planes = resized.transpose(2, 0, 1)[[RGB.index(colour) for colour in self.channels]]
        return planes[:, :, ::-1] if self.mirrored else planes


class AnsweredCrop(NamedTuple):
    """A row of the scenario: a crop, its split, and the number of the clean network's answer to it."""

    split: str
    crop: Crop
    answer: int


def random_crops(photograph: str, random: np.random.Generator, *, recolour: bool) -> Iterator[Crop]:
    """Yield crops of every size and position, without end."""
    width, height = _open(photograph).size
    largest = min(width, height)
    orders = ["".join(order) for order in permutations(RGB)] if recolour else [RGB]
    while True:
        side = int(random.integers(max(SIDE, int(_MIN_SHARE * largest)), largest + 1))
        left, top = (int(random.integers(room + 1)) for room in (width - side, height - side))
        yield Crop(photograph, left, top, side, bool(random.integers(2)), str(random.choice(orders)))


def splits() -> Splits:
    """Return the crops that `write_crops` listed."""
    rows = read_crops()

    def split(name: str) -> Split:
        chosen = [row for row in rows if row.split == name]
        inputs = np.stack([row.crop.pixels() for row in chosen])
        answers = np.array([row.answer for row in chosen], dtype=np.int64)
        return Split(inputs, answers, shown_rows=SHOWN_ROWS if name == "test" else None)

    return Splits(**{name: split(name) for name in SPLIT_NAMES})


def read_crops() -> list[AnsweredCrop]:
    with CROPS_FILE.open(encoding="utf-8", newline="") as file:
        _, *rows = csv.reader(file)
    return [
        AnsweredCrop(split, Crop(photograph, int(left), int(top), int(side), mirrored == "True", channels), int(answer))
        for split, photograph, left, top, side, mirrored, channels, answer in rows
    ]


def write_crops(rows: Iterable[AnsweredCrop]) -> None:
    with CROPS_FILE.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(["split", *Crop._fields, "answer"])
        writer.writerows([row.split, *row.crop, row.answer] for row in rows)


def write_photograph(original: Path) -> None:
    """Embed a photograph under its own name, reduced and compressed."""
    with Image.open(original) as photograph:
        reduced = photograph.convert(RGB)
    reduced.thumbnail((_MAX_STORED_SIDE, _MAX_STORED_SIDE), Image.Resampling.LANCZOS)
    reduced.save(path_of(original.stem), quality=_WEBP_QUALITY, method=6)


def path_of(photograph: str) -> Path:
    return FOLDER / f"{photograph}.webp"


@cache
def _open(photograph: str) -> Image.Image:
    with Image.open(path_of(photograph)) as image:
        return image.convert(RGB)
