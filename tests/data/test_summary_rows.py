"""Rows of totals are left out wherever their title is, and classes with such names are kept."""

import numpy as np
import pytest
from samples import sheet

from shredder_core.data.reading import read_data

NUMBERS = np.random.default_rng(0).normal(size=(60, 5)).round(3)
SUMS = NUMBERS.sum(0).round(3).tolist()
MEANS = NUMBERS.mean(0).round(3).tolist()


def labelled(*classes):
    return [[*numbers, classes[row % len(classes)]] for row, numbers in enumerate(NUMBERS.tolist())]


def read(tmp_path, rows):
    (tmp_path / "t.csv").write_text(sheet([*"abcde", "label"], [list(map(str, row)) for row in rows]))
    return read_data(tmp_path / "t.csv")


@pytest.mark.parametrize(
    "last",
    [
        [[*SUMS, "Total"]],
        [[*SUMS, "Grand Total"]],
        [[*SUMS, "All"]],
        [[*MEANS, "Average"]],
        [[*SUMS, "Sum"], [1.5e-17, "#DIV/0!", *MEANS[2:], "Mean"]],
    ],
)
def test_totals_are_skipped_when_the_label_is_the_last_column(tmp_path, last):
    raw = read(tmp_path, labelled("cat", "dog") + last)
    assert raw.columns["label"] == ["cat", "dog"] * 30
    assert raw.skipped == [f"line {62 + row} of t.csv (a row of totals)" for row in range(len(last))]


@pytest.mark.parametrize(("name", "figures"), [("Total", SUMS), ("Subtotal", None), ("Average", MEANS)])
def test_a_class_with_the_name_of_a_summary_keeps_its_rows(tmp_path, name, figures):
    rows = labelled("other", "tax", "item", name)
    assert read(tmp_path, rows).skipped == []
    if figures:
        assert read(tmp_path, [*rows, [*figures, name]]).skipped == ["line 62 of t.csv (a row of totals)"]


def test_subtotals_among_the_classes_are_skipped(tmp_path):
    rows = labelled("cat", "dog")
    first, second = ([*half.sum(0).round(3).tolist(), "Subtotal"] for half in np.split(NUMBERS, 2))
    raw = read(tmp_path, [*rows[:30], first, *rows[30:], second, [*SUMS, "Total"]])
    assert raw.columns["label"] == ["cat", "dog"] * 30
