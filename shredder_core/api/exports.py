"""The Python API for taking a run out of the store, and for using its bundle."""

from __future__ import annotations

import os
from pathlib import Path
from typing import TYPE_CHECKING

from shredder_core.api.jobs import resolve_scenario
from shredder_core.api.stored_runs import run_id_of
from shredder_core.runs.planning import result_of
from shredder_core.runs.store import Store
from shredder_core.runs.tasks import repeats_task
from shredder_core.scenarios.registry import scenarios
from shredder_core.spec.extra_attacks import Repeats
from shredder_core.spec.report import Report
from shredder_core.system.files import atomic_output

if TYPE_CHECKING:
    from torch import nn
    from torch.utils.data import Dataset

    from shredder_core.deploy.client import Client
    from shredder_core.experiment.finished_run import FinishedRun

TIMEOUT = 30.0


def export_traffic(
    run: Report | str,
    path: str | os.PathLike[str],
    network: nn.Module | None = None,
    data: Dataset | None = None,
    *,
    test_data: Dataset | None = None,
) -> dict[str, list[int]]:
    """Write what a run sends as an .npz file, and give its arrays' shapes. A run of live objects needs them again."""
    from shredder_core.experiment.traffic_file import write_traffic

    return write_traffic(_restore(run, network, data, test_data), Path(path))


def export_bundle(
    run: Report | str,
    path: str | os.PathLike[str],
    network: nn.Module | None = None,
    data: Dataset | None = None,
    *,
    test_data: Dataset | None = None,
) -> None:
    """Write a run's edge and cloud parts into a folder, or a .zip. A run of live objects needs them again."""
    from shredder_core.deploy import export, files

    files.write(export.bundle_files(_restore(run, network, data, test_data)), Path(path))


def zipped_bundle(run_id: str) -> bytes:
    """A run's bundle as the content of a zip file, for the dashboard's download."""
    from shredder_core.deploy import export, files

    return files.zipped(export.bundle_files(_restore(run_id)))


def export_report(run: Report | str, path: str | os.PathLike[str]) -> None:
    """Write a run's report as one self-contained HTML file."""
    with Store() as store:
        content = render_report(store, store.finished(run_id_of(run)))
    with atomic_output(Path(path)) as scratch:
        scratch.write_text(content, "utf-8")


def render_report(store: Store, report: Report) -> str:
    """Gather what the store has about a finished run, and return its HTML report."""
    from shredder_core.views.html_report import ReportContext, report_html  # Plotly is slow to import

    repeats = store.queue.find(repeats_task(report).id)
    context = ReportContext(
        scenario=next((found for found in scenarios() if found.fingerprint == report.request.fingerprint), None),
        family=[
            run for run in store.reports() if run.status == "finished" and run.request.family == report.request.family
        ],
        repeats=Repeats.model_validate_json(result_of(repeats)) if repeats and repeats.status == "finished" else None,
        artefacts=store.artefacts,
    )
    return report_html(report, context)


def connect(
    bundle: str | os.PathLike[str],
    cloud: str,
    *,
    token: str | None = None,
    network: nn.Module | str | None = None,
    timeout: float = TIMEOUT,
) -> Client:
    """Load a bundle's edge, to query the `shredder serve` at the URL `cloud`.

    with shredder_core.connect("bundle", "http://127.0.0.1:8600") as client:
        print(client.infer("digit.png")[0].name)
    """
    from shredder_core.deploy.client import Client

    return Client(Path(bundle), cloud, token or os.environ.get("SHREDDER_TOKEN"), network, timeout)


def _restore(
    run: Report | str, network: nn.Module | None = None, data: Dataset | None = None, test_data: Dataset | None = None
) -> FinishedRun:
    from shredder_core.runs.restoring import restore_run

    live = None if network is None else resolve_scenario(network, data, test_data)[1]
    with Store() as store:
        return restore_run(store, run_id_of(run), live)
