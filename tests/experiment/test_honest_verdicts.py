"""Whole runs on small, awkward data: an audit that cannot tell says so, and a rare class that leaks is caught."""

import json

import numpy as np
import pytest
from torch import nn

from shredder_core.data.splits import Split, Splits
from shredder_core.experiment import pipeline
from shredder_core.ml.randomness import seeded
from shredder_core.scenarios.manifest import build_workload
from shredder_core.scenarios.workload import trace_network
from shredder_core.spec.request import make_request
from shredder_core.spec.scenario import Label, Preprocessing

WIDTH = 6


def values(rows=3000):
    return np.random.default_rng(0).normal(size=(rows, WIDTH)).astype(np.float32)


def sign_network(inputs):
    """A network that passes its first values across the cut, and answers whether the first is positive."""
    with seeded(0, "network"):
        edge = nn.Linear(inputs[0].size, WIDTH, bias=False)
        cloud = nn.Linear(WIDTH, 2, bias=False)
    nn.init.eye_(edge.weight)
    nn.init.zeros_(cloud.weight)
    cloud.weight.data[1, 0] = 1
    return nn.Sequential(nn.Flatten(), edge, cloud)


def run(inputs, private, *, public=None, method="laplace"):
    """Run a defence, with 40% of the rows for the attackers and 40% for the test."""
    rows = len(inputs)
    public = inputs.reshape(rows, -1)[:, 0] > 0 if public is None else public
    everything = Split(inputs, public.astype(np.int64), None if private is None else private.astype(np.int64))
    parts = np.split(np.arange(rows), [rows // 10, rows // 5, 3 * rows // 5])
    names = ("train", "holdout", "attack", "test")
    workload = build_workload(
        trace_network(sign_network(inputs), inputs, Preprocessing()),
        Splits(**{name: everything.take(part) for name, part in zip(names, parts, strict=True)}),
        name="awkward",
        title="Awkward data",
        kind="values" if inputs.ndim == 2 else "picture",
        public=Label(name="sign", classes=("negative", "positive")),
        private=None if private is None else Label(name="secret", classes=tuple(map(str, range(private.max() + 1)))),
    )
    return pipeline.run(make_request(workload.scenario, method=method), workload, device="cpu").report


def random_labels(rows, *shares):
    return np.random.default_rng(1).choice(len(shares), rows, p=shares)


def test_a_random_private_label_is_inconclusive():
    report = run(values(), random_labels(3000, *[1 / 8] * 8))
    assert report.private.status == "inconclusive"
    assert "no evidence of privacy" in report.verdict
    assert "only" not in report.verdict


def test_people_who_are_missing_from_the_attack_split_are_inconclusive():
    report = run(values(600), np.arange(600) // 60)
    assert report.private.status == "inconclusive"
    assert "classes that the attack split lacks" in report.verdict


@pytest.mark.parametrize("rows", [3000, 150], ids=["tested", "missing from the test split"])
def test_an_independent_label_at_99_to_1_is_not_given_away_by_the_answer(rows):
    private = np.arange(rows) % 100 == 50 if rows > 150 else np.arange(rows) == 50
    report = run(values(rows), private.astype(int))
    assert report.private.status == "inconclusive"
    assert "answer itself" not in report.verdict


def test_a_label_that_is_the_answer_is_given_away_by_it():
    inputs = values(600)
    assert "The answer itself gives it away" in run(inputs, (inputs[:, 0] > 0).astype(int)).verdict


def test_a_label_at_97_to_3_that_leaks_is_exposed():
    private = random_labels(3000, 0.97, 0.03)
    inputs = values()
    inputs[:, 1] += 2 * private
    report = run(inputs, private, method="none")
    assert report.private.status == "exposed"
    assert report.private.auc > 0.8
    assert "balanced accuracy" in report.verdict


def test_a_few_huge_cells_leave_every_figure_finite_and_the_leak_in_sight():
    inputs = values()
    inputs[150::300, 2] = 1e30
    report = run(inputs, (inputs[:, 1] > 0).astype(int), method="none")
    json.dumps(report.model_dump(), allow_nan=False)
    assert "nan" not in report.verdict
    assert report.private.status == "exposed"


def test_huge_cells_give_a_defence_no_undefined_figure():
    inputs = values(600)
    inputs[30::60, 2] = 1e30
    report = run(inputs, (inputs[:, 1] > 0).astype(int))
    json.dumps(report.model_dump(), allow_nan=False)
    assert "nan" not in report.verdict


def test_a_network_near_chance_warns_in_its_runs():
    report = run(values(600), None, public=random_labels(600, 0.5, 0.5))
    assert any("near chance" in warning for warning in report.warnings)


def test_constant_pictures_are_inconclusive():
    pictures = np.full((50, 1, 12, 12), 128, np.uint8)
    report = run(pictures, np.arange(50) // 2 % 2, public=np.arange(50) % 2)
    assert report.private.status == "inconclusive"
    assert report.reconstruction.status == "inconclusive"


def test_a_decoder_of_twenty_pictures_and_a_wide_margin_are_warned_of():
    pictures = np.random.default_rng(0).normal(size=(50, 1, 12, 12)).astype(np.float32)
    report = run(pictures, None)
    warnings = " ".join(report.warnings)
    assert "The decoders had in effect 20 inputs to learn from" in warnings
    assert "The cost in accuracy is uncertain" in warnings
    assert report.reconstruction.status != "hidden"
