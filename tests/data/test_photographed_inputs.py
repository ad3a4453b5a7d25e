"""Photographs of a digit or an article, as the networks that know only MNIST's look get them."""

import numpy as np
import pytest
import torch
from photographs import SCENES, article_photo, digit_photo
from PIL import Image

from shredder_core import ShredderError
from shredder_core.data import fashion, mnist
from shredder_core.data.input_reader import InputReader
from shredder_core.scenarios.registry import find_scenario
from shredder_core.scenarios.storage import load_workload

DIGITS_PER_SCENE = 3


class Reading:
    """A scenario's reader, network and original test pictures."""

    def __init__(self, name, archive):
        self.workload = load_workload(find_scenario(name))
        self.reader = InputReader(self.workload.input_format)
        with np.load(archive) as arrays:
            self.pictures, self.labels = arrays["x_test"], arrays["y_test"]

    def answer(self, picture):
        return self.workload.network.whole(torch.tensor(self.reader.one(picture))[None]).argmax().item()


@pytest.fixture(scope="module")
def digits():
    return Reading("lenet-mnist-digits", mnist.ARCHIVE)


@pytest.fixture(scope="module")
def articles():
    return Reading("lenet-fashion", fashion.ARCHIVE)


@pytest.mark.parametrize("scene", SCENES)
def test_a_digit_is_read_wherever_its_paper_lies(digits, scene):
    rows = DIGITS_PER_SCENE * SCENES.index(scene) + np.arange(DIGITS_PER_SCENE)
    answers = [digits.answer(digit_photo(digits.pictures[row], scene, row)) for row in rows]
    assert answers == digits.labels[rows].tolist()


def test_a_digit_that_was_drawn_on_a_screen_is_read_in_either_colour(digits):
    for picture in (digits.pictures[1], 255 - digits.pictures[1]):
        assert digits.answer(Image.fromarray(picture).resize((280, 280))) == 2


@pytest.mark.parametrize("scene", ["dark desk", "wood", "black card"])
def test_a_blank_sheet_is_not_taken_for_a_digit(digits, scene):
    with pytest.raises(ShredderError, match="No digit stands out"):
        digits.answer(digit_photo(np.zeros((28, 28), np.uint8), scene, 1))


def test_a_picture_of_fashion_mnist_arrives_as_it_did_in_the_run(articles):
    for picture, expected in zip(articles.pictures[:50], articles.workload.splits.test.inputs, strict=False):
        assert np.array_equal(articles.reader.one(picture), expected / np.float32(255))


def test_a_photographed_article_becomes_light_on_black(articles):
    for row in range(8):
        photo = article_photo(articles.pictures[row], row)
        original = articles.workload.splits.test.inputs[row]
        assert np.corrcoef(articles.reader.one(photo).ravel(), original.ravel())[0, 1] > 0.8
        assert articles.answer(photo) == articles.workload.splits.test.public[row]


def test_a_bare_background_is_not_taken_for_an_article(articles):
    with pytest.raises(ShredderError, match="No article stands out"):
        articles.answer(article_photo(np.zeros((28, 28), np.uint8), 0))
