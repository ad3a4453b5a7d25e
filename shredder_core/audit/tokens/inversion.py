"""Scoring and showing the tokens that an attacker reads back."""

from collections import Counter
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from shredder_core.audit.inversion import Inversion, Recovery
from shredder_core.data.splits import Split
from shredder_core.data.subwords import Subwords
from shredder_core.ml.batches import LazyRows, Rows, as_tensor
from shredder_core.ml.distances import as_euclidean_vectors
from shredder_core.scenarios.prepared_cut import PreparedCut
from shredder_core.spec.query_trace import Display, as_byte_rows
from shredder_core.spec.scenario import PADDING
from shredder_core.system.arrays import Arrays

# The number of test texts that are scored is this many positions divided by their length, or at least the minimum.
_SCORED_POSITIONS = 6400
_MIN_SCORED_TEXTS = 40
_MAX_SHOWN_TOKENS = 80


class TokenInversion(Inversion):
    """A reconstruction is [n, tokens], and is scored by the share that are right in their places.

    Padding and special tokens are left out, since an attacker knows where they are.
    """

    main_measure = "tokens"

    def __init__(self, prepared: PreparedCut) -> None:
        (length,) = prepared.scenario.input_shape
        affordable = max(_MIN_SCORED_TEXTS, _SCORED_POSITIONS // length)
        super().__init__(prepared, scored_rows=min(len(prepared.splits.test), affordable))

    @cached_property
    def unscored_tokens(self) -> Tensor:
        vocabulary = self._prepared.vocabulary
        if isinstance(vocabulary, Subwords):
            return torch.tensor([PADDING, *vocabulary.special_tokens])
        return torch.tensor([PADDING, *_likely_special_tokens(self._prepared.splits.attack.inputs)])

    def is_scored(self, tokens: Tensor) -> Tensor:
        return ~torch.isin(tokens, self.unscored_tokens.to(tokens.device))

    def commonest_tokens(self, count: int) -> Tensor:
        """Return the commonest tokens of the attacker's texts, in order. They are the floor's guesses."""
        tokens = self.target_of(as_tensor(self._prepared.splits.attack.inputs))
        return tokens[self.is_scored(tokens)].bincount(minlength=count).argsort(descending=True, stable=True)[:count]

    def target_of(self, inputs: Tensor) -> Tensor:
        return inputs.long()

    def comparable_inputs(self, split: Split) -> Rows:
        return LazyRows(as_euclidean_vectors, split.inputs, "cpu")

    def validation_score(self, reconstructions: Tensor, targets: Tensor) -> Tensor:
        scored = self.is_scored(targets)
        return ((reconstructions == targets) & scored).sum(1) / scored.sum(1).clamp_min(1)

    def score_rows(self, reconstructions: Rows) -> Arrays:
        guesses, targets = as_tensor(reconstructions[: self.scored_rows]).long(), self._scored_texts()
        is_scored = self.is_scored(targets)
        unordered = [
            _share_in_any_order(guess[kept], text[kept])
            for guess, text, kept in zip(guesses, targets, is_scored, strict=True)
        ]
        return {
            "tokens": self.validation_score(guesses, targets).double().numpy(),
            "unordered_tokens": np.array(unordered),
        }

    def score_rankings(self, rankings: Tensor) -> np.ndarray:
        """Return, for each test text of k tokens, the share of them that are among the first k of its ranking."""
        texts = [text[self.is_scored(text)] for text in self._scored_texts()]
        return np.array(
            [_share_in_any_order(ranking[: len(text)], text) for ranking, text in zip(rankings, texts, strict=True)]
        )

    def recoveries(self, reconstructions: Tensor, inputs: Tensor) -> list[Recovery]:
        recoveries = []
        for guesses, tokens in zip(reconstructions.cpu().long(), self.target_of(inputs), strict=True):
            shown = self.is_scored(tokens)
            pairs = list(zip(guesses[shown].tolist(), tokens[shown].tolist(), strict=True))[:_MAX_SHOWN_TOKENS]
            recoveries.append(Recovery(Display(pieces=[(self._text(guess), guess == token) for guess, token in pairs])))
        return recoveries

    def display(self, reconstructions: Tensor, rows: np.ndarray) -> np.ndarray:
        inputs = as_tensor(self._prepared.splits.test.inputs[rows])
        return as_byte_rows([recovery.display or "" for recovery in self.recoveries(reconstructions, inputs)])

    def display_inputs(self, rows: np.ndarray) -> np.ndarray:
        tokens = self.target_of(as_tensor(self._prepared.splits.test.inputs[rows]))
        shown = [row[self.is_scored(row)][:_MAX_SHOWN_TOKENS].tolist() for row in tokens]
        return as_byte_rows([Display(text="".join(map(self._text, row)).strip()) for row in shown])

    def _scored_texts(self) -> Tensor:
        return as_tensor(self.targets(self._prepared.splits.test)[: self.scored_rows])

    def _text(self, token: int) -> str:
        vocabulary = self._prepared.vocabulary
        return vocabulary[token] if 0 <= token < len(vocabulary) else f" {token}"


def _share_in_any_order(guesses: Tensor, text: Tensor) -> float:
    return (Counter(guesses.tolist()) & Counter(text.tolist())).total() / max(1, len(text))


def _likely_special_tokens(texts: np.ndarray) -> list[int]:
    """Without a tokenizer, find the tokens that pad the texts, or that start or end every one of them."""
    special = []
    for ordered in (texts, texts[:, ::-1]):
        candidate = np.bincount(ordered[:, 0] - PADDING).argmax() + PADDING
        is_candidate = ordered == candidate
        run_lengths = np.minimum.accumulate(is_candidate, axis=1).sum(1)
        # Padding stands nowhere but at a text's edge, and often more than once.
        if (run_lengths == is_candidate.sum(1)).all() and run_lengths.max() > 1:
            special.append(int(candidate))
        else:
            run_lengths[:] = 0
        outermost = ordered[np.arange(len(ordered)), run_lengths.clip(max=ordered.shape[1] - 1)]
        if (outermost == outermost[0]).all():
            special.append(int(outermost[0]))
    return special
