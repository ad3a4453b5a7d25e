"""Uploaded files on disk, where workers can read them. They are kept only until their scenario is made."""

import re
import shutil
import time
from pathlib import Path
from typing import BinaryIO

from shredder_core.runs.queue import Job
from shredder_core.system.digest import digest
from shredder_core.system.files import atomic_path
from shredder_core.system.paths import home

_KEPT_SECONDS = 6 * 3600


def folder() -> Path:
    return home() / "uploads"


def saved(upload: BinaryIO, name: str, identity: str) -> Path:
    """Each upload gets a folder of its own, under a name that cannot leave it."""
    path = folder() / digest(identity)[:24] / (re.sub(r"[^\w. -]", "_", name)[-80:].lstrip(". ") or "upload")
    if not path.exists():
        upload.seek(0)
        with atomic_path(path) as scratch, scratch.open("wb") as file:
            shutil.copyfileobj(upload, file)
    return path


def tidy(jobs: list[Job]) -> None:
    """Remove the uploads that finished jobs used, and those that nobody came back for."""

    def used_by(chosen: list[Job]) -> set[Path]:
        return {Path(path).parent for job in chosen for key in ("data", "weights") if (path := job.asked.get(key))}

    needed, spent = (
        used_by([job for job in jobs if job.active]),
        used_by([job for job in jobs if job.status == "finished"]),
    )
    for upload in folder().glob("*"):
        if upload not in needed and (upload in spent or time.time() - upload.stat().st_mtime > _KEPT_SECONDS):
            shutil.rmtree(upload, ignore_errors=True)
