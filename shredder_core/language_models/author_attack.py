"""The attacker that guesses a passage's author from a trained model's hidden states.

It is trained anew on the finished model, so no discriminator that the model learned to fool ever grades it.
"""

import warnings
from typing import NamedTuple

import numpy as np
import torch
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier
from sklearn.preprocessing import StandardScaler

from shredder_core.language_models.dataset import PADDING, Dataset, Passages
from shredder_core.language_models.model import LanguageModel, last_states, token_batches

_MAX_TRAINING_PASSAGES = 10_000


class AuthorScores(NamedTuple):
    """Accuracies on the test split."""

    from_last_state: float
    from_all_states: float
    """That of an attacker who also has the mean of a passage's states."""
    floor: float
    """That of always naming the author with the most text."""


def attack_authors(model: LanguageModel, dataset: Dataset, seed: int) -> AuthorScores:
    """Train linear and nonlinear attackers, and score the one that is best on the validation split."""
    rows = np.random.default_rng(seed).permutation(len(dataset.train))[:_MAX_TRAINING_PASSAGES]
    splits = (Passages(dataset.train.tokens[rows], dataset.train.authors[rows]), dataset.validation, dataset.test)
    last, mean = zip(*(_features(model, split) for split in splits), strict=True)
    authors = [split.authors for split in splits]
    both = [np.hstack(pair) for pair in zip(last, mean, strict=True)]
    commonest_author = np.bincount(dataset.train.authors).argmax()
    return AuthorScores(
        _best_accuracy(list(last), authors, seed),
        _best_accuracy(both, authors, seed),
        float((dataset.test.authors == commonest_author).mean()),
    )


@torch.no_grad()
def _features(model: LanguageModel, passages: Passages) -> tuple[np.ndarray, np.ndarray]:
    """Return each passage's last state, and the mean of its states."""
    last, mean = [], []
    for tokens in token_batches(model, passages.tokens):
        states = model.states(tokens)
        is_token = (tokens != PADDING)[..., None]
        last.append(last_states(states, tokens).cpu())
        mean.append(((states * is_token).sum(1) / is_token.sum(1)).cpu())
    return torch.cat(last).numpy(), torch.cat(mean).numpy()


def _best_accuracy(features: list[np.ndarray], authors: list[np.ndarray], seed: int) -> float:
    """Both lists hold the training, the validation and the test split."""
    # A regulariser may only shrink the states, which hides nothing from an attacker that standardises them.
    scaler = StandardScaler().fit(features[0])
    train, validation, test = map(scaler.transform, features)
    attackers = [
        *(LogisticRegression(C=strength, max_iter=200) for strength in (0.003, 0.1)),
        MLPClassifier((256,), alpha=1.0, max_iter=15, random_state=seed),
    ]
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        for attacker in attackers:
            attacker.fit(train, authors[0])
    best = max(attackers, key=lambda attacker: attacker.score(validation, authors[1]))
    return float(best.score(test, authors[2]))
