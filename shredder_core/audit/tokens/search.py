"""The attacks that try guesses through the edge, and compare their activations with what was sent."""

from collections.abc import Generator, Iterator
from itertools import islice

import torch
from torch import Tensor, nn

from shredder_core.audit.tokens.readers import RidgeProbe
from shredder_core.ml.defence import Defence
from shredder_core.spec.scenario import PADDING

# A vector matches if it differs by less than a share of its norm. The share is half as much again as a right token's
# greatest error, and at least the first of these. Beyond the second, wrong tokens would match too.
_MIN_TOLERANCE = 2e-3
_MAX_TOLERANCE = 0.1
_TOLERANCE_FACTOR = 1.5
_CORRECTION_ROUNDS = 2
# After so many of the probe's own candidates have failed, a language model's opinion counts too.
_PROBE_CANDIDATES = 3
_PROBE_WEIGHT_BESIDE_MODEL = 0.1
_MAX_CANDIDATES = 24
# A first token has no context, so a candidate costs only one token, and is cached for all texts.
_FIRST_TOKEN_CANDIDATES = (1, 16, 128, 1024)


class ContextCorrection(nn.Module):
    """Runs the edge on the probe's guess, subtracts the effect of that context from each vector, and decodes again."""

    def __init__(self, probe: RidgeProbe, defence: Defence) -> None:
        super().__init__()
        self.probe = probe
        self._defence = defence

    @torch.no_grad()
    def forward(self, sent: Tensor) -> Tensor:
        probe = self.probe
        guesses = probe(sent)
        present = probe.vectors.present(sent)
        for _ in range(_CORRECTION_ROUNDS):
            unexplained = -probe.vectors(self._defence.mechanism.residuals(self._defence.edge(guesses), sent))
            corrected = probe.keys[guesses[present]] + unexplained[present] @ probe.whitening
            batches = probe.batches(len(corrected))
            guesses[present] = torch.cat([probe.scores_of_whitened(corrected[rows]).argmax(1) for rows in batches])
        return guesses


class CausalSearch(nn.Module):
    """Goes from left to right, trying the likeliest candidates until one matches.

    It needs a causal model and little noise: a right token then matches once all before it are right. Each text's
    search is a generator, so that all texts share one batched call of the edge. A text goes through the edge at most
    `passes` times. `has_language_model` says that the cloud scores the next token.
    """

    def __init__(self, probe: RidgeProbe, defence: Defence, passes: int, *, has_language_model: bool) -> None:
        super().__init__()
        self.probe = probe
        self._defence = defence
        self._passes = passes
        self._has_language_model = has_language_model
        self._first_vectors: dict[int, Tensor] = {}
        self._tolerance = _MIN_TOLERANCE

    def calibrate(self, texts: Tensor, sent: Tensor) -> bool:
        """Set the tolerance from known texts and what was sent for them. Return False if the noise is too strong."""
        errors = self._errors(self._defence.edge(texts), sent)[texts != PADDING]
        self._tolerance = max(_MIN_TOLERANCE, _TOLERANCE_FACTOR * float(errors.max()))
        return self._tolerance <= _MAX_TOLERANCE

    @torch.no_grad()
    def forward(self, sent: Tensor) -> Tensor:
        guesses = self.probe(sent)
        if self.probe.vectors.masked:
            self._find_first_tokens(sent, guesses)
        searches = {text: self._search(sent[text], guesses[text]) for text in range(len(sent))}
        for search in searches.values():
            next(search)
        for _ in range(self._passes):
            texts = list(searches)
            errors = self._errors(self._defence.edge(guesses[texts]), sent[texts])
            for text, text_errors in zip(texts, errors, strict=True):
                try:
                    searches[text].send(text_errors)
                except StopIteration:
                    del searches[text]
            if not searches:
                break
        for search in searches.values():
            search.close()
        return guesses

    def _search(self, sent: Tensor, guess: Tensor) -> Generator[None, Tensor, None]:
        """Correct one text's `guess` in place. It yields to have that run through the edge, and is sent the errors."""
        errors = yield
        while (errors > self._tolerance).any():
            position = int((errors > self._tolerance).nonzero()[0])
            tried = {int(guess[position]): float(errors[position])}
            try:
                for candidate in islice(self._candidates(sent, guess, position, tried), _MAX_CANDIDATES):
                    guess[position] = candidate
                    errors = yield
                    tried[candidate] = float(errors[position])
                    if errors[position] <= self._tolerance:
                        break
                else:
                    return  # Nothing after a wrong token can match.
            finally:
                guess[position] = min(tried, key=tried.__getitem__)

    def _candidates(self, sent: Tensor, guess: Tensor, position: int, tried: dict[int, float]) -> Iterator[int]:
        """Yield the untried tokens for one position, the likeliest first."""
        place = torch.tensor([position], device=sent.device)
        scores = self.probe.scores(self.probe.vectors(sent[None])[0, place], place)[0]
        ranked = scores.topk(min(len(scores), _PROBE_CANDIDATES + 1)).indices
        yield from (token for token in ranked.tolist() if token not in tried)
        if self._has_language_model and position > 0:
            # The probe is weakest on the endings of words, which the model predicts best.
            start = guess.masked_fill(torch.arange(len(guess), device=guess.device) >= position, PADDING)
            next_scores = self._defence.cloud(self._defence.edge(start[None]))[0, : len(scores)]
            scores = _PROBE_WEIGHT_BESIDE_MODEL * scores + next_scores
        ranked = scores.topk(min(len(scores), 2 * _MAX_CANDIDATES)).indices
        yield from (token for token in ranked.tolist() if token not in tried)

    def _find_first_tokens(self, sent: Tensor, guesses: Tensor) -> None:
        """Correct the first tokens in place, from ever more candidates."""
        first = sent[:, :, :1]
        scores = self.probe.scores(first[:, :, 0], guesses.new_zeros(len(sent)))
        texts = torch.arange(len(sent), device=sent.device)
        for count in _FIRST_TOKEN_CANDIDATES:
            candidates = scores[texts].topk(min(count, scores.shape[1])).indices.unique().tolist()
            if new := [token for token in candidates if token not in self._first_vectors]:
                vectors = self._defence.edge(torch.tensor(new, device=sent.device)[:, None])
                self._first_vectors |= dict(zip(new, vectors, strict=True))
            known = torch.stack(list(self._first_vectors.values()))  # [tokens, width, 1]
            # MPS has no float64.
            distances = torch.cdist(first[texts, :, 0].cpu().double(), known[:, :, 0].cpu().double())
            nearest = distances.argmin(1).to(sent.device)
            guesses[texts, 0] = torch.tensor(list(self._first_vectors), device=sent.device)[nearest]
            texts = texts[self._errors(known[nearest], first[texts])[:, 0] > self._tolerance]
            if not len(texts):
                return

    def _errors(self, activations: Tensor, sent: Tensor) -> Tensor:
        """Return [n, tokens]: how far each vector is from the one that was sent, as a share of that one's norm."""
        differences = self.probe.vectors(self._defence.mechanism.residuals(activations, sent))
        return differences.norm(dim=2) / self.probe.vectors(sent).norm(dim=2).clamp_min(1e-20)
