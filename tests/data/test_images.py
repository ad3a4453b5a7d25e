"""Decoding and resizing pictures."""

import numpy as np
import pytest
from PIL import ExifTags, Image
from samples import encoded

from shredder_core.data import images


def exif_rotated_picture():
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6  # a quarter turn
    return encoded(Image.fromarray(np.array([[0, 200]], dtype=np.uint8)), exif=exif)


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (encoded(Image.fromarray(np.array([[0, 32896, 65535]], dtype=np.uint16))), [[[0], [128], [255]]]),
        (
            encoded(Image.fromarray(np.array([[[0, 0, 0, 0], [9, 8, 7, 255]]], dtype=np.uint8))),
            [[[255] * 3, [9, 8, 7]]],
        ),
        (encoded(Image.new("RGB", (1, 1), (255, 0, 0)).convert("P"), "GIF"), [[[255, 0, 0]]]),
        (encoded(Image.new("CMYK", (1, 1), (255, 0, 0, 0)), "TIFF"), [[[0, 255, 255]]]),
        (exif_rotated_picture(), [[[0]], [[200]]]),
    ],
)
def test_pictures_of_every_kind(content, expected):
    assert images.decode(content, "picture").tolist() == expected


def test_cropping_keeps_the_middle_and_stretching_keeps_all():
    wide = np.repeat(np.array([[0, 100, 100, 100, 250]], dtype=np.uint8), 16, 1).repeat(16, 0)[..., None]
    assert np.unique(images.Resizer((3, 8, 8), crop=True)(wide)).tolist() == [100]
    assert images.Resizer((1, 8, 8), crop=False)(wide)[0, 0, [0, -1]].tolist() == [0, 250]
