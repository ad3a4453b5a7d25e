"""Data that is over a limit is refused before the work is done, by every route. The limits are made small here."""

import bz2
import gzip
import io
import json
import lzma
import tarfile
import zipfile
from pathlib import PurePosixPath

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch
from samples import folder, pictures, sheet, zipped
from torch.utils.data import TensorDataset

from shredder_core.data import compression, table_formats
from shredder_core.data.file_tree import archive_tree, folder_tree
from shredder_core.data.reading import read_data
from shredder_core.data.stored_file import StoredFile
from shredder_core.errors import ShredderError
from shredder_core.scenarios.importing.preview import preview
from shredder_core.scenarios.live import live_workload
from shredder_core.scenarios.recipes import make_recipe
from shredder_core.system import limits

COLUMNS = 30
CLASSES = 5
ROWS = np.arange(240)
VALUES = np.random.default_rng(0).normal(size=(len(ROWS), 3)).astype(np.float32)
COMPRESSORS = {
    ".gz": gzip.compress,
    ".bz2": lambda content: bz2.compress(content, 1),
    ".xz": lambda content: lzma.compress(content, preset=0),
    ".zst": lambda content: pa.compress(content, "zstd", asbytes=True),
}


@pytest.fixture(autouse=True)
def small_limits(monkeypatch):
    monkeypatch.setattr(limits, "MAX_COLUMNS", COLUMNS)
    monkeypatch.setattr(limits, "MAX_CLASSES", CLASSES)


def problem_with(data, **options):
    """Return why the data cannot be added, or None if it can."""
    try:
        return preview(make_recipe("mine", data=data, **options)).problem
    except ShredderError as error:
        return str(error)


def records(width):
    return [{"label": row % 2} | {f"c{index}": row * index % 7 for index in range(1, width)} for row in range(30)]


def delimited(rows, delimiter=","):
    return sheet(list(rows[0]), [list(map(str, row.values())) for row in rows], delimiter).encode()


def parquet(rows):
    buffer = io.BytesIO()
    pq.write_table(pa.Table.from_pylist(rows), buffer)
    return buffer.getvalue()


WRITERS = {
    "t.csv": delimited,
    "t.tsv": lambda rows: delimited(rows, "\t"),
    "t.txt": lambda rows: delimited(rows, " "),
    "titled.csv": lambda rows: b"A survey\r\n" + delimited(rows, ";").replace(b"\n", b"\r\n"),
    "unicode.csv": lambda rows: delimited(rows).decode().encode("utf-16"),
    "t.csv.gz": lambda rows: gzip.compress(delimited(rows)),
    "t.jsonl": lambda rows: "\n".join(map(json.dumps, rows)).encode(),
    "t.json": lambda rows: json.dumps(rows, indent=1).encode(),
    "wrapped.json": lambda rows: json.dumps({"data": rows}).encode(),
    "t.parquet": parquet,
}


@pytest.mark.parametrize("name", WRITERS)
def test_a_table_may_have_as_many_columns_as_the_limit(tmp_path, name):
    assert len(read_data(folder(tmp_path, {name: WRITERS[name](records(COLUMNS))}) / name).columns) == COLUMNS


@pytest.mark.parametrize("pack", [folder, zipped])
@pytest.mark.parametrize("name", WRITERS)
def test_a_wider_table_is_refused_before_it_is_read_whole(tmp_path, monkeypatch, name, pack):
    monkeypatch.delattr(StoredFile, "read")
    data = pack(tmp_path / ("data.zip" if pack is zipped else "data"), {name: WRITERS[name](records(COLUMNS + 1))})
    with pytest.raises(ShredderError, match=f"{name} has more than the limit of 30 columns"):
        read_data(data)


@pytest.mark.parametrize("name", ["t.csv", "t.jsonl"])
def test_a_table_whose_start_does_not_show_its_width_is_refused_too(monkeypatch, name):
    monkeypatch.setattr(table_formats, "START_BYTES", 20)
    with pytest.raises(ShredderError, match="limit of 30 columns"):
        table_formats.parse_table(WRITERS[name](records(COLUMNS + 1)), name)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("t.csv", "text,label\n" + "".join(f'"{"one, two, " * 40}{row}",{row % 2}\n' for row in range(6))),
        ("t.csv", "text\n" + "".join(f"{'one, two, ' * 40}{row}\n" for row in range(6))),
        ("t.txt", "".join(f"{'one, two, ' * 40}{row}\n" for row in range(6))),
        ("t.json", json.dumps({f"{row}.png": row % 2 for row in range(2 * COLUMNS)})),
    ],
    ids=["quoted", "one column", "plain text", "keyed by pictures"],
)
def test_punctuation_and_names_of_pictures_are_not_counted_as_columns(name, content):
    assert len(table_formats.parse_table(content.encode(), name, unlabelled=True).columns) <= 2


def test_wide_rows_of_an_array_are_refused_unless_they_are_signals(tmp_path):
    np.savez(tmp_path / "a.npz", x=np.tile(VALUES, 20), y=ROWS % 2)
    assert "limit of 30 numbers" in problem_with(tmp_path / "a.npz")
    assert problem_with(tmp_path / "a.npz", kind="signal") is None


@pytest.mark.parametrize(("name", "unit"), [("a.zip", "files"), ("a.npz", "arrays")])
def test_a_zip_of_too_many_entries_is_refused_before_they_are_parsed(tmp_path, monkeypatch, name, unit):
    monkeypatch.setattr(zipfile, "ZIP_FILECOUNT_LIMIT", 10)  # Above this, a zip ends as a large one does.
    monkeypatch.setattr(limits, "MAX_FILES", COLUMNS)
    zipped(tmp_path / name, {f"{index}.npy": b"" for index in range(COLUMNS + 1)})
    monkeypatch.delattr(zipfile.ZipFile, "_RealGetContents")
    with pytest.raises(ShredderError, match=f"limit of 30 {unit}"):
        read_data(tmp_path / name)


def labelled_table(tmp_path, labels):
    rows = [[*map(str, values), str(label)] for values, label in zip(VALUES, labels, strict=True)]
    return folder(tmp_path, {"t.csv": sheet(["a", "b", "c", "label"], rows)}) / "t.csv"


def labelled_arrays(tmp_path, labels):
    np.savez(tmp_path / "a.npz", x=VALUES, y=labels)
    return tmp_path / "a.npz"


def class_folders(tmp_path, labels):
    (picture,) = pictures(1).values()
    return zipped(tmp_path / "a.zip", {f"c{label}/{row}.png": picture for row, label in enumerate(labels)})


@pytest.mark.parametrize("write", [labelled_table, labelled_arrays, class_folders])
def test_a_public_label_may_have_as_many_classes_as_the_limit_and_no_more(tmp_path, write):
    assert problem_with(write(tmp_path, ROWS % CLASSES)) is None
    assert "has 6 classes, which is more than the limit of 5" in problem_with(write(tmp_path, ROWS % (CLASSES + 1)))


def test_the_values_of_a_regression_are_no_classes(tmp_path):
    assert problem_with(labelled_table(tmp_path, ROWS / 7)) is None


def test_only_private_classes_that_can_be_attacked_are_counted(tmp_path):
    np.savez(tmp_path / "a.npz", x=VALUES, y=ROWS % 2, common=ROWS % 6, rare=np.where(ROWS < 140, ROWS // 70, ROWS))
    assert "The private label (common) has 6 classes" in problem_with(tmp_path / "a.npz", private="common")
    assert problem_with(tmp_path / "a.npz", private="rare") is None


def test_a_live_private_label_has_the_same_limit():
    data = TensorDataset(torch.tensor(VALUES), torch.tensor(ROWS % 2), torch.tensor(ROWS % 6))
    with pytest.raises(ShredderError, match="has 6 classes"):
        live_workload(torch.nn.Sequential(torch.nn.Linear(3, 4), torch.nn.Linear(4, 2)), data, None)


@pytest.mark.parametrize("text", ["a\nb\nc\nd\ne\nf", json.dumps(list("abcdef"))])
def test_a_list_of_too_many_classes_is_refused(tmp_path, text):
    (tmp_path / "classes.txt").write_text(text)
    assert "The list has 6 classes" in problem_with(
        labelled_table(tmp_path, ROWS % 2), classes=tmp_path / "classes.txt"
    )


class CountingStream(io.BytesIO):
    furthest = 0

    def read(self, size=-1):
        content = super().read(size)
        CountingStream.furthest = max(CountingStream.furthest, self.tell())
        return content


@pytest.mark.parametrize("suffix", COMPRESSORS)
def test_a_compressed_table_far_over_the_limit_is_refused_from_its_start(monkeypatch, suffix):
    monkeypatch.setattr(limits, "MAX_FILE_BYTES", 8 * 10**6)
    monkeypatch.setattr(compression, "PROJECTION_BYTES", 10**6)
    monkeypatch.setattr(CountingStream, "furthest", 0)
    packed = 100 * COMPRESSORS[suffix](np.random.default_rng(0).bytes(50_000).hex().encode())  # 10 MB, once unpacked
    with pytest.raises(ShredderError, match="Judging by its start"):
        table_formats.parse_table(StoredFile(lambda: CountingStream(packed), len(packed)), f"t.csv{suffix}")
    assert CountingStream.furthest < len(packed) / 4


def test_a_compressed_table_near_the_limit_is_measured_exactly(monkeypatch):
    content = np.random.default_rng(0).bytes(10**6).hex().encode()
    file = StoredFile.holding(gzip.compress(content, 1))
    monkeypatch.setattr(compression, "PROJECTION_BYTES", 10**6)
    monkeypatch.setattr(limits, "MAX_FILE_BYTES", len(content))
    assert compression.unpacked(file, "t.csv.gz").read() == content
    monkeypatch.setattr(limits, "MAX_FILE_BYTES", len(content) - 1)
    with pytest.raises(ShredderError, match=r"Unpacked, t\.csv\.gz has more than the limit"):
        compression.unpacked(file, "t.csv.gz")


@pytest.mark.parametrize("name", ["t.csv", "a.npz"])
def test_a_huge_table_in_a_compressed_tar_is_refused_from_its_header(tmp_path, name):
    member = tarfile.TarInfo(name)
    member.size = 5 * 10**9
    (tmp_path / "a.tgz").write_bytes(gzip.compress(member.tobuf()))
    with pytest.raises(ShredderError, match=f"{name} has more than the limit"):
        read_data(tmp_path / "a.tgz")


@pytest.mark.parametrize(
    ("cell", "found"),
    [
        ("cat/x/0.png", "data/cat/x/0.png"),
        ("elsewhere\\DOG\\x\\0", "data/dog/x/0.png"),
        ("x/0.png", None),
        ("y/1.png", None),
        ("/home/y/1.png", "data/cat/x/1.png"),
        ("y/2.png", "2.png"),
        ("A.png", "data/A.png"),
    ],
)
def test_a_cell_finds_its_file_among_others_of_the_same_name(cell, found):
    names = ["data/cat/x/0.png", "data/dog/x/0.png", "data/cat/x/1.png", "2.png", "data/A.png", "data/a.png"]
    tree = archive_tree([(PurePosixPath(name), False) for name in names], StoredFile.at)
    assert tree.find(cell) == (found and PurePosixPath(found))


def test_a_folders_links_are_followed_but_not_in_a_circle(tmp_path):
    folder(tmp_path, {"data/a/0.png": b"", "other/1.png": b""})
    (tmp_path / "data/a/back").symlink_to(tmp_path / "data")
    (tmp_path / "data/b").symlink_to(tmp_path / "other")
    assert list(map(str, folder_tree(tmp_path / "data").files)) == ["a/0.png", "b/1.png"]
