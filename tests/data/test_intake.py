"""What users offer at inference time."""

import numpy as np
import pytest
import torch
from PIL import Image
from samples import encoded, folder, photograph

from shredder_core import ShredderError
from shredder_core.data import mnist
from shredder_core.data.intake import InputReader
from shredder_core.scenarios.registry import find_scenario
from shredder_core.scenarios.storage import load_workload
from shredder_core.spec.input_format import InputFormat
from shredder_core.system.paths import ASSETS

DIGITS = InputReader(InputFormat(kind="picture", shape=(1, 32, 32), handwritten_digit=True))
COLOUR = InputReader(InputFormat(kind="picture", shape=(3, 8, 8)))
TEXT = InputReader(InputFormat(kind="text", shape=(200,), dtype="int32", words=3), ["…", "sea", "sky"])
VALUES = InputReader(InputFormat(kind="values", shape=(3,), range=(-2, 2)))


@pytest.fixture(scope="module")
def originals():
    with np.load(ASSETS / "mnist" / "mnist.npz") as archive:
        return archive["x_test"], archive["y_test"]


def test_an_mnist_picture_arrives_as_it_did_in_the_run(originals):
    original = originals[0][np.random.default_rng(0).permutation(10_000)[0]]
    expected = mnist.digits().test.inputs[0] / np.float32(255)
    for item in (original, encoded(Image.fromarray(original)), Image.fromarray(original).convert("RGB"), expected):
        assert np.array_equal(DIGITS.one(item), expected)


@pytest.mark.parametrize("chalk", [False, True])
def test_photographs_of_handwriting_are_read(originals, chalk):
    rows = [DIGITS.one(photograph(digit, seed, chalk=chalk)) for seed, digit in enumerate(originals[0][:25])]
    answers = load_workload(find_scenario("lenet-mnist-digits")).network.whole(torch.tensor(np.stack(rows))).argmax(1)
    assert (answers.numpy() == originals[1][:25]).mean() >= 0.92


def test_batches_folders_and_texts_are_named_row_by_row(tmp_path):
    grey = encoded(Image.new("L", (5, 9), 51))
    folder(tmp_path, {"b/2.PNG": grey, "a.png": grey, ".hidden/x.png": b"", "Thumbs.db": b"", "t.txt": "\ufeffSKY sea"})
    np.save(tmp_path / "z.npy", np.full((2, 8, 8, 3), 51, np.uint8))
    names, rows = zip(*COLOUR(tmp_path), strict=True)
    assert [name.removeprefix(f"{tmp_path}/") for name in names] == ["a.png", "b/2.PNG", "z.npy[0]", "z.npy[1]"]
    assert np.stack(rows) == pytest.approx(np.full((4, 3, 8, 8), 0.2))
    assert TEXT.one(str(tmp_path / "t.txt"))[:2].tolist() == TEXT.one("Sky, or sea? " * 99)[:2].tolist() == [2, 1]
    assert VALUES.one("[1, -2.5; 3]").tolist() == VALUES.one(torch.tensor([1, -2.5, 3])).tolist() == [1, -2.5, 3]


def test_arrays_arrive_as_adding_them_stored_them():
    assert VALUES.one(np.array([1, 2, 200], np.uint8)).tolist() == [1, 2, 200]
    normalised = InputReader(InputFormat(kind="picture", shape=(3, 8, 8), range=(-2, 2)))
    for shape in ((3, 8, 8), (5, 3, 8, 8), (5, 4, 4, 3), (4, 4)):
        assert {(row.shape, row.min(), row.max()) for _, row in normalised(np.full(shape, -1.5))} == {
            ((3, 8, 8), -1.5, -1.5)
        }


def test_other_spellings_mean_the_same():
    assert VALUES.one('"1.5","−2","３"').tolist() == [1.5, -2, 3]
    assert InputReader(InputFormat(kind="text", shape=(200,), words=2), ["…", "caf\u00e9"]).one("Cafe\u0301")[0] == 1


def test_typed_text_is_never_a_path(tmp_path):
    (tmp_path / "note.txt").write_text("sky")
    assert not TEXT.typed(str(tmp_path / "note.txt")).any()


@pytest.mark.parametrize(
    ("intake", "item", "message"),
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
def test_what_cannot_be_used_is_refused_with_its_cause(intake, item, message):
    with pytest.raises(ShredderError, match=message):
        intake.one(item)
