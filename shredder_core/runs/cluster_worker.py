"""What runs on a Dask worker. It hands the job to a pool of its own, so that the job can be stopped or die alone."""

import queue
import shutil
import threading
import time
import uuid
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, replace
from functools import cache
from pathlib import Path
from typing import Any

from distributed import get_worker

from shredder_core.data.splits import SPLITS
from shredder_core.errors import ShredderError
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

Piece = tuple[str, bytes] | None
"""A file's name and its next bytes. None follows the last."""
_PAUSE, _PATIENCE = 0.2, 120
_inboxes: dict[str, queue.Queue[Piece]] = {}
_preparing = threading.Lock()


def engine() -> int:
    return ENGINE


def receive(inbox: str, piece: Piece) -> None:
    if inbox in _inboxes:
        _inboxes[inbox].put(piece)


def work(task: Task, key: str, topic: str, device: str, threads: int, submitters_engine: int) -> JobResult:
    worker = get_worker()

    def on_progress(**news: Any) -> None:
        worker.log_event(topic, news | {"key": key, "worker": worker.address})

    def wanted() -> bool:
        state = worker.state.tasks.get(key)
        return state is not None and state.state != "cancelled" and not worker.status.name.startswith("clos")

    try:
        if submitters_engine != ENGINE:
            raise ShredderError(f"The worker {worker.address} has another version of Shredder. Install the same one.")
        with _preparing:
            folder = _scenario(task.payload["scenario"], task.payload["fingerprint"], on_progress)
            pool = _pool(device, worker.state.nthreads)
        handle = pool.start(replace(task, payload=task.payload | {"folder": folder and str(folder)}), threads)
    except Exception as error:
        return JobResult("failed", error=f"On the worker {worker.address}: {error_message(error)}")
    while not isinstance(news := handle.news(), JobResult):
        if not wanted():
            handle.stop()
            return JobResult("interrupted", error=f"The worker {worker.address} was stopped.")
        if news is not None:
            on_progress(update=asdict(news))
        time.sleep(_PAUSE)
    return news


@cache
def _pool(device: str, count: int) -> LocalPool:
    allow_children()
    return LocalPool(device, count)


def _scenario(name: str, fingerprint: str, on_progress: Callable[..., None]) -> Path | None:
    """Where the scenario's files are, once the submitter has sent them. None if this machine has it anyway."""
    with suppress(ShredderError):
        if name in registry.built_in() or registry.find_scenario(name).fingerprint == fingerprint:
            return None
    folder = disk_cache.folder() / f"scenario-{fingerprint}"
    if not _is_whole(folder):
        _fetch(folder, on_progress)
    disk_cache.mark_used(folder)
    return folder


def _is_whole(folder: Path) -> bool:
    try:
        Scenario.model_validate_json((folder / registry.MANIFEST).read_bytes())
        for name in SPLITS:
            disk_cache.load_rows(folder / f"{name}.npy")
        for name in ("labels", "weights"):
            load_arrays_file(folder / f"{name}.safetensors")
    except disk_cache.NPY_ERRORS:
        return False
    return True


def _fetch(folder: Path, on_progress: Callable[..., None]) -> None:
    remove_orphaned_scratch(folder.parent.parent)
    inbox, scratch = uuid.uuid4().hex, scratch_path(folder.parent)
    _inboxes[inbox] = queue.Queue()
    try:
        scratch.mkdir(parents=True)
        on_progress(inbox=inbox)
        while (piece := _inboxes[inbox].get(timeout=_PATIENCE)) is not None:
            with (scratch / Path(piece[0]).name).open("ab") as file:
                file.write(piece[1])
        if not _is_whole(scratch):
            raise ShredderError("The scenario did not arrive whole. Try again.")
        if not _is_whole(folder):  # another worker on this machine may have been quicker
            shutil.rmtree(folder, ignore_errors=True)
            with suppress(OSError):
                scratch.rename(folder)
    except queue.Empty:
        raise ShredderError("The scenario did not arrive. Try again.") from None
    finally:
        del _inboxes[inbox]
        shutil.rmtree(scratch, ignore_errors=True)
