"""The Python API. Runs happen in the caller's process, take their turn in the queue, and land in the store."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from shredder_core.analysis import partition
from shredder_core.analysis.comparison import DEFAULT_BUDGET, budget_requests
from shredder_core.analysis.scan import SCAN_BUDGET, SCAN_METHOD, scan_requests
from shredder_core.api.jobs import complete_runs, resolve_scenario, run_tasks
from shredder_core.api.methods import attack_names, method_names
from shredder_core.api.stored_runs import get_run, run_id_of
from shredder_core.errors import ShredderError
from shredder_core.runs.planning import check_attack_finished, result_of
from shredder_core.runs.store import Store
from shredder_core.runs.tasks import attack_task, attack_tasks, run_task, timing_task
from shredder_core.spec.attacks import ATTACKS, Attack
from shredder_core.spec.methods import DEFAULT_METHOD, Method
from shredder_core.spec.precision import check_precision
from shredder_core.spec.report import Report
from shredder_core.spec.request import make_request, sweep_requests
from shredder_core.spec.timing import Timing

if TYPE_CHECKING:
    from torch import nn
    from torch.utils.data import Dataset


def run(
    scenario: str | nn.Module,
    data: Dataset | None = None,
    *,
    test_data: Dataset | None = None,
    cut: str | None = None,
    method: str | Method = DEFAULT_METHOD,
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
    manifest, workload = resolve_scenario(scenario, data, test_data)
    request = make_request(
        manifest,
        cut=cut,
        method=method_names([method])[0],
        settings=settings,
        budget=budget,
        seed=seed,
        precision=precision,
    )
    (report,) = complete_runs([request], workload, device, progress)
    if report.status != "finished":
        raise ShredderError(report.error or f"Run {report.id} was {report.status}.")
    return report


def sweep(
    scenario: str | nn.Module,
    data: Dataset | None = None,
    *,
    test_data: Dataset | None = None,
    cuts: Iterable[str] = (),
    methods: Iterable[str | Method] = (DEFAULT_METHOD,),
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
    manifest, workload = resolve_scenario(scenario, data, test_data)
    requests = sweep_requests(
        manifest,
        cuts=cuts,
        methods=method_names(methods),
        settings=settings,
        values=values,
        seeds=seeds,
        precision=precision,
    )
    return complete_runs(requests, workload, device, progress, scheduler)


def compare(
    scenario: str | nn.Module,
    data: Dataset | None = None,
    *,
    test_data: Dataset | None = None,
    cut: str | None = None,
    methods: Sequence[str | Method] = (),
    budget: float = DEFAULT_BUDGET,
    seeds: int = 1,
    device: str = "auto",
    scheduler: str | None = None,
    progress: Callable[[Report], None] | None = None,
) -> list[Report]:
    """`none`, then each defence tuned to the budget. By default, every one that suits the scenario."""
    manifest, workload = resolve_scenario(scenario, data, test_data)
    names = method_names(methods)
    return complete_runs(
        budget_requests(manifest, cut=cut, methods=names, budget=budget, seeds=seeds),
        workload,
        device,
        progress,
        scheduler,
    )


def attack(
    run: Report | str,
    attacks: str | Attack | Iterable[str | Attack] = (),
    network: nn.Module | None = None,
    data: Dataset | None = None,
    *,
    test_data: Dataset | None = None,
    device: str = "auto",
) -> Report:
    """Make plug-in attacks on a finished run, without learning its defence again.

    Args:
        run: The run's report, or its id.
        attacks: Names or `Attack` objects. An object is registered, as by `register`. By default, every attack on
            hand that suits the run.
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
    workload = None if network is None else resolve_scenario(network, data, test_data)[1]
    for job in run_tasks(tasks, workload, device):
        check_attack_finished(job)
    return get_run(report.id)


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
    method: str | Method = SCAN_METHOD,
    budget: float = SCAN_BUDGET,
    max_latency_ms: float | None = None,
    max_loss: float | None = None,
    max_leak: float | None = None,
    device: str = "auto",
) -> list[partition.CutCost]:
    """Each cut's costs, with the fastest within the limits `recommended`. `scan` adds leaks: True, or cuts' names."""
    uplink, wire = partition.make_link(link, round_trip_ms), check_precision(precision)
    slowdown = partition.positive(edge_slowdown, "The edge's slowdown") or 1
    limits = partition.make_limits(max_latency_ms, max_loss, max_leak)
    manifest, workload = resolve_scenario(scenario, data, test_data)
    names = () if isinstance(scan, bool) else [scan] if isinstance(scan, str) else scan
    requests = scan_requests(manifest, cuts=names, method=method_names([method])[0], budget=budget, precision=wire)
    timing = Timing.model_validate_json(result_of(*run_tasks([timing_task(manifest)], workload, "cpu")))
    jobs = run_tasks([run_task(request) for request in requests if scan], workload, device)
    reports = [Report.model_validate_json(result_of(job)) for job in jobs]
    scanned = {report.cut: report for report in reports}
    return partition.partition(
        manifest, timing, uplink, edge_slowdown=slowdown, precision=wire, scanned=scanned, limits=limits
    ).cuts
