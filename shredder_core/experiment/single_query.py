"""Following single inputs through a finished run, with the attackers that it kept. Nothing is written."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor, nn

from shredder_core.audit import samples, similarity
from shredder_core.audit.baseline import Baseline
from shredder_core.audit.words import WordAttack
from shredder_core.data.intake import InputReader
from shredder_core.errors import ShredderError
from shredder_core.experiment.finished_run import FinishedRun
from shredder_core.ml.batches import as_tensor
from shredder_core.ml.defence import Defence
from shredder_core.ml.mechanism import Unchanged, Undo
from shredder_core.ml.randomness import SecureGenerator
from shredder_core.scenarios.samples import display_input, sample_rows
from shredder_core.spec.query_trace import Display, Prediction, QueryOutcome, QueryTrace
from shredder_core.system.arrays import Arrays, select_prefix
from shredder_core.system.pictures import data_uri, diverging_colours

Item = int | bytes | str
"""The number of one of the scenario's samples, a picture's file, or typed text."""
_Kept = tuple[str, Arrays]
"""An attacker's kind of network, and its weights."""


@dataclass(frozen=True)
class _Side:
    defence: Defence
    guesser: nn.Module | None
    decoder: nn.Module | None
    undo: Undo | None = None
    informed: bool = False
    """Does the guesser use `undo`? The decoder always does."""


class QueryTracer:
    """Sends single inputs through a run, with and without its defence. Each query draws new noise."""

    @torch.no_grad()
    def __init__(self, run: FinishedRun) -> None:
        report, workload = run.report, run.workload
        self._scenario, self._vocabulary = workload.scenario, workload.vocabulary
        self._intake, self._attacks = InputReader(workload.form, workload.vocabulary), Baseline(run.prepared)
        self._samples = as_tensor(workload.splits.test.inputs[sample_rows(workload.splits.test)])
        kept = {name: run.artefacts(name) for name in ("attacker", "decoder", "clean_attacker", "clean_decoder")}
        plain, private = run.prepared.site.defended_by(Unchanged()), report.private
        self._clean = self._side(plain, _named(kept["clean_attacker"]), _named(kept["clean_decoder"]))
        defended = self._side(
            run.defence,
            (private.best_network or "", kept["attacker"]),
            (report.reconstruction.decoder or "", kept["decoder"]),
        )
        self._defended = replace(defended, undo=run.undo, informed=private.best_attacker == "informed")

    def _side(self, defence: Defence, guessing: _Kept, decoding: _Kept) -> _Side:
        sent, guesser, decoder = defence.mechanism(defence.edge(self._samples[:2]), SecureGenerator()), None, None
        if attribute := self._attacks.attribute:
            guesser = attribute.build(guessing[0], defence.cloud, sent)
            guesser.load(guessing[1])
        if inversion := self._attacks.inversion:
            decoder = inversion.build(decoding[0], tuple(sent.shape[1:]))
            decoder.load(decoding[1])
        return _Side(defence, guesser, decoder)

    @torch.no_grad()
    def trace(self, items: Sequence[Item]) -> list[QueryTrace]:
        inputs, scenario, defence = (
            torch.stack([self._row(item) for item in items]),
            self._scenario,
            self._defended.defence,
        )
        activation = self._clean.defence.edge(inputs)
        sent = defence.mechanism(
            activation if defence.edge is self._clean.defence.edge else defence.edge(inputs), SecureGenerator()
        )
        if not (activation.isfinite().all() and sent.isfinite().all()):
            raise ShredderError("That input is so large that the network overflows.")
        noises = _tiles(sent - activation) if defence.same_representation else [None] * len(inputs)
        shown = (display_input(row.numpy(), scenario.kind, scenario.input_range, self._vocabulary) for row in inputs)
        passages = self._passages(self._clean, inputs, activation), self._passages(self._defended, inputs, sent)
        return [
            QueryTrace(input=Display(**first), activation=clean.sent, noise=noise, clean=clean, defended=defended)
            for first, noise, clean, defended in zip(shown, noises, *passages, strict=True)
        ]

    def _row(self, item: Item) -> Tensor:
        if isinstance(item, int):
            return self._samples[item]
        row = self._intake.picture(item, "the upload") if isinstance(item, bytes) else self._intake.typed(item)
        if self._scenario.kind == "text" and not row.any():
            raise ShredderError("The network knows none of these words. Try a longer text, on its subjects.")
        return as_tensor(row)

    def _passages(self, side: _Side, inputs: Tensor, sent: Tensor) -> list[QueryOutcome]:
        scenario, undone = self._scenario, side.undo(sent) if side.undo else sent
        answers = _choices(side.defence.cloud(sent), scenario.public.classes)
        guesses: Sequence[Prediction | None] = [None] * len(sent)
        if side.guesser is not None and scenario.private:
            guesses = _choices(side.guesser(undone if side.informed else sent), scenario.private.classes)
        recovered = (
            [(None, None)] * len(sent) if side.decoder is None else self._recovered(side.decoder(undone), inputs)
        )
        return [
            QueryOutcome(
                sent=tile, first_values=row[:4].tolist(), answer=answer, guess=guess, recovered=found, ssim=ssim
            )
            for tile, row, answer, guess, (found, ssim) in zip(
                _tiles(sent), sent.flatten(1), answers, guesses, recovered, strict=True
            )
        ]

    def _recovered(self, guesses: Tensor, inputs: Tensor) -> Sequence[tuple[Display | None, float | None]]:
        if isinstance(attack := self._attacks.inversion, WordAttack):
            return [(Display(text=line), None) for line in attack.likeliest(guesses, inputs)]
        low, high = self._scenario.input_range
        grades = similarity.compare(((inputs - low) / (high - low)).clamp(0, 1).numpy(), guesses.numpy())
        return [
            (Display(picture=data_uri(g)), float(grade[0])) for g, grade in zip(guesses.numpy(), grades, strict=True)
        ]


def _named(arrays: Arrays) -> _Kept:
    kind = next(iter(arrays), "").partition(".")[0]
    return kind, select_prefix(kind, arrays)


def _choices(scores: Tensor, classes: Sequence[str]) -> list[Prediction]:
    probabilities, labels = scores.softmax(1).max(1)
    return [
        Prediction(name=classes[label], probability=p)
        for label, p in zip(labels.tolist(), probabilities.tolist(), strict=True)
    ]


def _tiles(activations: Tensor) -> list[Display]:
    tiles = samples.tiles(activations)
    # A code of a value or two is measured against a unit of noise, or its colour would say nothing but its sign.
    reach = float(np.nanpercentile(np.abs(tiles), 99)) if tiles[0].size > 8 else max(6, float(np.nanmax(np.abs(tiles))))
    return [Display(picture=data_uri(tile)) for tile in diverging_colours(tiles, reach)]
