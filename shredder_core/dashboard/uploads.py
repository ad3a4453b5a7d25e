"""Keeping uploaded files on disk, where workers can read them, until their scenario is made."""

import re
import shutil
import time
from collections.abc import Iterable
from pathlib import Path
from typing import BinaryIO

from shredder_core.runs.queue import Job
from shredder_core.system.digest import digest
from shredder_core.system.files import atomic_path
from shredder_core.system.paths import home

# An upload that no job has used is removed after this long.
MAX_AGE_SECONDS = 6 * 3600
MAX_NAME_LENGTH = 80


def uploads_folder() -> Path:
    return home() / "uploads"


def save_upload(upload: BinaryIO, name: str, upload_id: str) -> Path:
    """Write an upload into a folder of its own, unless it is there already, and return its path."""
    # The name comes from the browser, so it must not be able to lead out of the folder.
    safe_name = re.sub(r"[^\w. -]", "_", name)[-MAX_NAME_LENGTH:].lstrip(". ") or "upload"
    path = uploads_folder() / digest(upload_id)[:24] / safe_name
    if not path.exists():
        upload.seek(0)
        with atomic_path(path) as scratch, scratch.open("wb") as file:
            shutil.copyfileobj(upload, file)
    return path


def discard_uploads(paths: Iterable[Path], jobs: list[Job]) -> None:
    """Remove saved uploads, apart from any that a job is reading, or would read if it were retried."""
    for folder in {path.parent for path in paths} - _folders_used_by(job for job in jobs if job.status != "finished"):
        shutil.rmtree(folder, ignore_errors=True)


def remove_stale_uploads(jobs: list[Job], in_form: Iterable[Path]) -> None:
    """Remove the uploads that finished jobs used, and old ones, unless an active job or the form needs them."""
    needed = _folders_used_by(job for job in jobs if job.active) | {path.parent for path in in_form}
    finished_with = _folders_used_by(job for job in jobs if job.status == "finished")
    for folder in uploads_folder().glob("*"):
        if folder in needed:
            continue
        if folder in finished_with or time.time() - folder.stat().st_mtime > MAX_AGE_SECONDS:
            shutil.rmtree(folder, ignore_errors=True)


def _folders_used_by(jobs: Iterable[Job]) -> set[Path]:
    return {Path(path).parent for job in jobs for key in ("data", "weights") if (path := job.arguments.get(key))}
