"""Exposure: how much likelier a model finds a canary than other random words (Carlini et al., "The Secret Sharer").

    exposure = log₂(candidates) − log₂(the canary's rank among them, by likelihood)

It is the number of bits by which the model shortens the search for the canary. An unseen canary has a random rank,
and so a median exposure of 1 bit. One that ranks first has log₂(candidates), which is about 60 bits here.

The candidates are too many to score, and n uniform references resolve only log₂(n) bits. So the references are drawn
from the model itself, at several temperatures, and the rank is estimated by importance sampling.
"""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from shredder_core.language_models.dataset import FIRST_WORD, PADDING
from shredder_core.language_models.model import LanguageModel, negative_log_likelihoods

# Inverse temperatures: each reference is drawn with the probabilities raised to one of these. At 0, words are uniform.
_POWERS = (0.0, 0.25, 0.5, 0.75, 1.0, 1.5)
_REFERENCES_PER_BATCH = 20 * len(_POWERS)
# A reference may be the canary itself, scored in another batch and so rounded differently.
_ROUNDING_NATS = 1e-4


class _References(NamedTuple):
    losses: Tensor
    """−log p of each, under the model."""
    log_proposals: Tensor
    """The log-probability of each under the distribution that it was drawn from."""


def exposures(model: LanguageModel, canaries: np.ndarray, reference_count: int, random: torch.Generator) -> np.ndarray:
    """Return the exposure in bits of each of [n, words] canaries, among all sequences of as many words."""
    length = canaries.shape[1]
    batches = [
        _draw_references(model, length, random) for _ in range(math.ceil(reference_count / _REFERENCES_PER_BATCH))
    ]
    losses, log_proposals = (torch.cat(part).cpu().double().numpy() for part in zip(*batches, strict=True))
    candidates_per_reference = np.exp(-log_proposals) / len(losses)

    is_likelier = losses < negative_log_likelihoods(model, canaries)[:, None] - _ROUNDING_NATS  # [n, references]
    ranks = 1 + is_likelier @ candidates_per_reference
    candidate_bits = length * math.log2(model.embedding.num_embeddings - FIRST_WORD)
    return np.maximum(0, candidate_bits - np.log2(ranks))


@torch.no_grad()
def _draw_references(model: LanguageModel, length: int, random: torch.Generator) -> _References:
    """Draw a batch of sequences a word at a time, equally many at each of the powers."""
    powers = torch.tensor(_POWERS, device=model.device)
    rows = torch.arange(_REFERENCES_PER_BATCH, device=model.device)
    own_powers = rows % len(powers)
    tokens = torch.empty(len(rows), 0, dtype=torch.long, device=model.device)
    losses = torch.zeros(len(rows), device=model.device)
    log_proposals = torch.zeros(len(rows), len(powers), device=model.device)
    for _ in range(length):
        tokens = F.pad(tokens, (0, 1), value=PADDING)
        log_p = model.scores(model.states(tokens)[:, -1]).log_softmax(1)[:, FIRST_WORD:]  # [rows, words]
        tempered = (powers[:, None] * log_p[:, None]).log_softmax(2)  # [rows, powers, words]
        cumulative = tempered[rows, own_powers].exp().cumsum(1)
        draws = torch.rand(len(rows), 1, generator=random).to(model.device) * cumulative[:, -1:]
        words = torch.searchsorted(cumulative, draws)[:, 0]
        tokens[:, -1] = FIRST_WORD + words
        losses -= log_p[rows, words]
        log_proposals += tempered[rows, :, words]
    return _References(losses, log_proposals.logsumexp(1) - math.log(len(powers)))
