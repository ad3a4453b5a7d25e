"""Exporting a finished run as traffic, a bundle, an ONNX file or an HTML report."""

from __future__ import annotations

import os
from pathlib import Path
from typing import TYPE_CHECKING

from shredder_core.api.jobs import optional_workload
from shredder_core.api.stored_runs import run_id_of
from shredder_core.runs.results import result_of
from shredder_core.runs.run_list import RunQuery
from shredder_core.runs.store import Store
from shredder_core.runs.tasks import repeats_task
from shredder_core.scenarios.registry import all_scenarios
from shredder_core.spec.check import Check
from shredder_core.spec.extra_attacks import Repeats
from shredder_core.spec.report import Report
from shredder_core.system.extras import require_onnx
from shredder_core.system.files import atomic_output

if TYPE_CHECKING:
    from torch import nn
    from torch.utils.data import Dataset

    from shredder_core.experiment.finished_run import FinishedRun


def export_traffic(
    run: Report | str,
    path: str | os.PathLike[str],
    network: nn.Module | None = None,
    data: Dataset | None = None,
    *,
    test_data: Dataset | None = None,
) -> dict[str, list[int]]:
    """Write what a run sends as an .npz file, so that you can attack it with your own code.

    Args:
        run: The finished run's report, or its id.
        path: The file to write.
        network: For a run of live objects, its network again, with `data` and `test_data`.
        data: See `network`.
        test_data: See `network`.

    Returns:
        The shape of each array in the file, by the array's name.

    Raises:
        ShredderError: If the run has not finished, its scenario or live objects are missing or have changed, or the
            file cannot be written.

    Example:
        shredder_core.export_traffic(report, "sent.npz")
        sent = numpy.load("sent.npz")["z_test"]
    """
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
    """Write a run's edge and cloud parts as a bundle, for `connect`, `shredder infer` and `shredder serve`.

    Args:
        run: The finished run's report, or its id.
        path: The folder to write, or a file whose name ends in .zip.
        network: For a run of live objects, its network again, with `data` and `test_data`.
        data: See `network`.
        test_data: See `network`.

    Raises:
        ShredderError: If the run has not finished, its scenario or live objects are missing or have changed, or the
            bundle cannot be written.

    Example:
        shredder_core.export_bundle(report, "bundle")
    """
    from shredder_core.deploy import export, files

    files.write_bundle(export.bundle_files(_restore(run, network, data, test_data)), Path(path))


def zipped_bundle(run_id: str) -> bytes:
    """Return a run's bundle as the content of a zip file, for the dashboard's download."""
    from shredder_core.deploy import export, files

    return files.zip_bundle(export.bundle_files(_restore(run_id)))


def export_onnx(
    run: Report | str,
    path: str | os.PathLike[str],
    network: nn.Module | None = None,
    data: Dataset | None = None,
    *,
    test_data: Dataset | None = None,
) -> None:
    """Write a run's edge and its mechanism as one ONNX file, for a device that has neither torch nor Shredder.

    The file's inputs are `input` and `random`, which the device fills with new uniform numbers for each query. Its
    output `sent` goes to the `shredder serve` of the same run's bundle. The file is written only if it sends what
    torch does for the same numbers, and other noise for other numbers.

    Args:
        run: The finished run's report, or its id.
        path: The file to write.
        network: For a run of live objects, its network again, with `data` and `test_data`.
        data: See `network`.
        test_data: See `network`.

    Raises:
        ShredderError: If the extra `onnx` is not installed, the run has not finished, its scenario or live objects are
            missing or have changed, its edge or mechanism cannot be converted, or the file cannot be written.

    Example:
        shredder_core.export_onnx(report, "edge.onnx")
    """
    require_onnx()
    from shredder_core.deploy.onnx_export import onnx_file

    finished = _restore(run, network, data, test_data)
    # Converting is slow, so the file is opened first and a bad path fails at once.
    with atomic_output(Path(path)) as scratch, scratch.open("wb") as file:
        file.write(onnx_file(finished))


def onnx_content(run_id: str) -> bytes:
    """Return the content of a run's ONNX file, for the dashboard's download."""
    require_onnx()
    from shredder_core.deploy.onnx_export import onnx_file

    return onnx_file(_restore(run_id))


def export_report(run: Report | str, path: str | os.PathLike[str]) -> None:
    """Write a run's report as one HTML file that needs no network. It shows some of the test inputs.

    Args:
        run: The finished run's report, or its id.
        path: The file to write.

    Raises:
        ShredderError: If the run has not finished, or the file cannot be written.

    Example:
        shredder_core.export_report(report, "report.html")
    """
    with Store() as store:
        content = render_report(store, store.finished(run_id_of(run)))
    with atomic_output(Path(path)) as scratch:
        scratch.write_text(content, "utf-8")


def render_report(store: Store, report: Report, check: Check | None = None) -> str:
    """Gather what the store has about a finished run, and return its HTML report."""
    from shredder_core.views.html_report import ReportContext, report_html  # Plotly is slow to import

    request = report.request
    scenario = next((scenario for scenario in all_scenarios() if scenario.fingerprint == request.fingerprint), None)
    alike = RunQuery(request.scenario, request.fingerprint, request.cut, request.method, "finished")
    family = [run for run in store.search(alike) if run.request.family == request.family]
    repeats = None
    repeats_job = store.queue.find(repeats_task(report).id)
    if repeats_job and repeats_job.status == "finished":
        repeats = Repeats.model_validate_json(result_of(repeats_job))
    context = ReportContext(scenario=scenario, family=family, repeats=repeats, artefacts=store.artefacts, check=check)
    return report_html(report, context)


def _restore(
    run: Report | str, network: nn.Module | None = None, data: Dataset | None = None, test_data: Dataset | None = None
) -> FinishedRun:
    """Load a finished run's network and defence from the store."""
    from shredder_core.runs.restoring import restore_run

    workload = optional_workload(network, data, test_data)
    with Store() as store:
        return restore_run(store, run_id_of(run), workload)
