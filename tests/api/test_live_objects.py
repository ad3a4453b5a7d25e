"""Runs of a network and a data set that are passed as Python objects."""

import numpy as np
import pytest
import torch
from torch import nn
from torch.utils.data import TensorDataset

import shredder_core
from shredder_core import ShredderError
from shredder_core.ml.modules import module_digest
from shredder_core.ml.randomness import seeded
from shredder_core.spec.figures import Accuracy


@pytest.fixture
def network():
    with seeded(0, "network"):
        return nn.Sequential(
            nn.Conv2d(1, 4, 3, 2), nn.BatchNorm2d(4), nn.ReLU(), nn.Flatten(), nn.Linear(36, 2)
        ).train()


@pytest.fixture
def data(lenet):
    split = lenet.splits.attack
    pictures = torch.tensor(split.inputs[:400, :, ::4, ::4]) / 64 - 1
    return TensorDataset(pictures, torch.tensor(split.public[:400]), torch.tensor(split.private[:400]))


def test_live_objects_run_unchanged_and_land_in_the_store(home, network, data, tmp_path):
    weights_before = module_digest(network)
    random_state = torch.get_rng_state()
    updates = []
    report = shredder_core.run(network, data, settings={"members": 2, "epochs": 3}, progress=updates.append)
    assert module_digest(network) == weights_before
    assert network.training
    assert torch.equal(torch.get_rng_state(), random_state)
    assert report.status == "finished"
    assert report.cut == "conv1"
    assert "Learning" in [update.stage for update in updates]
    assert {type(each) for each in (report, *updates)} == {shredder_core.Report}
    assert report.reconstruction.clean_ssim > report.reconstruction.floor_ssim
    assert shredder_core.get_run(report.id) == report
    assert shredder_core.list_runs() == [report]

    with pytest.raises(ShredderError, match="live Python objects"):
        shredder_core.export_traffic(report, tmp_path / "sent.npz")
    shredder_core.export_traffic(report, tmp_path / "sent.npz", network, data)
    assert np.load(tmp_path / "sent.npz")["z_test"].shape == (80, 4, 3, 3)


def test_a_run_of_live_objects_is_attacked_harder_once_they_are_given_again(home):
    rows = torch.randn(200, 4, generator=torch.Generator().manual_seed(0))
    data = TensorDataset(rows, (rows[:, 0] > 0).long(), (rows[:, 1] > 0).long())
    with seeded(0, "network"):
        network = nn.Sequential(nn.Linear(4, 8), nn.ReLU(), nn.Linear(8, 2))
    report = shredder_core.run(network, data, method="laplace")
    with pytest.raises(ShredderError, match="live Python objects"):
        shredder_core.attack(report, effort="standard")
    harder = shredder_core.attack(report, network=network, data=data, effort="standard")
    assert harder.effort == "standard"
    # The search for the device alone is made again, at the higher effort.
    searched = {name for name in Accuracy.model_fields if name.startswith("device_only")}
    assert harder.accuracy.model_dump(exclude=searched) == report.accuracy.model_dump(exclude=searched)
    assert harder.accuracy.device_only_network != report.accuracy.device_only_network


def test_other_weights_are_another_run(home, network, data):
    first = shredder_core.run(network, data, method="none")
    with torch.no_grad():
        network[0].weight.neg_()
    assert shredder_core.run(network, data, method="none").id != first.id


def test_a_run_falls_back_to_the_cpu_when_an_automatic_accelerator_fails(home, network, data, monkeypatch):
    def choose(name="auto"):
        if name == "auto":
            raise RuntimeError("not supported on MPS")
        return torch.device("cpu")

    monkeypatch.setattr("shredder_core.experiment.pipeline.choose_device", choose)
    monkeypatch.setattr("shredder_core.runs.handlers.choose_device", lambda: torch.device("mps"))
    assert "because mps failed: 'not supported on MPS'" in shredder_core.run(network, data, method="none").warnings[-1]


def test_a_sweep_of_rows_that_are_not_pictures(home):
    with seeded(0, "table"):
        rows = torch.randn(300, 5)
        network = nn.Sequential(nn.Linear(5, 8), nn.ReLU(), nn.Linear(8, 2))
    data = TensorDataset(rows, network(rows).argmax(1))
    quiet, loud = shredder_core.sweep(network, data, methods=["laplace"], values=[0.01, 10])
    assert quiet.accuracy.defended > loud.accuracy.defended
    assert quiet.reconstruction.ssim is None
    assert quiet.private.best is None


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda x, y: None, "needs its data"),
        (lambda x, y: "folder", "must be a torch Dataset"),
        (lambda x, y: TensorDataset(x), r"\(input, public label\)"),
        (lambda x, y: TensorDataset(x[:30], y[:30]), "too few rows"),
        (lambda x, y: TensorDataset(x, 0 * y), "only one class"),
        (lambda x, y: TensorDataset(x, 5 * y), "has 2 outputs"),
        (lambda x, y: TensorDataset(x, y + 0.5), "Classes must be whole numbers"),
        (lambda x, y: TensorDataset(x.log(), y), "NaN"),
        (lambda x, y: TensorDataset(x[..., :5], y), "cannot run on inputs of shape 1×8×5"),
        (lambda x, y: [(x[0], 0), (x[1, :, 1:], 1)], "Item 1 has shape"),
    ],
)
def test_bad_data_is_refused_with_its_cause(home, network, data, spoil, message):
    with pytest.raises(ShredderError, match=message):
        shredder_core.run(network, spoil(*data.tensors[:2]))
    assert shredder_core.list_runs() == []
