"""The gallery: runs of the embedded scenarios that were recorded beforehand, so that pages have something to show.

Only the dashboard reads it. A recorded run is never in the store, and never answers a request to compute one.
`python -m shredder_core.make_gallery` records it, and gallery_file.py has the format.
"""

import os
from collections.abc import Iterable, Sequence
from functools import cached_property, lru_cache
from pathlib import Path

from shredder_core.errors import ShredderError, quoted
from shredder_core.runs.gallery_file import SUFFIX, GalleryFile
from shredder_core.spec.query_trace import QueryTrace
from shredder_core.spec.report import Report
from shredder_core.spec.request import ENGINE, Request
from shredder_core.spec.scenario import Scenario
from shredder_core.system.arrays import Arrays
from shredder_core.system.digest import digest
from shredder_core.system.paths import ASSETS

ID_PREFIX = "recorded-"


class Recording:
    """One scenario's recorded runs."""

    def __init__(self, path: Path) -> None:
        self._file = GalleryFile(path)
        self.index = self._file.index

    @cached_property
    def reports(self) -> list[Report]:
        """The recorded runs. Their ids differ from those of the same requests in a store."""
        return [report.model_copy(update={"id": ID_PREFIX + report.id}) for report in self._file.reports()]

    @property
    def restorable(self) -> list[Report]:
        """The runs whose defence and attackers were kept, so that new inputs can be sent through them."""
        return [report for report in self.reports if _original_id(report) in self.index.restorable]

    def find(self, request: Request) -> Report | None:
        """Return the recorded run that was asked for in the same way, at whatever effort."""
        return self._by_choices.get(_choices(request))

    def find_all(self, requests: Iterable[Request]) -> list[Report]:
        """Return the recorded runs of those requests that have one."""
        return [report for request in requests if (report := self.find(request))]

    def artefacts(self, report: Report, prefix: str) -> Arrays:
        """Return what was kept of a run's arrays under one prefix."""
        return self._file.arrays(_original_id(report), prefix)

    def timing_artefacts(self, prefix: str) -> Arrays:
        """Return the arrays of the job that timed the layers."""
        return self._file.arrays(self.index.timing_job, prefix)

    def traces(self, report: Report) -> list[QueryTrace]:
        """Return the trace of each sample through one of the `restorable` runs, as it was recorded."""
        return self._file.traces(_original_id(report))

    @cached_property
    def _by_choices(self) -> dict[str, Report]:
        return {_choices(report.request): report for report in self.reports}


def folder() -> Path:
    """Return the folder of the gallery. SHREDDER_GALLERY sets it."""
    return Path(os.environ.get("SHREDDER_GALLERY") or ASSETS / "gallery")


def recording_of(scenario: Scenario) -> Recording | None:
    """Return a scenario's recording. None if it has none, or if today's Shredder would give other figures."""
    path = folder() / f"{scenario.name}{SUFFIX}"
    if not path.is_file():
        return None
    recording = _open(path)
    is_current = recording.index.engine == ENGINE and recording.index.fingerprint == scenario.fingerprint
    return recording if is_current else None


def source_of(report: Report) -> Recording:
    """Return the recording that a recorded run came from."""
    return _open(folder() / f"{report.scenario}{SUFFIX}")


def stands_in(requests: Sequence[Request], stored: Sequence[Report]) -> bool:
    """Say whether a page should show its recording rather than the `stored` runs of its requests.

    Those take over once all have been asked for, unless none came to anything. One that another page made does not.
    """
    all_asked = {request.id for request in requests} <= {run.id for run in stored}
    return not (all_asked and any(run.active or run.status == "finished" for run in stored))


def is_recorded(run_id: str) -> bool:
    """Say whether an id is that of a recorded run."""
    return run_id.startswith(ID_PREFIX)


def recorded_report(run_id: str) -> Report:
    """Return the recorded run with this id, or raise `ShredderError`."""
    for path in sorted(folder().glob(f"*{SUFFIX}")):
        recording = _open(path)
        if run_id.removeprefix(ID_PREFIX) in recording.index.arrays and recording.index.engine == ENGINE:
            for report in recording.reports:
                if report.id == run_id:
                    return report
    raise ShredderError(f"The gallery has no run {quoted(run_id)}. It may have been recorded again since.")


def _open(path: Path) -> Recording:
    return _open_version(path, path.stat().st_mtime_ns)


@lru_cache(maxsize=32)
def _open_version(path: Path, modified: int) -> Recording:
    """`modified` is part of the cache's key, so that a file which is recorded again is read again."""
    return Recording(path)


def _original_id(report: Report) -> str:
    return report.id.removeprefix(ID_PREFIX)


def _choices(request: Request) -> str:
    """Return a digest of all that a request asks for, apart from its efforts."""
    return digest(request.model_dump(exclude={"effort", "audit_effort"}))
