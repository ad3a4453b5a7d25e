"""Defences that are passed or registered from Python, as a notebook does."""

from dataclasses import replace
from typing import Literal

import numpy as np
import pytest
import torch
from made_up_plugins import Blur, BlurSettings, attack, defence, least_squares, no_plugins_left_behind_fixture  # noqa: F401
from pydantic import model_validator
from torch import nn

import shredder_core
from shredder_core import Knob, Settings, ShredderError
from shredder_core.plugin import FitResult, normal
from shredder_core.views.comparison_table import comparison_rows


def test_a_passed_defence_is_audited_and_can_be_exported(tiny, tmp_path):
    report = shredder_core.run(tiny, method=defence(), settings={"scale": 3})
    assert report.setting == "scale = 3"
    assert report.noise.fresh_share == pytest.approx(1, abs=0.1)
    assert report.verdict.startswith("This defence")

    shredder_core.export_traffic(report, tmp_path / "defended.npz")
    shredder_core.export_traffic(shredder_core.run(tiny, method="none"), tmp_path / "clean.npz")
    noise = np.load(tmp_path / "defended.npz")["z_test"] - np.load(tmp_path / "clean.npz")["z_test"]
    assert noise.std() == pytest.approx(3, rel=0.05)


def test_a_registered_defence_is_listed_swept_and_tuned_to_a_budget(tiny):
    shredder_core.register(defence())
    assert shredder_core.list_methods()[-1]["plugin"] == "a Python object"
    weak, strong = shredder_core.sweep(tiny, methods=["blur"])
    assert strong.noise.inverse_snr == pytest.approx(100 * weak.noise.inverse_snr, rel=1e-3)
    assert strong.request.family == weak.request.family
    tuned = shredder_core.run(tiny, method="blur", budget=20)
    assert tuned.knob == max(trial.value for trial in tuned.budget.trials if trial.fits)


class SpendingSettings(BlurSettings):
    def spends_budget(self):
        return True


def test_the_run_judges_a_defence_that_spends_its_own_budget(tiny):
    shares_spent = []

    class Overspending:
        def build(self, site, settings):
            return site.defended_by(Blur(settings.scale))

        def fit(self, problem, settings):
            loud = problem.defended_by(Blur(1000))
            shares_spent.append(problem.budget.spent(loud))
            return FitResult(loud, resolved={"scale": 1000})

    report = shredder_core.run(tiny, method=defence(settings=SpendingSettings, implementation=Overspending), budget=5)
    assert report.knob == 1000
    assert not report.budget.met
    assert shares_spent == pytest.approx([trial.charged / 0.05 for trial in report.budget.trials])


def test_a_defence_that_spends_its_own_budget_must_say_where_its_knob_ended(tiny):
    with pytest.raises(ShredderError, match="must return the value that scale ended at"):
        shredder_core.run(tiny, method=defence(settings=SpendingSettings), budget=5)


def test_a_defence_with_no_knob_is_not_reported_as_no_defence(tiny):
    report = shredder_core.run(tiny, method=defence(knob=None))
    assert report.verdict.startswith("This defence")
    assert comparison_rows([report])[0]["Setting"] == "no knob, so not tuned to the budget"


def test_edited_code_is_never_answered_from_the_store(tiny):
    factor = 1
    shredder_core.register(defence(lambda scale: Blur(factor * scale)))
    before = shredder_core.run(tiny, method="blur")
    factor = 2
    after = shredder_core.run(tiny, method="blur")
    assert after.noise.inverse_snr == pytest.approx(4 * before.noise.inverse_snr, rel=1e-3)


def test_a_run_is_not_exported_with_code_that_has_changed_since(tiny, tmp_path):
    report = shredder_core.run(tiny, method=defence())
    shredder_core.register(defence(lambda scale: Blur(0)))
    with pytest.raises(ShredderError, match="does not send what it sent when it was stored"):
        shredder_core.export_bundle(report, tmp_path / "bundle")


def test_a_change_that_shows_only_in_large_values_is_noticed(tiny, tmp_path):
    class Clipped(Blur):
        limit = 3

        def __call__(self, activation, random):
            return super().__call__(activation.clamp(max=self.limit), random)

    report = shredder_core.run(tiny, method=defence(Clipped))
    Clipped.limit = 30
    with pytest.raises(ShredderError, match="does not send what it sent"):
        shredder_core.export_bundle(report, tmp_path / "bundle")


@pytest.mark.parametrize("half", ["edge", "cloud"])
def test_a_run_is_not_exported_once_the_code_of_a_half_has_changed(tiny, half, tmp_path):
    class Scale(nn.Module):
        factor = 1

        def forward(self, values):
            return self.factor * values

    class Implementation:
        def build(self, site, settings):
            plain = site.defended_by(Blur(1))
            return replace(plain, **{half: nn.Sequential(getattr(plain, half), Scale())}, same_representation=False)

        def fit(self, problem, settings):
            return FitResult(self.build(problem, settings))

    report = shredder_core.run(tiny, method=defence(implementation=Implementation))
    shredder_core.export_bundle(report, tmp_path / "bundle")
    Scale.factor = 2
    with pytest.raises(ShredderError, match="its edge or its cloud does not compute what it did"):
        shredder_core.export_bundle(report, tmp_path / "bundle")


class TrainsTheOriginal:
    def fit(self, problem, settings):
        next(problem.network.cloud.parameters()).mul_(2)
        return FitResult(problem.defended_by(Blur(1)))


class LearnsOnceTwice:
    def fit(self, problem, settings):
        problem.learn_once(dict)
        problem.learn_once(dict)


def test_runs_outlive_their_plugins(tiny, tmp_path):
    shredder_core.register(attack(least_squares))
    report = shredder_core.run(tiny, method=defence(), settings={"scale": 0.5})
    shredder_core.unregister("blur")
    shredder_core.unregister("probe")

    assert shredder_core.list_runs() == [report]
    assert shredder_core.get_run(report.id).setting == "scale = 0.5"
    shredder_core.export_report(report, tmp_path / "report.html")
    html = (tmp_path / "report.html").read_text()
    assert "Blur on tiny" in html
    assert "Attack: Probe" in html
    with pytest.raises(ShredderError, match="blur was registered from Python"):
        shredder_core.export_bundle(report, tmp_path / "bundle")


class InPlace(Blur):
    def __call__(self, activation, random):
        return activation.add_(normal(activation.shape, random))


class GlobalDraws(Blur):
    def __call__(self, activation, random):
        return activation + torch.randn_like(activation)


class Raises(Blur):
    def __call__(self, activation, random):
        raise ZeroDivisionError("oops")


@pytest.mark.parametrize(
    ("method", "message"),
    [
        (defence(lambda scale: Blur(0), fitted=Blur), "does not send and answer the same once it is stored"),
        (defence(GlobalDraws), "take every random number from the generator"),
        (defence(InPlace), "changes its input in place"),
        (defence(Raises), "plug-in blur failed. Unexpected ZeroDivisionError: oops"),
        (defence(implementation=TrainsTheOriginal), "changed the network's own halves"),
        (defence(implementation=LearnsOnceTwice), "calls learn_once twice"),
    ],
    ids=["forgets what it fitted", "global draws", "in place", "raises", "trains the original", "learns once twice"],
)
def test_a_faulty_defence_fails_its_run_with_the_cause(tiny, method, message):
    with pytest.raises(ShredderError, match=message):
        shredder_core.run(tiny, method=method)


class NoDefault(Settings):
    scale: float


class Reserved(BlurSettings):
    seed: int = 0


class Listed(BlurSettings):
    sizes: tuple[int, ...] = (1, 2)


class Worded(Settings):
    scale: Literal["low", "high"] = "low"


@pytest.mark.parametrize(
    ("declared", "message"),
    [
        ({"name": "My Blur"}, "cannot be a plug-in's name"),
        ({"implementation": "module:thing"}, "must be a class, or a function"),
        ({"colour": "bleu"}, "#RRGGBB"),
        ({"marker": "cirle"}, "Did you mean circle"),
        ({"needs": ("labels",)}, "Unknown need"),
        ({"settings": dict}, "subclass of shredder_core.Settings"),
        ({"settings": NoDefault}, "have a default"),
        ({"settings": Reserved}, "cannot have a setting named seed"),
        ({"settings": Listed}, "sizes of blur must be an int"),
        ({"settings": Worded}, "must be a float"),
        ({"knob": Knob("size", (0, 1), limit=1)}, "Unknown setting 'size' as the knob"),
        ({"knob": Knob("scale", (2, 1), limit=5)}, "values that rise"),
        ({"plain": {"scale": -1}}, "scale = -1"),
    ],
    ids=str,
)
def test_a_faulty_declaration_is_refused_at_once(declared, message):
    with pytest.raises(ShredderError, match=message):
        defence(**declared)


def test_a_setting_with_one_limit_is_explained(tiny):
    with pytest.raises(ShredderError, match="scale must be a number at least 0, not -1"):
        shredder_core.run(tiny, method=defence(), settings={"scale": -1})


def test_a_rule_across_settings_is_given_in_its_own_words(tiny):
    class Ordered(BlurSettings):
        ceiling: float = 100.0

        @model_validator(mode="after")
        def check_order(self):
            if self.scale > self.ceiling:
                raise ValueError("scale must not pass ceiling")
            return self

    with pytest.raises(ShredderError, match="blur refuses these settings: scale must not pass ceiling"):
        shredder_core.run(tiny, method=defence(settings=Ordered), settings={"ceiling": 0.5})


def test_a_built_in_defence_cannot_be_replaced():
    with pytest.raises(ShredderError, match="built-in method named laplace"):
        shredder_core.register(defence(name="laplace"))


def test_an_object_is_not_sent_to_a_cluster(tiny):
    with pytest.raises(ShredderError, match="runs in this process only"):
        shredder_core.sweep(tiny, methods=[defence()], scheduler="tcp://127.0.0.1:1")
