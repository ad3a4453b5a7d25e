"""Users' files, messy and hostile."""

import csv
import gzip
import io

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from samples import encoded, folder, label_rows, pictures, sheet, zipped

from shredder_core import ShredderError
from shredder_core.data import images, labels
from shredder_core.data.reading import read
from shredder_core.data.splits import split_indices
from shredder_core.data.tables import read_table
from shredder_core.system import limits

JUNK = {".git/x/a.png": b"", "__MACOSX/dark/._0.png": b"", "dark/Thumbs.db": b"", "dark/.DS_Store": b"", "empty/": b""}


@pytest.mark.parametrize("pack", [folder, zipped])
@pytest.mark.parametrize("wrapper", ["", "my data/v2/"])
def test_class_folders_with_junk_and_an_empty_class(tmp_path, pack, wrapper):
    files = {wrapper + name: content for name, content in (pictures(6) | JUNK).items()}
    raw = read(pack(tmp_path / ("data.zip" if pack is zipped else "data"), files))
    assert (raw.columns, raw.skipped) == ({"class": ["dark"] * 3 + ["light"] * 3}, [])
    assert raw.orders["class"] == ["dark", "empty", "light"]
    assert raw.item(3) == pictures(6)["light/1.png"]


def test_split_folders_are_honoured_and_unlabelled_pictures_listed(tmp_path):
    files = (
        pictures(4, "Train/{shade}/{index}.png")
        | pictures(2, "valid/{shade}/{index}.png")
        | pictures(1, "test/{index}.png")
    )
    raw = read(folder(tmp_path, files))
    assert (raw.parts, raw.skipped) == (["train"] * 4 + ["val"] * 2, ["test/0.png (in no class folder)"])


HEADER, ROWS = ["file", "label", "owner"], label_rows(8)
PLAIN = sheet(HEADER, ROWS)


@pytest.mark.parametrize(
    "content",
    [
        PLAIN.encode(),
        sheet(HEADER, ROWS, ";").encode("utf-8-sig"),
        sheet(HEADER, ROWS, "\t").replace("\n", "\r\n").encode("utf-16"),
        ("sep=;\nLabels, spring 2024;;\n;;\n" + sheet(HEADER, ROWS, ";")).encode("cp1252"),
        ("My labels\n\n" + PLAIN.replace("\n", "\n\n,,\n")).encode(),
        sheet([" FILE ", "Label", "OWNER", ""], [[*row, ""] for row in ROWS], ", ").encode(),
        PLAIN.replace("dark", "DARK ", 1).replace("img/", "C:\\Users\\me\\IMG\\").encode(),
        PLAIN.replace(".png", "").replace("img/", "").encode(),
        (PLAIN + PLAIN.splitlines()[0]).encode(),
        gzip.compress(PLAIN.encode()),
    ],
)
def test_a_label_table_however_it_was_saved(tmp_path, content):
    files = pictures(8, "img/{index}.png")
    raw = read(folder(tmp_path, files | {"labels.csv": content, "README.txt": "About, this, data"}))
    public, private = labels.choose(raw, None, "Owner", {})
    assert (public.cells, private.cells) == ([row[1] for row in ROWS], [row[2] for row in ROWS])
    assert [raw.item(row) for row in range(8)] == list(files.values())


@given(st.lists(st.text('ab ,;"\n\té', min_size=1).filter(str.strip), min_size=3, max_size=20), st.sampled_from(",;\t"))
def test_any_text_survives_a_table(texts, delimiter):
    writer = csv.writer(buffer := io.StringIO(), delimiter=delimiter, quoting=csv.QUOTE_ALL)
    writer.writerows([["label", "text"], *(["x", text] for text in texts)])
    assert read_table(buffer.getvalue().encode(), "t.csv").columns["text"] == [text.strip() for text in texts]


def test_folders_that_differ_in_case_between_splits_are_one_class(tmp_path):
    files = pictures(4, "train/{shade}/{index}.png") | {
        name.upper(): png for name, png in pictures(2, "test/{shade}/{index}.png").items()
    }
    public, private = labels.choose(read(folder(tmp_path, files)), None, None, {"dim": ["dark"]})
    assert (private.order, public.cells.count("dim")) == (["dark", "light"], 3)


def test_a_title_as_wide_as_the_table_and_labels_that_look_like_gaps(tmp_path):
    cells = ["+", "-", "1", "1,000"]
    (tmp_path / "t.csv").write_text(
        "Exported;2024-01-01\n" + sheet(["text", "label"], [["a b c", c] for c in cells], ";")
    )
    assert labels.column(read(tmp_path / "t.csv"), "label").cells == cells


def test_a_split_array_is_honoured_and_an_empty_split_column_is_not(tmp_path):
    np.savez(tmp_path / "a.npz", x=GREY, y=[0, 1, 0, 1], split=["train", "train", "test", "val"])
    assert read(tmp_path / "a.npz").parts == ["train", "train", "test", "val"]
    table = sheet(["file", "label", "split"], [["train/0.png", "a", ""], ["test/0.png", "b", ""]])
    files = pictures(1, "train/0.png") | pictures(1, "test/0.png") | {"labels.csv": table}
    assert read(folder(tmp_path / "data", files)).parts == ["train", "test"]


def test_one_class_however_it_is_spelled(tmp_path):
    spellings = ["3", "3.0", "03", "3.000000e+00", "Cat", "cat.", "Cat", "#N/A", "a", "A"]
    (tmp_path / "t.csv").write_text(sheet(["label", "text"], [[label, "one two three"] for label in spellings]))
    assert labels.column(read(tmp_path / "t.csv"), "label").cells == ["3"] * 4 + ["Cat"] * 3 + ["", "a", "A"]


def test_a_table_cannot_name_a_file_outside_its_folder(tmp_path):
    folder(tmp_path, pictures(1, "secret.png"))
    table = sheet(HEADER, [*ROWS, ["../secret.png", "dark", "a"], [str(tmp_path / "secret.png"), "dark", "a"]])
    raw = read(folder(tmp_path / "data", pictures(8, "img/{index}.png") | {"labels.csv": table}) / "labels.csv")
    for row in (8, 9):
        with pytest.raises(FileNotFoundError):
            raw.item(row)


def test_one_table_for_each_split(tmp_path):
    files = {
        f"{part}.csv": sheet(["label", "text"], [["a", "one two three"]] * count)
        for part, count in (("train", 3), ("test", 2))
    }
    assert read(zipped(tmp_path / "data.zip", files)).parts == ["test"] * 2 + ["train"] * 3


def rotated():
    exif = Image.Exif()
    exif[0x0112] = 6
    return encoded(Image.fromarray(np.array([[0, 200]], dtype=np.uint8)), exif=exif)


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (encoded(Image.fromarray(np.array([[0, 32896, 65535]], dtype=np.uint16))), [[[0], [128], [255]]]),
        (
            encoded(Image.fromarray(np.array([[[0, 0, 0, 0], [9, 8, 7, 255]]], dtype=np.uint8))),
            [[[255] * 3, [9, 8, 7]]],
        ),
        (encoded(Image.new("RGB", (1, 1), (255, 0, 0)).convert("P"), "GIF"), [[[255, 0, 0]]]),
        (encoded(Image.new("CMYK", (1, 1), (255, 0, 0, 0)), "TIFF"), [[[0, 255, 255]]]),
        (rotated(), [[[0]], [[200]]]),
    ],
)
def test_pictures_of_every_kind(content, expected):
    assert images.decode(content, "picture").tolist() == expected


def test_cropping_keeps_the_middle_and_stretching_keeps_all():
    wide = np.repeat(np.array([[0, 100, 100, 100, 250]], dtype=np.uint8), 16, 1).repeat(16, 0)[..., None]
    assert np.unique(images.Resizer((3, 8, 8), crop=True)(wide)).tolist() == [100]
    assert images.Resizer((1, 8, 8), crop=False)(wide)[0, 0, [0, -1]].tolist() == [0, 250]


GREY = np.arange(4 * 36, dtype=np.uint8).reshape(4, 6, 6)


@pytest.mark.parametrize(
    "arrays",
    [
        {"x": GREY, "y": [0, 1, 1, 0]},
        {"images": GREY[:, None].astype(np.int64), "labels": [[0.0], [1.0], [1.0], [0.0]]},
        {
            "X_train": GREY[:3, ..., None] / 255,
            "y_train": np.eye(2)[[0, 1, 1]],
            "X_test": GREY[3:, ..., None] / 255,
            "y_test": [0],
        },
        {"train_images": GREY.astype(np.float32), "train_labels": np.array([b"0", b"1", b"1", b"0"])},
    ],
)
def test_arrays_however_they_are_named_and_laid_out(tmp_path, arrays):
    np.savez(tmp_path / "data.npz", **arrays)
    raw = read(tmp_path / "data.npz")
    last = raw.item(3) / (255 if raw.item(3).dtype == np.uint8 else 1)
    assert (raw.kind, raw.columns["class"]) == ("picture", ["0", "1", "1", "0"])
    assert last == pytest.approx(GREY[3, ..., None] / 255)


def npz(**arrays):
    np.savez(buffer := io.BytesIO(), **arrays)
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.npz", npz(x=np.full((3, 4, 4), np.nan), y=[0, 1, 0]), "NaN or infinity, the first in row 0"),
        ("a.npz", npz(x=GREY, y=[0, 1, np.nan, 0]), "NaN or infinity, first in row 2"),
        ("a.npz", npz(x=GREY, y=[0, 1]), "one label for each row"),
        ("a.npz", npz(x=np.array([{}]), y=[0]), "pickled objects"),
        ("a.npz", npz(foo=GREY), "Name the inputs x"),
        ("a.npz", npz(x=GREY, y=[0, 1, 1, 0])[:-30], "not a whole .npz"),
        ("a.zip", b"<html>", "not a whole zip"),
        ("a.xlsx", b"PK", "not in a form"),
        ("a.csv", b"", "not a table"),
        ("a.csv", b"label,text\n", "no rows"),
        ("a.csv", b"label,text\na,one two three\nb,four, five six\na,x y z\n", "Line 3 of a.csv has 3 cells"),
        ("a.csv", b'label,text\na,one two three\nb,"four five\na,six seven\n', "quote opens on line 3"),
        ("a.tsv", b'label\ttext\na\t"An opening\nb\tx y z\na\tsix" taller\nb\tp q r\n', "quote opens on line 2"),
        ("a.csv", b"label,text,split\na,one two three,train\nb,x y z,later\n", "split on line 3 of a.csv is 'later'"),
        ("a.csv", PLAIN.encode(), "None of the pictures"),
        ("a.csv.gz", gzip.compress(PLAIN.encode())[:-12], "cut short"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_that_cannot_be_used_says_why(tmp_path, name, content, message):
    with pytest.raises(ShredderError, match=message):
        read(folder(tmp_path, {name: content}) / name)


@pytest.mark.parametrize("path", ["../out.png", "/tmp/out.png", "a/../../out.png", "..\\out.png", "C:\\out.png"])
def test_an_archive_whose_paths_leave_it_is_refused(tmp_path, path):
    with pytest.raises(ShredderError, match="leaves the archive"):
        read(zipped(tmp_path / "data.zip", pictures(4) | {path: b""}))
    assert [entry.name for entry in tmp_path.iterdir()] == ["data.zip"]


@pytest.mark.parametrize("pack", [folder, zipped])
@pytest.mark.parametrize(("limit", "unit"), [("FILES", "files"), ("BYTES", "bytes"), ("PIXELS", "pixels")])
def test_limits(tmp_path, monkeypatch, pack, limit, unit):
    monkeypatch.setattr(limits, limit, 5)
    with pytest.raises(ShredderError, match=f"limit of 5 {unit}"):
        images.decode(read(pack(tmp_path / ("d.zip" if pack is zipped else "d"), pictures(6))).item(0), "first")


def test_existing_splits_are_kept():
    parts, public = np.array(["train"] * 200 + ["val"] * 30 + ["test"] * 40), np.arange(270) % 2
    found = split_indices(public, None, parts)
    assert (sorted(found["holdout"]), sorted(found["test"])) == (list(range(200, 230)), list(range(230, 270)))
    assert sorted(split_indices(public[:230], None, parts[:230])["test"]) == list(range(200, 230))


@pytest.mark.parametrize(
    "text",
    [
        "cat, dog",
        "cat\ndog\n",
        '["cat", "dog"]',
        '{"dog": 1, "cat": 0}',
        '{"1": "dog", "0": "cat"}',
        '{"n2": [1, "dog"], "n1": [0, "cat"]}',
    ],
)
def test_class_lists(text):
    assert [names[-1] for names in labels.parse_classes(text)] == ["cat", "dog"]
