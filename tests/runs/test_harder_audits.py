"""How the store lays a harder audit over a run. The jobs are recorded here without being carried out."""

import numpy as np
import pytest

from shredder_core import ShredderError
from shredder_core.defences.probe import HALVES_PROBE, MECHANISM_PROBE
from shredder_core.runs.dispatcher import record_result
from shredder_core.runs.planning import harder_audit, remove_scenario
from shredder_core.runs.repair import damaged_ids
from shredder_core.runs.tasks import audit_task, likelihood_task, repeats_task, run_task
from shredder_core.runs.worker import JobResult
from shredder_core.scenarios.registry import find_scenario
from shredder_core.spec.report import Report
from shredder_core.spec.request import make_request
from shredder_core.system.locks import Owner

REQUEST = make_request(find_scenario("lenet-mnist"), effort="quick")
LEARNED = ["defence", "map", MECHANISM_PROBE, HALVES_PROBE]


@pytest.fixture
def owner(store):
    living = Owner(store.folder)
    yield living.name
    living.release()


@pytest.fixture
def run(store, owner):
    """The report of a finished quick run, each of whose arrays holds 0."""
    report = Report.pending(REQUEST).model_copy(update={"verdict": "The quick verdict."})
    report.labels.samples = [["a"]] * 10
    arrays = {f"{prefix}.old": np.zeros(1) for prefix in [*LEARNED, "attacker", "decoder"]}
    store.queue.submit([run_task(REQUEST)], owner)
    record_result(store, REQUEST.id, owner, JobResult("finished", report.model_dump_json(), artefacts=arrays))
    return store.report(REQUEST.id)


@pytest.fixture
def audit(store, owner, run):
    """A function that records an audit of that run, with an attacker that is named after its effort."""

    def record(effort, status="finished", result=None):
        task = audit_task(run, effort)
        report = run.model_copy(update={"effort": effort, "verdict": f"The {effort} verdict.", "created": None})
        store.queue.submit([task], owner)
        arrays = {f"attacker.{effort}": np.ones(1)} if status == "finished" else {}
        record_result(store, task.id, owner, JobResult(status, result or report.model_dump_json(), artefacts=arrays))

    return record


@pytest.mark.parametrize("efforts", [("standard", "thorough"), ("thorough", "standard")])
def test_the_hardest_audit_gives_the_figures_whichever_finished_last(store, run, audit, efforts):
    row = store.queue.find(run.id)
    for effort in efforts:
        audit(effort)
    expected = run.model_copy(update={"effort": "thorough", "verdict": "The thorough verdict."})
    assert store.find(run.id) == expected
    assert store.reports() == [expected]
    assert store.queue.find(run.id) == row
    assert expected.revision != run.revision
    assert "--effort quick --audit-effort thorough" in expected.command


def test_the_defence_stays_the_runs_own_and_all_else_comes_wholly_from_the_audit(store, run, audit):
    audit("standard")
    for prefix in LEARNED:
        assert list(store.artefacts(run.id, prefix)) == ["old"]
    assert list(store.artefacts(run.id, "attacker")) == ["standard"]
    assert store.artefacts(run.id, "decoder") == {}


def test_a_report_that_was_read_earlier_still_finds_its_own_attacker(store, run, audit):
    audit("standard")
    assert list(store.artefacts_of(run, "attacker")) == ["old"]


@pytest.mark.parametrize("status", ["failed", "cancelled", "interrupted"])
def test_an_audit_that_does_not_finish_loses_nothing(store, run, audit, status):
    audit("standard")
    before = store.find(run.id)
    audit("thorough", status)
    assert store.reports() == [before]
    assert list(store.artefacts(run.id, "attacker")) == ["standard"]


def test_a_damaged_audit_is_named_and_can_be_made_again(store, run, audit):
    audit("standard", result="{damaged")
    report = store.find(run.id)
    assert report.model_copy(update={"warnings": []}) == run
    assert "standard audit is damaged" in report.warnings[0]
    task = harder_audit(store, run, "standard")
    assert damaged_ids(store, [task]) == {task.id}


def test_an_effort_that_is_no_higher_makes_no_task(store, run, audit):
    audit("standard")
    report = store.find(run.id)
    assert harder_audit(store, report, "quick") is None
    with pytest.raises(ShredderError, match=r"already has a standard audit.*ask for thorough"):
        audit_task(report, "standard")


def test_extra_attacks_are_made_again_at_the_higher_effort(store, run, audit):
    audit("standard")
    harder = store.find(run.id)
    assert repeats_task(harder).id != repeats_task(run).id
    assert likelihood_task(harder, []).id != likelihood_task(run, []).id
    assert likelihood_task(harder, [], "quick") == likelihood_task(run, [])


def test_deleting_a_run_deletes_its_audits(store, run, audit):
    audit("standard")
    store.delete(run.id)
    assert store.queue.find(audit_task(run, "standard").id) is None
    assert list((store.folder / "runs").iterdir()) == []


def test_a_run_and_its_scenario_stay_while_it_is_attacked_harder(store, owner, run):
    store.queue.submit([audit_task(run, "thorough")], owner)
    with pytest.raises(ShredderError, match="being attacked harder"):
        store.delete(run.id)
    with pytest.raises(ShredderError, match="jobs under way"):
        remove_scenario(store, run.scenario)
    assert store.reports() == [run]
