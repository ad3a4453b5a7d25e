"""Scrunch: retrain the network so that each public class's activations gather at its centre.

loss = λ · centre loss + (1 − λ) · CE
"""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from shredder_core.defences.scrunch import ScrunchSettings
from shredder_core.defences.shared.training import build_retrainable, resolved, retrain, retrainable
from shredder_core.ml.defence import FitResult, Problem
from shredder_core.ml.linear import first_rows, principal_axes

build = build_retrainable


def fit(problem: Problem, settings: ScrunchSettings) -> FitResult:
    defence, schedule = retrainable(problem), settings.schedule(problem.cut, len(problem.train))
    clean = first_rows(problem.train.activations).flatten(1)
    # A wide cut goes through a fixed autoencoder first. A linear one needs no training.
    wide = problem.cut.size > settings.code_size
    encoder = principal_axes(clean, settings.code_size)[1].T.to(problem.device) if wide else None

    def encoded(activation: Tensor) -> Tensor:
        flat = activation.flatten(1) / problem.rms
        return flat if encoder is None else flat @ encoder

    classes = len(problem.scenario.public.classes)
    first = encoded(clean.to(problem.device))
    members = F.one_hot(problem.read(problem.train.public, np.arange(len(first))), classes).float()
    centres = members.T @ first / members.sum(0).clamp_min(1)[:, None]

    def loss(activation: Tensor, rows: np.ndarray) -> Tensor:
        public = problem.read(problem.train.public, rows)
        offsets = encoded(activation) - centres[public]
        with torch.no_grad():
            counts = torch.bincount(public, minlength=classes)
            centres.index_add_(0, public, settings.centre_rate * offsets / (1 + counts[public, None]))
        centre = offsets.square().sum(1).mean() / (2 * problem.cut.size)
        return settings.lambda_ * centre + (1 - settings.lambda_) * problem.utility(defence.cloud(activation), rows)

    return FitResult(
        defence, resolved=resolved(schedule), parameters=retrain(problem, settings, schedule, defence, loss)
    )
