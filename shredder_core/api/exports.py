"""The Python API for taking a run out of the store, and for using its bundle."""

from __future__ import annotations

import os
from pathlib import Path
from typing import TYPE_CHECKING

from shredder_core.api.jobs import resolve_scenario
from shredder_core.runs.store import Store
from shredder_core.spec.report import Report
from shredder_core.system.files import atomic_output

if TYPE_CHECKING:
    from torch import nn
    from torch.utils.data import Dataset

    from shredder_core.deploy.client import Client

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

    with Store() as store:
        live = None if network is None else resolve_scenario(network, data, test_data)[1]
        return write_traffic(store, _finished(store, run), Path(path), live)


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

    with Store() as store:
        live = None if network is None else resolve_scenario(network, data, test_data)[1]
        files.write(export.bundle_files(store, _finished(store, run), live), Path(path))


def export_report(run: Report | str, path: str | os.PathLike[str]) -> None:
    """Write a run's report as one self-contained HTML file."""
    from shredder_core.views.html_report import report_html

    with Store() as store:
        content = report_html(store, _finished(store, run))
    with atomic_output(Path(path)) as scratch:
        scratch.write_text(content, "utf-8")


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


def _finished(store: Store, run: Report | str) -> Report:
    return store.finished(run if isinstance(run, str) else run.id)
