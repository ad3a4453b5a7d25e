"""Public data sets, read by torchvision's and scikit-learn's own loaders.

The addresses and checksums are those libraries' too. The files are fetched by `system.download`, which reports
progress and explains failures.
"""

import shutil
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from sklearn.datasets import _twenty_newsgroups, fetch_20newsgroups
from torchvision import datasets
from torchvision.datasets.utils import extract_archive

from shredder_core.data.raw import CLASS_COLUMN, RawData, chain_rows
from shredder_core.errors import ShredderError
from shredder_core.spec.recipe import SOURCES
from shredder_core.system.download import Progress, RemoteFile, fetch

NEWSGROUPS_ARCHIVE = _twenty_newsgroups.ARCHIVE
GOOGLE_DRIVE_URL = "https://drive.usercontent.google.com/download?export=download&confirm=t&id="


@dataclass(frozen=True)
class Loader:
    """How to get one public data set."""

    remote_files: Callable[[], list[RemoteFile]]
    read: Callable[[Path], RawData]
    """Reads the data set from the library's root folder."""
    subfolder: str = ""
    """Where under its root the library expects the downloaded files."""
    unpacked_marker: str | None = None
    """A path under the root that exists once the data is unpacked. None if the library does the unpacking."""


def _picture_data(parts: Mapping[str, Any], columns: dict[str, list[str]]) -> RawData:
    """Join torchvision data sets, one for each part."""
    get_item = chain_rows(list(parts.values()))
    return RawData(
        kind="picture",
        load_input=lambda row: get_item(row)[0],
        row_names=[f"{part} picture {row}" for part, dataset in parts.items() for row in range(len(dataset))],
        columns=columns,
        parts=[part for part, dataset in parts.items() for _ in range(len(dataset))],
    )


def _classified_pictures(
    parts: Mapping[str, Any], targets_of: Callable[[Any], Sequence[int]], classes: Sequence[str]
) -> RawData:
    """Join torchvision data sets in which each picture has one class."""
    cells = [classes[int(target)] for dataset in parts.values() for target in targets_of(dataset)]
    raw = _picture_data(parts, {CLASS_COLUMN: cells})
    raw.class_orders[CLASS_COLUMN] = list(classes)
    return raw


def _read_train_and_test(dataset_class: Any, root: Path) -> RawData:
    parts = {"train": dataset_class(root, train=True), "test": dataset_class(root, train=False)}
    return _classified_pictures(parts, lambda dataset: dataset.targets, parts["train"].classes)


def _read_svhn(root: Path) -> RawData:
    parts = {part: datasets.SVHN(root, part) for part in ("train", "test")}
    return _classified_pictures(parts, lambda dataset: dataset.labels, "0123456789")


def _read_imagenette(root: Path) -> RawData:
    parts = {part: datasets.Imagenette(root, part, "320px") for part in ("train", "val")}
    return _classified_pictures(parts, lambda dataset: [target for _, target in dataset._samples], parts["train"].wnids)


def _read_celeba(root: Path) -> RawData:
    """Read CelebA, with a column for each attribute and one for the person."""
    parts = {
        "train": datasets.CelebA(root, "train"),
        "val": datasets.CelebA(root, "valid"),
        "test": datasets.CelebA(root, "test"),
    }
    columns = {}
    for index, attribute in enumerate(filter(None, parts["train"].attr_names)):
        present = attribute.lower().replace("_", " ")
        absent = f"not {present}"
        flags = [flag for dataset in parts.values() for flag in dataset.attr[:, index].tolist()]
        columns[attribute] = [present if flag else absent for flag in flags]
    columns["identity"] = [str(person) for dataset in parts.values() for person in dataset.identity[:, 0].tolist()]
    return _picture_data(parts, columns)


def _read_newsgroups(root: Path) -> RawData:
    # Headers would give away the group, and signatures the author.
    parts = {
        part: fetch_20newsgroups(data_home=root, subset=part, remove=("headers", "footers"))
        for part in ("train", "test")
    }
    texts = [text for posts in parts.values() for text in posts.data]
    return RawData(
        kind="text",
        load_input=texts.__getitem__,
        row_names=[f"post {row}" for row in range(len(texts))],
        columns={"group": [posts.target_names[target] for posts in parts.values() for target in posts.target]},
        parts=[part for part, posts in parts.items() for _ in posts.data],
    )


def _file_at(url: str, md5: str) -> RemoteFile:
    return RemoteFile(url.rpartition("/")[2], url, md5)


def _svhn_files() -> list[RemoteFile]:
    entries = [datasets.SVHN.split_list[part] for part in ("train", "test")]
    return [_file_at(url, md5) for url, _, md5 in entries]


LOADERS = {
    "fashion-mnist": Loader(
        lambda: [
            _file_at(datasets.FashionMNIST.mirrors[0] + name, md5) for name, md5 in datasets.FashionMNIST.resources
        ],
        partial(_read_train_and_test, datasets.FashionMNIST),
        subfolder="FashionMNIST/raw",
        unpacked_marker="FashionMNIST/raw/t10k-images-idx3-ubyte",
    ),
    "cifar10": Loader(
        lambda: [_file_at(datasets.CIFAR10.url, datasets.CIFAR10.tgz_md5)],
        partial(_read_train_and_test, datasets.CIFAR10),
        unpacked_marker="cifar-10-batches-py",
    ),
    "svhn": Loader(_svhn_files, _read_svhn, unpacked_marker="test_32x32.mat"),
    "imagenette": Loader(
        lambda: [_file_at(*datasets.Imagenette._ARCHIVES["320px"])],
        _read_imagenette,
        unpacked_marker="imagenette2-320",
    ),
    "celeba": Loader(
        lambda: [RemoteFile(name, GOOGLE_DRIVE_URL + file_id, md5) for file_id, md5, name in datasets.CelebA.file_list],
        _read_celeba,
        subfolder="celeba",
        unpacked_marker="celeba/img_align_celeba",
    ),
    "newsgroups": Loader(
        lambda: [
            RemoteFile(NEWSGROUPS_ARCHIVE.filename, NEWSGROUPS_ARCHIVE.url, NEWSGROUPS_ARCHIVE.checksum, "sha256")
        ],
        _read_newsgroups,
        subfolder="20news_home",
    ),
}


def load_source(source: str, local_copy: Path | None, scratch: Path, progress: Progress) -> RawData | None:
    """Read a public data set from a local copy, or download it.

    Args:
        source: One of `SOURCES`.
        local_copy: A published file, the folder that holds those, or the folder that torchvision unpacked.
        scratch: Where archives are unpacked. It must last as long as the result is in use.
        progress: Is told of each stage.

    Returns:
        The data, or None if `local_copy` is not in the data set's published format.
    """
    loader = LOADERS[source]
    title = SOURCES[source].title
    if local_copy is None:
        remedy = "give the folder that holds it with --data"
        files = [fetch(remote, progress, remedy) for remote in loader.remote_files()]
    elif root := _find_unpacked_root(loader, local_copy):
        return _read(loader, root, title)
    else:
        files = _find_published_files(loader, local_copy, title)
        if not files:
            return None

    progress(f"Unpacking {title}", 1)
    folder = scratch / loader.subfolder
    folder.mkdir(parents=True, exist_ok=True)
    for file in files:
        shutil.copyfile(file, folder / file.name)
        if loader.unpacked_marker and file.name.endswith((".gz", ".tgz", ".zip")):
            extract_archive(folder / file.name)
    return _read(loader, scratch, title)


def _find_unpacked_root(loader: Loader, local_copy: Path) -> Path | None:
    """Return the library's root folder, if `local_copy` is that or the data set's own folder inside it."""
    if loader.unpacked_marker and local_copy.is_dir():
        for root in (local_copy, local_copy.parent):
            marker = root / loader.unpacked_marker
            if marker.exists() and marker.is_relative_to(local_copy):
                return root
    return None


def _find_published_files(loader: Loader, local_copy: Path, title: str) -> list[Path]:
    """Return the published files, checked, if `local_copy` is or holds any of them."""
    folder = local_copy if local_copy.is_dir() else local_copy.parent
    remotes = {folder / remote.name: remote for remote in loader.remote_files()}
    holds_one = local_copy.is_dir() and any(file.is_file() for file in remotes)
    if not (holds_one or local_copy in remotes):
        return []
    for file, remote in remotes.items():
        # The libraries unpickle some of these, so only the published bytes are safe.
        if not (file.is_file() and remote.matches(file)):
            raise ShredderError(f"{title} needs {remote.name} in {folder}, and it is missing or damaged.")
    return list(remotes)


def _read(loader: Loader, root: Path, title: str) -> RawData:
    try:
        return loader.read(root)
    except (RuntimeError, OSError) as error:
        raise ShredderError(f"The copy of {title} in {root} is incomplete or damaged. Fetch it again.") from error
