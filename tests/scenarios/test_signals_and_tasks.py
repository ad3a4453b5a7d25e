"""Signals and tables as inputs, and one logit, several labels and regression as tasks."""

import csv

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from in_process import Served, added, finished
from sklearn.metrics import f1_score, r2_score
from torch import nn

from shredder_core import ShredderError
from shredder_core.data.targets import Targets
from shredder_core.experiment.single_query import QueryTracer
from shredder_core.ml.task import scoring_for
from shredder_core.scenarios.live import live_workload
from shredder_core.spec.request import suitable_methods
from shredder_core.spec.scenario import Outputs
from shredder_core.system.numbers import plain_number
from shredder_core.views.facts import report_facts
from shredder_core.views.sample_grids import sample_stages

RANDOM = np.random.default_rng(0)
ROWS = RANDOM.normal(size=(1200, 4)).astype(np.float32)
PRICES = 5000 + 800 * ROWS[:, 0] - 300 * ROWS[:, 1]
MODEL = """
from torch import nn

def make():
    return nn.Sequential(nn.Linear(4, 4), nn.Linear(4, 1), {ending})
"""


def waves(count=1200):
    """Signals of two channels. The label is the first one's frequency."""
    random = np.random.default_rng(0)
    is_fast = random.integers(0, 2, count)
    time = np.arange(24) / 24
    first = np.sin(2 * np.pi * (1 + 2 * is_fast[:, None]) * time + random.uniform(0, 6, (count, 1)))
    second = 300 + 50 * random.normal(size=(count, 1)) * time
    return np.stack([first, second], 1).astype(np.float32), is_fast


def table(path, **columns):
    inputs = dict(zip(("age", "height", "weight", "pulse"), ROWS.T, strict=True))
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([[*inputs, *columns], *zip(*inputs.values(), *columns.values(), strict=True)])
    return path


def own_network(folder, weights, bias, ending=""):
    """Save a network that gives `weights · x + bias`, and return the options that name it."""
    (folder / f"net_{folder.name}.py").write_text(MODEL.format(ending=ending))
    state = {"0.weight": torch.eye(4), "0.bias": torch.zeros(4), "1.weight": torch.tensor([weights])}
    torch.save(state | {"1.bias": torch.tensor([bias])}, folder / "weights.pt")
    return {"network": f"net_{folder.name}:make", "weights": folder / "weights.pt"}


@pytest.mark.parametrize("time_first", [False, True])
def test_signals_are_learned_recovered_plotted_and_served(home, tmp_path, time_first):
    signals, labels = waves()
    signals = signals.transpose(0, 2, 1) if time_first else signals
    np.savez(tmp_path / "waves.npz", x=signals, y=labels)
    workload = added(tmp_path / "waves.npz", epochs=4)
    assert workload.scenario.kind == "signal"
    assert workload.scenario.preprocessing.time_first == time_first
    assert workload.scenario.clean_accuracy > 0.95
    run = finished(workload, method="none", cut="conv1")
    scores = run.report.reconstruction
    assert scores.r2 > 0.9
    assert scores.floor_r2 == pytest.approx(0, abs=0.15)
    assert scores.status == "exposed"
    assert sample_stages(run.report, run.artefacts("sample")).count("image/svg+xml") == 15
    served = Served(run, tmp_path / "bundle")
    assert served.answer(signals[0])["label"] == labels[0]
    for wrong in (signals[0].T, "\n".join(",".join(map(str, line)) for line in signals[0].T)):
        with pytest.raises(ShredderError, match="transpose it"):
            served.answer(wrong)
    with pytest.raises(ShredderError, match="has shape"):
        served.answer(np.tile(signals[0], (2, 2)))


def test_narrow_arrays_stay_pictures_if_the_user_says_so(home, tmp_path):
    signals, labels = waves(200)
    np.savez(tmp_path / "waves.npz", x=signals.clip(0, 1), y=labels)
    assert added(tmp_path / "waves.npz", kind="picture", epochs=0.1).scenario.input_shape == (1, 32, 32)


def test_the_same_arrays_as_a_signal_and_as_values_are_different_scenarios(home, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    signals, is_fast = waves(300)
    np.savez("waves.npz", x=signals, y=is_fast)
    layers = "nn.Flatten(), nn.Linear(48, 4), nn.Linear(4, 2)"
    (tmp_path / "flat.py").write_text(f"from torch import nn\ndef make(): return nn.Sequential({layers})")
    torch.save(nn.Sequential(nn.Flatten(), nn.Linear(48, 4), nn.Linear(4, 2)).state_dict(), "weights.pt")
    options = {"network": "flat:make", "weights": "weights.pt"}
    assert len({added("waves.npz", kind=kind, **options).scenario.fingerprint for kind in ("signal", "values")}) == 2


def test_the_columns_that_leak_are_named(home):
    first = nn.Linear(4, 2)
    first.weight.data = torch.tensor([[1.0, 0, 0, 0], [0, 0, 1, 0]])
    data = [(row, int(row[0] > 0)) for row in torch.tensor(ROWS)]
    run = finished(live_workload(nn.Sequential(first, nn.Linear(2, 2)), data, None), method="none")
    scores = run.report.reconstruction
    assert scores.r2 == pytest.approx(0.5, abs=0.1)  # two of four columns
    assert {column.name for column in scores.best_columns[:2]} == {"column 0", "column 2"}
    assert scores.best_columns[2].r2 < 0.1
    (trace,) = QueryTracer(run).trace([0])
    assert [is_close for _, is_close in trace.clean.recovered.pieces][::2] == [True, True]


@given(st.integers(0, 1000))
def test_the_utilities_are_scikit_learns_scores(seed):
    random = np.random.default_rng(seed)
    answers, truth = random.normal(size=(2, 30, 3))
    outputs = Outputs(names=("a", "b", "c"))
    assert scoring_for("regression", (), outputs).utility(answers, truth).mean() == pytest.approx(
        r2_score(truth, answers)
    )
    f1 = scoring_for("multi-label", (), outputs).utility((answers > 0.5) * 1.0, (truth > 0.5) * 1.0).mean()
    assert f1 == pytest.approx(f1_score(truth > 0.5, answers > 0.5, average="samples", zero_division=1))


def test_a_regression_is_trained_budgeted_and_served_in_its_own_units(home, tmp_path):
    workload = added(table(tmp_path / "houses.csv", price=PRICES), public="price")
    assert workload.scenario.task == "regression"
    assert workload.scenario.clean_accuracy > 0.95
    run = finished(workload, method="gaussian", budget=10)
    assert run.report.accuracy.metric == "r2"
    assert 0.03 < run.report.accuracy.loss < 0.13
    assert "points of R²" in run.report.verdict
    assert {column.name for column in run.report.reconstruction.best_columns[:2]} == {"age", "height"}
    assert "R²" in report_facts(run.report)
    answer = Served(finished(workload, method="none"), tmp_path / "bundle").answer("1, 0, 0, 0")
    assert answer["values"] == [pytest.approx(5800, abs=200)]
    assert answer["probability"] is None


def test_a_trained_regression_keeps_its_units(home, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    options = own_network(tmp_path, [800.0, -300, 0, 0], 5000.0, "nn.Flatten(0)")
    workload = added(table(tmp_path / "houses.csv", price=PRICES), public="price", **options)
    assert workload.scenario.clean_accuracy == pytest.approx(1, abs=1e-4)
    served = Served(finished(workload, method="none"), tmp_path / "bundle", options["network"])
    assert served.answer("1, 1, 0, 0")["name"] == "5500"


def test_a_regressions_targets_are_put_in_the_order_of_the_networks_outputs():
    targets = Targets.of("mood", ["arousal", "valence"], np.array([[0.0, 10], [2, 30]]), "regression")
    ordered = targets.in_order_of(["Valence", "Arousal"])
    assert ordered.outputs == Outputs(names=("Valence", "Arousal"), mean=(20, 1), deviation=(10, 1))


def test_classes_give_the_order_of_a_trained_regressions_outputs(home, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "two_targets.py").write_text(MODEL.replace("4, 1", "4, 2").format(ending=""))
    state = {"0.weight": torch.eye(4), "0.bias": torch.zeros(4), "1.weight": torch.eye(2, 4), "1.bias": torch.zeros(2)}
    torch.save(state, "weights.pt")
    rows = table(tmp_path / "rows.csv", first=ROWS[:, 0], second=ROWS[:, 1])
    options = {"network": "two_targets:make", "weights": "weights.pt", "classes": ["first", "second"]}
    assert added(rows, public=["second", "first"], **options).scenario.clean_accuracy == pytest.approx(1, abs=1e-4)


@pytest.mark.parametrize("ending", ["", "nn.Sigmoid()"])
def test_one_logit_answers_two_classes(home, tmp_path, monkeypatch, ending):
    monkeypatch.chdir(tmp_path)
    options = own_network(tmp_path, [2.0, 0, 0, 0], 0.0, ending)
    workload = added(table(tmp_path / "rows.csv", label=np.where(ROWS[:, 0] > 0, "yes", "no")), **options)
    assert workload.scenario.clean_accuracy == 1
    answer = Served(finished(workload, method="none"), tmp_path / "bundle", options["network"]).answer("1, 0, 0, 0")
    assert answer["name"] == "yes"
    assert answer["probability"] == pytest.approx(0.8808, abs=1e-4)  # sigmoid(2)


@pytest.mark.parametrize("form", ["columns", "tags", "array"])
def test_several_labels_are_read_in_each_usual_form(home, tmp_path, form):
    flags = ROWS[:, :2] > 0
    if form == "array":
        np.savez(tmp_path / "rows.npz", x=ROWS, y=flags, classes=["old", "tall"])
        workload = added(tmp_path / "rows.npz")
    elif form == "tags":
        tags = ["|".join(np.array(["old", "tall"])[row]) for row in flags]
        workload = added(table(tmp_path / "rows.csv", tags=tags), public="tags", task="multi-label")
    else:
        workload = added(table(tmp_path / "rows.csv", old=flags[:, 0], tall=flags[:, 1]), public=["old", "tall"])
    assert workload.scenario.output_names == ("old", "tall")
    assert workload.scenario.input_shape == (4,)
    assert sum(workload.scenario.sizes.values()) == len(ROWS)
    assert workload.scenario.clean_accuracy > 0.9


@pytest.mark.parametrize("targets", [(ROWS[:, :2] > 0) * 1.0, 3 * ROWS[:, :2] + 7], ids=["labels", "numbers"])
def test_every_defence_learns_on_several_outputs(home, targets):
    last = nn.Linear(4, 2)
    last.weight.data = 3 * torch.eye(2, 4)
    last.bias.data.fill_(7 if targets.max() > 1 else 0)
    first = nn.Linear(4, 4)
    first.weight.data, first.bias.data = torch.eye(4), torch.zeros(4)
    data = list(zip(torch.tensor(ROWS[:300]), torch.tensor(targets), (ROWS[:, 3] > 0).tolist(), strict=False))
    workload = live_workload(nn.Sequential(first, last), data, None)
    assert workload.scenario.clean_accuracy == pytest.approx(1, abs=1e-5)
    problem = finished(workload, method="none").prepared.problem()
    for method in suitable_methods(workload.scenario):
        settings = method.settings.model_validate({"epochs": 1} if "epochs" in method.fields else {})
        defence = method.implementation().fit(problem, settings).defence
        scores = defence.cloud(defence.mechanism(defence.edge(torch.tensor(ROWS[:5])), torch.Generator()))
        assert scores.shape == (5, 2), method.name
        assert scores.isfinite().all(), method.name


@pytest.mark.parametrize(("value", "text"), [(292014.3, "292014"), (0.012345, "0.01235"), (-0.0, "0"), (3e12, "3e+12")])
def test_an_answer_is_written_as_people_write_numbers(value, text):
    assert plain_number(value, 4) == text


def test_a_target_that_is_no_number_is_named(home, tmp_path):
    prices = [*PRICES[:-1], "unknown"]
    with pytest.raises(ShredderError, match="'unknown', which is not a number"):
        added(table(tmp_path / "houses.csv", price=prices), public="price", task="regression")
