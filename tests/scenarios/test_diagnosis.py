"""Naming the class order or the scale that fits weights which score near chance."""

import numpy as np
import pytest
import torch
from in_process import added

# The network names the brightest of a picture's rows, unless none is bright enough.
MODEL = """
from torch import nn

def make():
    return nn.Sequential(nn.Conv2d(1, 1, (1, 12)), nn.ReLU(), nn.Flatten(), nn.Linear(12, 12))
"""
ROWS = np.arange(600) % 12


def notices(folder, pictures, labels, threshold=0.5, **options):
    (folder / f"net_{folder.name}.py").write_text(MODEL)
    first = {"0.weight": torch.ones(1, 1, 1, 12) / 12, "0.bias": torch.tensor([-threshold])}
    torch.save(first | {"3.weight": torch.eye(12), "3.bias": torch.zeros(12)}, folder / "weights.pt")
    np.savez(folder / "data.npz", x=pictures, y=labels)
    network = {"network": f"net_{folder.name}:make", "weights": folder / "weights.pt"}
    scenario = added(folder / "data.npz", **network, **options).scenario
    return " ".join(scenario.notices), scenario.clean_accuracy


@pytest.fixture
def pictures(home, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return (255 * np.eye(12)[ROWS][:, :, None].repeat(12, 2)).astype(np.uint8)


def test_classes_that_were_sorted_as_text(tmp_path, pictures):
    names = sorted(map(str, range(12)))
    text, _ = notices(tmp_path, pictures, np.array(names)[ROWS])
    assert "on 100% if the classes are sorted as text" in text
    assert ", ".join(names) in text
    assert notices(tmp_path, pictures, np.array(names)[ROWS], classes=names)[1] == 1


def test_classes_in_any_other_order(tmp_path, pictures):
    text, _ = notices(tmp_path, pictures, (ROWS + 1) % 12)
    assert "names: 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 0." in text


def test_a_network_that_takes_values_up_to_255(tmp_path, pictures):
    text, _ = notices(tmp_path, pictures.astype(np.float32), ROWS, threshold=100.0)
    assert "with values from 0 to 255" in text
    assert "they were divided by 255" in text
    assert notices(tmp_path, pictures, ROWS, threshold=100.0, mean=0, std=0.00392157)[1] == 1


def test_nothing_is_blamed_if_the_labels_are_random(tmp_path, pictures):
    text, _ = notices(tmp_path, pictures, np.random.default_rng(0).permutation(ROWS))
    assert "near chance" in text
    assert "fits the weights" not in text
