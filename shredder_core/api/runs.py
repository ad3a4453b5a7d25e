"""Starting runs: one, a sweep, or a comparison at a budget.

Runs happen in the caller's process, take their turn in the queue, and are kept in the store.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from shredder_core.analysis.comparison import DEFAULT_BUDGET, budget_requests
from shredder_core.api.jobs import complete_runs, resolve_scenario
from shredder_core.api.methods import method_name, method_names
from shredder_core.api.report import Report
from shredder_core.errors import ShredderError
from shredder_core.spec.methods import DEFAULT_METHOD, Method
from shredder_core.spec.request import make_request, sweep_requests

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
    effort: str | None = None,
    audit_effort: str | None = None,
    device: str = "auto",
    progress: Callable[[Report], None] | None = None,
) -> Report:
    """Learn a defence at a cut, and attack it. If the store has the same run, that is returned at once.

    Args:
        scenario: A scenario's name, or a trained network with its `data`. The network is copied, never changed.
        data: For a network, a data set whose items are (input, public label) or (input, public label, private label).
        test_data: For a network, the test split. Without it, a fifth of `data` is set aside for testing.
        cut: The name of the edge's last layer. By default, the scenario's own choice.
        method: The defence, as its name (see `list_methods`) or as a `Method`, which is then registered.
        settings: The defence's settings that should differ from their defaults.
        budget: The points of accuracy that may be lost. The defence's knob is then chosen to meet it.
        seed: Seeds the defence, its noise and the attackers.
        precision: How values are sent: "float32", "float16" or "8-bit".
        effort: How much work goes into learning and attacking: "quick", "standard" or "thorough". By default, the
            environment variable SHREDDER_EFFORT, or else "standard".
        audit_effort: The effort of the attacks alone, if it should differ from `effort`.
        device: "auto", "cpu", "cuda", "cuda:N" or "mps".
        progress: Is called with the report so far, whenever the run has advanced.

    Returns:
        The finished run's report.

    Raises:
        ShredderError: If an argument or the data is not valid, or if the run fails.

    Example:
        report = shredder_core.run("lenet-mnist", settings={"lambda": 2})
        print(report.verdict)
    """
    manifest, workload = resolve_scenario(scenario, data, test_data)
    request = make_request(
        manifest,
        cut=cut,
        method=method_name(method),
        settings=settings,
        budget=budget,
        seed=seed,
        precision=precision,
        effort=effort,
        audit_effort=audit_effort,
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
    methods: Iterable[str | Method] | None = (DEFAULT_METHOD,),
    values: Iterable[float] | None = None,
    settings: Mapping[str, Any] | None = None,
    seeds: int = 1,
    precision: str = "float32",
    effort: str | None = None,
    audit_effort: str | None = None,
    device: str = "auto",
    scheduler: str | None = None,
    progress: Callable[[Report], None] | None = None,
) -> list[Report]:
    """Make one run for each combination of cut, defence, seed and value of the defence's knob.

    Args:
        scenario: A scenario's name, or a trained network with its `data`.
        data: As for `run`.
        test_data: As for `run`.
        cuts: The cuts' names. By default, only the scenario's own choice.
        methods: The defences, as names or `Method` objects.
        values: The knob's values. By default, those on each defence's slider.
        settings: Settings other than the knob. Each goes to the defences that have it.
        seeds: How many seeds to use, counting from 0.
        precision: As for `run`.
        effort: As for `run`.
        audit_effort: As for `run`.
        device: As for `run`.
        scheduler: The address of a Dask scheduler, whose workers then do the runs.
        progress: Is called with the report so far of whichever run has advanced.

    Returns:
        A report for each run. A run that fails does not stop the others: see its `status` and `error`.

    Raises:
        ShredderError: If an argument or the data is not valid, or if the scheduler cannot be used.

    Example:
        reports = shredder_core.sweep("lenet-mnist", methods=["laplace"], values=[0.5, 1, 2], seeds=3)
        shredder_core.to_dataframe(reports)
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
        effort=effort,
        audit_effort=audit_effort,
    )
    return complete_runs(requests, workload, device, progress, scheduler)


def compare(
    scenario: str | nn.Module,
    data: Dataset | None = None,
    *,
    test_data: Dataset | None = None,
    cut: str | None = None,
    methods: Sequence[str | Method] | None = (),
    budget: float = DEFAULT_BUDGET,
    seeds: int = 1,
    effort: str | None = None,
    audit_effort: str | None = None,
    device: str = "auto",
    scheduler: str | None = None,
    progress: Callable[[Report], None] | None = None,
) -> list[Report]:
    """Tune several defences to one budget of accuracy, and attack each in the same way.

    Args:
        scenario: A scenario's name, or a trained network with its `data`.
        data: As for `run`.
        test_data: As for `run`.
        cut: As for `run`.
        methods: The defences, as names or `Method` objects. By default, every one that suits the scenario.
        budget: The points of accuracy that each defence may lose.
        seeds: How many seeds to use, counting from 0.
        effort: As for `run`.
        audit_effort: As for `run`.
        device: As for `run`.
        scheduler: As for `sweep`.
        progress: As for `sweep`.

    Returns:
        The report of the undefended network, then one for each seed and defence. A run that fails does not stop the
        others: see its `status` and `error`.

    Raises:
        ShredderError: If an argument or the data is not valid, or if the scheduler cannot be used.

    Example:
        for report in shredder_core.compare("lenet-mnist", methods=["shredder", "bottleneck"], budget=1.5):
            print(report)
    """
    manifest, workload = resolve_scenario(scenario, data, test_data)
    requests = budget_requests(
        manifest,
        cut=cut,
        methods=method_names(methods),
        budget=budget,
        seeds=seeds,
        effort=effort,
        audit_effort=audit_effort,
    )
    return complete_runs(requests, workload, device, progress, scheduler)
