"""The LSTM language model, and what can be asked of a trained one."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from shredder_core.language_models.dataset import BOUNDARY, FIRST_WORD, PADDING

EMBEDDING_WIDTH = 64
HIDDEN_WIDTH = 128
_EMBEDDING_DEVIATION = 0.3
_SCORED_TOKENS_PER_BATCH = 1024


class LanguageModel(nn.Module):
    """An embedding, one LSTM layer, and a linear layer that scores the next token.

    `lstm_class` lets DP-SGD use Opacus's LSTM, whose parameters have the same names as torch's.
    """

    def __init__(
        self, vocabulary_size: int, dropout: float = 0.0, lstm_class: Callable[..., nn.Module] = nn.LSTM
    ) -> None:
        super().__init__()
        self.embedding = nn.Embedding(vocabulary_size, EMBEDDING_WIDTH)
        nn.init.normal_(self.embedding.weight, std=_EMBEDDING_DEVIATION)
        self.lstm = lstm_class(EMBEDDING_WIDTH, HIDDEN_WIDTH, batch_first=True)
        self.output = nn.Linear(HIDDEN_WIDTH, vocabulary_size)
        # The vocabulary has the commonest words first, so the model can start from Zipf's law. That spares DP-SGD from
        # spending its budget on how common each word is.
        self.output.bias.data = -torch.arange(vocabulary_size).clamp_min(FIRST_WORD).log()
        self.dropout = nn.Dropout(dropout)

    def states(self, tokens: Tensor) -> Tensor:
        """Return the hidden state from which each of [n, length] tokens is predicted, as [n, length, HIDDEN_WIDTH]."""
        earlier_tokens = F.pad(tokens[:, :-1].clamp_min(0), (1, 0), value=BOUNDARY)
        states, _ = self.lstm(self.dropout(self.embedding(earlier_tokens)))
        return states

    def scores(self, states: Tensor) -> Tensor:
        """Return the logits of the next token."""
        return self.output(self.dropout(states))

    def forward(self, tokens: Tensor) -> Tensor:
        return self.scores(self.states(tokens))

    @property
    def device(self) -> torch.device:
        return self.output.weight.device


def last_states(states: Tensor, tokens: Tensor) -> Tensor:
    """Return each passage's hidden state after its last word, as [n, HIDDEN_WIDTH]."""
    return states[torch.arange(len(tokens)), (tokens != PADDING).sum(1) - 1]


def token_batches(model: LanguageModel, tokens: np.ndarray) -> tuple[Tensor, ...]:
    """Split rows of tokens into batches on the model's device, small enough for their logits to stay in the cache."""
    return torch.from_numpy(tokens).to(model.device).split(_SCORED_TOKENS_PER_BATCH // tokens.shape[1])


@torch.no_grad()
def negative_log_likelihoods(model: LanguageModel, tokens: np.ndarray) -> np.ndarray:
    """Return −log p of each row of tokens, in nats."""
    totals = []
    for batch in token_batches(model, tokens):
        is_token = batch != PADDING
        losses = torch.zeros(batch.shape, device=batch.device)
        losses[is_token] = F.cross_entropy(
            model.scores(model.states(batch)[is_token]), batch[is_token], reduction="none"
        )
        totals.append(losses.sum(1).cpu())
    return torch.cat(totals).double().numpy()


@torch.no_grad()
def accept_suggestions(model: LanguageModel, typed: np.ndarray, count: int) -> np.ndarray:
    """Continue each row of typed tokens with the likeliest word, `count` times. Returns the new tokens, [n, count]."""
    tokens = torch.from_numpy(typed).to(model.device)
    for _ in range(count):
        tokens = F.pad(tokens, (0, 1), value=PADDING)
        word_scores = model.scores(model.states(tokens)[:, -1])[:, FIRST_WORD:]
        tokens[:, -1] = FIRST_WORD + word_scores.argmax(1)
    return tokens[:, typed.shape[1] :].cpu().numpy()
