"""Inversion of signals and of rows of numbers, scored by R²."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from shredder_core.audit import number_decoders
from shredder_core.audit.attacker_network import AttackerNetwork
from shredder_core.audit.inversion import Measures, Recovery, TrainedInversion
from shredder_core.ml.batches import LazyRows, Rows, as_tensor, batch_slices
from shredder_core.ml.statistics import moments
from shredder_core.scenarios.prepared_cut import PreparedCut
from shredder_core.scenarios.samples import InputDisplay
from shredder_core.spec.leaks import ColumnScore
from shredder_core.spec.query_trace import Display, as_byte_rows
from shredder_core.system.arrays import Arrays

_MAX_SCORED_ROWS = 5000
_NAMED_COLUMNS = 5
# A recovered number is marked as right if it is within this many standard deviations of its column.
_CLOSE = 0.25


class NumberInversion(TrainedInversion):
    """Recovers [channels, time], standardised by channel. A row of numbers is a signal of one step.

    Each channel counts the same, whatever its unit. One that is constant in the test split is left out.
    """

    main_measure = "r2"

    def __init__(self, prepared: PreparedCut) -> None:
        scenario = prepared.scenario
        self._is_signal = scenario.kind == "signal"
        self._time_first = scenario.preprocessing.time_first
        self._display = InputDisplay.of(scenario)
        self._mean, variance = _channel_moments(LazyRows(self._as_channels, prepared.splits.attack.inputs, "cpu"))
        self._deviation = torch.where(variance > 0, variance.sqrt(), 1)
        self._shape = tuple(self._as_channels(as_tensor(prepared.splits.attack.inputs[:1])).shape[1:])
        super().__init__(prepared, scored_rows=min(len(prepared.splits.test), _MAX_SCORED_ROWS))

    def target_of(self, inputs: Tensor) -> Tensor:
        return (self._as_channels(inputs) - self._mean.to(inputs.device)) / self._deviation.to(inputs.device)

    def architectures_for(self, sent_shape: tuple[int, ...]) -> list[str]:
        return number_decoders.architectures_for(sent_shape, self._shape)

    def build(self, architecture: str, sent_shape: tuple[int, ...]) -> AttackerNetwork:
        return number_decoders.BUILDERS[architecture](sent_shape, self._shape)

    def build_residual(self, sent_shape: tuple[int, ...], width: int) -> AttackerNetwork:
        return number_decoders.residual(sent_shape, self._shape, width)

    def loss(self, reconstructions: Tensor, targets: Tensor) -> Tensor:
        return F.mse_loss(reconstructions, targets)

    def validation_score(self, reconstructions: Tensor, targets: Tensor) -> Tensor:
        return 1 - (reconstructions - targets).square().mean((1, 2))

    def score_rows(self, reconstructions: Rows) -> Arrays:
        inputs = self._prepared.splits.test.inputs[: self.scored_rows]
        targets = LazyRows(self.target_of, inputs, "cpu")
        variance = _channel_moments(targets)[1].flatten().double()
        varies = variance > 1e-10
        errors = torch.cat(
            [
                (as_tensor(reconstructions[rows]).double() - targets[rows]).square().mean(2)
                for rows in batch_slices(0, len(inputs), math.prod(self._shape))
            ]
        )
        r2 = torch.where(varies, 1 - errors / variance, math.nan)  # [n, channels]
        return {"r2": r2.nanmean(1).nan_to_num().numpy(), "by_column": r2.mean(0).numpy()}

    def summarise(self, row_scores: Arrays) -> Measures:
        return {"r2": float(row_scores["r2"].mean())}

    def details(self, scores: Arrays, clean_scores: Arrays) -> dict[str, Any]:
        r2 = scores["by_column"]
        names = self._prepared.scenario.value_names
        noun = "channel" if self._is_signal else "column"
        best = [column for column in np.argsort(-r2, kind="stable")[:_NAMED_COLUMNS] if np.isfinite(r2[column])]
        return {
            "best_columns": [
                ColumnScore(
                    name=names[column] if names else f"{noun} {column}",
                    r2=r2[column],
                    clean_r2=clean_scores["by_column"][column],
                )
                for column in best
            ]
        }

    def recoveries(self, reconstructions: Tensor, inputs: Tensor) -> list[Recovery]:
        reconstructions = reconstructions.cpu()
        in_own_units = reconstructions * self._deviation + self._mean
        if self._is_signal:
            signals = in_own_units.mT if self._time_first else in_own_units
            return [Recovery(self._display.signal(*pair)) for pair in zip(signals.numpy(), inputs.numpy(), strict=True)]
        are_close = ((reconstructions - self.target_of(inputs)).abs() < _CLOSE).flatten(1).tolist()
        recoveries = []
        for row, closeness in zip(in_own_units.numpy(), are_close, strict=True):
            pieces = [
                (f" {value}", close) for value, close in zip(self._display.listed_values(row), closeness, strict=False)
            ]
            recoveries.append(Recovery(Display(pieces=pieces)))
        return recoveries

    def display(self, reconstructions: Tensor, rows: np.ndarray) -> np.ndarray:
        inputs = as_tensor(self._prepared.splits.test.inputs[rows])
        return as_byte_rows([recovery.display or "" for recovery in self.recoveries(reconstructions, inputs)])

    def display_inputs(self, rows: np.ndarray) -> np.ndarray:
        return as_byte_rows([self._display(row) for row in self._prepared.splits.test.inputs[rows]])

    def _as_channels(self, inputs: Tensor) -> Tensor:
        if not self._is_signal:
            return inputs.float().flatten(1)[..., None]
        return inputs.float().mT if self._time_first else inputs.float()


def _channel_moments(rows: Rows) -> tuple[Tensor, Tensor]:
    """Return each channel's mean and variance over the rows and time, as [channels, 1]."""
    mean, variance = moments(rows)
    channel_mean = mean.mean(1, keepdim=True)
    return channel_mean, (variance + (mean - channel_mean).square()).mean(1, keepdim=True)
