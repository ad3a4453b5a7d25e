"""Columns of which each row marks one are read as classes."""

import numpy as np
import pytest
from samples import sheet

from shredder_core import ShredderError
from shredder_core.scenarios.importing.draft import Draft
from shredder_core.scenarios.importing.inputs import read_recipe_data
from shredder_core.scenarios.recipes import make_recipe

MARKS = [["1.0", "0.0", "0.0"], ["0.0", "1.0", "0.0"], ["0.0", "0.0", "1.0"]] * 10


def draft_of(data, **options):
    recipe = make_recipe("mine", data=data, **options)
    return Draft(recipe, read_recipe_data(recipe))


def moles(tmp_path, marks=MARKS, **options):
    rows = [[f"{row}.5", f"{row}.25", *cells] for row, cells in enumerate(marks)]
    (tmp_path / "t.csv").write_text(sheet(["width", "height", "MEL", "NV", "BCC"], rows))
    return draft_of(tmp_path / "t.csv", public="MEL,NV,BCC", **options)


def test_one_hot_columns_are_classes_in_the_order_given(home, tmp_path):
    draft = moles(tmp_path, [*MARKS, ["", "1", ""], ["", "", ""]], task="classes")
    assert draft.question.task == "classes"
    assert draft.question.public.label.classes == ("MEL", "NV", "BCC")
    assert draft.question.public.indices.tolist() == [0, 1, 2] * 10 + [1, -1]
    assert draft.raw.value_names == ("width", "height")


def test_one_hot_columns_can_be_grouped(home, tmp_path):
    question = moles(tmp_path, groups={"malign": ["MEL", "BCC"]}).question
    assert question.public.indices.tolist() == [1, 0, 1] * 10
    assert question.private_columns[0].cells == ["MEL", "NV", "BCC"] * 10


@pytest.mark.parametrize(
    ("last", "cause"), [("101", "has a 1 in each of MEL, BCC"), ("000", "has none"), ("120", "is 2")]
)
def test_a_row_that_is_not_one_hot_is_named(home, tmp_path, last, cause):
    with pytest.raises(ShredderError, match=f"line 32 of t.csv {cause}"):
        moles(tmp_path, [*MARKS, list(last)], task="classes")


def test_a_row_of_an_array_that_is_not_one_hot_is_named(home, tmp_path):
    np.savez(tmp_path / "t.npz", x=np.eye(31, 4), y=np.array([*MARKS, [0, 0, 0]], float))
    with pytest.raises(ShredderError, match="row 30 has none"):
        draft_of(tmp_path / "t.npz", task="classes")


def test_a_one_hot_column_cannot_be_private_too(home, tmp_path):
    with pytest.raises(ShredderError, match="NV cannot be both"):
        moles(tmp_path, task="classes", private="NV")


@pytest.mark.parametrize(("last", "is_told"), [("100", True), ("110", False)])
def test_several_labels_that_are_one_hot_get_a_notice(home, tmp_path, last, is_told):
    question = moles(tmp_path, [*MARKS, list(last)]).question
    assert question.task == "multi-label"
    assert ("--task classes" in " ".join(question.notices)) == is_told
