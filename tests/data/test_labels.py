"""Merging the spellings of a class, and parsing lists of classes."""

import pytest
from samples import folder, pictures, sheet

from shredder_core import ShredderError
from shredder_core.data.class_lists import parse_class_list
from shredder_core.data.labels import choose_label_columns, label_column
from shredder_core.data.reading import read_data


def test_folders_that_differ_in_case_between_splits_are_one_class(tmp_path):
    files = pictures(4, "train/{shade}/{index}.png") | {
        name.upper(): png for name, png in pictures(2, "test/{shade}/{index}.png").items()
    }
    public, (private,) = choose_label_columns(read_data(folder(tmp_path, files)), None, [], {"dim": ["dark"]})
    assert private.classes == ["dark", "light"]
    assert public.cells.count("dim") == 3


def test_one_class_however_it_is_spelled(tmp_path):
    spellings = ["3", "3.0", "03", "3.000000e+00", "Cat", "cat.", "Cat", "#N/A", "a", "A"]
    (tmp_path / "t.csv").write_text(sheet(["label", "text"], [[label, "one two three"] for label in spellings]))
    assert label_column(read_data(tmp_path / "t.csv"), "label").cells == ["3"] * 4 + ["Cat"] * 3 + ["", "a", "A"]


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
def test_a_class_list_however_it_is_written(text):
    assert [names[-1] for names in parse_class_list(text)] == ["cat", "dog"]


@pytest.mark.parametrize("text", ['["cat", ', '{"cat": "dog"}', '{"cat": 0, "dog": 2}'])
def test_json_that_does_not_number_the_outputs_is_refused(text):
    with pytest.raises(ShredderError, match="JSON classes must be"):
        parse_class_list(text)
