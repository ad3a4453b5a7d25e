"""Which words the attack on texts looks for."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from tiny_workloads import tiny_cut, tiny_workload

from shredder_core.audit.words import MAX_TARGET_WORDS, WordInversion
from shredder_core.scenarios.prepared_cut import PreparedCut

COMMON_TOKENS = np.arange(4000, 4010)


@pytest.fixture
def unsorted():
    """A vocabulary of 5,000 words, of which the texts use ten near its end."""
    workload = tiny_workload("text")
    attack = workload.splits.attack
    texts = np.random.default_rng(0).choice(COMMON_TOKENS, attack.inputs.shape)
    splits = replace(workload.splits, attack=replace(attack, inputs=texts))
    workload = replace(workload, splits=splits, vocabulary=[f"w{token}" for token in range(5000)])
    return PreparedCut(workload, tiny_cut("text"), torch.device("cpu"))


def test_the_commonest_words_are_targets_wherever_the_vocabulary_has_them(unsorted):
    inversion = WordInversion(unsorted)
    text = torch.tensor([[4003, 0, 4007]])
    bag = inversion.target_of(text)
    assert bag.shape == (1, MAX_TARGET_WORDS)
    assert sorted(inversion.likeliest_words(bag, text)[0].split()[:2]) == ["*w4003", "*w4007"]


def test_the_guesses_that_are_shown_are_those_that_are_scored(unsorted):
    inversion = WordInversion(unsorted)
    text = torch.tensor([[4001, 4002, 4003, 4003]])
    scores = sum(
        weight * inversion.target_of(torch.tensor([[token]]))
        for token, weight in {4002: 4, 4009: 3, 4001: 2, 4003: 1}.items()
    )
    assert inversion.likeliest_words(scores, text) == ["*w4002 w4009 *w4001"]
    assert inversion.validation_score(scores, inversion.target_of(text)).item() == pytest.approx(2 / 3)


def test_release_1s_decoders_keep_the_vocabularys_order(unsorted):
    bag = WordInversion(unsorted, in_vocabulary_order=True).target_of(torch.tensor([[0, 1, 5, 4003]]))
    assert bag[0].nonzero().flatten().tolist() == [0, 4]
