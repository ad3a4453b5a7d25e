"""Making plug-in attacks on a run that has finished."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

from shredder_core.api.jobs import optional_workload, run_tasks
from shredder_core.api.methods import attack_names
from shredder_core.api.report import Report
from shredder_core.api.stored_runs import get_run, run_id_of
from shredder_core.errors import ShredderError
from shredder_core.runs.results import check_attack_finished
from shredder_core.runs.store import Store
from shredder_core.runs.tasks import attack_task, attack_tasks
from shredder_core.spec.attacks import ATTACKS, Attack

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
    device: str = "auto",
) -> Report:
    """Make plug-in attacks on a finished run, without learning its defence again.

    Args:
        run: The run's report, or its id.
        attacks: Names or `Attack` objects. An object is registered, as by `register`. By default, every installed
            or registered attack that suits the run.
        network: For a run of live objects, its network again, with `data` and `test_data`.
        data: See `network`.
        test_data: See `network`.
        device: "auto", "cpu", "cuda", "cuda:N" or "mps".

    Returns:
        The run's report, with the results in its `attacks`.

    Raises:
        ShredderError: If the run has not finished, or an attack does not suit it or fails.

    Example:
        report = shredder_core.attack(report, nearest_neighbours)
        print(report.attacks[0].defended)
    """
    names = attack_names(attacks)
    with Store() as store:
        report = store.finished(run_id_of(run))
    tasks = [attack_task(report, ATTACKS.find(name)) for name in names] or attack_tasks(report)
    if not tasks:
        raise ShredderError(f"No plug-in attack on hand suits run {report.id}. Install or register one.")
    for job in run_tasks(tasks, optional_workload(network, data, test_data), device):
        check_attack_finished(job)
    return get_run(report.id)
