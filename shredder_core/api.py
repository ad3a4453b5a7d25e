"""The Python API. Runs happen in the caller's process, take their turn in the queue, and land in the store."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from shredder_core.errors import ShredderError
from shredder_core.runs.dispatcher import Dispatcher
from shredder_core.runs.inline import InlineExecutor
from shredder_core.runs.queue import Task, Update
from shredder_core.runs.store import Store, run_task
from shredder_core.runs.work import Ending, Tell, perform
from shredder_core.spec.catalogue import DEFAULT_METHOD, METHODS
from shredder_core.spec.report import Report
from shredder_core.spec.request import Request, check_device, make_request, sweep_requests
from shredder_core.spec.scenario import Scenario, find_scenario, scenarios

if TYPE_CHECKING:
    from torch import nn
    from torch.utils.data import Dataset

    from shredder_core.workload import Workload


def run(
    scenario: str | nn.Module,
    data: Dataset | None = None,
    *,
    test_data: Dataset | None = None,
    cut: str | None = None,
    method: str = DEFAULT_METHOD,
    settings: Mapping[str, Any] | None = None,
    budget: float | None = None,
    seed: int = 0,
    device: str = "auto",
    progress: Callable[[Report], None] | None = None,
) -> Report:
    """Learn a defence, attack it, and give the report. An identical finished run is answered from the store.

    `scenario` is a name, or a live network with its `data`, whose items are (input, public label) or
    (input, public label, private label). The network is copied, never changed. Without `test_data`, a
    fifth of `data` is set aside for testing. `progress` is told of the report so far.

        report = shredder_core.run("lenet-mnist", settings={"lambda": 2})
        print(report.verdict)
    """
    manifest, workload = _resolve(scenario, data, test_data)
    request = make_request(manifest, cut=cut, method=method, settings=settings, budget=budget, seed=seed)
    (report,) = _complete([request], workload, device, progress)
    if report.status != "finished":
        raise ShredderError(report.error or f"Run {report.id} was {report.status}.")
    return report


def sweep(
    scenario: str | nn.Module,
    data: Dataset | None = None,
    *,
    test_data: Dataset | None = None,
    cuts: Iterable[str] = (),
    methods: Iterable[str] = (DEFAULT_METHOD,),
    values: Iterable[float] | None = None,
    settings: Mapping[str, Any] | None = None,
    seeds: int = 1,
    device: str = "auto",
    progress: Callable[[Report], None] | None = None,
) -> list[Report]:
    """One run for each cut, method, seed and value of the knob. A run that fails says so in its `status`."""
    manifest, workload = _resolve(scenario, data, test_data)
    requests = sweep_requests(manifest, cuts=cuts, methods=methods, settings=settings, values=values, seeds=seeds)
    return _complete(requests, workload, device, progress)


def export_traffic(
    run: Report | str,
    path: str | os.PathLike[str],
    network: nn.Module | None = None,
    data: Dataset | None = None,
    *,
    test_data: Dataset | None = None,
) -> None:
    """Write what a run sends as an .npz file. A run of live objects needs them again."""
    from shredder_core.traffic_file import write_traffic

    with Store() as store:
        report = store.finished(run if isinstance(run, str) else run.id)
        write_traffic(store, report, Path(path), None if network is None else _resolve(network, data, test_data)[1])


def list_scenarios() -> list[dict[str, Any]]:
    return [scenario.describe() for scenario in scenarios()]


def list_methods() -> list[dict[str, Any]]:
    return [method.describe() for method in METHODS.values()]


def list_runs() -> list[Report]:
    """Every run in the store, the newest first."""
    with Store() as store:
        return [report.model_copy(deep=True) for report in store.reports()]


def get_run(run: str) -> Report:
    """The run with this id, or with an id that starts so."""
    with Store() as store:
        return store.report(run).model_copy(deep=True)


def _resolve(
    scenario: str | nn.Module, data: Dataset | None, test_data: Dataset | None
) -> tuple[Scenario, Workload | None]:
    if isinstance(scenario, str):
        if data is not None or test_data is not None:
            raise ShredderError("A named scenario has its own data. Give `data` only with a live network.")
        return find_scenario(scenario), None
    from shredder_core.live import live_workload

    workload = live_workload(scenario, data, test_data)
    return workload.scenario, workload


def _complete(
    requests: list[Request], workload: Workload | None, device: str, progress: Callable[[Report], None] | None
) -> list[Report]:
    check_device(device)

    def work(task: Task, tell: Tell, threads: int) -> Ending:
        return perform(task, tell, device, threads, workload)

    def watch(update: Update) -> None:
        if progress and update.result:
            progress(Report.model_validate_json(update.result))

    with Store() as store, Dispatcher(store, InlineExecutor(store, work, watch)) as dispatcher:
        dispatcher.complete([run_task(request) for request in requests])
        return [store.report(request.id).model_copy(deep=True) for request in requests]
