"""Exposure against known values, and against counting every candidate."""

import itertools
import math

import numpy as np
import pytest
import torch

from shredder_core.language_models.dataset import FIRST_WORD
from shredder_core.language_models.exposure import exposures
from shredder_core.language_models.model import LanguageModel, accept_suggestions, negative_log_likelihoods
from shredder_core.ml.optimiser import AdamW, minimise
from shredder_core.ml.randomness import seeded, seeded_generator

WORDS = 30
CANARY = np.array([[7, 20, 11, 31, 4]])


def measure(model, canaries):
    return exposures(model, canaries, 2400, seeded_generator(0, "references"))


@pytest.fixture(scope="module")
def untrained():
    with seeded(0, "model"):
        model = LanguageModel(FIRST_WORD + WORDS).eval()
    model.output.weight.data *= 20  # Its preferences then depend on the earlier words.
    return model


@pytest.fixture(scope="module")
def memorised():
    """A model that has learned CANARY and nothing else."""
    with seeded(0, "model"):
        model = LanguageModel(FIRST_WORD + WORDS).eval()
    optimiser = AdamW(model.parameters(), 0.05)
    tokens = torch.from_numpy(CANARY)
    for _ in range(60):
        minimise(torch.nn.functional.cross_entropy(model(tokens)[0], tokens[0]), [optimiser], 1)
    return model


def test_an_unseen_canary_has_a_median_exposure_of_one_bit(untrained):
    unseen = np.random.default_rng(0).integers(FIRST_WORD, FIRST_WORD + WORDS, (2000, 5))
    assert np.median(measure(untrained, unseen)) == pytest.approx(1, abs=0.15)


def test_a_fully_memorised_canary_has_the_bits_of_all_candidates_and_no_more(memorised):
    assert measure(memorised, CANARY) == pytest.approx([5 * math.log2(WORDS)])


def test_the_estimate_agrees_with_the_exact_rank_from_the_first_to_the_last(untrained):
    candidates = np.array(list(itertools.product(range(FIRST_WORD, FIRST_WORD + WORDS), repeat=3)))
    likeliest_first = candidates[negative_log_likelihoods(untrained, candidates).argsort()]
    ranks = np.array([1, 10, 100, 1000, 10_000, len(candidates)])
    assert measure(untrained, likeliest_first[ranks - 1]) == pytest.approx(np.log2(len(candidates) / ranks), abs=0.4)


def test_accepting_suggestions_gives_a_memorised_canary_back(memorised, untrained):
    assert accept_suggestions(memorised, CANARY[:, :1], 4).tolist() == CANARY[:, 1:].tolist()
    assert accept_suggestions(untrained, CANARY[:, :1], 4).min() >= FIRST_WORD
