"""Tables of labels and of text, however a spreadsheet saved them."""

import csv
import gzip
import io

import pytest
from hypothesis import given
from hypothesis import strategies as st
from samples import folder, label_rows, pictures, sheet, zipped

from shredder_core import ShredderError
from shredder_core.data.labels import choose_label_columns, label_column
from shredder_core.data.reading import read_data
from shredder_core.data.tables import read_table

HEADER = ["file", "label", "owner"]
ROWS = label_rows(8)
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
    raw = read_data(folder(tmp_path, files | {"labels.csv": content, "README.txt": "About, this, data"}))
    public, (private,) = choose_label_columns(raw, None, ["Owner"], {})
    assert public.cells == [row[1] for row in ROWS]
    assert private.cells == [row[2] for row in ROWS]
    assert [raw.load_input(row) for row in range(8)] == list(files.values())


@given(st.lists(st.text('ab ,;"\n\té', min_size=1).filter(str.strip), min_size=3, max_size=20), st.sampled_from(",;\t"))
def test_any_text_survives_a_table(texts, delimiter):
    writer = csv.writer(buffer := io.StringIO(), delimiter=delimiter, quoting=csv.QUOTE_ALL)
    writer.writerows([["label", "text"], *(["x", text] for text in texts)])
    table = read_table(buffer.getvalue().encode(), "t.csv")
    assert table.columns["text"] == [text.strip() for text in texts]


@pytest.mark.parametrize("delimiter", ",;\t|")
@pytest.mark.parametrize("preamble", ["", "sep={}\n", "My labels\nSpring 2024\n\n", "Labels, spring 2024\n"])
def test_the_delimiter_is_found_below_titles_and_among_other_punctuation(delimiter, preamble):
    texts = ["Well, it works, mostly", "it's the dog's 'toy'", 'He said "no"; then left', "one\ntwo | three", "1,5 kg"]
    buffer = io.StringIO()
    csv.writer(buffer, delimiter=delimiter).writerows([["label", "author", "text"], *(["x", "ann", t] for t in texts)])
    table = read_table((preamble.format(delimiter) + buffer.getvalue()).encode(), "t.csv")
    assert table.columns["text"] == texts


def test_rows_may_leave_out_their_last_cells():
    table = read_table(b"file;label;note\n0.png;a\n1.png;b;blurred\n2.png;a;dark\n3.png;b;cut\n", "t.csv")
    assert table.columns["note"] == ["", "blurred", "dark", "cut"]


def test_a_title_as_wide_as_the_table_and_labels_that_look_like_gaps(tmp_path):
    cells = ["+", "-", "1", "1,000"]
    (tmp_path / "t.csv").write_text(
        "Exported;2024-01-01\n" + sheet(["text", "label"], [["a b c", c] for c in cells], ";")
    )
    assert label_column(read_data(tmp_path / "t.csv"), "label").cells == cells


def test_a_table_cannot_name_a_file_outside_its_folder(tmp_path):
    folder(tmp_path, pictures(1, "secret.png"))
    table = sheet(HEADER, [*ROWS, ["../secret.png", "dark", "a"], [str(tmp_path / "secret.png"), "dark", "a"]])
    raw = read_data(folder(tmp_path / "data", pictures(8, "img/{index}.png") | {"labels.csv": table}) / "labels.csv")
    for row in (8, 9):
        with pytest.raises(FileNotFoundError):
            raw.load_input(row)


def test_one_table_for_each_split(tmp_path):
    files = {
        f"{part}.csv": sheet(["label", "text"], [["a", "one two three"]] * count)
        for part, count in (("train", 3), ("test", 2))
    }
    assert read_data(zipped(tmp_path / "data.zip", files)).parts == ["test"] * 2 + ["train"] * 3


def test_an_empty_split_column_leaves_the_parts_to_the_folders(tmp_path):
    table = sheet(["file", "label", "split"], [["train/0.png", "a", ""], ["test/0.png", "b", ""]])
    files = pictures(1, "train/0.png") | pictures(1, "test/0.png") | {"labels.csv": table}
    assert read_data(folder(tmp_path / "data", files)).parts == ["train", "test"]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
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
        read_data(folder(tmp_path, {name: content}) / name)
