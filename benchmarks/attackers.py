"""Checks on the strength of the built-in attackers."""

import math
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from unittest import mock

import numpy as np
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import shredder_core
from benchmarks.tables import Row, markdown_table, run_all
from shredder_core.audit import attribute, reconstruction
from shredder_core.experiment import pipeline
from shredder_core.scenarios.registry import find_scenario
from shredder_core.scenarios.storage import load_workload
from shredder_core.spec.report import Report
from shredder_core.spec.request import make_request
from shredder_core.views.wording import percent, rounded

LENET = find_scenario("lenet-mnist")
MLP_HIDDEN_UNITS = (256, 128)


def mlp_accuracy(report: Report) -> float:
    """Train scikit-learn's MLP on a run's exported traffic, and return its accuracy on the private label."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "traffic.npz"
        shredder_core.export_traffic(report, path)
        with np.load(path) as traffic:
            mlp = MLPClassifier(MLP_HIDDEN_UNITS, early_stopping=True, random_state=0)
            attacker = make_pipeline(StandardScaler(), mlp)
            attacker.fit(_as_vectors(traffic["z_attack"]), traffic["private_attack"])
            return float(attacker.score(_as_vectors(traffic["z_test"]), traffic["private_test"]))


def outside_attacker() -> str:
    """Compare our best attacker with one that shares no code with it."""
    requests = [
        make_request(LENET),
        make_request(LENET, settings={"lambda": 10}),
        make_request(LENET, method="shredder-private"),
        make_request(LENET, method="laplace", settings={"scale": 1.5}),
    ]
    rows = [
        {
            "Run on `lenet-mnist`": f"`{report.method}`, {report.setting}",
            "Our best attacker": percent(report.private.best),
            "scikit-learn's MLP": percent(mlp_accuracy(report)),
        }
        for report in run_all(requests)
    ]
    return markdown_table(rows)


def longer_training() -> str:
    """Show what the attackers gain from five times their usual training."""
    workload = load_workload(LENET)
    rows = []
    for request in (make_request(LENET), make_request(LENET, method="laplace", settings={"scale": 1.5})):
        rows.append(_training_row("As shipped", pipeline.run(request, workload, device="cpu").report))
        with _attackers_trained_longer(factor=5):
            rows.append(_training_row("Five times the steps", pipeline.run(request, workload, device="cpu").report))
    return markdown_table(rows)


@contextmanager
def _attackers_trained_longer(factor: int) -> Iterator[None]:
    """Multiply the steps of the attackers that start from the clean activation's, and lift their cap on operations."""
    with ExitStack() as patches:
        for module in (attribute, reconstruction):
            longer = replace(module.FROM_CLEAN, steps=factor * module.FROM_CLEAN.steps, operations=math.inf)
            patches.enter_context(mock.patch.object(module, "FROM_CLEAN", longer))
        yield


def _training_row(training: str, report: Report) -> Row:
    return {
        "Run on `lenet-mnist`": f"`{report.method}`, {report.setting}",
        "Attackers' training": training,
        "Retrained": percent(report.private.retrained),
        "Best attacker": percent(report.private.best),
        "SSIM": rounded(report.reconstruction.ssim),
    }


def _as_vectors(rows: np.ndarray) -> np.ndarray:
    return rows.reshape(len(rows), -1)
