"""The embedded subset of Fashion-MNIST, resized to LeNet's 32×32, and how it is drawn from the whole."""

import gzip
import zipfile
import zlib
from pathlib import Path

import numpy as np

from shredder_core.data.mnist import load_split
from shredder_core.data.splits import SPLIT_NAMES, Split, Splits
from shredder_core.errors import ShredderError
from shredder_core.system.files import atomic_path
from shredder_core.system.paths import ASSETS

CREDIT = "Fashion-MNIST, by Xiao, Rasul and Vollgraf of Zalando Research (MIT licence)"
ARCHIVE = ASSETS / "fashion" / "fashion.npz"
ARTICLES = ("T-shirt", "trousers", "pullover", "dress", "coat", "sandal", "shirt", "sneaker", "bag", "ankle boot")
FOOTWEAR = tuple(map(ARTICLES.index, ("sandal", "sneaker", "ankle boot")))
# How many pictures of each article a split has. The test split comes from the test set, and the rest from the other.
ROWS_PER_ARTICLE = {"train": 800, "holdout": 200, "attack": 500, "test": 500}
_SIDE = 28
_PICTURES_HEADER_BYTES = 16
_LABELS_HEADER_BYTES = 8


def footwear() -> Splits:
    """Return the subset with "is it footwear?" as the public label, and the article as the private one."""
    splits = {}
    with np.load(ARCHIVE) as archive:
        for name in SPLIT_NAMES:
            articles = archive[f"y_{name}"].astype(np.int64)
            inputs = load_split(ARCHIVE, name, np.arange(len(articles)), articles).inputs
            splits[name] = Split(inputs, public=np.isin(articles, FOOTWEAR).astype(np.int64), private=articles)
    return Splits(**splits)


def write_subset(source: Path, archive: Path = ARCHIVE) -> None:
    """Draw the splits at random, with seed 0, from the folder that holds Fashion-MNIST's four published files."""
    random = np.random.default_rng(0)
    arrays: dict[str, np.ndarray] = {}
    for part, split_names in (("train", ("train", "holdout", "attack")), ("t10k", ("test",))):
        pictures = _read_idx(source / f"{part}-images-idx3-ubyte.gz", _PICTURES_HEADER_BYTES).reshape(-1, _SIDE, _SIDE)
        labels = _read_idx(source / f"{part}-labels-idx1-ubyte.gz", _LABELS_HEADER_BYTES)
        by_article = [random.permutation(np.flatnonzero(labels == article)) for article in range(len(ARTICLES))]
        start = 0
        for name in split_names:
            end = start + ROWS_PER_ARTICLE[name]
            rows = random.permutation(np.concatenate([article_rows[start:end] for article_rows in by_article]))
            arrays |= {f"x_{name}": pictures[rows], f"y_{name}": labels[rows]}
            start = end
    # NumPy reads a zip file of any compression, and LZMA's is a seventh smaller than the one that NumPy writes.
    with atomic_path(archive) as scratch, zipfile.ZipFile(scratch, "w", zipfile.ZIP_LZMA) as zipped:
        for name, array in arrays.items():
            with zipped.open(f"{name}.npy", "w") as file:
                np.lib.format.write_array(file, array)


def _read_idx(path: Path, header_bytes: int) -> np.ndarray:
    try:
        return np.frombuffer(gzip.decompress(path.read_bytes()), np.uint8, offset=header_bytes)
    except (OSError, EOFError, ValueError, zlib.error) as error:
        raise ShredderError(f"Cannot read {path}. Give the folder of Fashion-MNIST's four .gz files.") from error
