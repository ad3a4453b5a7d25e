"""One scenario's file in the gallery: a zip archive that is small enough to be committed.

    index.json         `Index`
    reports.json       The runs' reports
    traces/RUN.json    The samples' traces through a restorable run
    arrays/DIGEST.npy  An array. Runs at one cut share most of theirs, so each is named after its content.
    arrays/DIGEST.webp Colour pictures, one above the other, in lossy compression

The gallery is recorded again whenever its figures go stale, so this format carries no promise.
"""

import hashlib
import io
import zipfile
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from PIL import Image
from pydantic import BaseModel, TypeAdapter, ValidationError

from shredder_core.errors import ShredderError
from shredder_core.spec.query_trace import QueryTrace
from shredder_core.spec.report import Report
from shredder_core.spec.timing import Timing
from shredder_core.system.arrays import Arrays
from shredder_core.system.files import atomic_output

SUFFIX = ".zip"
_REPORTS = TypeAdapter(list[Report])
_TRACES = TypeAdapter(list[QueryTrace])
_WEBP_QUALITY = 92
_COLOUR_CHANNELS = 3


class StoredArray(BaseModel):
    """Where an array is in the archive."""

    member: str
    shape: tuple[int, ...]


class Index(BaseModel):
    """What a file holds, and how it was made."""

    command: str
    engine: int
    fingerprint: str
    """That of the scenario."""
    timing: Timing
    """The layers' times on the machine that made the recording."""
    timing_job: str
    restorable: list[str]
    """The ids of the runs that have all of their arrays."""
    arrays: dict[str, dict[str, StoredArray]] = {}
    """For each job's id, its arrays by name."""


class GalleryFile:
    """Reads a file's parts as they are asked for."""

    def __init__(self, path: Path) -> None:
        self._path = path
        try:
            self.index = Index.model_validate_json(self._read("index.json"))
        except ValidationError as error:
            raise self._unreadable() from error

    def reports(self) -> list[Report]:
        return _REPORTS.validate_json(self._read("reports.json"))

    def traces(self, run_id: str) -> list[QueryTrace]:
        return _TRACES.validate_json(self._read(f"traces/{run_id}.json"))

    def arrays(self, job_id: str, prefix: str) -> Arrays:
        """Return a job's arrays under one prefix, without the prefix in their names."""
        start = f"{prefix}."
        return {
            name.removeprefix(start): _decode(self._read(stored.member), stored)
            for name, stored in self.index.arrays[job_id].items()
            if name.startswith(start)
        }

    def _read(self, member: str) -> bytes:
        try:
            with zipfile.ZipFile(self._path) as archive:
                return archive.read(member)
        except (OSError, KeyError, zipfile.BadZipFile) as error:
            raise self._unreadable() from error

    def _unreadable(self) -> ShredderError:
        return ShredderError(
            f"The gallery's file {self._path} is damaged, or is from another version. Install Shredder again."
        )


def write_gallery_file(
    path: Path,
    index: Index,
    reports: Sequence[Report],
    arrays: Mapping[str, Arrays],
    traces: Mapping[str, list[QueryTrace]],
) -> None:
    """Write a file. `arrays` and `traces` are by the job's id, and the index's own `arrays` is filled in here."""
    members = {"reports.json": _REPORTS.dump_json(list(reports))}
    members |= {f"traces/{run_id}.json": _TRACES.dump_json(run_traces) for run_id, run_traces in traces.items()}
    places: dict[str, dict[str, StoredArray]] = {job_id: {} for job_id in arrays}
    for job_id, named in arrays.items():
        for name, array in named.items():
            extension, content = _encode(array)
            member = f"arrays/{hashlib.sha256(content).hexdigest()[:16]}.{extension}"
            members[member] = content
            places[job_id][name] = StoredArray(member=member, shape=array.shape)
    members["index.json"] = index.model_copy(update={"arrays": places}).model_dump_json().encode()
    with atomic_output(path) as scratch, zipfile.ZipFile(scratch, "w") as archive:
        for member, content in sorted(members.items()):
            # A `ZipInfo` has a fixed date, so the same results give the same file.
            archive.writestr(zipfile.ZipInfo(member), content, zipfile.ZIP_DEFLATED, compresslevel=9)


def _encode(array: np.ndarray) -> tuple[str, bytes]:
    """Return a file's extension and its content."""
    content = io.BytesIO()
    if array.dtype == np.uint8 and array.ndim == 4 and array.shape[1] == _COLOUR_CHANNELS:
        column = np.concatenate(np.moveaxis(array, 1, -1))  # [n × height, width, 3]
        Image.fromarray(column).save(content, "WEBP", quality=_WEBP_QUALITY)
        return "webp", content.getvalue()
    np.save(content, array, allow_pickle=False)
    return "npy", content.getvalue()


def _decode(content: bytes, stored: StoredArray) -> np.ndarray:
    if stored.member.endswith(".npy"):
        return np.asarray(np.load(io.BytesIO(content), allow_pickle=False))
    count, channels, height, width = stored.shape
    column = np.array(Image.open(io.BytesIO(content)).convert("RGB"))
    return np.moveaxis(column.reshape(count, height, width, channels), -1, 1)
