"""The attacks that read each token from the vector at its position: the nearest embedding, and a ridge probe."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from functools import cached_property

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from shredder_core.ml.batches import batch_slices
from shredder_core.ml.padding import token_mask
from shredder_core.ml.portable import adaptive_average
from shredder_core.spec.scenario import PADDING

_MAX_CODE_VALUES = 1024
# Scoring keeps nothing but the scores in memory, so its batches can be this many times as large as a network's.
_BATCH_FACTOR = 16
# As shares of the mean variance: the ridge of the regression, and what is added to its errors' covariance.
_RIDGE = 0.02
_ERROR_RIDGE = 0.02
# The variance of the errors is at least this share of that of the vectors, or a perfect fit would divide by zero.
_MIN_ERROR_SHARE = 1e-4
# A position's mean is shrunk as if this many more tokens had had the mean of all.
_POSITION_PRIOR_TOKENS = 10
_PRIOR_WEIGHTS = (0.0, 1.0, 2.0, 4.0, 8.0, 16.0, 32.0)


class TokenVectors(nn.Module):
    """Turns what is sent into [n, tokens, features]. If it has no axis of tokens, it is repeated for each."""

    def __init__(self, sent_shape: tuple[int, ...], length: int, *, masked: bool) -> None:
        super().__init__()
        self.length = length
        self.masked = masked
        self._tokens_first = len(sent_shape) == 2 and sent_shape[0] == length and not masked
        self.has_positions = len(sent_shape) == 2 and length in sent_shape
        self.features = (
            math.prod(sent_shape) // length if self.has_positions else min(math.prod(sent_shape), _MAX_CODE_VALUES)
        )

    def forward(self, sent: Tensor) -> Tensor:
        if self.has_positions:
            return sent if self._tokens_first else sent.mT
        return adaptive_average(sent.flatten(1), (self.features,))[:, None].expand(-1, self.length, -1)

    def present(self, sent: Tensor) -> Tensor:
        """Return [n, tokens], which is False where the mask shows padding."""
        if self.masked:
            return token_mask(sent)[:, 0]
        return torch.ones(len(sent), self.length, dtype=torch.bool, device=sent.device)


class Reader(nn.Module, ABC):
    """Takes what is sent, and returns its guess at each token. `table` is the edge's own [vocabulary, width]."""

    table: Tensor

    def __init__(self, vectors: TokenVectors, table: Tensor) -> None:
        super().__init__()
        self.vectors = vectors
        self.register_buffer("table", table, persistent=False)

    @abstractmethod
    def scores(self, vectors: Tensor, positions: Tensor) -> Tensor:
        """Score every token of the vocabulary, for [m, features] vectors that stood at these positions."""

    def forward(self, sent: Tensor) -> Tensor:
        present = self.vectors.present(sent)
        vectors = self.vectors(sent)[present]
        positions = present.nonzero()[:, 1]
        guesses = torch.full(present.shape, PADDING, device=sent.device)
        guesses[present] = torch.cat(
            [self.scores(vectors[rows], positions[rows]).argmax(1) for rows in self.batches(len(vectors))]
        )
        return guesses

    def batches(self, count: int) -> Iterator[slice]:
        """Split so many vectors into batches whose scores fit in memory."""
        return batch_slices(0, count, len(self.table) // _BATCH_FACTOR + 1)


class NearestEmbedding(Reader):
    """Guesses the token whose embedding has the greatest cosine with the vector. It needs no data."""

    def scores(self, vectors: Tensor, positions: Tensor) -> Tensor:
        return vectors @ self._directions.T

    @cached_property
    def _directions(self) -> Tensor:
        return F.normalize(self.table, dim=1)


class RidgeProbe(Reader):
    """Regresses the vector on its token's embedding and its position, and guesses the likeliest token under that model.

        vector = embedding · weights + offset[position] + Gaussian error

    Whitening by the errors' covariance turns down the directions that hold context or noise. How common a token is
    counts too, so with nothing to go on it guesses the commonest.
    """

    weights: Tensor
    offsets: Tensor
    whitening: Tensor
    log_prior: Tensor
    prior_weight: Tensor

    def __init__(self, vectors: TokenVectors, table: Tensor) -> None:
        super().__init__(vectors, table)
        self.register_buffer("weights", torch.zeros(table.shape[1], vectors.features))
        self.register_buffer("offsets", torch.zeros(vectors.length, vectors.features))
        self.register_buffer("whitening", torch.eye(vectors.features))
        self.register_buffer("log_prior", torch.zeros(len(table)))
        self.register_buffer("prior_weight", torch.ones(1))

    def fit(self, vectors: Tensor, tokens: Tensor, positions: Tensor, counts: Tensor) -> None:
        """Fit the model to [m, features] vectors. `counts` says how often each token is in the attacker's texts."""
        embeddings = self._centred_table()[tokens]
        products = (embeddings.T @ embeddings).cpu().double()  # MPS has no float64.
        products.diagonal().add_(_RIDGE * products.diagonal().mean() + 1e-12)
        errors = vectors
        for _ in range(2):  # Each of the two terms is fitted to what the other leaves.
            self.offsets.copy_(self._position_means(errors, positions))
            cross_products = (embeddings.T @ (vectors - self.offsets[positions])).cpu().double()
            self.weights.copy_(torch.linalg.solve(products, cross_products).float())
            errors = vectors - embeddings @ self.weights
        errors = errors - self.offsets[positions]
        variances, axes = torch.linalg.eigh((errors.T @ errors).cpu().double() / len(errors))
        least = _ERROR_RIDGE * variances.median() + _MIN_ERROR_SHARE * vectors.var(0).cpu().median() + 1e-20
        self.whitening.copy_((axes * (variances.clamp_min(0) + least).rsqrt()).float())
        # Good–Turing: the tokens that were never seen share the probability of those that were seen once.
        unseen = (counts == 1).sum().clamp_min(1) / (counts == 0).sum().clamp_min(1)
        self.log_prior.copy_(torch.where(counts > 0, counts, unseen).log())

    def choose_prior_weight(self, vectors: Tensor, tokens: Tensor, positions: Tensor) -> None:
        """Choose how much commonness counts, on tokens that the model was not fitted to."""
        self.prior_weight.zero_()
        hits = torch.zeros(len(_PRIOR_WEIGHTS))
        for rows in self.batches(len(vectors)):
            likelihoods = self.scores(vectors[rows], positions[rows])
            for index, weight in enumerate(_PRIOR_WEIGHTS):
                hits[index] += int(((likelihoods + weight * self.log_prior).argmax(1) == tokens[rows]).sum())
        self.prior_weight.fill_(_PRIOR_WEIGHTS[int(hits.argmax())])

    def scores(self, vectors: Tensor, positions: Tensor) -> Tensor:
        return self.scores_of_whitened((vectors - self.offsets[positions]) @ self.whitening)

    def rank_tokens(self, sent: Tensor, left_out: Tensor) -> Tensor:
        """Return [n, tokens]: the likeliest tokens of each text, the best first, from a code without positions."""
        vectors = self.vectors(sent)[:, 0]
        middle = torch.tensor(self.vectors.length // 2, device=sent.device)
        left_out = left_out[left_out != PADDING].to(sent.device)
        count = min(self.vectors.length, len(self.table))
        return torch.cat(
            [
                self.scores(vectors[rows], middle).index_fill(1, left_out, -math.inf).topk(count).indices
                for rows in self.batches(len(vectors))
            ]
        )

    def scores_of_whitened(self, whitened: Tensor) -> Tensor:
        """Return each token's log-probability, up to a constant, for vectors that have been centred and whitened."""
        return torch.addmm(self.prior_weight * self.log_prior - self._half_squared_norms, whitened, self.keys.T)

    @cached_property
    def keys(self) -> Tensor:
        """What each token's vector should be once it is centred and whitened, [vocabulary, features]."""
        return self._centred_table() @ (self.weights @ self.whitening)

    @cached_property
    def _half_squared_norms(self) -> Tensor:
        return self.keys.square().sum(1) / 2

    def _centred_table(self) -> Tensor:
        return self.table - self.table.mean(0)

    def _position_means(self, vectors: Tensor, positions: Tensor) -> Tensor:
        overall = vectors[positions > 0].mean(0).nan_to_num()  # The first position is often unlike all others.
        sums = torch.zeros_like(self.offsets).index_add_(0, positions, vectors - overall)
        counts = positions.bincount(minlength=len(sums))[:, None]
        return overall + sums / (
            counts + _POSITION_PRIOR_TOKENS * (torch.arange(len(sums)) > 0)[:, None].to(counts)
        ).clamp_min(1)
