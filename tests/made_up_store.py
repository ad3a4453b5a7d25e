"""Putting made-up runs in a store, and damaging them."""

import numpy as np
from made_up_reports import LENET, concluded, label

from shredder_core.runs.dispatcher import record_result
from shredder_core.runs.tasks import audit_task, run_task
from shredder_core.runs.worker import JobResult
from shredder_core.spec.request import make_request

ARRAYS = {"defence.scale": np.ones(1000)}


def finish(store, task, report):
    """Record a report, and a file, as the result of a task."""
    store.queue.submit([task], "test")
    record_result(store, task.id, "test", JobResult("finished", report.model_dump_json(), artefacts=ARRAYS))


def stored_run(store, private=None, **options):
    """Store a finished run of `lenet-mnist` that loses 1 ± 0.2 points, and return its report."""
    report = concluded(private, request=make_request(LENET, **{"method": "laplace"} | options))
    report.labels.samples = [["low", "0"]] * 10
    finish(store, run_task(report.request), report)
    return store.report(report.id)


def stored_audit(store, run, attacker=0.9, effort="standard"):
    """Store a harder audit of a run, and return its job's id."""
    task = audit_task(run, effort)
    finish(store, task, concluded(label(attacker), request=run.request, effort=effort))
    return task.id


def change_row(store, job_id, old='"loss":0.01', new='"loss":0.07', column="result"):
    """Change a job's row behind Shredder's back."""
    statement = f"UPDATE jobs SET {column} = replace({column}, ?1, ?2) WHERE id = ?3 AND instr({column}, ?1)"
    assert store.queue.database.write(statement, [old, new, job_id]) == 1
