"""Plug-ins on the pages: installed, broken, gone, and with unusual settings."""

import os
import shutil
import time
import tomllib
from dataclasses import replace

import psutil
import pytest
from app_testing import open_page_fixture, url_parameters  # noqa: F401
from browsing import button
from helpers import ROOT, dashboard
from playwright.sync_api import expect

import shredder_core
from shredder_core import Attack, Method, Settings
from shredder_core.dashboard import compare_url, explore_url, try_it_runs
from shredder_core.dashboard.compare_runs import CompareRuns
from shredder_core.dashboard.polling import REFRESH_SECONDS
from shredder_core.plugin import FitResult, Mechanism
from shredder_core.spec.attacks import ATTACKS
from shredder_core.spec.learning_record import Budget
from shredder_core.spec.methods import METHODS
from shredder_core.spec.report import AttackResult, Report
from shredder_core.views.wording import escape_markdown

EXAMPLE = ROOT / "examples" / "plugin"


class BareSettings(Settings):
    """Settings with no limits, titles or descriptions."""

    offset: float = 0.0
    copies: int = 1


class Signs(Mechanism):
    def __call__(self, activation, random):
        return activation.sign()


class SignsImplementation:
    def build(self, site, settings):
        return site.defended_by(Signs())

    def fit(self, problem, settings):
        return FitResult(problem.defended_by(Signs()))


class FirstValues:
    def train(self, problem):
        return lambda sent: sent.flatten(1)[:, : problem.classes]


SIGNS = Method(
    name="signs", title="Signs", summary="Sends signs.", implementation=SignsImplementation, settings=BareSettings
)
GUESS = Attack(name="guess", title="Guess", summary="Guesses.", target="private label", implementation=FirstValues)


@pytest.fixture(autouse=True)
def unregister_afterwards():
    yield
    METHODS.unregister(SIGNS.name)
    ATTACKS.unregister(GUESS.name)


def write_metadata(folder, package, entry_points):
    """Write the files by which Python knows that a package is installed, and what it offers."""
    metadata = folder / f"{package}-1.0.dist-info"
    metadata.mkdir()
    (metadata / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {package}\nVersion: 1.0\n")
    lines = []
    for group, targets in entry_points.items():
        lines += [f"[{group}]", *(f"{name} = {target}" for name, target in targets.items())]
    (metadata / "entry_points.txt").write_text("\n".join(lines))


@pytest.fixture
def example_and_broken_plugin(tmp_path, monkeypatch):
    """Install, for the processes that the test starts, the example plug-in and one that cannot be imported."""
    site = tmp_path / "site"
    shutil.copytree(EXAMPLE / "shredder_example_plugin", site / "shredder_example_plugin")
    write_metadata(site, "example", tomllib.loads((EXAMPLE / "pyproject.toml").read_text())["project"]["entry-points"])
    (site / "broken.py").write_text("raise RuntimeError('out of order')")
    write_metadata(site, "broken", {"shredder.defences": {"blur": "broken:BLUR"}})
    monkeypatch.setenv("PYTHONPATH", str(site), prepend=os.pathsep)


def test_the_example_works_beside_a_broken_plugin_and_without_torch(page, tiny, example_and_broken_plugin):
    request_times = []
    page.on("websocket", lambda socket: socket.on("framesent", lambda _: request_times.append(time.monotonic())))
    with dashboard() as server:
        page.goto(f"{server.url}/?scenario=tiny&method=random-rounding")
        expect(page.get_by_text("blur (broken 1.0) cannot be used")).to_be_visible()
        button(page, "Run").click()
        pressed = time.monotonic()
        expect(page.get_by_text("Guess from sent")).to_be_visible()  # The attack has followed, with no reload.
        polls = [moment for moment in request_times if moment > pressed]
        # The press itself may be among them.
        assert len(polls) <= 1 + (time.monotonic() - pressed) / REFRESH_SECONDS

        page.goto(f"{server.url}/compare?scenario=tiny&methods=random-rounding&sweeps=table&budget=20")
        button(page, "Compare").click()
        expect(page.get_by_text("All runs are done")).to_be_visible()
        table = page.locator(".shredder-facts.wide").first
        expect(table).to_contain_text("Random rounding")
        expect(table).to_contain_text("Nearest neighbours (%)")
        assert not any("libtorch" in region.path for region in psutil.Process(server.pid).memory_maps())


def test_a_defence_with_no_knob_has_no_slider_budget_or_curve(open_page):
    shredder_core.register(SIGNS)
    explore = open_page("explore", method="signs")
    assert not explore.select_slider
    assert not explore.toggle
    assert "Fill the curve" not in [control.label for control in explore.button]


def test_a_setting_with_no_limits_or_title_can_be_changed(open_page):
    shredder_core.register(SIGNS)
    explore = open_page("explore", method="signs")
    field = explore.number_input(key="setting signs offset")
    assert field.label == "offset"
    field.set_value(-2.5).run()
    assert url_parameters(explore)["offset"] == "-2.5"


@pytest.fixture
def run_without_its_plugins(tiny):
    """A stored run whose defence and attack have both been removed since."""
    shredder_core.register(SIGNS)
    shredder_core.register(GUESS)
    report = shredder_core.run(tiny, method="signs")
    METHODS.unregister(SIGNS.name)
    ATTACKS.unregister(GUESS.name)
    return report


def test_explore_shows_a_run_whose_plugins_are_gone_and_says_why(run_without_its_plugins, open_page):
    explore = open_page("explore", run=run_without_its_plugins.id)
    assert "signs was registered from Python" in explore.info[0].value
    assert escape_markdown("Plug-in attack: Guess") in [heading.value for heading in explore.subheader]


def test_try_it_prefers_a_run_whose_defence_is_on_hand(tiny, store):
    built_in = shredder_core.run(tiny, method="laplace")
    shredder_core.run(tiny, method=SIGNS)
    METHODS.unregister(SIGNS.name)
    runs, _ = try_it_runs.open_url(store, {"scenario": tiny})
    assert runs.selected.id == built_in.id


def test_explore_offers_an_attack_that_is_newer_than_the_run(tiny, open_page):
    report = shredder_core.run(tiny, method="laplace")
    shredder_core.register(GUESS)
    assert "Make this attack" in [control.label for control in open_page("explore", run=report.id).button]


def comparison(attacker_accuracies, accuracy_loss=0.01):
    """Made-up finished runs at a budget of 2 points, given the built-in attacker's accuracy under each defence."""
    state, _ = compare_url.parse({"methods": ",".join(attacker_accuracies), "sweeps": "table"})
    reports = []
    for request in state.budget_requests:
        report = Report.pending(request)
        report.status = "finished"
        report.labels.private = "digit"
        report.accuracy.loss = accuracy_loss
        report.private.best = attacker_accuracies.get(request.method, 0.99)
        report.private.clean = 0.99
        report.private.floor = 0.2
        if request.budget:
            report.budget = Budget(points=request.budget, met=True, conclusive=True, trials=[])
        reports.append(report)
    return CompareRuns(state, requested=reports, at_budget=reports, swept=[], missing=[])


def test_compare_does_not_favour_a_defence_that_a_plugin_attack_has_beaten():
    runs = comparison({"laplace": 0.4, "gaussian": 0.6})
    assert "Laplace noise leaks least. Best attacker's accuracy: 0.40" in runs.summary()

    figures = {"measure": "accuracy", "defended": 0.9, "ci95": 0.01}
    _, laplace, _ = runs.at_budget
    laplace.attacks = [AttackResult(name="guess", title="Guess", target="private label", status="finished", **figures)]
    assert "Gaussian noise leaks least. Best attacker's accuracy: 0.60" in runs.summary()
    assert "Guess beats the built-in attackers on Laplace noise" in runs.summary()


def test_compare_names_no_defence_until_every_attack_is_made():
    shredder_core.register(GUESS)
    assert "yet to face a plug-in attack" in comparison({"laplace": 0.4, "gaussian": 0.6}).summary()


@pytest.mark.parametrize(("accuracy_loss", "winner"), [(0.01, "Signs"), (0.03, "Laplace noise")])
def test_a_defence_with_no_knob_can_leak_least_only_within_the_budget(accuracy_loss, winner):
    shredder_core.register(SIGNS)
    assert f"{winner} leaks least" in comparison({"signs": 0.3, "laplace": 0.4}, accuracy_loss).summary()


def test_a_setting_named_effort_keeps_its_place_in_the_url():
    class OwnEffort(Settings):
        effort: int = 1

    shredder_core.register(replace(SIGNS, settings=OwnEffort))
    state, warnings = explore_url.parse({"method": "signs", "effort": "3", "run.effort": "thorough"})
    assert warnings == []
    assert state.request.settings == {"effort": 3}
    assert state.request.effort == "thorough"
    assert explore_url.parse(state.parameters()).state == state
