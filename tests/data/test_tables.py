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
        ("a.csv", b'label,text\na,"An opening\nb,x y z\na,a pipe of 6"\nb,p q r\n', "quote opens on line 2"),
        ("a.csv", b"label,text,split\na,one two three,train\nb,x y z,later\n", "split on line 3 of a.csv is 'later'"),
        ("a.csv", PLAIN.encode(), "None of the pictures"),
        ("a.csv.gz", gzip.compress(PLAIN.encode())[:-12], "cut short"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_that_cannot_be_used_says_why(tmp_path, name, content, message):
    with pytest.raises(ShredderError, match=message):
        read_data(folder(tmp_path, {name: content}) / name)


@pytest.mark.parametrize(
    "texts",
    [
        ['"An opening', "x y z", 'six" taller', "p q r"],
        ['"An opening', "x y z", 'a pipe of 6"', "p q r"],
        ["x y z", '"An opening', "p q r", "s t u"],
        ["x y z", '"Yes" she said', "p q r", "s t u"],
    ],
)
@pytest.mark.parametrize("order", [1, -1])
def test_the_quotes_of_a_tsv_may_be_only_punctuation(texts, order):
    content = sheet(["label", "text"][::order], [["a", text][::order] for text in texts], "\t")
    assert read_table(content.encode(), "t.tsv").columns["text"] == texts


def test_a_tsv_may_quote_a_text_of_several_lines():
    table = read_table(b'text\tlabel\n"one\ntwo ""2"""\ta\nthree\tb\n', "t.tsv")
    assert table.columns["text"] == ['one\ntwo "2"', "three"]


@pytest.mark.parametrize(
    "rows",
    [
        [[str(row % 2 + 1), "it was very good"] for row in range(12)],
        [[("ham", "spam")[row % 2], f"call me at {row} today"] for row in range(12)],
        [[f"{row}.png", ("cat", "dog")[row % 2]] for row in range(12)],
        [[f"5.{row}", f"{row}.5", ("setosa", "virginica")[row % 2]] for row in range(12)],
        [["0", "0.5", "1"], *([str(row), "0.5", "1"] for row in range(11))],
        [["1.5", "", "1"], *([str(row), "0.5", "1"] for row in range(11))],
    ],
)
def test_a_table_without_a_header_keeps_every_row_and_says_so(rows):
    table = read_table(sheet(rows[0], rows[1:]).encode(), "t.csv")
    assert table.columns["column1"] == [row[0] for row in rows]
    assert "no header" in table.notices[0]


@pytest.mark.parametrize(
    ("header", "row"),
    [
        (["0", "1", "2"], ["0.5", "0.7", "1"]),
        (["", "0", "1"], ["7", "0.7", "1"]),
        (["2019", "2020", "sector"], ["0.5", "0.7", "farms"]),
        (["400", "402", "quality"], ["0.5", "0.7", "3"]),
        (["spam", "sms"], ["spam", "call me at noon"]),
    ],
)
def test_a_header_may_look_like_a_row(header, row):
    table = read_table(sheet(header, [row, [*row[:-1], row[-1] + "0"]] * 6).encode(), "t.csv")
    assert list(table.columns) == list(filter(None, header))


@pytest.mark.parametrize(
    ("content", "columns"),
    [
        (
            "2\nOld Tall \n1.jpg -1  1\n2.jpg  1 -1\n",
            {"file": ["1.jpg", "2.jpg"], "Old": ["-1", "1"], "Tall": ["1", "-1"]},
        ),
        ("2\nOld\n1.jpg -1\n2.jpg  1\n", {"file": ["1.jpg", "2.jpg"], "Old": ["-1", "1"]}),
        ("id  age\n1.jpg 3\n2.jpg 4\n", {"id": ["1.jpg", "2.jpg"], "age": ["3", "4"]}),
        ("my cat.jpg 0\ndog.jpg 1\n", {"column1": ["my cat.jpg", "dog.jpg"], "column2": ["0", "1"]}),
        ("  1.5e-01  2\n -2.5e-01  3\n", {"column1": ["1.5e-01", "-2.5e-01"], "column2": ["2", "3"]}),
    ],
)
def test_spaces_may_separate_the_cells(content, columns):
    assert read_table(content.encode(), "t.txt").columns == columns


def test_a_short_line_between_spaces_is_refused_since_its_gap_could_be_anywhere():
    with pytest.raises(ShredderError, match=r"Line 4 of t\.txt has 2 cells"):
        read_table(b"1.jpg 1 1\n2.jpg 1 0\n3.jpg 0 0\n4.jpg 1\n", "t.txt")


REVIEWS = [[f"review number {row} here", str(row % 2)] for row in range(30)]


@pytest.mark.parametrize(
    "last", [["Total", "15"], ["TOTAL:", "15"], ["", "15"], ["Average", "0.5"], ["Summe", "=SUM(B:B)"]]
)
def test_a_row_of_totals_is_no_class(tmp_path, last):
    (tmp_path / "t.csv").write_text(sheet(["text", "label"], [*REVIEWS, last]))
    raw = read_data(tmp_path / "t.csv")
    assert set(raw.columns["label"]) == {"0", "1"}
    assert raw.skipped == ["line 32 of t.csv (a row of totals)"]


def test_a_text_that_reads_like_a_summary_is_kept(tmp_path):
    (tmp_path / "t.csv").write_text(sheet(["text", "label"], [*REVIEWS, ["Average", "0"]]))
    assert read_data(tmp_path / "t.csv").load_input(30) == "Average"


def test_a_title_with_a_number_is_neither_the_header_nor_a_row():
    table = read_table(("Survey,2024\n" + sheet(["opinion", "stars"], REVIEWS)).encode(), "t.csv")
    assert table.columns["stars"] == ["0", "1"] * 15
