"""Tar archives in every compression, whole, damaged and unsafe."""

import bz2
import gzip
import io
import lzma
import tarfile

import pyarrow as pa
import pytest
from samples import pictures

from shredder_core import ShredderError
from shredder_core.data.reading import read_data
from shredder_core.system import limits

pytestmark = pytest.mark.usefixtures("home")

FILES = pictures(6, "./data/{shade}/{index}.png")
COMPRESSIONS = {
    "a.tar": bytes,
    "a.tar.gz": gzip.compress,
    "a.TGZ": gzip.compress,
    "a.tar.bz2": bz2.compress,
    "a.tar.xz": lzma.compress,
    "a.tar.zst": lambda content: pa.compress(content, "zstd", asbytes=True),
}


def member(name, **attributes):
    info = tarfile.TarInfo(name)
    for key, value in attributes.items():
        setattr(info, key, value)
    return info


def packed(files, *others):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for name, content in files.items():
            archive.addfile(member(name, size=len(content)), io.BytesIO(content))
        for other in others:
            archive.addfile(other)
    return buffer.getvalue()


def read(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    return read_data(tmp_path / name)


@pytest.mark.parametrize("name", COMPRESSIONS)
def test_every_compression_gives_the_same_pictures(tmp_path, name):
    raw = read(tmp_path, name, COMPRESSIONS[name](packed(FILES | {"./data/dark/._0.png": b"junk"})))
    assert raw.columns == {"class": ["dark"] * 3 + ["light"] * 3}
    assert [raw.load_input(row) for row in (3, 0)] == [FILES["./data/light/1.png"], FILES["./data/dark/0.png"]]


@pytest.mark.parametrize("name", COMPRESSIONS)
def test_an_archive_that_is_cut_short_is_refused(tmp_path, name):
    with pytest.raises(ShredderError, match="not a whole tar archive"):
        read(tmp_path, name, COMPRESSIONS[name](packed(FILES))[:2048])


def test_a_wrong_checksum_is_refused(tmp_path):
    with pytest.raises(ShredderError, match="not a whole tar archive"):
        read(tmp_path, "a.tgz", gzip.compress(packed(FILES))[:-8] + bytes(8))


@pytest.mark.parametrize(
    ("unsafe", "message"),
    [
        (member("../out.png"), "path that leaves"),
        (member("/out.png"), "path that leaves"),
        (member("data/dark/9.png", type=tarfile.SYMTYPE, linkname="../../../out.png"), "link that leaves"),
        (member("data/dark/9.png", type=tarfile.LNKTYPE, linkname="../out.png"), "link that leaves"),
        (member("data/dark/9.png", type=tarfile.FIFOTYPE), "no ordinary file"),
    ],
)
def test_an_unsafe_member_is_refused(tmp_path, unsafe, message):
    with pytest.raises(ShredderError, match=message):
        read(tmp_path, "a.tgz", gzip.compress(packed(FILES, unsafe)))


def test_a_hard_link_gives_the_member_that_it_names(tmp_path):
    link = member("./data/light/9.png", type=tarfile.LNKTYPE, linkname="./data/light/1.png")
    assert read(tmp_path, "a.tar", packed(FILES, link)).load_input(6) == FILES["./data/light/1.png"]


@pytest.mark.parametrize(("limit", "unit"), [("MAX_FILES", "files"), ("MAX_TOTAL_BYTES", "bytes")])
def test_an_archive_over_a_limit_is_refused(tmp_path, monkeypatch, limit, unit):
    monkeypatch.setattr(limits, limit, 5)
    with pytest.raises(ShredderError, match=f"limit of 5 {unit}"):
        read(tmp_path, "a.tgz", gzip.compress(packed(FILES)))


@pytest.mark.parametrize(("kind", "message"), [(tarfile.REGTYPE, "more than the limit"), (b"L", "impossible size")])
def test_a_huge_member_is_refused_from_its_header_alone(tmp_path, kind, message):
    header = member("big", size=10**11, type=kind).tobuf(tarfile.GNU_FORMAT)
    with pytest.raises(ShredderError, match=message):
        read(tmp_path, "a.tgz", gzip.compress(header))


def test_a_webdataset_has_its_classes_beside_its_pictures(tmp_path):
    files = pictures(4, "{index}.png") | {f"{index}.cls": str(index % 2).encode() for index in range(4)}
    assert read(tmp_path, "a.tar", packed(files)).columns == {"class": ["0", "1", "0", "1"]}
