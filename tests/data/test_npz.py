"""Reading .npz files."""

import io

import numpy as np
import pytest
from samples import folder

from shredder_core import ShredderError
from shredder_core.data.reading import read_data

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
    raw = read_data(tmp_path / "data.npz")
    last = raw.load_input(3) / (255 if raw.load_input(3).dtype == np.uint8 else 1)
    assert raw.kind == "picture"
    assert raw.columns["class"] == ["0", "1", "1", "0"]
    assert last == pytest.approx(GREY[3, ..., None] / 255)


def test_a_split_array_gives_the_parts(tmp_path):
    np.savez(tmp_path / "a.npz", x=GREY, y=[0, 1, 0, 1], split=["train", "train", "test", "val"])
    assert read_data(tmp_path / "a.npz").parts == ["train", "train", "test", "val"]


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
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_that_cannot_be_used_says_why(tmp_path, name, content, message):
    with pytest.raises(ShredderError, match=message):
        read_data(folder(tmp_path, {name: content}) / name)
