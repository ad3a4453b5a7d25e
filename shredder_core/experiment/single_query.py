"""Tracing single inputs through a finished run, and through the attackers that it stored. Nothing is written."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from shredder_core.audit.attribute import LabelTarget
from shredder_core.audit.inversion import Recovery
from shredder_core.audit.inversions import input_target
from shredder_core.audit.tiles import activation_tiles
from shredder_core.audit.traffic import Traffic, TrafficView
from shredder_core.data import text
from shredder_core.data.input_reader import InputReader
from shredder_core.errors import ShredderError
from shredder_core.experiment.finished_run import FinishedRun
from shredder_core.ml.batches import as_tensor
from shredder_core.ml.defence import Defence
from shredder_core.ml.mechanism import Unchanged, Undo
from shredder_core.ml.randomness import SecureGenerator
from shredder_core.ml.task import Classes
from shredder_core.scenarios.samples import InputDisplay, sample_rows, unit_pictures
from shredder_core.spec.query_trace import Display, QueryOutcome, QueryTrace
from shredder_core.system.arrays import Arrays, select_prefix
from shredder_core.system.pictures import data_uri, diverging_colours

Query = int | bytes | str
"""The number of one of the scenario's samples, the bytes of a picture's file, or typed text."""

_LISTED_VALUES = 4
# Tiles of at most this many values are coloured on a scale of at least this size. Scaled to themselves, their
# colours would show nothing but their signs.
_TINY_TILE_VALUES = 8
_TINY_TILE_LIMIT = 6


class _StoredNetwork(NamedTuple):
    """An attacker's network as a run stores it. Both fields are empty if the run has no such attacker."""

    architecture: str
    weights: Arrays

    @classmethod
    def from_prefixed(cls, arrays: Arrays) -> "_StoredNetwork":
        """Read weights whose names all start with the architecture."""
        architecture = next(iter(arrays), "").partition(".")[0]
        return cls(architecture, select_prefix(architecture, arrays))


@dataclass(frozen=True)
class _Route:
    """One way to the cloud, defended or not, with the attackers that were trained on it."""

    defence: Defence
    attacker: nn.Module | None
    decoder: nn.Module | None
    undo: Undo | None = None
    attacker_is_informed: bool = False
    """True if the attacker of the private label uses `undo`. The decoder always does."""


class QueryTracer:
    """Sends single inputs through a run, with and without its defence. Each query draws new noise."""

    @torch.no_grad()
    def __init__(self, run: FinishedRun) -> None:
        report = run.report
        workload = run.workload
        self._scenario = workload.scenario
        self._display = InputDisplay.of(workload.scenario, workload.vocabulary)
        self._scoring = run.prepared.scoring
        self._reader = InputReader(workload.input_format, workload.vocabulary)
        self._label = LabelTarget(run.prepared, "quick") if self._scenario.private else None
        self._input = input_target(run.prepared, report.effort)
        self._samples = as_tensor(workload.splits.test.inputs[sample_rows(workload.splits.test)])
        self._clean = self._restore_route(
            run.prepared.site.defended_by(Unchanged()),
            _StoredNetwork.from_prefixed(run.artefacts("clean_attacker")),
            _StoredNetwork.from_prefixed(run.artefacts("clean_decoder")),
        )
        defended = self._restore_route(
            run.defence,
            _StoredNetwork(report.private.best_network or "", run.artefacts("attacker")),
            _StoredNetwork(report.reconstruction.decoder or "", run.artefacts("decoder")),
        )
        informed = report.private.best_attacker == "informed"
        self._defended = replace(defended, undo=run.undo, attacker_is_informed=informed)

    @torch.no_grad()
    def trace(self, queries: Sequence[Query]) -> list[QueryTrace]:
        """Return what the cloud and the attackers make of each query."""
        defence = self._defended.defence
        inputs = torch.stack([self._read(query) for query in queries])
        activations = self._clean.defence.edge(inputs)
        edge_outputs = activations if defence.edge is self._clean.defence.edge else defence.edge(inputs)
        sent = defence.mechanism(edge_outputs, SecureGenerator())
        if not (activations.isfinite().all() and sent.isfinite().all()):
            raise ShredderError("That input is so large that the network overflows.")
        noise = _display_tiles(sent - activations) if defence.same_representation else None
        clean = self._outcomes(self._clean, inputs, activations)
        defended = self._outcomes(self._defended, inputs, sent)
        return [
            QueryTrace(
                input=self._display_input(queries[index], row),
                activation=clean[index].sent,
                noise=noise[index] if noise else None,
                clean=clean[index],
                defended=defended[index],
            )
            for index, row in enumerate(inputs)
        ]

    def _restore_route(
        self, defence: Defence, stored_attacker: _StoredNetwork, stored_decoder: _StoredNetwork
    ) -> _Route:
        """Rebuild the attackers for what this defence sends, and load their weights."""
        example = defence.mechanism(defence.edge(self._samples[:2]), SecureGenerator()).numpy()
        view = TrafficView("sent", defence, Traffic(example, example), cloud_inputs=example)
        attacker = self._label.restore(*stored_attacker, view) if self._label else None
        decoder = self._input.restore(*stored_decoder, view) if stored_decoder.architecture else None
        return _Route(defence, attacker, decoder)

    def _read(self, query: Query) -> Tensor:
        """Turn a query into one row of the network's input."""
        if isinstance(query, int):
            return self._samples[query]
        row = self._reader.picture(query, "the upload") if isinstance(query, bytes) else self._reader.typed(query)
        if self._scenario.measure.name == "words" and not row.any():
            raise ShredderError("The network knows none of these words. Try a longer text, on its subjects.")
        return as_tensor(row)

    def _display_input(self, query: Query, row: Tensor) -> Display:
        """Show a text as it was written, and anything else as the network gets it."""
        scenario = self._scenario
        if scenario.kind == "text":
            return Display(text=scenario.samples[query].text if isinstance(query, int) else text.opening(str(query)))
        return self._display(row.numpy())

    def _outcomes(self, route: _Route, inputs: Tensor, sent: Tensor) -> list[QueryOutcome]:
        """Give what was sent to the cloud and to the route's attackers."""
        scenario = self._scenario
        undone = route.undo(sent) if route.undo else sent
        answers = self._scoring.predictions(route.defence.cloud(sent), unit_pictures(inputs, scenario.input_range))
        guesses = None
        if route.attacker is not None and scenario.private:
            scores = route.attacker(undone if route.attacker_is_informed else sent)
            guesses = Classes(scenario.private.classes).predictions(scores)
        recoveries = [Recovery()] * len(sent)
        if route.decoder is not None:
            recoveries = self._input.inversion.recoveries(route.decoder(undone), inputs)
        return [
            QueryOutcome(
                sent=tile,
                first_values=sent[index].flatten()[:_LISTED_VALUES].tolist(),
                answer=answers[index],
                guess=guesses[index] if guesses else None,
                recovered=recoveries[index].display,
                ssim=recoveries[index].ssim,
            )
            for index, tile in enumerate(_display_tiles(sent))
        ]


def _display_tiles(activations: Tensor) -> list[Display]:
    """Draw each row's activation, all on one colour scale."""
    tiles = activation_tiles(activations)
    if tiles[0].size > _TINY_TILE_VALUES:
        colour_limit = float(np.nanpercentile(np.abs(tiles), 99))
    else:
        colour_limit = max(_TINY_TILE_LIMIT, float(np.nanmax(np.abs(tiles))))
    return [Display(picture=data_uri(tile)) for tile in diverging_colours(tiles, colour_limit)]
