"""Downloading a file with pooch: with retries and progress, and keeping nothing unless its checksum holds."""

import logging
import os
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from http import HTTPStatus
from http.client import responses
from pathlib import Path

import pooch
import requests

from shredder_core.errors import ShredderError
from shredder_core.system.paths import home

Progress = Callable[[str, float], None]
"""Is called with the stage in words, and the fraction that is done."""

RETRIES = 2
TIMEOUT_SECONDS = 30
CHUNK_BYTES = 256 * 1024
HTML_STARTS = (b"<!doctype", b"<html")


def no_progress(stage: str, done: float) -> None:
    """A `Progress` that tells nobody."""


@dataclass(frozen=True)
class RemoteFile:
    """A file that can be downloaded, and how to tell a true copy of it."""

    name: str
    url: str
    checksum: str
    """The hexadecimal digest, or the start of it."""
    algorithm: str = "md5"

    def matches(self, path: Path) -> bool:
        """Tell whether the file at `path` has this checksum."""
        return bool(pooch.file_hash(str(path), self.algorithm).startswith(self.checksum))


def downloads_folder() -> Path:
    return home() / "downloads"


def fetch(remote: RemoteFile, progress: Progress, remedy: str) -> Path:
    """Return the path of a file, which is downloaded unless a true copy is there already.

    Args:
        remote: The file. If SHREDDER_MIRROR names a server, it is fetched from there, under its own name.
        progress: Is told how much has arrived.
        remedy: Ends the error message, by saying how to use a local copy instead.

    Raises:
        ShredderError: If the download fails. Nothing of it is kept.
    """
    path = downloads_folder() / remote.name
    if path.is_file() and remote.matches(path):
        return path
    mirror = os.environ.get("SHREDDER_MIRROR", "").rstrip("/")
    url = f"{mirror}/{remote.name}" if mirror else remote.url
    pooch.get_logger().setLevel(logging.WARNING)

    path.parent.mkdir(parents=True, exist_ok=True)
    # `remove_orphaned_scratch` knows a folder of this name, and removes it if this process is killed.
    with tempfile.TemporaryDirectory(".partial", f".{os.getpid()}.", path.parent) as scratch:
        # pooch compares whole digests, and torchvision publishes only their start, so the downloader checks instead.
        fetcher = pooch.Pooch(scratch, "", {remote.name: None}, {remote.name: url}, retry_if_failed=RETRIES)
        try:
            downloaded = fetcher.fetch(remote.name, downloader=_CheckedDownloader(remote, progress))
        except (_PermanentFailure, requests.RequestException, ValueError) as error:
            raise ShredderError(
                f"Could not download {url}: {_describe_failure(error)}. Nothing was kept. "
                f"Try again, or fetch it some other way and either put it at {path} or {remedy}."
            ) from error
        return Path(downloaded).replace(path)


def describe_status(status: int) -> str:
    """Say what an HTTP error means to someone who wanted a file."""
    answer = f"{status} {responses.get(status, '')}".strip()
    if status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN, HTTPStatus.PROXY_AUTHENTICATION_REQUIRED):
        return f"the server, or a proxy on the way, refused access ({answer})"
    if status in (HTTPStatus.NOT_FOUND, HTTPStatus.GONE):
        return f"the server has no such file ({answer})"
    if _is_temporary(status):
        return f"the server is busy or out of order ({answer})"
    return f"the server answered {answer}"


def _is_temporary(status: int) -> bool:
    return status >= 500 or status in (HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_MANY_REQUESTS)


def _describe_failure(error: Exception) -> str:
    if isinstance(error, requests.HTTPError) and error.response is not None:
        return describe_status(error.response.status_code)
    if isinstance(error, requests.exceptions.ChunkedEncodingError):
        return "it was cut short"
    if isinstance(error, requests.exceptions.SSLError):
        return f"no secure connection could be made ({root_cause(error)})"
    if isinstance(error, requests.ConnectionError | requests.Timeout):
        # requests has no error of its own for a SOCKS proxy.
        if isinstance(error, requests.exceptions.ProxyError) or "SOCKS" in str(error):
            return f"the proxy that the environment names did not connect ({root_cause(error)})"
        return f"{root_cause(error)} (are you offline?)"
    return str(error).rstrip(".")


def root_cause(error: BaseException) -> BaseException:
    """Return the first error in a chain. HTTP libraries wrap the one that says what happened in several others."""
    while earlier := error.__cause__ or error.__context__:
        error = earlier
    return error


class _PermanentFailure(Exception):
    """A failure that another attempt would only repeat. pooch retries after ValueError and requests' errors alone."""


@dataclass(frozen=True)
class _CheckedDownloader:
    """One attempt at a download, in the form that pooch calls."""

    remote: RemoteFile
    progress: Progress

    def __call__(self, url: str, output_file: str, fetcher: pooch.Pooch) -> None:
        download = pooch.HTTPDownloader(
            progressbar=_ProgressBar(self.remote.name, self.progress),
            chunk_size=CHUNK_BYTES,
            timeout=TIMEOUT_SECONDS,
            headers={"Accept-Encoding": "identity"},  # Otherwise the announced size may not be the file's.
        )
        try:
            download(url, output_file, fetcher)
        except requests.HTTPError as error:
            if error.response is not None and not _is_temporary(error.response.status_code):
                raise _PermanentFailure(describe_status(error.response.status_code)) from error
            raise
        except ValueError as error:  # requests cannot use the address of the file or of the proxy.
            raise _PermanentFailure(str(error)) from error
        if self.remote.matches(Path(output_file)):
            return
        with Path(output_file).open("rb") as file:
            if file.read(CHUNK_BYTES).lstrip().lower().startswith(HTML_STARTS):
                raise _PermanentFailure(
                    "the answer was a web page, such as a login or a quota notice, and not the file"
                )
        raise ValueError("its checksum is wrong, so it is damaged or another file")


class _ProgressBar:
    """The part of tqdm's interface that pooch uses, passed on to a `Progress` function."""

    def __init__(self, name: str, progress: Progress) -> None:
        self._name = name
        self._progress = progress
        self._received = 0
        self.total = 0  # pooch sets this, in bytes. It stays 0 if the server announces no size.
        self.update(0)

    def update(self, byte_count: int) -> None:
        self._received += byte_count
        if self.total:
            stage = f"Downloading {self._name} ({self.total / 1e6:,.1f} MB)"
            self._progress(stage, min(1, self._received / self.total))
        else:
            self._progress(f"Downloading {self._name}", 0)

    def reset(self) -> None:
        self._received = 0

    def close(self) -> None:
        pass
