"""Recovering a text's words from what is sent: its counterpart of redrawing a picture."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from shredder_core.audit.learner import Learner, validation_start
from shredder_core.audit.reconstruction import Inversion
from shredder_core.data import text
from shredder_core.data.splits import Split
from shredder_core.ml.batches import LazyRows, Rows, as_tensor, batch_slices
from shredder_core.ml.layers import FittedLayer, Standardise, as_vectors
from shredder_core.scenarios.prepared_cut import PreparedCut

WORDS = 2000
"""The attacker is graded on this many of the vocabulary's commonest words."""
_SHOWN_WORDS, _SHOWN_BYTES = 12, 400


def recovered(scores: Tensor, present: Tensor) -> Tensor:
    """[n]: the share of a text's k words that are among the attacker's k likeliest. NaN where k is zero."""
    hits, counts = present.gather(1, scores.argsort(dim=1, descending=True, stable=True)), present.sum(1)
    return (hits * (torch.arange(hits.shape[1], device=hits.device) < counts[:, None])).sum(1) / counts


class _Matches(FittedLayer):
    """For each word, how like its usual trace the most similar position of [n, channels, positions] is."""

    traces: Tensor
    whitening: Tensor

    def __init__(self, channels: int, words: int, tokens: np.ndarray) -> None:
        super().__init__()
        self._tokens = tokens
        self.register_buffer("traces", torch.zeros(words, channels))
        self.register_buffer("whitening", torch.eye(channels))

    def fit(self, rows: Rows) -> None:
        words, (_, channels, length) = len(self.traces), rows.shape
        sums, covariance = torch.zeros(words + 2, channels), torch.zeros(channels, channels)
        position = torch.arange(self._tokens.shape[1]) * length // self._tokens.shape[1]
        # The first half only, so that the rest shows the body what a match on an unseen text is worth.
        for part in batch_slices(0, max(1, validation_start(len(self._tokens)) // 2), math.prod(rows.shape[1:]) * 8):
            sent = as_tensor(rows[part]).transpose(1, 2)
            covariance += sent.flatten(0, 1).T @ sent.flatten(0, 1)
            tokens = as_tensor(self._tokens[part]).long().clamp(max=words + 1)
            sums.index_add_(0, tokens.flatten(), sent[:, position].flatten(0, 1))
        values, vectors = torch.linalg.eigh(covariance)
        whitening = vectors * (values.clamp_min(0) + 1e-3 * values.mean() + 1e-12).rsqrt()
        self.whitening.copy_(whitening)
        self.traces.copy_(F.normalize(sums[1 : words + 1] @ whitening, dim=1))

    def forward(self, sent: Tensor) -> Tensor:
        directions = F.normalize(sent.transpose(1, 2) @ self.whitening, dim=2)
        return torch.stack([(row @ self.traces.T).amax(0) for row in directions])


class _Weigh(nn.Module):
    """Each word's match, sharpened, plus how common the word is."""

    def __init__(self, prior: Tensor) -> None:
        super().__init__()
        self.gains, self.prior = nn.Parameter(torch.tensor([1.0, 1.0])), nn.Parameter(prior / 2)

    def forward(self, matches: Tensor) -> Tensor:
        return 8 * (self.gains[0] * (matches - 0.5) + self.gains[1] * 2 * (matches - 0.5).relu()) + 2 * self.prior


class WordAttack(Inversion):
    measures = ("words",)

    def __init__(self, prepared: PreparedCut, vocabulary: Sequence[str]) -> None:
        self._vocabulary, self._count = vocabulary, min(WORDS, len(vocabulary) - 1)
        super().__init__(prepared, rows=min(len(prepared.splits.test), 2000))

    def truth(self, split: Split) -> Rows:
        """[n, words]: 1 where the text holds the word. Token 0, no known word, is left out."""
        return LazyRows(self._bag, split.inputs, "cpu")

    def _bag(self, tokens: Tensor) -> Tensor:
        present = torch.zeros(len(tokens), self._count + 2)
        return present.scatter_(1, tokens.long().clamp(max=self._count + 1), 1.0)[:, 1:-1]

    def kinds(self, shape: tuple[int, ...]) -> list[str]:
        return ["dense", *(["matching"] if len(shape) == 2 and shape[1] > 1 else [])]

    def build(self, kind: str, shape: tuple[int, ...]) -> Learner:
        attack = self._prepared.splits.attack
        prior = as_tensor(self.truth(attack)[:2000]).mean(0).logit(1e-4)
        if kind == "matching":
            front = [Standardise(shape), _Matches(shape[0], self._count, attack.inputs)]
            return Learner(front, _Weigh(prior), 50 * self._count, rate=2e-2)
        layers, size = as_vectors(shape)
        last = nn.Linear(128, self._count)
        last.bias.data.copy_(prior)
        body = nn.Sequential(nn.Dropout(0.1), nn.Linear(size, 128), nn.GELU(), last)
        return Learner(layers, body, 256 * (size + self._count), rate=2e-3)

    def loss(self, guess: Tensor, truth: Tensor) -> Tensor:
        return 100 * F.binary_cross_entropy_with_logits(guess, truth)

    def validation_score(self, guess: Tensor, truth: Tensor) -> Tensor:
        return recovered(guess, truth).nan_to_num()

    def grade(self, guesses: Rows) -> np.ndarray:
        truth = self.truth(self._prepared.splits.test)
        shares = [
            recovered(as_tensor(guesses[part]), as_tensor(truth[part]))
            for part in batch_slices(0, self.rows, 50 * WORDS)
        ]
        return np.array([float(torch.cat(shares).nanmean().nan_to_num())])

    def shown_inputs(self, rows: np.ndarray) -> np.ndarray:
        return _as_bytes([text.excerpt(tokens, self._vocabulary) for tokens in self._prepared.splits.test.inputs[rows]])

    def shown(self, guesses: Tensor, rows: np.ndarray) -> np.ndarray:
        return _as_bytes(self.likeliest(guesses, as_tensor(self._prepared.splits.test.inputs[rows])))

    def likeliest(self, guesses: Tensor, tokens: Tensor) -> list[str]:
        """The likeliest words, with a star before each that the text really holds."""
        likeliest = guesses.topk(min(_SHOWN_WORDS, self._count)).indices.tolist()
        return [
            " ".join("*" * int(present[word]) + self._vocabulary[word + 1] for word in words)
            for words, present in zip(likeliest, self._bag(tokens), strict=True)
        ]


def _as_bytes(lines: list[str]) -> np.ndarray:
    """[n, width] of UTF-8, padded with spaces: artefacts are arrays."""
    return np.array([list(line.encode()[:_SHOWN_BYTES].ljust(_SHOWN_BYTES)) for line in lines], dtype=np.uint8)
