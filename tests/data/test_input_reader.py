"""Preparing the pictures, texts and numbers that users offer at inference time."""

import numpy as np
import pytest
import torch
from PIL import Image
from samples import encoded, folder, photograph

from shredder_core import ShredderError
from shredder_core.data import mnist
from shredder_core.data.input_reader import InputReader
from shredder_core.scenarios.registry import find_scenario
from shredder_core.scenarios.storage import load_workload
from shredder_core.spec.input_format import InputFormat
from shredder_core.system.paths import ASSETS

DIGITS = InputReader(InputFormat(kind="picture", shape=(1, 32, 32), handwritten_digit=True))
COLOUR = InputReader(InputFormat(kind="picture", shape=(3, 8, 8)))
TEXT = InputReader(InputFormat(kind="text", shape=(200,), dtype="int32", words=3), ["…", "sea", "sky"])
VALUES = InputReader(InputFormat(kind="values", shape=(3,), range=(-2, 2)))


@pytest.fixture(scope="module")
def mnist_test():
    with np.load(ASSETS / "mnist" / "mnist.npz") as archive:
        return {"pictures": archive["x_test"], "digits": archive["y_test"]}


def test_an_mnist_picture_arrives_as_it_did_in_the_run(mnist_test):
    original = mnist_test["pictures"][np.random.default_rng(0).permutation(10_000)[0]]
    expected = mnist.digits().test.inputs[0] / np.float32(255)
    for item in (original, encoded(Image.fromarray(original)), Image.fromarray(original).convert("RGB"), expected):
        assert np.array_equal(DIGITS.one(item), expected)


@pytest.mark.parametrize("chalk", [False, True])
def test_photographs_of_handwriting_are_read(mnist_test, chalk):
    rows = [DIGITS.one(photograph(digit, seed, chalk=chalk)) for seed, digit in enumerate(mnist_test["pictures"][:25])]
    answers = load_workload(find_scenario("lenet-mnist-digits")).network.whole(torch.tensor(np.stack(rows))).argmax(1)
    assert (answers.numpy() == mnist_test["digits"][:25]).mean() >= 0.92


def test_a_folder_gives_its_pictures_and_arrays_row_by_row(tmp_path):
    grey = encoded(Image.new("L", (5, 9), 51))
    folder(tmp_path, {"b/2.PNG": grey, "a.png": grey, ".hidden/x.png": b"", "Thumbs.db": b"", "t.txt": "no picture"})
    np.save(tmp_path / "z.npy", np.full((2, 8, 8, 3), 51, np.uint8))
    names, rows = zip(*COLOUR(tmp_path), strict=True)
    assert [name.removeprefix(f"{tmp_path}/") for name in names] == ["a.png", "b/2.PNG", "z.npy[0]", "z.npy[1]"]
    assert np.stack(rows) == pytest.approx(np.full((4, 3, 8, 8), 0.2))


def test_text_may_be_a_file_or_a_string_too_long_to_be_a_path(tmp_path):
    (tmp_path / "t.txt").write_bytes("SKY sea".encode("utf-8-sig"))
    assert TEXT.one(str(tmp_path / "t.txt"))[:2].tolist() == [2, 1]
    assert TEXT.one("Sky, or sea? " * 99)[:2].tolist() == [2, 1]


@pytest.mark.parametrize("item", ["[1, -2.5; 3]", '"1","−2.5","３"', torch.tensor([1, -2.5, 3])])
def test_numbers_however_they_are_written(item):
    assert VALUES.one(item).tolist() == [1, -2.5, 3]


def test_bytes_that_are_not_pictures_are_not_scaled():
    assert VALUES.one(np.array([1, 2, 200], np.uint8)).tolist() == [1, 2, 200]


@pytest.mark.parametrize("shape", [(3, 8, 8), (5, 3, 8, 8), (5, 4, 4, 3), (4, 4)])
def test_normalised_pictures_are_resized_and_keep_their_values(shape):
    reader = InputReader(InputFormat(kind="picture", shape=(3, 8, 8), range=(-2, 2)))
    rows = np.stack([row.values for row in reader(np.full(shape, -1.5))])
    assert rows.shape[1:] == (3, 8, 8)
    assert (rows == -1.5).all()


def test_an_accent_may_be_a_character_of_its_own():
    assert InputReader(InputFormat(kind="text", shape=(200,), words=2), ["…", "caf\u00e9"]).one("Cafe\u0301")[0] == 1


def test_typed_text_is_never_a_path(tmp_path):
    (tmp_path / "note.txt").write_text("sky")
    assert not TEXT.typed(str(tmp_path / "note.txt")).any()


@pytest.mark.parametrize(
    ("reader", "item", "message"),
    [
        (DIGITS, "absent.png", "no file 'absent.png'"),
        (DIGITS, b"GIF89a", "not a whole picture"),
        (DIGITS, Image.new("RGB", (300, 200), "white"), "No digit stands out"),
        (COLOUR, np.full((3, 8, 8), np.nan), "NaN"),
        (COLOUR, np.zeros(7), "has shape"),
        (COLOUR, None, "not a picture"),
        (COLOUR, "~nobody_at_all/a.png", "no file"),
        (COLOUR, [[1, 2], [3]], "one shape"),
        (TEXT, " ", "empty"),
        (TEXT, "absent.txt", "no file"),
        (TEXT, np.full(200, 7), "outside the vocabulary"),
        (VALUES, "1,2", r"shape \[2\], and the network takes \[3\]"),
        (VALUES, "1,nan,2", "NaN"),
        (VALUES, "one", "takes numbers"),
        (
            InputReader(InputFormat(kind="picture", shape=(1, 8, 8), range=(-1, 1))),
            Image.new("L", (8, 8)),
            "normalised already",
        ),
    ],
)
def test_what_cannot_be_used_is_refused_with_its_cause(reader, item, message):
    with pytest.raises(ShredderError, match=message):
        reader.one(item)
