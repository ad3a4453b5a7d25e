"""The attack that tries candidates through the edge, and keeps those whose activation matches what was sent.

It starts from the probe's guess. Running the edge on that guess shows what the context adds in each place, and the
probe guesses again from what is left. If the model is causal and there is no noise, a right token matches exactly once
all before it are right. The search then goes from left to right, and strikes off each candidate that does not match.
"""

from collections import defaultdict

import torch
from torch import Tensor, nn

from shredder_core.audit.tokens.readers import RidgeProbe
from shredder_core.ml.defence import Defence

# A vector matches if it differs by less than this share of its length. Half precision is well within it.
_MATCH = 3e-3
_CORRECTION_ROUNDS = 3


class TokenSearch(nn.Module):
    """Takes what is sent, and returns its guess at each token. A text goes through the edge at most `passes` times."""

    def __init__(self, probe: RidgeProbe, defence: Defence, passes: int, *, is_causal: bool) -> None:
        super().__init__()
        self.probe = probe
        self._defence = defence
        self._passes = passes
        self._is_causal = is_causal

    @torch.no_grad()
    def forward(self, sent: Tensor) -> Tensor:
        guesses = self.probe(sent)
        struck_off: dict[tuple[int, int], list[int]] = defaultdict(list)
        active = torch.arange(len(sent), device=sent.device)
        for done in range(self._passes):
            improved, is_exact = self._improve(sent[active], guesses[active], active, struck_off)
            has_changed = (improved != guesses[active]).any(1)
            guesses[active] = improved
            active = active[has_changed & (is_exact | (done + 1 < _CORRECTION_ROUNDS))]
            if not len(active):
                break
        return guesses

    def _improve(
        self, sent: Tensor, guesses: Tensor, texts: Tensor, struck_off: dict[tuple[int, int], list[int]]
    ) -> tuple[Tensor, Tensor]:
        """Return better guesses, and which of the texts can be matched exactly."""
        probe = self.probe
        differences = -probe.vectors(self._defence.mechanism.residuals(self._defence.edge(guesses), sent))
        is_open = probe.vectors.present(sent) & (differences.norm(dim=2) > _MATCH * probe.vectors(sent).norm(dim=2))
        is_exact = torch.full_like(is_open[:, 0], self._is_causal and not self._defence.mechanism.random)
        rows, positions = is_open.nonzero().T
        is_first = is_exact[rows] & (is_open.cumsum(1)[rows, positions] == 1)
        places = list(zip(texts[rows].tolist(), positions.tolist(), strict=True))
        current = guesses[rows, positions]
        for index in is_first.nonzero().flatten().tolist():
            struck_off[places[index]].append(int(current[index]))

        corrected = probe.keys[current] + differences[rows, positions] @ probe.whitening
        improved = guesses.clone()
        for batch in probe.batches(len(rows)):
            scores = probe.scores_of_whitened(corrected[batch])
            for index, place in enumerate(places[batch]):
                if place in struck_off:
                    scores[index, struck_off[place]] = -torch.inf
            improved[rows[batch], positions[batch]] = scores.argmax(1)
        return improved, is_exact
