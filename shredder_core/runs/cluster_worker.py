"""What runs on a Dask worker. It hands each job to a local pool, so that the job can be stopped, or die, on its own.

A worker that lacks a run's scenario asks the submitter to upload it, and keeps it in its cache for later runs.
"""

import shutil
import threading
import time
from contextlib import suppress
from dataclasses import asdict, replace
from functools import cache
from pathlib import Path
from typing import Any

from distributed import get_worker

from shredder_core.data.splits import SPLIT_NAMES
from shredder_core.errors import ShredderError
from shredder_core.runs.executor import JobHandle
from shredder_core.runs.pool import LocalPool
from shredder_core.runs.queue import Task
from shredder_core.runs.worker import JobResult, error_message
from shredder_core.scenarios import registry
from shredder_core.spec.request import ENGINE
from shredder_core.spec.scenario import Scenario
from shredder_core.system import cache as disk_cache
from shredder_core.system.arrays import load_arrays_file
from shredder_core.system.files import remove_orphaned_scratch, scratch_path
from shredder_core.system.parent_watch import allow_children
from shredder_core.system.paths import home

END_OF_UPLOAD = ".end"
"""The name of an empty file that the submitter sends after the scenario's own."""
_POLL_SECONDS = 0.2
_STALLED_UPLOAD_SECONDS = 120
# A worker's threads prepare their jobs one at a time, so that they share one upload of a scenario and one pool.
_preparation_lock = threading.Lock()


class _Stopped(Exception):
    """The job was cancelled, or the worker is shutting down."""


class _Submitter:
    """One job's link, through Dask, to the process that submitted it."""

    def __init__(self, key: str, topic: str) -> None:
        self.worker = get_worker()
        self._key = key
        self._topic = topic

    def send(self, **message: Any) -> None:
        self.worker.log_event(self._topic, message | {"key": self._key, "worker": self.worker.address})

    def check_job_is_wanted(self) -> None:
        """Raise `_Stopped` if the job should end. Dask cannot interrupt a task's thread, so the task has to ask."""
        dask_task = self.worker.state.tasks.get(self._key)
        shutting_down = self.worker.status.name in ("closing", "closing_gracefully", "closed")
        if dask_task is None or dask_task.state == "cancelled" or shutting_down:
            raise _Stopped


def engine_version() -> int:
    return ENGINE


def work(task: Task, *, key: str, topic: str, device: str, threads: int, submitter_engine: int) -> JobResult:
    """Do a run as the Dask task `key`, and publish its progress under `topic`."""
    submitter = _Submitter(key, topic)
    worker = submitter.worker
    try:
        if submitter_engine != ENGINE:
            raise ShredderError(f"The worker {worker.address} has another version of Shredder. Install the same one.")
        with _preparation_lock:
            folder = _scenario_copy(task.payload["scenario"], task.payload["fingerprint"], submitter)
            pool = _pool(device, worker.state.nthreads)
        if folder is not None:
            task = replace(task, payload=task.payload | {"folder": str(folder)})
        return _wait_for_job(pool.start(task, threads), submitter)
    except _Stopped:
        return JobResult("interrupted", error=f"The worker {worker.address} was stopped.")
    except Exception as error:
        return JobResult("failed", error=f"On the worker {worker.address}: {error_message(error)}")


def append_chunk(upload_folder: str, file_name: str, chunk: bytes) -> bool:
    """Add a chunk to a file that is being uploaded. Returns False if the worker has given up on that upload."""
    try:
        with Path(upload_folder, Path(file_name).name).open("ab") as file:
            file.write(chunk)
    except FileNotFoundError:
        return False
    except OSError as error:
        raise ShredderError(error_message(error)) from error
    return True


@cache
def _pool(device: str, workers: int) -> LocalPool:
    allow_children()
    return LocalPool(device, workers)


def _wait_for_job(handle: JobHandle, submitter: _Submitter) -> JobResult:
    """Pass a job's progress on to the submitter until it has a result."""
    try:
        while not isinstance(event := handle.poll(), JobResult):
            submitter.check_job_is_wanted()
            if event is not None:
                submitter.send(update=asdict(event))
            time.sleep(_POLL_SECONDS)
    except Exception:
        handle.stop()
        raise
    return event


def _scenario_copy(name: str, fingerprint: str, submitter: _Submitter) -> Path | None:
    """Return the folder of a scenario's cached copy, fetching it if need be. None if it can be loaded by name here."""
    with suppress(ShredderError):
        if registry.find_scenario(name).fingerprint == fingerprint:
            return None
    folder = disk_cache.folder() / f"scenario-{fingerprint}"
    if not _is_intact(folder):
        _fetch(folder, submitter)
    disk_cache.mark_used(folder)
    return folder


def _is_intact(folder: Path) -> bool:
    """Return whether a folder has a scenario's manifest, and all of its arrays with the right checksums."""
    try:
        Scenario.model_validate_json((folder / registry.MANIFEST).read_bytes())
        for name in SPLIT_NAMES:
            disk_cache.load_rows(folder / f"{name}.npy")
        for name in ("labels", "weights"):
            load_arrays_file(folder / f"{name}.safetensors")
    except disk_cache.NPY_ERRORS:
        return False
    return True


def _fetch(folder: Path, submitter: _Submitter) -> None:
    """Have the scenario uploaded into a scratch folder, and rename that to `folder` once it is checked."""
    remove_orphaned_scratch(home())
    scratch = scratch_path(folder.parent)
    try:
        scratch.mkdir(parents=True)
        submitter.send(upload_folder=str(scratch))
        _wait_for_upload(scratch, submitter)
        if not _is_intact(scratch):
            raise ShredderError("The scenario did not arrive whole. Try again.")
        if not _is_intact(folder):  # Another worker on this machine may have been quicker.
            shutil.rmtree(folder, ignore_errors=True)
            with suppress(OSError):
                scratch.rename(folder)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def _wait_for_upload(upload_folder: Path, submitter: _Submitter) -> None:
    """Wait until the last file has arrived. Raise if nothing more arrives for a long time."""
    received_bytes = 0
    last_arrival = time.monotonic()
    while not (upload_folder / END_OF_UPLOAD).exists():
        submitter.check_job_is_wanted()
        size = sum(path.stat().st_size for path in upload_folder.iterdir())
        if size > received_bytes:
            received_bytes = size
            last_arrival = time.monotonic()
        elif time.monotonic() - last_arrival > _STALLED_UPLOAD_SECONDS:
            raise ShredderError("The scenario did not arrive. Try again.")
        time.sleep(_POLL_SECONDS)
    (upload_folder / END_OF_UPLOAD).unlink()
