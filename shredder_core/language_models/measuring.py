"""Measuring a language model: its perplexity, its canaries' exposure, and the tab attack."""

import math
from collections.abc import Callable

import numpy as np

from shredder_core.language_models.corpus import Corpus
from shredder_core.language_models.dataset import CANARY_WORDS, Dataset, Passages
from shredder_core.language_models.exposure import exposures
from shredder_core.language_models.model import LanguageModel, accept_suggestions, negative_log_likelihoods
from shredder_core.language_models.result import ByRepeats, Checkpoint, Subgroup
from shredder_core.ml.randomness import seeded_generator

_SUBGROUP_SHARE = 0.25


class Measurer:
    """Measures models on one data set."""

    def __init__(self, dataset: Dataset, reference_count: int, seed: int) -> None:
        self._dataset = dataset
        self._reference_count = reference_count
        self._seed = seed

    def checkpoint(self, model: LanguageModel, epoch: float) -> Checkpoint:
        """Measure the model as it stands."""
        # Every checkpoint uses the same draws, so that the curves move only because the model does.
        random = seeded_generator(self._seed, "references")
        return Checkpoint(
            epoch=round(epoch, 3),
            perplexity=perplexity(model, self._dataset.test),
            validation_perplexity=perplexity(model, self._dataset.validation),
            exposures=exposures(model, self._dataset.canaries.tokens, self._reference_count, random).round(2).tolist(),
        )

    def median_exposure(self, checkpoint: Checkpoint) -> list[ByRepeats]:
        return self._by_repeats(np.array(checkpoint.exposures), np.median)

    def tab_attack(self, model: LanguageModel) -> list[ByRepeats]:
        """Type each canary's first word, accept every suggestion, and count the canaries that come out whole."""
        tokens = self._dataset.canaries.tokens
        suggested = accept_suggestions(model, tokens[:, :1], CANARY_WORDS - 1)
        return self._by_repeats((suggested == tokens[:, 1:]).all(1), np.mean)

    def subgroups(self, model: LanguageModel, corpus: Corpus) -> list[Subgroup]:
        """Measure the perplexity for the authors with the most text, and for those with the least."""
        train, test = self._dataset.train, self._dataset.test
        words_by_author = np.bincount(train.authors, train.lengths - 1)
        most_first = np.argsort(-words_by_author, kind="stable")
        size = math.ceil(_SUBGROUP_SHARE * len(most_first))

        def subgroup(name: str, authors: np.ndarray) -> Subgroup:
            is_theirs = np.isin(test.authors, authors)
            return Subgroup(
                name=name,
                authors=[corpus.authors[author].name for author in authors],
                words=round(words_by_author[authors].mean()),
                perplexity=perplexity(model, Passages(test.tokens[is_theirs], test.authors[is_theirs])),
            )

        return [subgroup("much text", most_first[:size]), subgroup("little text", most_first[-size:])]

    def _by_repeats(self, values: np.ndarray, average: Callable[[np.ndarray], float]) -> list[ByRepeats]:
        repeats = self._dataset.canaries.repeats
        return [ByRepeats(repeats=count, value=average(values[repeats == count])) for count in np.unique(repeats)]


def perplexity(model: LanguageModel, passages: Passages) -> float:
    """Return e to the power of the mean cross-entropy of a token."""
    return math.exp(negative_log_likelihoods(model, passages.tokens).sum() / passages.lengths.sum())
