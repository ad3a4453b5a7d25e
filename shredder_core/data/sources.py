"""Public data sets, through torchvision's and scikit-learn's own loaders.

Their addresses and checksums are the libraries'. The download is ours, for its progress and its errors.
"""

import shutil
from bisect import bisect_right
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path
from typing import Any

from sklearn.datasets import _twenty_newsgroups, fetch_20newsgroups
from torchvision import datasets
from torchvision.datasets.utils import extract_archive

from shredder_core.data.raw import CLASS, RawData
from shredder_core.errors import ShredderError
from shredder_core.spec.recipe import SOURCES
from shredder_core.system.download import Progress, RemoteFile, fetch


@dataclass(frozen=True)
class _Loader:
    files: Callable[[], list[RemoteFile]]
    read: Callable[[Path], RawData]
    below: str = ""
    """Where under its root the library expects the files."""
    unpacked: str | None = None
    """What shows that a root holds the data, ready to read. None where the library unpacks it."""


def _pictures(parts: Mapping[str, Any], labels: Callable[[Any], Sequence[int]], classes: Sequence[str]) -> RawData:
    sets, starts = list(parts.values()), [0, *accumulate(map(len, parts.values()))]

    def item(row: int) -> object:
        index = bisect_right(starts, row) - 1
        return sets[index][row - starts[index]][0]

    return RawData(
        "picture",
        item,
        [f"{part} picture {row}" for part, found in parts.items() for row in range(len(found))],
        {CLASS: [classes[int(label)] for found in sets for label in labels(found)]},
        [part for part, found in parts.items() for _ in range(len(found))],
        {CLASS: list(classes)},
    )


def _train_and_test(kind: Any, root: Path) -> RawData:
    parts = {"train": kind(root, train=True), "test": kind(root, train=False)}
    return _pictures(parts, lambda found: found.targets, parts["train"].classes)


def _svhn(root: Path) -> RawData:
    parts = {part: datasets.SVHN(root, part) for part in ("train", "test")}
    return _pictures(parts, lambda found: found.labels, "0123456789")


def _imagenette(root: Path) -> RawData:
    parts = {part: datasets.Imagenette(root, part, "320px") for part in ("train", "val")}
    return _pictures(parts, lambda found: [label for _, label in found._samples], parts["train"].wnids)


def _celeba(root: Path) -> RawData:
    parts = {
        name: datasets.CelebA(root, split) for name, split in (("train", "train"), ("val", "valid"), ("test", "test"))
    }
    raw = _pictures(parts, lambda found: [0] * len(found), [""])
    raw.orders, raw.columns = {}, {}
    for index, name in enumerate(filter(None, parts["train"].attr_names)):
        cells = (name.lower().replace("_", " "), f"not {name.lower().replace('_', ' ')}")
        raw.columns[name] = [cells[not has] for found in parts.values() for has in found.attr[:, index].tolist()]
    raw.columns["identity"] = [str(person) for found in parts.values() for person in found.identity[:, 0].tolist()]
    return raw


def _newsgroups(root: Path) -> RawData:
    # Headers name the group outright, and signatures the author.
    parts = {
        part: fetch_20newsgroups(data_home=root, subset=part, remove=("headers", "footers"))
        for part in ("train", "test")
    }
    texts = [text for found in parts.values() for text in found.data]
    groups = [found.target_names[label] for found in parts.values() for label in found.target]
    splits = [part for part, found in parts.items() for _ in found.data]
    return RawData("text", texts.__getitem__, [f"post {row}" for row in range(len(texts))], {"group": groups}, splits)


def _at(url: str, checksum: str) -> RemoteFile:
    return RemoteFile(url.rpartition("/")[2], url, checksum)


_POSTS = _twenty_newsgroups.ARCHIVE
_DRIVE = "https://drive.usercontent.google.com/download?export=download&confirm=t&id="
LOADERS = {
    "fashion-mnist": _Loader(
        lambda: [
            RemoteFile(name, datasets.FashionMNIST.mirrors[0] + name, md5)
            for name, md5 in datasets.FashionMNIST.resources
        ],
        lambda root: _train_and_test(datasets.FashionMNIST, root),
        "FashionMNIST/raw",
        "FashionMNIST/raw/t10k-images-idx3-ubyte",
    ),
    "cifar10": _Loader(
        lambda: [_at(datasets.CIFAR10.url, datasets.CIFAR10.tgz_md5)],
        lambda root: _train_and_test(datasets.CIFAR10, root),
        unpacked="cifar-10-batches-py",
    ),
    "svhn": _Loader(
        lambda: [_at(*datasets.SVHN.split_list[part][::2]) for part in ("train", "test")],
        _svhn,
        unpacked="test_32x32.mat",
    ),
    "imagenette": _Loader(
        lambda: [_at(*datasets.Imagenette._ARCHIVES["320px"])], _imagenette, unpacked="imagenette2-320"
    ),
    "celeba": _Loader(
        lambda: [RemoteFile(name, _DRIVE + key, md5) for key, md5, name in datasets.CelebA.file_list],
        _celeba,
        "celeba",
        "celeba/img_align_celeba",
    ),
    "newsgroups": _Loader(
        lambda: [RemoteFile(_POSTS.filename, _POSTS.url, _POSTS.checksum, "sha256")], _newsgroups, "20news_home"
    ),
}


def load(source: str, local: Path | None, scratch: Path, progress: Progress) -> RawData | None:
    """A source from its `local` copy, or downloaded. None if `local` is not in the source's own format."""
    loader, title = LOADERS[source], SOURCES[source].title
    remotes = loader.files()
    if local is None:
        files = [fetch(remote, progress, "give the folder that holds it with --data") for remote in remotes]
    else:
        folder = local if local.is_dir() else local.parent
        for root in (folder, folder.parent) if local.is_dir() and loader.unpacked else ():
            marker = root / str(loader.unpacked)
            if marker.exists() and marker.is_relative_to(folder):
                return _read(loader, root, title)
        files = [folder / remote.name for remote in remotes]
        if not (local in files or (local.is_dir() and any(file.is_file() for file in files))):
            return None
        for file, remote in zip(files, remotes, strict=True):
            # The libraries unpickle some of these, so only the published bytes will do.
            if not (file.is_file() and remote.matches(file)):
                raise ShredderError(f"{title} needs {remote.name} in {folder}, and it is missing or damaged.")
    progress(f"Unpacking {title}", 1)
    (place := scratch / loader.below).mkdir(parents=True, exist_ok=True)
    for file in files:
        shutil.copyfile(file, place / file.name)
        if loader.unpacked and file.name.endswith((".gz", ".tgz", ".zip")):
            extract_archive(place / file.name)
    return _read(loader, scratch, title)


def _read(loader: _Loader, root: Path, title: str) -> RawData:
    try:
        return loader.read(root)
    except (RuntimeError, OSError) as error:
        raise ShredderError(f"The copy of {title} in {root} is incomplete or damaged. Fetch it again.") from error
