"""One training step of a language model: plain, or with a term that hides the author."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from shredder_core.language_models.dataset import PADDING, Passages
from shredder_core.language_models.methods import RegulariserSettings
from shredder_core.language_models.model import HIDDEN_WIDTH, LanguageModel, last_states
from shredder_core.ml.batches import shuffled_batches
from shredder_core.ml.optimiser import AdamW, minimise
from shredder_core.ml.randomness import seeded_generator

BATCH_SIZE = 32
# The rate is constant, so the model at any checkpoint is the one that stopping there would have given.
_LEARNING_RATE = 0.005
_DROPOUT = 0.2
_DISCRIMINATOR_RATE = 0.003
_DISCRIMINATOR_STEPS = 3
MAX_SAME_AUTHOR_DISTANCE = 0.5


class Trainer(ABC):
    """Trains a new model on the rows, a step at a time. Make it and use it with torch's global stream seeded."""

    model: LanguageModel
    """The model as it stands, in evaluation mode between steps."""
    steps_per_epoch: float

    @abstractmethod
    def __init__(
        self, rows: Passages, vocabulary_size: int, settings: Any, random: torch.Generator, device: torch.device
    ) -> None: ...

    @abstractmethod
    def step(self) -> None:
        """Learn from one batch."""

    def epsilon(self) -> float | None:
        """Return the ε of differential privacy that has been spent so far, if the method guarantees any."""
        return None


class PlainTrainer(Trainer):
    """Minimises the cross-entropy of the next word, plus whatever `privacy_term` a subclass adds."""

    def __init__(
        self, rows: Passages, vocabulary_size: int, settings: Any, random: torch.Generator, device: torch.device
    ) -> None:
        self.model = LanguageModel(vocabulary_size, _DROPOUT).to(device).eval()
        self.steps_per_epoch = len(rows) / BATCH_SIZE
        self._tokens = torch.from_numpy(rows.tokens).to(device)
        self._authors = torch.from_numpy(rows.authors).to(device)
        self._batches: Iterator[np.ndarray] = shuffled_batches(len(rows), BATCH_SIZE, random)
        self._optimiser = AdamW(self.model.parameters(), _LEARNING_RATE)

    def step(self) -> None:
        batch = next(self._batches)
        tokens = self._tokens[batch]
        is_token = tokens != PADDING
        self.model.train()
        states = self.model.states(tokens)
        cross_entropy = F.cross_entropy(self.model.scores(states[is_token]), tokens[is_token])
        minimise(cross_entropy + self.privacy_term(states, tokens, self._authors[batch]), [self._optimiser], 1)
        self.model.eval()

    def privacy_term(self, states: Tensor, tokens: Tensor, authors: Tensor) -> Tensor | float:
        """Return what to add to the loss of a batch, given its [n, length, width] states."""
        return 0.0


class RegularisedTrainer(PlainTrainer):
    """Adds λ times a term of the hidden states and their authors."""

    def __init__(
        self,
        rows: Passages,
        vocabulary_size: int,
        settings: RegulariserSettings,
        random: torch.Generator,
        device: torch.device,
    ) -> None:
        super().__init__(rows, vocabulary_size, settings, random, device)
        self._settings = settings
        self._shuffling = seeded_generator(random.initial_seed(), "shuffled authors")

    def privacy_term(self, states: Tensor, tokens: Tensor, authors: Tensor) -> Tensor:
        if self._settings.authors == "shuffled":
            authors = authors[torch.randperm(len(authors), generator=self._shuffling)]
        if self._settings.states == "last":
            return self._settings.lambda_ * self.regulariser(last_states(states, tokens), authors)
        after_a_word = tokens != PADDING
        after_a_word[:, 0] = False
        state_authors = authors[:, None].expand_as(tokens)
        return self._settings.lambda_ * self.regulariser(states[after_a_word], state_authors[after_a_word])

    @abstractmethod
    def regulariser(self, states: Tensor, authors: Tensor) -> Tensor:
        """Return the term for [n, width] states."""


class AdversarialTrainer(RegularisedTrainer):
    """A discriminator learns the author from the state h. The model adds λ · −mean over authors of log p(author | h).

    That term is least when the discriminator finds all authors equally likely.
    """

    def __init__(
        self,
        rows: Passages,
        vocabulary_size: int,
        settings: RegulariserSettings,
        random: torch.Generator,
        device: torch.device,
    ) -> None:
        super().__init__(rows, vocabulary_size, settings, random, device)
        passages_by_author = torch.bincount(self._authors)
        # With every author weighted alike, equal probabilities are what a discriminator that knows nothing gives.
        self._author_weights = 1 / passages_by_author
        self._discriminator = nn.Sequential(
            nn.Linear(HIDDEN_WIDTH, HIDDEN_WIDTH), nn.ReLU(), nn.Linear(HIDDEN_WIDTH, len(passages_by_author))
        ).to(device)
        self._discriminator_optimiser = AdamW(self._discriminator.parameters(), _DISCRIMINATOR_RATE)

    def regulariser(self, states: Tensor, authors: Tensor) -> Tensor:
        for _ in range(_DISCRIMINATOR_STEPS):
            loss = F.cross_entropy(self._discriminator(states.detach()), authors, self._author_weights)
            minimise(loss, [self._discriminator_optimiser], 1)
        return -self._discriminator(states).log_softmax(1).mean()


class TripletTrainer(RegularisedTrainer):
    """Adds λ times `triplet_term`."""

    def regulariser(self, states: Tensor, authors: Tensor) -> Tensor:
        return triplet_term(states, authors)


def triplet_term(states: Tensor, authors: Tensor) -> Tensor:
    """Return the mean distance between different authors' states, minus that between the same author's.

    A distance is the root mean square of two states' difference. The second kind is capped, or the model would gain
    most by scattering all of its states.
    """
    distances = torch.cdist(states, states) / states.shape[1] ** 0.5
    is_same_author = authors[:, None] == authors
    is_other_state = ~torch.eye(len(states), dtype=torch.bool, device=states.device)
    between_authors = _mean_where(distances, ~is_same_author)
    within_authors = _mean_where(distances.clamp_max(MAX_SAME_AUTHOR_DISTANCE), is_same_author & is_other_state)
    return between_authors - within_authors


def _mean_where(values: Tensor, chosen: Tensor) -> Tensor:
    return (values * chosen).sum() / chosen.sum().clamp_min(1)
