"""Fetching a file so that nothing is kept unless it is whole."""

import hashlib
import http.client
import os
import urllib.request
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from shredder_core.errors import ShredderError
from shredder_core.system.files import atomic_path
from shredder_core.system.paths import home

Progress = Callable[[str, float], None]
_TIMEOUT, _CHUNK = 30, 1 << 18


@dataclass(frozen=True)
class RemoteFile:
    name: str
    url: str
    checksum: str
    """The hexadecimal digest, or the start of it."""
    algorithm: str = "md5"

    def matches(self, path: Path) -> bool:
        with path.open("rb") as file:
            found = hashlib.file_digest(file, lambda: hashlib.new(self.algorithm, usedforsecurity=False))
        return found.hexdigest().startswith(self.checksum)


def folder() -> Path:
    return home() / "downloads"


def fetch(remote: RemoteFile, progress: Progress, remedy: str) -> Path:
    """The file, downloaded unless it is there already. `remedy` says how to use a local copy instead."""
    path = folder() / remote.name
    if path.is_file() and remote.matches(path):
        return path
    mirror = os.environ.get("SHREDDER_MIRROR", "").rstrip("/")
    url = f"{mirror}/{remote.name}" if mirror else remote.url

    def failure(cause: object) -> ShredderError:
        return ShredderError(
            f"Could not download {url}: {cause}. Nothing was kept. Try again, or fetch it some other way and either "
            f"put it at {path} or {remedy}."
        )

    try:
        response = urllib.request.urlopen(url, timeout=_TIMEOUT)
    except (OSError, ValueError, http.client.HTTPException) as error:
        raise failure(f"{getattr(error, 'reason', error)} (are you offline?)") from error
    with response, atomic_path(path) as scratch:
        length = response.headers.get("Content-Length", "")
        total, done = int(length) if length.isdecimal() else 0, 0
        stage = f"Downloading {remote.name}" + (f" ({total / 1e6:,.1f} MB)" if total else "")
        with scratch.open("wb") as file:
            while True:
                progress(stage, done / total if total else 0)
                try:
                    chunk = response.read(_CHUNK)
                except (OSError, http.client.HTTPException) as error:
                    raise failure(f"it was cut short ({error})") from error
                if not chunk:
                    break
                if not done and chunk.lstrip()[:9].lower().startswith((b"<!doctype", b"<html")):
                    raise failure("the answer was a web page, such as a login or a quota notice, and not the file")
                done += file.write(chunk)
        if done < total:
            raise failure(f"it was cut short at {done:,} of {total:,} bytes")
        if not remote.matches(scratch):
            raise failure("its checksum is wrong, so it is damaged or another file")
    return path
