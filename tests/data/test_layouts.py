"""The layouts of competitions and published data sets, and the parts and labels that they give."""

from collections import Counter

import pytest
from samples import folder, pictures, sheet

from shredder_core import ShredderError
from shredder_core.data.labels import choose_label_columns
from shredder_core.data.reading import read_data

SHADES = ["dark", "light"]
REVIEWS = [[f"review number {row}", str(row % 2)] for row in range(20)]


def labelled_parts(raw):
    """Count the rows that have a public label, by their part."""
    cells = choose_label_columns(raw, None, [], {}).public.cells
    return Counter(part for part, cell in zip(raw.parts or ["train"] * len(cells), cells, strict=True) if cell)


@pytest.mark.parametrize(
    ("train", "test"),
    [
        ("digits_train/{shade}", "digits_test/{shade}"),
        ("TrainImages/{shade}", "TestImages/{shade}"),
        ("train2017/{shade}", "test2017/{shade}"),
        ("seg_train/seg_train/{shade}", "seg_test/seg_test/{shade}"),
        ("train/images/{shade}", "test/images/{shade}"),
        ("{shade}/train", "{shade}/test"),
    ],
)
def test_part_folders_by_any_name(tmp_path, train, test):
    raw = read_data(folder(tmp_path, pictures(4, train + "/{index}.png") | pictures(2, test + "/{index}.png")))
    assert raw.class_orders["class"] == SHADES
    assert labelled_parts(raw) == {"train": 4, "test": 2}


@pytest.mark.parametrize("classes", [["freight_train", "test_tube"], ["car", "train"]])
def test_classes_may_sound_like_parts(tmp_path, classes):
    files = pictures(2, classes[0] + "/{index}.png") | pictures(2, classes[1] + "/{index}.png")
    assert read_data(folder(tmp_path, files)).class_orders["class"] == classes


def test_parts_alone_are_no_classes(tmp_path):
    with pytest.raises(ShredderError, match="have no labels"):
        read_data(folder(tmp_path, pictures(2, "train/{index}.png") | pictures(2, "test/{index}.png")))


def test_tiny_imagenet(tmp_path):
    files = pictures(10, "train/{shade}/images/{index}.png") | pictures(2, "val/images/val_{index}.png")
    files |= pictures(2, "test/images/test_{index}.png") | {
        "wnids.txt": "dark\nlight\n",
        "words.txt": "dark\tx\nlight\ty\n",
    }
    files |= {"val/val_annotations.txt": "val_0.png\tdark\t0\t9\nval_1.png\tlight\t0\t9\n"}
    files |= {f"train/{shade}/{shade}_boxes.txt": f"{index}.png\t0\t9\n" for index, shade in enumerate(SHADES)}
    raw = read_data(folder(tmp_path, files))
    assert raw.columns["class"][-2:] == SHADES
    assert labelled_parts(raw) == {"train": 10, "val": 2}
    assert "The test part has no classes, so it was left out: 2 pictures." in raw.notices


def test_celeba_joins_its_lists_by_picture(tmp_path):
    files = pictures(12, "img/{index}.jpg") | {
        "Anno/list_attr_celeba.txt": "12\nSmiling Male\n" + "".join(f"{row}.jpg 1 -1\n" for row in range(12)),
        "Anno/identity_CelebA.txt": "".join(f"{row}.jpg {row // 6}\n" for row in reversed(range(12))),
        "Eval/list_eval_partition.txt": "".join(f"{row}.jpg {max(0, row - 9)}\n" for row in range(12)),
    }
    raw = read_data(folder(tmp_path, files))
    assert raw.columns == {"Smiling": ["1"] * 12, "Male": ["-1"] * 12, "identity": ["0"] * 6 + ["1"] * 6}
    assert raw.parts == ["train"] * 10 + ["val", "test"]


@pytest.mark.parametrize("test_table", [{}, {"test.csv": "id\n0\n1\n"}, {"test.csv": "id,width\n0,12\n1,12\n"}])
def test_a_competition_gives_only_its_training_rows(tmp_path, test_table):
    train = pictures(10, "train_images/{index}.png")
    files = train | dict.fromkeys(["test_images/0.png", "test_images/1.png"], b"") | test_table
    files |= {"train.csv": sheet(["id", "label"], [[str(row), SHADES[row % 2]] for row in range(10)])}
    raw = read_data(folder(tmp_path, files | {"sample_submission.csv": "id,label\n0,dark\n1,dark\n"}))
    assert labelled_parts(raw) == {"train": 10}
    assert raw.load_input(len(raw.row_names) - 10) == train["train_images/0.png"]


def test_names_of_files_may_hold_the_classes(tmp_path):
    files = pictures(10, "train/{shade}.{index}.jpg") | pictures(2, "test1/{index}.jpg")
    assert read_data(folder(tmp_path, files)).columns["class"] == ["dark"] * 5 + ["light"] * 5


def test_a_file_that_may_hold_labels_is_never_passed_over_in_silence(tmp_path):
    raw = read_data(folder(tmp_path, pictures(4) | {"labels.xlsx": b"PK"}))
    assert raw.notices == ["Not read as data or labels: labels.xlsx."]


@pytest.mark.parametrize(
    ("header", "first", "second"),
    [
        (["row", "image"], "{row}", "{picture}"),
        (["mask", "photo"], "{row}.png", "{picture}.png"),
        (["n", "f"], "{row}", "{picture}.png"),
    ],
)
def test_the_column_of_pictures_is_not_the_first_that_names_files(tmp_path, header, first, second):
    files = pictures(10, "{index}.png")
    rows = [[first.format(row=row), second.format(picture=9 - row), "a"] for row in range(10)]
    rows[5][1] = ""
    raw = read_data(folder(tmp_path, files | {"t.csv": sheet([*header, "label"], rows)}))
    assert raw.load_input(0) == files["9.png"]
    assert f"The pictures are those in {header[1]}, though {header[0]} names some too" in raw.notices[0]


@pytest.mark.parametrize(
    ("column", "cells", "parts"),
    [
        ("partition", "0012", ["train", "train", "val", "test"]),
        ("Split", "1123", ["train", "train", "val", "test"]),
        ("split", "1110", ["train", "train", "train", "test"]),
        ("is_train", "1000", ["train", "test", "test", "test"]),
        ("is_valid", ["False"] * 3 + ["True"], ["train", "train", "train", "val"]),
        ("fold", "0123", None),
    ],
)
def test_numbers_and_flags_give_the_parts_with_a_notice(tmp_path, column, cells, parts):
    rows = [[*review, cell] for review, cell in zip(REVIEWS, cells, strict=False)]
    raw = read_data(folder(tmp_path, {"t.csv": sheet(["text", "label", column], rows)}))
    assert raw.parts == parts
    assert column in raw.notices[0]


def test_numbers_that_fit_no_usual_splits_are_refused(tmp_path):
    rows = [[*review, str(row % 5)] for row, review in enumerate(REVIEWS)]
    with pytest.raises(ShredderError, match="which splits the numbers in split mean"):
        read_data(folder(tmp_path, {"t.csv": sheet(["text", "label", "split"], rows)}))


@pytest.mark.parametrize("stand_in", ["-1", "?", "0", ""])
def test_test_rows_with_one_stand_in_for_a_label_have_none(tmp_path, stand_in):
    files = {f"{part}.csv": sheet(["text", "label"], REVIEWS) for part in ("train", "dev")}
    files["test.csv"] = sheet(["text", "label"], [[text, stand_in] for text, _ in REVIEWS])
    assert labelled_parts(read_data(folder(tmp_path, files))) == {"train": 20, "val": 20}


def test_minus_one_is_a_class_where_the_train_part_has_it(tmp_path):
    table = sheet(["text", "label"], [[text, label.replace("0", "-1")] for text, label in REVIEWS])
    assert labelled_parts(read_data(folder(tmp_path, {"train.csv": table, "test.csv": table}))).total() == 40


@pytest.mark.parametrize("name", ["sample_submission.csv", "test.csv"])
def test_a_table_of_stand_ins_beside_class_folders_labels_nothing(tmp_path, name):
    files = pictures(4, "train/{shade}/{index}.png") | pictures(2, "test/t{index}.png")
    raw = read_data(folder(tmp_path, files | {name: "file,species\nt0.png,dark\nt1.png,dark\n"}))
    assert labelled_parts(raw) == {"train": 4}


def test_a_note_on_a_few_pictures_leaves_the_labels_to_the_folders(tmp_path):
    raw = read_data(folder(tmp_path, pictures(10) | {"mistakes.txt": "0.png 0.9\n3.png 0.8\n"}))
    assert raw.columns == {"class": ["dark"] * 5 + ["light"] * 5}


def test_the_steps_of_a_training_log_name_no_pictures(tmp_path):
    log = "".join(f'{{"step": {step}, "epoch": {step // 5}}}\n' for step in range(10))
    assert list(read_data(folder(tmp_path, pictures(10) | {"log.jsonl": log})).columns) == ["class"]
