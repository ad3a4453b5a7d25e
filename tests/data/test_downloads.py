"""Public data sets, served in their own formats by a loopback server."""

import gzip
import hashlib
import io
import pickle
import struct
import tarfile
from dataclasses import replace

import numpy as np
import pytest
from helpers import free_port, shredder
from PIL import Image
from samples import encoded, folder, pictures, zipped
from scipy.io import savemat
from servers import file_server
from torchvision import datasets

import shredder_core
from shredder_core import ShredderError
from shredder_core.data import images, sources
from shredder_core.system import download

COLOUR = np.random.default_rng(0).integers(0, 256, (60, 32, 32, 3), dtype=np.uint8)
LABELS = np.arange(60) % 2


@pytest.fixture
def mirror(home, monkeypatch):
    with file_server(monkeypatch, home) as server:
        yield server.files


def md5(content):
    return hashlib.md5(content).hexdigest()


def tarred(files):
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w:gz") as archive:
        for name, content in files.items():
            (entry := tarfile.TarInfo(name)).size = len(content)
            archive.addfile(entry, io.BytesIO(content))
    return buffer.getvalue()


def cifar10(monkeypatch, tmp_path):
    batch = pickle.dumps({"data": COLOUR.transpose(0, 3, 1, 2).reshape(60, -1), "labels": LABELS.tolist()})
    meta = pickle.dumps({"label_names": ["ship", "cat"]})
    monkeypatch.setattr(datasets.CIFAR10, "train_list", [["a", md5(batch)], ["b", md5(batch)]])
    monkeypatch.setattr(datasets.CIFAR10, "test_list", [["a", md5(batch)]])
    monkeypatch.setattr(datasets.CIFAR10, "meta", {"filename": "m", "key": "label_names", "md5": md5(meta)})
    return [tarred({f"cifar-10-batches-py/{name}": part for name, part in {"a": batch, "b": batch, "m": meta}.items()})]


def fashion(monkeypatch, tmp_path):
    inputs = gzip.compress(struct.pack(">4I", 0x803, 60, 32, 32) + COLOUR[..., 0].tobytes())
    return [inputs, gzip.compress(struct.pack(">2I", 0x801, 60) + LABELS.astype(np.uint8).tobytes())] * 2


def svhn(monkeypatch, tmp_path):
    savemat(buffer := io.BytesIO(), {"X": COLOUR.transpose(1, 2, 3, 0), "y": np.where(LABELS, 1, 10)[:, None]})
    listed = {part: [url, name, md5(buffer.getvalue())] for part, (url, name, _) in datasets.SVHN.split_list.items()}
    monkeypatch.setattr(datasets.SVHN, "split_list", listed)
    return [buffer.getvalue()] * 2


def imagenette(monkeypatch, tmp_path):
    paths = [
        f"imagenette2-320/{part}/{label}/0.jpeg" for part in ("train", "val") for label in ("n01440764", "n02102040")
    ]
    return [tarred(dict.fromkeys(paths, encoded(Image.fromarray(COLOUR[0]))))]


def celeba(monkeypatch, tmp_path):
    def lines(*rows):
        return "".join(f"{index}.jpg {row}\n" for index, row in enumerate(rows * 2)).encode()

    faces = {f"img_align_celeba/{index}.jpg": encoded(Image.fromarray(COLOUR[0])) for index in range(6)}
    contents = [
        zipped(tmp_path / "faces.zip", faces).read_bytes(),
        b"3\nSmiling Male \n" + lines("-1 1", "1 1", "1 -1"),
        lines(7, 8, 9),
        *[b"3\nx y\n" + lines(*["1 1"] * 3)] * 2,
        lines(0, 1, 2),
    ]
    listed = [
        (key, md5(content), name) for (key, _, name), content in zip(datasets.CelebA.file_list, contents, strict=True)
    ]
    monkeypatch.setattr(datasets.CelebA, "file_list", listed)
    return contents


def newsgroups(monkeypatch, tmp_path):
    content = tarred(
        {
            f"20news-bydate-{part}/sci.{group}/1": b"From: me\n\nHello there"
            for part in ("train", "test")
            for group in "ab"
        }
    )
    remote = sources.NEWSGROUPS_ARCHIVE._replace(
        url=f"http://127.0.0.1:{free_port()}", checksum=hashlib.sha256(content).hexdigest()
    )
    monkeypatch.setattr("sklearn.datasets._twenty_newsgroups.ARCHIVE", remote)
    return [content]


def publish(name, make, mirror, monkeypatch, tmp_path):
    """Serve small files in place of the real ones, with checksums to match."""
    contents = make(monkeypatch, tmp_path)
    loader = sources.LOADERS[name]
    pairs = list(zip(loader.remote_files(), contents, strict=True))
    remotes = [
        replace(remote, checksum=hashlib.new(remote.algorithm, content).hexdigest()) for remote, content in pairs
    ]
    monkeypatch.setitem(sources.LOADERS, name, replace(loader, remote_files=lambda: remotes))
    mirror |= {remote.name: content for remote, content in pairs}


@pytest.mark.parametrize(
    ("name", "make", "column", "classes"),
    [
        ("cifar10", cifar10, "class", {"ship", "cat"}),
        ("fashion-mnist", fashion, "class", {"T-shirt/top", "Trouser"}),
        ("svhn", svhn, "class", {"0", "1"}),
        ("imagenette", imagenette, "class", {"n01440764", "n02102040"}),
        ("celeba", celeba, "Smiling", {"smiling", "not smiling"}),
        ("newsgroups", newsgroups, "group", {"sci.a", "sci.b"}),
    ],
)
def test_each_source_reads_from_a_download_and_from_a_local_copy(
    mirror, monkeypatch, tmp_path, name, make, column, classes
):
    publish(name, make, mirror, monkeypatch, tmp_path)
    stages = []
    fetched = sources.load_source(name, None, tmp_path / "one", lambda stage, done: stages.append((stage, done)))
    assert stages[0][1] == 0
    assert "MB)" in stages[1][0]
    mirror.clear()
    for raw in (
        fetched,
        sources.load_source(name, download.downloads_folder(), tmp_path / "two", lambda stage, done: None),
    ):
        assert set(raw.columns[column]) == classes
        assert len(set(raw.parts)) > 1
        if raw.kind == "text":
            assert raw.load_input(0) == "Hello there"
        else:
            assert np.array_equal(images.decode(raw.load_input(0), "first")[..., 0], COLOUR[0, ..., 0])


def test_a_preset_is_downloaded_trained_and_kept(mirror, monkeypatch, tmp_path):
    publish("cifar10", cifar10, mirror, monkeypatch, tmp_path)
    with pytest.raises(ShredderError, match="downloads 171 MB"):
        shredder_core.run("cifar10")
    added = shredder_core.add_scenario("cifar10", epochs=1)
    assert added["classes"] == ["ship", "cat"]
    assert added["sizes"]["test"] == 60
    assert "Krizhevsky" in added["credit"]
    assert added in shredder_core.list_scenarios()


def test_a_failed_download_leaves_nothing_and_explains_the_local_copy(mirror, home):
    with pytest.raises(ShredderError, match=r"web page.*with --data"):
        shredder_core.add_scenario("cifar10")
    assert list(home.glob("downloads/*")) == []
    assert list(home.glob("scenarios/*")) == []


def test_a_hub_that_answers_with_a_page_explains_the_local_copy(mirror, home, tmp_path):
    done = shredder("add", "mine", "--data", folder(tmp_path / "data", pictures()), "--network", "resnet18", expect=2)
    assert done.stderr.startswith("This downloads ResNet-18's weights (47 MB)")
    assert "a copy of the file with --weights" in done.stderr
    assert list(home.glob("scenarios/*")) == []
    assert list(home.glob("hub/**/*.safetensors")) == []
