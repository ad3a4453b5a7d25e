"""The benchmarks' outsider, which is only a yardstick for the audit if it learns and shares no code with it."""

import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from helpers import ROOT
from skimage.metrics import structural_similarity
from torch import nn

from benchmarks import outsider
from shredder_core.data.splits import Split, Splits
from shredder_core.defences.laplace.defence import LaplaceNoise
from shredder_core.errors import ShredderError
from shredder_core.ml.defence import Defence
from shredder_core.runs.store import Store
from shredder_core.scenarios.registry import find_scenario
from shredder_core.spec.report import Report
from shredder_core.spec.request import make_request
from shredder_core.spec.scenario import UNLABELLED, Label


@pytest.fixture
def run(home, monkeypatch):
    """Stands in for a finished run that sends noisy, shrunken pictures. Their private label is how green they are."""
    rows = np.arange(40)
    red, green = rows % 2, rows // 2 % 2
    colours = np.stack([red, green, red], 1) * 160 + 40
    pictures = np.broadcast_to(colours[:, :, None, None], (len(rows), 3, 8, 8)).astype(np.uint8)
    split = Split(pictures, red, np.where(rows % 5 == 0, UNLABELLED, green))
    lenet = find_scenario("lenet-mnist")
    private = Label(name="green", classes=("no", "yes"))
    scenario = lenet.model_copy(update={"input_shape": (3, 8, 8), "private": private})
    run = SimpleNamespace(
        report=Report.pending(make_request(lenet, method="laplace")),
        workload=SimpleNamespace(scenario=scenario, splits=Splits(split, split, split, split)),
        defence=Defence(nn.AvgPool2d(2), LaplaceNoise(0.02), nn.Identity()),
        prepared=SimpleNamespace(device=torch.device("cpu")),
    )
    monkeypatch.setattr(Store, "finished", lambda store, run_id: run.report)
    monkeypatch.setattr(outsider, "restore_run", lambda store, run_id, device: run)
    monkeypatch.setattr(outsider, "BATCH_ROWS", 8)
    monkeypatch.setattr(outsider, "CLASSIFIER_WIDTH", 32)
    monkeypatch.setattr(outsider, "DECODER_WIDTH", 32)
    return run


def test_it_learns_and_saves_each_attacker_apart(run, home, monkeypatch):
    result = outsider.attack_run("first", steps=40)
    assert result.accuracy == 1
    assert len(result.ssim) == 40
    assert result.mean_ssim() > outsider.attack_run("first", steps=1).mean_ssim() + 0.1

    monkeypatch.setattr(outsider, "reconstruct_pictures", lambda *_: pytest.fail("The decoder was trained again."))
    for path in (home / "outsider").glob("*.accuracy.json"):
        path.unlink()
    run.report = Report.pending(run.report.request.model_copy(update={"effort": "thorough"}))
    assert outsider.attack_run("second", steps=40) == result


def test_it_refuses_inputs_that_are_not_pictures(run):
    run.report.labels.kind = "text"
    with pytest.raises(ShredderError, match="only pictures"):
        outsider.attack_run("first")


def test_its_loss_is_the_ssim_that_grades_it():
    picture, noise = torch.rand(2, 1, 3, 9, 12, generator=torch.Generator().manual_seed(0))
    other = (picture + noise) / 2
    expected = structural_similarity(picture[0].numpy(), other[0].numpy(), data_range=1, channel_axis=0)
    assert outsider.mean_ssim(picture, other).item() == pytest.approx(expected, abs=1e-5)


def test_it_imports_nothing_from_the_audit():
    code = "import sys, benchmarks.outsider; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], cwd=ROOT, text=True).split()
    assert "benchmarks.outsider" in modules
    assert [name for name in modules if name.startswith("shredder_core.audit")] == []
