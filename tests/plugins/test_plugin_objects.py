"""Defences and attacks that are passed or registered from Python, as a notebook does."""

from dataclasses import replace
from typing import Literal

import numpy as np
import pytest
import torch
from pydantic import Field, model_validator
from sklearn.datasets import load_digits
from torch import nn
from torch.nn import functional as F
from torch.utils.data import TensorDataset

import shredder_core
from shredder_core import Attack, Knob, Method, Settings, ShredderError
from shredder_core.analysis.comparison import MEASURES
from shredder_core.plugin import FitResult, Mechanism, normal, seeded_generator
from shredder_core.spec.attacks import ATTACKS
from shredder_core.spec.methods import METHODS
from shredder_core.views.comparison_table import comparison_rows


@pytest.fixture(autouse=True)
def no_plugins_left_behind():
    yield
    for registry in (METHODS, ATTACKS):
        for name in list(registry):
            registry.unregister(name)


class BlurSettings(Settings):
    scale: float = Field(1.0, ge=0)


class Blur(Mechanism):
    def __init__(self, scale):
        self.scale = scale

    def __call__(self, activation, random):
        return activation + self.scale * normal(activation.shape, random)


def defence(mechanism=Blur, fitted=None, **declared):
    """A defence whose `build` makes `mechanism(scale)`, and whose `fit` makes `fitted(scale)` if that is given."""

    class Implementation:
        def build(self, site, settings):
            return site.defended_by(mechanism(settings.scale))

        def fit(self, problem, settings):
            return FitResult(problem.defended_by((fitted or mechanism)(settings.scale)))

    usual = {"name": "blur", "title": "Blur", "summary": "Adds noise.", "settings": BlurSettings}
    usual |= {"knob": Knob("scale", (0.1, 1), limit=10), "implementation": Implementation}
    return Method(**usual | declared)


def attack(train, **declared):
    implementation = type("Implementation", (), {"train": staticmethod(train)})
    usual = {"name": "probe", "title": "Probe", "summary": "Guesses.", "target": "private label"}
    return Attack(implementation=implementation, **usual | declared)


def least_squares(problem):
    def with_ones(sent):
        return F.pad(sent.flatten(1), (0, 1), value=1).double()

    targets = F.one_hot(problem.targets, problem.classes) if problem.classes else problem.targets
    known = with_ones(problem.sent)
    gram = known.T @ known + 0.1 * torch.eye(known.shape[1])
    weights = torch.linalg.solve(gram, known.T @ targets.flatten(1).double())
    return lambda sent: (with_ones(sent) @ weights).view(-1, *targets.shape[1:])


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
