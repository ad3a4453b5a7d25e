"""The limits on the time and the memory of a guest's run."""

import pytest
from made_up_store import stored_audit, stored_run

from shredder_core import ShredderError
from shredder_core.dashboard import backend, lesson_runs
from shredder_core.runs.guest_limits import check_guest_limits
from shredder_core.runs.repair import follow_up_repairs
from shredder_core.scenarios.registry import find_scenario
from shredder_core.spec.request import make_request


def test_a_guest_may_ask_for_the_lessons_runs():
    for request in lesson_runs.requests():
        check_guest_limits(request)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"settings": {"epochs": 1000, "members": 1, "batch_size": 2}}, "a visitor's may take"),
        ({"cut": "conv1", "settings": {"members": 200, "batch_size": 1024, "epochs": 1}}, "more memory"),
        (
            {"cut": "conv1", "method": "bottleneck", "settings": {"encoder": "1x1", "code_size": 999}},
            "no wider than the activation",
        ),
    ],
)
def test_a_guests_costly_run_is_refused(options, message):
    request = make_request(find_scenario("lenet-mnist"), **options)
    with pytest.raises(ShredderError, match=message):
        check_guest_limits(request)


def test_a_guest_cannot_start_the_repair_of_an_audit_that_is_too_long(store, monkeypatch):
    run = stored_run(store)
    store.artefacts_file(stored_audit(store, run, effort="thorough")).unlink()
    monkeypatch.setattr(backend, "store", lambda: store)
    monkeypatch.setattr(backend, "is_host", lambda: False)
    monkeypatch.setattr("shredder_core.runs.guest_limits.audit_again_seconds", lambda report, effort: 9999)
    with pytest.raises(ShredderError, match="A thorough audit would take"):
        backend.submit_tasks(follow_up_repairs(store, run.id))
    with pytest.raises(ShredderError, match="A thorough audit would take"):
        backend.submit_audit(store.report(run.id), "standard")
