"""Fitting and grading the attacks that read a text back. None is trained by gradient descent."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from shredder_core.audit.attacker_network import AttackerNetwork
from shredder_core.audit.reconstruction import InputTarget
from shredder_core.audit.target import OnOutcome, Outcome, Trained
from shredder_core.audit.tokens.inversion import TokenInversion
from shredder_core.audit.tokens.readers import NearestEmbedding, RidgeProbe, TokenVectors
from shredder_core.audit.tokens.search import CausalSearch, ContextCorrection
from shredder_core.audit.traffic import TrafficView
from shredder_core.audit.training import validation_start
from shredder_core.ml.batches import as_tensor, batch_slices
from shredder_core.ml.randomness import seeded_generator
from shredder_core.networks.block_halves import token_embedding
from shredder_core.scenarios.prepared_cut import PreparedCut
from shredder_core.spec.audit_plan import plan_token_attacks
from shredder_core.spec.effort import Effort
from shredder_core.spec.leaks import Curve
from shredder_core.spec.scenario import PADDING
from shredder_core.system.arrays import Arrays, add_prefix, select_prefix

# Reports, artefacts and the cache hold these names.
NEAREST = "nearest embedding"
PROBE = "ridge probe"
SEARCH = "search"

# In the texts that the attacker makes up, this share of the tokens are drawn from the whole vocabulary.
_RANDOM_SHARE = 0.5
_MAX_STORED_POSITIONS = 20_000
_VALIDATION_POSITIONS = 2000
_MIN_VALIDATION_TEXTS = 20
# The search learns from this many of the attacker's own texts how closely a right token's vector matches.
_CALIBRATION_TEXTS = 8


class _Tokens(NamedTuple):
    """Tokens from many texts, each with the vector that was seen at its position."""

    vectors: Tensor
    tokens: Tensor
    positions: Tensor


class TokenTarget(InputTarget):
    """The first pass is the nearest embedding and the ridge probe. The second is the search through the edge."""

    inversion: TokenInversion
    residual_title = "search through the edge"
    second_pass_title = "The search through the edge"
    nearly_perfect = 0.995  # The last few tokens are the rare ones, such as names.

    def __init__(self, prepared: PreparedCut, effort: Effort, inversion: TokenInversion) -> None:
        super().__init__(prepared, effort, inversion)
        self._texts = as_tensor(prepared.splits.attack.inputs).long()
        self._training_rows = validation_start(len(self._texts))
        (self._length,) = prepared.scenario.input_shape
        self._mean_length = max(1, int((self._texts != PADDING).sum()) // len(self._texts))
        self._plan = plan_token_attacks(prepared.cut, effort, self._mean_length)
        validation_texts = max(_MIN_VALIDATION_TEXTS, _VALIDATION_POSITIONS // self._length + 1)
        self._validation = slice(self._training_rows, self._training_rows + validation_texts)

    def first_round(self, view: TrafficView, seed: int) -> Outcome:
        """These attacks have closed forms and need no start on clean activations, so the second round fits them."""
        return Outcome([])

    @torch.no_grad()
    def second_round(self, view: TrafficView, seed: int, start: Outcome) -> Outcome:
        readers = {PROBE: self._fitted_probe(view, seed)}
        vectors = self._vectors(view)
        if vectors.has_positions and vectors.features == self._table(view).shape[1]:
            readers[NEAREST] = self._build(NEAREST, view)
        trained = [self._validated(name, reader, view) for name, reader in readers.items()]
        outcome = self.grade(trained, view, seed, earlier=None)
        grades = outcome.grades | add_prefix("probe", readers[PROBE].arrays())
        if not vectors.has_positions:
            grades["scores.unordered_tokens"] = self._unordered_scores(readers[PROBE], view)
        return replace(outcome, grades=grades)

    @torch.no_grad()
    def second_pass(self, view: TrafficView, seed: int, earlier: Outcome, on_outcome: OnOutcome) -> Outcome:
        if not self._vectors(view).has_positions or view.defence.edge(self._example).shape[1:] != view.shape:
            return earlier
        probe = self.restore(PROBE, select_prefix("probe", earlier.grades), view).body
        assert isinstance(probe, RidgeProbe)
        search = self._search(probe, view)
        return self.grade([self._validated(SEARCH, search, view)], view, seed, earlier)

    def restore(self, architecture: str, weights: Arrays, view: TrafficView) -> AttackerNetwork:
        network = self._build(architecture, view)
        network.load(weights)
        return network

    def floor(self) -> Arrays:
        commonest = self.inversion.commonest_tokens(self._length).expand(self.inversion.scored_rows, -1)
        scores = self.inversion.score_rows(commonest[:, :1].expand(-1, self._length))
        return scores | {"unordered_tokens": self.inversion.score_rankings(commonest)}

    def _unordered_scores(self, network: AttackerNetwork, view: TrafficView) -> np.ndarray:
        """Score the probe's likeliest tokens for each whole text. A code may give those away, if not their order."""
        probe = network.body
        assert isinstance(probe, RidgeProbe)
        sent = as_tensor(view.traffic.test[: self.inversion.scored_rows], self._prepared.device)
        return self.inversion.score_rankings(probe.rank_tokens(sent, self.inversion.unscored_tokens).cpu())

    def _build(self, architecture: str, view: TrafficView) -> AttackerNetwork:
        reader_class = NearestEmbedding if architecture == NEAREST else RidgeProbe
        reader = reader_class(self._vectors(view), self._table(view)).to(self._prepared.device)
        if isinstance(reader, RidgeProbe) and architecture == SEARCH:
            return self._search(reader, view)
        return AttackerNetwork([], reader)

    def _search(self, probe: RidgeProbe, view: TrafficView) -> AttackerNetwork:
        if self._is_causal:
            texts = self._texts[: min(_CALIBRATION_TEXTS, self._training_rows)].to(self._prepared.device)
            sent = view.send(view.defence.edge(texts), seeded_generator(0, "calibration of the search"))
            has_language_model = self._prepared.scenario.task == "next-token"
            search = CausalSearch(probe, view.defence, self._plan.passes, has_language_model=has_language_model)
            if search.calibrate(texts, sent):
                return AttackerNetwork([], search)
        return AttackerNetwork([], ContextCorrection(probe, view.defence))

    def _validated(self, name: str, reader: AttackerNetwork, view: TrafficView) -> Trained:
        guesses = reader(as_tensor(view.traffic.attack[: len(self._texts)][self._validation], self._prepared.device))
        score = float(self.inversion.validation_score(guesses.cpu(), self._texts[self._validation]).mean())
        curve = Curve(network=name, traffic=view.name, steps=[1], scores=[score], flattened=True)
        return Trained(name, None, reader, curve, score)

    def _fitted_probe(self, view: TrafficView, seed: int) -> AttackerNetwork:
        network = self._build(PROBE, view)
        probe = network.body
        assert isinstance(probe, RidgeProbe)
        device = self._prepared.device
        training_texts = self._texts[: self._training_rows]
        batches = [*self._stored_tokens(view), *self._made_up_tokens(view, seed)]
        counts = training_texts[self.inversion.is_scored(training_texts)].bincount(minlength=len(probe.table))
        vectors, tokens, positions = (torch.cat(parts).to(device) for parts in zip(*batches, strict=True))
        probe.fit(vectors, tokens, positions, counts.to(device))
        sent = as_tensor(view.traffic.attack[: len(self._texts)][self._validation])
        validation = self._tokens_of(view, sent, self._texts[self._validation])
        is_scored = self.inversion.is_scored(validation.tokens)
        probe.choose_prior_weight(*(part[is_scored].to(device) for part in validation))
        return network

    def _stored_tokens(self, view: TrafficView) -> Iterator[_Tokens]:
        """Yield the tokens of the attacker's own texts, from one draw of the stored traffic after another."""
        starts = np.arange(0, len(view.traffic.attack), len(self._texts))
        rows = (starts[:, None] + np.arange(self._training_rows)).ravel()
        rows = rows[: _MAX_STORED_POSITIONS // self._mean_length + 1]
        for batch in batch_slices(0, len(rows), int(np.prod(view.shape))):
            texts = self._texts[rows[batch] % len(self._texts)]
            yield self._tokens_of(view, as_tensor(view.traffic.attack[rows[batch]]), texts)

    def _made_up_tokens(self, view: TrafficView, seed: int) -> Iterator[_Tokens]:
        """Send its texts with half of their tokens replaced at random, since they cover little of the vocabulary."""
        random = seeded_generator(seed, "made-up texts")
        for batch in batch_slices(0, self._plan.made_up_texts, int(np.prod(view.shape))):
            texts = self._texts[torch.randint(self._training_rows, (batch.stop - batch.start,), generator=random)]
            is_replaced = (torch.rand(texts.shape, generator=random) < _RANDOM_SHARE) & self.inversion.is_scored(texts)
            texts = torch.where(
                is_replaced, torch.randint(len(self._table(view)), texts.shape, generator=random), texts
            )
            yield self._tokens_of(
                view, view.send(view.defence.edge(texts.to(self._prepared.device)), random).cpu(), texts
            )

    def _tokens_of(self, view: TrafficView, sent: Tensor, texts: Tensor) -> _Tokens:
        present = texts != PADDING
        return _Tokens(self._vectors(view)(sent)[present], texts[present], present.nonzero()[:, 1])

    def _vectors(self, view: TrafficView) -> TokenVectors:
        return TokenVectors(view.shape, self._length, masked=view.defence.masked)

    def _table(self, view: TrafficView) -> Tensor:
        return token_embedding(view.defence.edge)[1].weight.detach()

    @cached_property
    def _example(self) -> Tensor:
        """The attacker's longest text, and the same with another token at its end."""
        lengths = (self._texts != PADDING).sum(1)
        pair = self._texts[[int(lengths.argmax())] * 2]
        last = int(lengths.max()) - 1
        pair[1, last] = (pair[0, last] - 1).abs()
        return pair.to(self._prepared.device)

    @cached_property
    def _is_causal(self) -> bool:
        """Whether a token leaves the vectors before it unchanged."""
        cut = self._prepared.cut
        first, second = TokenVectors(cut.shape, self._length, masked=cut.masked)(
            self._prepared.network.edge(self._example)
        )
        return int(((first - second).norm(dim=1) > 1e-5 * first.norm(dim=1)).sum()) == 1
