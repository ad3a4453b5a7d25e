"""Attacks that are passed or registered from Python, as a notebook does."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from made_up_plugins import Blur, attack, defence, least_squares, no_plugins_left_behind_fixture  # noqa: F401
from sklearn.datasets import load_digits
from torch import nn
from torch.utils.data import TensorDataset

import shredder_core
from shredder_core import ShredderError
from shredder_core.analysis.comparison import MEASURES
from shredder_core.plugin import seeded_generator


def test_an_attack_is_graded_on_the_traffic_that_is_exported(tiny, tmp_path):
    run = shredder_core.run(tiny, method="gaussian", settings={"scale": 4})
    predictors = []

    def train(problem):
        predictors.append(least_squares(problem))
        return predictors[-1]

    (result,) = shredder_core.attack(run, attack(train)).attacks

    shredder_core.export_traffic(run, tmp_path / "traffic.npz")
    traffic = np.load(tmp_path / "traffic.npz")
    guesses = predictors[-1](torch.tensor(traffic["z_test"])).argmax(1).numpy()
    assert result.defended == (guesses == traffic["private_test"]).mean()
    assert result.clean > result.defended + 0.1
    assert result.floor == run.private.floor


def test_an_attack_on_the_input_is_graded_by_ssim(home):
    digits = load_digits()
    data = TensorDataset(torch.tensor(digits.images[:400, None] / 16).float(), torch.tensor(digits.target[:400] % 2))
    network = nn.Sequential(nn.Flatten(), nn.Linear(64, 96), nn.Linear(96, 2))
    for parameter in network.parameters():
        nn.init.normal_(parameter, generator=seeded_generator(0, "weights"))
    shredder_core.register(attack(least_squares, target="input"))
    (result,) = shredder_core.run(network, data, method="gaussian", settings={"scale": 3}).attacks
    assert result.measure == "ssim"
    assert result.clean > 0.9  # A wide linear layer can be inverted.
    assert result.defended < 0.6


@pytest.mark.parametrize(
    ("train", "message"),
    [
        (lambda problem: 1 / 0, "ZeroDivisionError"),
        (lambda problem: lambda sent: sent.argmax(1), r"guesses of shape \[1\], where \[1, 2\] is needed"),
        (lambda problem: lambda sent: torch.full((len(sent), 2), torch.nan), "hold NaN"),
    ],
    ids=["raises", "wrong shape", "NaN"],
)
def test_a_faulty_attack_is_named_and_leaves_the_run_whole(tiny, train, message):
    before = shredder_core.run(tiny, method="laplace")
    with pytest.raises(ShredderError, match=f"The attack probe did not finish.*{message}"):
        shredder_core.attack(before, attack(train))
    after = shredder_core.run(tiny, method="laplace")
    assert after.verdict == before.verdict
    assert after.attacks[0].defended is None
    assert "The attack Probe did not finish, so it says nothing" in after.warnings[-1]


def test_an_attack_that_does_not_suit_is_skipped_unless_it_is_asked_for(home, tmp_path):
    rows = np.random.default_rng(0).normal(size=(300, 6))
    np.savez(tmp_path / "rows.npz", x=rows, y=rows[:, 0] > 0)
    shredder_core.add_scenario("public-only", tmp_path / "rows.npz")
    shredder_core.register(attack(least_squares))
    report = shredder_core.run("public-only", method="none")
    assert report.attacks == []
    with pytest.raises(ShredderError, match="private label"):
        shredder_core.attack(report, "probe")


def test_an_attack_on_rows_of_numbers_is_scored_by_r2(tiny):
    (result,) = shredder_core.attack(
        shredder_core.run(tiny, method="none"), attack(least_squares, target="input")
    ).attacks
    assert result.measure == "r2"
    assert result.floor < 0.3 < 0.7 < result.defended


def test_an_attack_that_cannot_beat_the_floor_is_not_good_news(tiny, tmp_path):
    blind = attack(lambda problem: lambda sent: torch.zeros(len(sent), 2))
    report = shredder_core.attack(shredder_core.run(tiny, method="laplace"), blind)
    shredder_core.export_report(report, tmp_path / "report.html")
    assert "so it shows nothing" in (tmp_path / "report.html").read_text()


class Scrambled(Blur):
    """Hides each value from a network, but not from an attacker that knows the formula."""

    random = False

    def __call__(self, activation, random):
        return activation + 1000 * ((activation * 1e5).round() % 97)


def test_an_attack_that_beats_the_audit_is_named_in_the_verdict(tiny):
    def train(problem):
        predict = least_squares(replace(problem, sent=(problem.sent + 500) % 1000 - 500))
        return lambda sent: predict((sent + 500) % 1000 - 500)

    run = shredder_core.run(tiny, method=defence(Scrambled))
    report = shredder_core.attack(run, attack(train))
    (result,) = report.attacks
    sentence = f"The plug-in attack Probe does better: it reads the side {result.defended:.0%} of the time."
    assert sentence in report.verdict
    assert run.private.status != "exposed"
    assert report.private.status == "exposed"
    assert MEASURES["attacker"].of(report) == result.defended


def test_deleting_a_run_removes_its_attacks(tiny, store):
    report = shredder_core.attack(shredder_core.run(tiny, method="none"), attack(least_squares))
    store.delete(report.id)
    assert store.queue.find(report.attacks[0].job) is None
    assert list((store.folder / "runs").iterdir()) == []
