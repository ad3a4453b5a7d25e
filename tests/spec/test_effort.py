"""Effort in requests, in the schedules of learning, and in the steps of likelihood maximisation."""

import pytest

from shredder_core import ShredderError
from shredder_core.analysis.comparison import budget_requests, frontier_requests
from shredder_core.analysis.scan import scan_requests
from shredder_core.analysis.time_estimate import audit_times, learning_seconds, likelihood_seconds, run_seconds
from shredder_core.defences.disco import DiscoSettings
from shredder_core.defences.scrunch import ScrunchSettings
from shredder_core.defences.shared.settings import TrainingSettings
from shredder_core.defences.shredder.settings import ShredderSettings
from shredder_core.scenarios.importing.fitting import automatic_epochs
from shredder_core.scenarios.recipes import make_recipe
from shredder_core.scenarios.registry import find_scenario
from shredder_core.spec.effort import EFFORTS
from shredder_core.spec.extra_attacks import likelihood_steps
from shredder_core.spec.report import Report
from shredder_core.spec.request import make_request, sweep_requests
from shredder_core.spec.schedule import MAX_EPOCHS

LENET = find_scenario("lenet-mnist")
ROWS = LENET.sizes["train"]


def test_the_default_effort_is_standard_unless_the_environment_names_another(monkeypatch):
    monkeypatch.delenv("SHREDDER_EFFORT")
    assert make_request(LENET) == make_request(LENET, effort="standard", audit_effort="standard")
    monkeypatch.setenv("SHREDDER_EFFORT", "thorough")
    assert make_request(LENET) == make_request(LENET, effort="thorough", audit_effort="thorough")
    assert make_request(LENET, effort="quick").audit_effort == "quick"
    assert make_recipe("cifar10").effort == "thorough"


def test_an_unknown_effort_is_refused_with_its_source(monkeypatch):
    with pytest.raises(ShredderError, match="The effort must be quick, standard or thorough, not 'hard'"):
        make_request(LENET, audit_effort="hard")
    monkeypatch.setenv("SHREDDER_EFFORT", "hard")
    with pytest.raises(ShredderError, match="SHREDDER_EFFORT must be"):
        make_request(LENET)


@pytest.mark.parametrize(
    "make",
    [
        lambda **efforts: sweep_requests(LENET, **efforts),
        lambda **efforts: budget_requests(LENET, **efforts),
        lambda **efforts: scan_requests(LENET, **efforts),
        lambda **efforts: frontier_requests(LENET, "conv3", ["laplace"], 1, every_value=False, **efforts),
        lambda **efforts: [make_request(LENET, **efforts).for_scenario(LENET)],
    ],
    ids=["sweep", "comparison", "scan", "frontier", "retry"],
)
def test_every_kind_of_request_carries_both_efforts(make):
    requests = make(effort="thorough", audit_effort="standard")
    assert {(request.effort, request.audit_effort) for request in requests} == {("thorough", "standard")}


def test_the_command_names_the_audits_effort_only_if_it_differs():
    assert "--effort standard --seed" in make_request(LENET, effort="standard").command
    assert "--effort quick --audit-effort thorough" in make_request(LENET, audit_effort="thorough").command


def test_cached_learning_depends_on_its_own_effort_and_not_on_the_audits():
    request = make_request(LENET, method="disco")
    harder_audit = make_request(LENET, method="disco", audit_effort="thorough")
    assert harder_audit.id != request.id
    assert harder_audit.learning_key == request.learning_key
    assert make_request(LENET, method="disco", effort="thorough").learning_key != request.learning_key


def test_a_standard_collection_has_the_papers_twenty_members():
    schedule = ShredderSettings().schedule(LENET.cut("conv3"), ROWS, "standard")
    assert (schedule.members, schedule.batch_size, schedule.epochs) == (20, 32, 14)


def test_a_thorough_collection_has_the_papers_hundred_members():
    assert ShredderSettings().schedule(LENET.cut("conv3"), ROWS, "thorough").members == 100


@pytest.mark.parametrize("cut", ["conv1", "conv3"])
def test_a_collection_learns_from_more_rows_with_more_effort(cut):
    plans = [ShredderSettings().schedule(LENET.cut(cut), ROWS, effort) for effort in EFFORTS]
    quick, standard, thorough = (plan.epochs for plan in plans)
    assert standard > 2.5 * quick
    assert thorough > 2.5 * standard


@pytest.mark.parametrize("cut", ["conv1", "conv3"])
def test_quick_learning_takes_a_third_of_the_steps_and_thorough_four_times_as_many(cut):
    quick, standard, thorough = (TrainingSettings().schedule(LENET.cut(cut), ROWS, effort) for effort in EFFORTS)
    assert quick.steps == pytest.approx(standard.steps / 3, rel=0.01)
    assert thorough.steps == pytest.approx(4 * standard.steps, rel=0.01)


@pytest.mark.parametrize(("settings", "work", "paper_epochs"), [(ScrunchSettings(), 16, 40), (DiscoSettings(), 8, 150)])
def test_only_thorough_learning_goes_towards_the_papers_length(settings, work, paper_epochs):
    quick, standard, thorough = (settings.schedule(LENET.cut(), ROWS, effort) for effort in EFFORTS)
    assert quick == TrainingSettings().schedule(LENET.cut(), ROWS, "quick")
    assert standard == TrainingSettings().schedule(LENET.cut(), ROWS, "standard")
    assert thorough.steps == pytest.approx(work * standard.steps, rel=0.01)
    assert settings.schedule(LENET.cut(), 500, "thorough").epochs == paper_epochs


@pytest.mark.parametrize("settings", [ShredderSettings(epochs=2, members=3), ScrunchSettings(epochs=2)])
def test_explicit_sizes_are_the_same_at_every_effort(settings):
    assert len({settings.schedule(LENET.cut(), ROWS, effort) for effort in EFFORTS}) == 1
    assert len({settings.operations_at(LENET.cut(), ROWS, effort, frozen=True) for effort in EFFORTS}) == 1


def test_thorough_learning_on_few_rows_resolves_to_epochs_that_the_settings_accept():
    assert ShredderSettings().schedule(LENET.cut(), 50, "thorough").epochs == MAX_EPOCHS


def test_the_estimate_of_a_run_grows_with_the_effort_of_learning():
    requests = [make_request(LENET, effort=effort, audit_effort="quick") for effort in EFFORTS]
    quick, standard, thorough = (run_seconds(request, LENET, first=False) for request in requests)
    assert quick < standard < thorough


def test_a_new_network_trains_for_longer_with_more_effort():
    epochs = [automatic_epochs("picture", 10_000, 10**6, effort) for effort in EFFORTS]
    assert epochs == pytest.approx([10, 30, 120])


@pytest.mark.parametrize(("edge_operations", "steps"), [(10**6, [400, 2000, 20_000]), (3 * 10**9, [400, 400, 2000])])
def test_likelihood_maximisation_gets_the_published_steps_unless_the_edge_is_heavy(edge_operations, steps):
    report = Report.pending(make_request(LENET))
    report.cost.clean_edge_operations = edge_operations
    assert [likelihood_steps(report, effort) for effort in EFFORTS] == steps
    ratio = likelihood_seconds(report, 1, "thorough") / likelihood_seconds(report, 1)
    assert ratio == pytest.approx(steps[2] / steps[0])


def test_a_defence_of_the_input_is_expected_to_run_the_whole_network_however_late_the_cut():
    scenario = find_scenario("resnet-mnist")
    first, last = scenario.natural_cuts[0], scenario.natural_cuts[-1]
    early, late = (
        learning_seconds(make_request(scenario, cut=cut.name, method="cloak", budget=2), scenario)
        for cut in (first, last)
    )
    assert late > early / 2
    whole, rest = (audit_times(scenario, last, "quick", sends_input=sends).accuracy for sends in (True, False))
    assert whole > 5 * rest
