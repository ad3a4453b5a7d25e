"""Attacking a run that has finished: harder, or with plug-in attacks."""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

from shredder_core.api.jobs import complete_audit, optional_workload, run_tasks
from shredder_core.api.methods import attack_names
from shredder_core.api.report import Report
from shredder_core.api.stored_runs import get_run, run_id_of
from shredder_core.errors import ShredderError
from shredder_core.runs.planning import harder_audit
from shredder_core.runs.results import check_attack_finished
from shredder_core.runs.store import Store
from shredder_core.runs.tasks import already_audited, attack_task, attack_tasks
from shredder_core.spec.attacks import ATTACKS, Attack
from shredder_core.spec.effort import check_effort

if TYPE_CHECKING:
    from torch import nn
    from torch.utils.data import Dataset


def attack(
    run: Report | str,
    attacks: str | Attack | Iterable[str | Attack] | None = (),
    network: nn.Module | None = None,
    data: Dataset | None = None,
    *,
    test_data: Dataset | None = None,
    effort: str | None = None,
    device: str = "auto",
    progress: Callable[[Report], None] | None = None,
) -> Report:
    """Attack a finished run harder, or make plug-in attacks on it, without learning its defence again.

    Args:
        run: The run's report, or its id.
        attacks: Names or `Attack` objects. An object is registered, as by `register`. By default, every installed
            or registered attack that suits the run, or none if there is an `effort`.
        network: For a run of live objects, its network again, with `data` and `test_data`.
        data: See `network`.
        test_data: See `network`.
        effort: Audit the run again at this effort first: "quick", "standard" or "thorough". If it has that effort or
            a higher one, a warning is logged instead.
        device: "auto", "cpu", "cuda", "cuda:N" or "mps".
        progress: Is called with the report so far, whenever the harder audit has advanced.

    Returns:
        The run's report, under the same id, with the harder audit's figures and the plug-ins' results in `attacks`.

    Raises:
        ShredderError: If the run has not finished, the effort is unknown, the audit fails, or an attack does not suit
            the run or fails.

    Example:
        print(shredder_core.attack(report, effort="thorough").verdict)

        report = shredder_core.attack(report, nearest_neighbours)
        print(report.attacks[0].defended)
    """
    names = attack_names(attacks)
    with Store() as store:
        report = store.finished(run_id_of(run))
        audit = None if effort is None else harder_audit(store, report, check_effort(effort))
    tasks = [attack_task(report, ATTACKS.find(name)) for name in names]
    if not tasks and effort is None:
        tasks = attack_tasks(report)
        if not tasks:
            raise ShredderError(
                f"No plug-in attack on hand suits run {report.id}. Install or register one, or give an effort in "
                "order to attack it harder."
            )
    workload = optional_workload(network, data, test_data)
    if audit:
        complete_audit(audit, workload, device, progress)
    elif effort is not None:
        logging.getLogger("shredder").warning("%s", already_audited(report))
    for job in run_tasks(tasks, workload, device):
        check_attack_finished(job)
    return get_run(report.id)
