"""Tables whose inputs are numbers or pixels."""

import numpy as np
import pytest
from samples import sheet

from shredder_core import ShredderError
from shredder_core.data.labels import choose_label_columns
from shredder_core.data.reading import read_data

PATIENTS = [[row, 20 + row, row / 4, row // 2 % 2, row % 2] for row in range(30)]
GREY = np.arange(16 * 16, dtype=np.uint8).reshape(16, 16, 1)
COLOUR = np.concatenate([GREY, GREY // 2, 255 - GREY], axis=2)


def read(tmp_path, header, rows, delimiter=",", **options):
    first, *others = [list(map(str, row)) for row in ([header, *rows] if header else rows)]
    (tmp_path / "t.csv").write_text(sheet(first, others, delimiter))
    return read_data(tmp_path / "t.csv", **options)


@pytest.mark.parametrize(
    ("last", "options", "inputs"),
    [
        ("label", {}, ("age", "dose", "sex")),
        ("Outcome", {}, ("age", "dose", "sex")),
        ("Outcome", {"private": ["SEX"]}, ("age", "dose")),
        ("Outcome", {"public": "sex"}, ("age", "dose", "Outcome")),
        ("label", {"input_column": "dose, a*"}, ("dose", "age")),
        ("label", {"input_column": "dose"}, ("dose",)),
    ],
)
def test_ids_and_labels_are_kept_out_of_the_inputs(tmp_path, last, options, inputs):
    raw = read(tmp_path, ["PatientId", "age", "dose", "sex", last], PATIENTS, **options)
    assert raw.kind == "values"
    assert raw.value_names == inputs
    assert ", ".join(inputs) in raw.notices[0]
    assert choose_label_columns(raw, options.get("public"), options.get("private", []), {}).public.name in (last, "sex")


def test_a_label_is_never_an_input(tmp_path):
    raw = read(tmp_path, ["id", "age", "dose", "sex", "label"], PATIENTS, input_column="age,sex")
    with pytest.raises(ShredderError, match="sex is one of the inputs"):
        choose_label_columns(raw, None, ["sex"], {})


def test_y_between_x_and_z_is_an_input(tmp_path):
    raw = read(
        tmp_path, ["x", "y", "z", "activity"], [[0.5, row / 2, 1, ("walk", "sit")[row % 2]] for row in range(30)]
    )
    assert raw.load_input(3).tolist() == [0.5, 1.5, 1]
    assert choose_label_columns(raw, None, [], {}).public.name == "activity"


def test_a_row_that_lacks_a_number_is_skipped(tmp_path):
    rows = [*PATIENTS, [30, "", 1, 0, 7], [31, 5, "high", 0, 7], [32, 5, "inf", 0, 7]]
    raw = read(tmp_path, ["id", "age", "dose", "sex", "label"], rows)
    assert raw.skipped[:2] == ["line 32 of t.csv (no number in age)", "line 33 of t.csv ('high' in dose is no number)"]
    assert set(raw.columns["label"]) == {"0", "1"}


@pytest.mark.parametrize(
    "cells",
    [
        ["1234,5", "-0,25"],
        ["1.234,5", "−0,25"],
        ["1,234.5", "-.25"],
        ["1.2345e3", "-0.25"],
        ["$1,234.50", "(0.25)"],
        ["１２３４．５", "0.25-"],
    ],
)
def test_numbers_however_they_are_written(tmp_path, cells):
    assert read(tmp_path, ["a", "b", "label"], [[*cells, "x"]] * 3, ";").load_input(0).tolist() == [1234.5, -0.25]


def test_an_ambiguous_comma_is_refused(tmp_path):
    with pytest.raises(ShredderError, match="'1,234', in the column a, marks decimals or thousands"):
        read(tmp_path, ["a", "b", "label"], [["1,234", 2, "x"]] * 3, ";")


@pytest.mark.parametrize(
    ("picture", "numbers"),
    [(GREY, GREY.ravel()), (COLOUR, COLOUR.ravel()), (COLOUR, np.moveaxis(COLOUR, 2, 0).ravel())],
)
@pytest.mark.parametrize("form", ["named", "no header", "spaces", "brackets"])
def test_pixels_become_pictures(tmp_path, picture, numbers, form):
    header, cells = {
        "named": (["label", *(f"pixel{index}" for index in range(numbers.size))], numbers),
        "no header": (None, numbers),
        "spaces": (["emotion", "pixels"], [" ".join(map(str, numbers))]),
        "brackets": (["emotion", "pixels"], [f'"{numbers.tolist()}"']),
    }[form]
    raw = read(tmp_path, header, [[row % 2, *cells] for row in range(10)])
    assert np.array_equal(raw.load_input(9), picture)
    assert list(raw.columns.values()) == [["0", "1"] * 5]


def test_a_square_count_of_measurements_is_no_picture(tmp_path):
    header = ["label", *(f"f{index}" for index in range(256))]
    assert read(tmp_path, header, [[row, *(GREY.ravel() / 256)] for row in range(2)]).kind == "values"


def test_lists_of_many_lengths_are_refused(tmp_path):
    with pytest.raises(ShredderError, match="not lists of numbers of one length"):
        read(tmp_path, ["label", "tokens"], [[row % 2, "7 " * (3 + row)] for row in range(10)])
