"""The Python API. Runs happen in the caller's process, take their turn in the queue, and land in the store."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from shredder_core.analysis import partition
from shredder_core.analysis.comparison import DEFAULT_BUDGET, budget_requests
from shredder_core.data.labels import class_list
from shredder_core.data.tables import decode
from shredder_core.data.tree import read_file
from shredder_core.errors import ShredderError
from shredder_core.runs import planning
from shredder_core.runs.dispatcher import Dispatcher, cluster_at
from shredder_core.runs.inline import InlineExecutor
from shredder_core.runs.planning import result_of
from shredder_core.runs.queue import Job, Task, Update
from shredder_core.runs.store import Store
from shredder_core.runs.tasks import add_task, run_task, timing_task
from shredder_core.runs.worker import Ending, Tell, perform
from shredder_core.scenarios.registry import find_scenario, scenarios
from shredder_core.spec.methods import DEFAULT_METHOD, METHODS
from shredder_core.spec.recipe import Recipe, make_recipe
from shredder_core.spec.report import Report
from shredder_core.spec.request import Request, check_precision, make_request, sweep_requests
from shredder_core.spec.scenario import Scenario

if TYPE_CHECKING:
    from torch import nn
    from torch.utils.data import Dataset

    from shredder_core.scenarios.workload import Workload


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
    precision: str = "float32",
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
    manifest, workload = resolve(scenario, data, test_data)
    request = make_request(
        manifest, cut=cut, method=method, settings=settings, budget=budget, seed=seed, precision=precision
    )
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
    precision: str = "float32",
    device: str = "auto",
    scheduler: str | None = None,
    progress: Callable[[Report], None] | None = None,
) -> list[Report]:
    """One run for each cut, method, seed and value of the knob. A run that fails says so in its `status`.

    With a Dask `scheduler`, the runs go to its workers.
    """
    manifest, workload = resolve(scenario, data, test_data)
    requests = sweep_requests(
        manifest, cuts=cuts, methods=methods, settings=settings, values=values, seeds=seeds, precision=precision
    )
    return _complete(requests, workload, device, progress, scheduler)


def compare(
    scenario: str | nn.Module,
    data: Dataset | None = None,
    *,
    test_data: Dataset | None = None,
    cut: str | None = None,
    methods: Sequence[str] = (),
    budget: float = DEFAULT_BUDGET,
    seeds: int = 1,
    device: str = "auto",
    scheduler: str | None = None,
    progress: Callable[[Report], None] | None = None,
) -> list[Report]:
    """`none`, then each defence tuned to the budget. By default, every one that suits the scenario."""
    manifest, workload = resolve(scenario, data, test_data)
    names = [methods] if isinstance(methods, str) else methods
    return _complete(
        budget_requests(manifest, cut=cut, methods=names, budget=budget, seeds=seeds),
        workload,
        device,
        progress,
        scheduler,
    )


def cuts(
    scenario: str | nn.Module,
    data: Dataset | None = None,
    *,
    test_data: Dataset | None = None,
    link: str | float = "wifi",
    round_trip_ms: float | None = None,
    edge_slowdown: float = partition.EDGE_SLOWDOWN,
    precision: str = "float32",
    scan: bool | Iterable[str] = False,
    method: str = partition.SCAN_METHOD,
    budget: float = partition.SCAN_BUDGET,
    max_latency_ms: float | None = None,
    max_loss: float | None = None,
    max_leak: float | None = None,
    device: str = "auto",
) -> list[partition.CutCost]:
    """Each cut's costs, with the fastest within the limits `recommended`. `scan` adds leaks: True, or cuts' names."""
    uplink, wire = partition.make_link(link, round_trip_ms), check_precision(precision)
    slowdown = partition.positive(edge_slowdown, "The edge's slowdown") or 1
    limits = partition.make_limits(max_latency_ms, max_loss, max_leak)
    manifest, workload = resolve(scenario, data, test_data)
    names = () if isinstance(scan, bool) else [scan] if isinstance(scan, str) else scan
    requests = partition.scan_requests(manifest, cuts=names, method=method, budget=budget, precision=wire)
    timing = partition.Timing.model_validate_json(result_of(*_perform([timing_task(manifest)], workload, "cpu")))
    jobs = _perform([run_task(request) for request in requests if scan], workload, device)
    reports = [Report.model_validate_json(result_of(job)) for job in jobs]
    scanned = {report.cut: report for report in reports}
    return partition.partition(
        manifest, timing, uplink, edge_slowdown=slowdown, precision=wire, scanned=scanned, limits=limits
    ).cuts


def add_scenario(
    name: str,
    data: str | os.PathLike[str] | None = None,
    *,
    network: str | None = None,
    weights: str | os.PathLike[str] | None = None,
    public: str | None = None,
    private: str | None = None,
    groups: Mapping[str, Sequence[str]] | None = None,
    input: str | None = None,
    classes: Sequence[str] | str | os.PathLike[str] | None = None,
    size: int | tuple[int, int] | None = None,
    channels: int | None = None,
    resize: str | None = None,
    mean: float | Sequence[float] | None = None,
    std: float | Sequence[float] | None = None,
    vocabulary: Sequence[str] | str | os.PathLike[str] | None = None,
    epochs: float | None = None,
    replace: bool = False,
    device: str = "auto",
) -> dict[str, Any]:
    """Make a scenario from files, as `shredder add` does, and describe it. See its `notices`."""
    recipe = recipe_from(
        name,
        data=data,
        network=network,
        weights=weights,
        public=public,
        private=private,
        groups=groups,
        input=input,
        classes=classes,
        size=size,
        channels=channels,
        resize=resize,
        mean=mean,
        std=std,
        vocabulary=vocabulary,
        epochs=epochs,
        replace=replace,
    )
    (job,) = _perform([add_task(recipe)], None, device)
    with Store() as store:
        store.queue.remove(job.id)
    return Scenario.model_validate_json(result_of(job)).describe()


def recipe_from(name: str, *, classes: Any, vocabulary: Any, **given: Any) -> Recipe:
    """A recipe whose lists of classes and of words may be given as files."""
    if isinstance(vocabulary, str | os.PathLike):
        try:
            vocabulary = decode(read_file(Path(vocabulary))).splitlines()
        except OSError as error:
            raise ShredderError(f"Cannot read the vocabulary {vocabulary}: {error}.") from error
    return make_recipe(name, classes=None if classes is None else class_list(classes), vocabulary=vocabulary, **given)


def remove_scenario(name: str) -> None:
    """Remove an added scenario's data and weights. Its runs are kept."""
    with Store() as store:
        planning.remove_scenario(store, name)


def list_scenarios() -> list[dict[str, Any]]:
    """Those that can be run."""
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


def resolve(
    scenario: str | nn.Module, data: Dataset | None, test_data: Dataset | None
) -> tuple[Scenario, Workload | None]:
    if isinstance(scenario, str):
        if data is not None or test_data is not None:
            raise ShredderError("A named scenario has its own data. Give `data` only with a live network.")
        return find_scenario(scenario), None
    from shredder_core.scenarios.live import live_workload

    workload = live_workload(scenario, data, test_data)
    return workload.scenario, workload


def _complete(
    requests: list[Request],
    workload: Workload | None,
    device: str,
    progress: Callable[[Report], None] | None,
    scheduler: str | None = None,
) -> list[Report]:
    if scheduler is not None and workload is not None:
        raise ShredderError("Live objects run in this process only. Make a scenario of them to use a scheduler.")

    def watch(update: Update) -> None:
        if progress and update.result:
            progress(Report.model_validate_json(update.result))

    _perform([run_task(request) for request in requests], workload, device, watch, scheduler)
    return [get_run(request.id) for request in requests]


def _perform(
    tasks: list[Task],
    workload: Workload | None,
    device: str,
    watch: Tell = lambda update: None,
    scheduler: str | None = None,
) -> list[Job]:
    told: dict[str, Update] = {}

    def work(task: Task, tell: Tell, threads: int) -> Ending:
        return perform(task, tell, device, threads, workload)

    def watch_elsewhere(jobs: list[Job]) -> None:
        for job in (job for job in jobs if job.status == "running"):
            if (update := Update(job.stage, job.progress, job.result)) != told.get(job.id):
                watch(update)
                told[job.id] = update

    with Store() as store:
        executor = InlineExecutor(store, work, watch)
        with Dispatcher(store, executor, cluster_at(scheduler, device)) as dispatcher:
            return dispatcher.complete(tasks, watch_elsewhere if scheduler else lambda jobs: None)
