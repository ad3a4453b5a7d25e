"""The gallery's language models: one for each method, with its defaults, on the embedded speeches.

    memorisation/results.json     Their results
    memorisation/METHOD.npz       A model, with each weight matrix in 8 bits and a scale for each of its rows

As with the rest of the gallery, only the dashboard reads these, and the format carries no promise.
"""

from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

import numpy as np

from shredder_core.language_models.corpora import SPEECHES
from shredder_core.language_models.request import MemorisationRequest, make_requests
from shredder_core.language_models.result import RESULT_LIST, MemorisationResult
from shredder_core.runs import gallery
from shredder_core.system.arrays import Arrays
from shredder_core.system.files import atomic_output

NAME = "memorisation"
COMMAND = f"python -m shredder_core.make_gallery {NAME}"
EFFORT = "standard"
_SCALE_SUFFIX = ".scale"
_LARGEST_STEP = 127


def planned_requests() -> list[MemorisationRequest]:
    """Return what is recorded, which is what the page asks for before a visitor has changed anything."""
    return make_requests(SPEECHES, effort=EFFORT)


def find_all(requests: Sequence[MemorisationRequest]) -> list[MemorisationResult]:
    """Return the recorded results of those requests that have one, at whatever effort they ask for."""
    path = _folder() / "results.json"
    recorded = _read_results(path, path.stat().st_mtime_ns) if path.is_file() else {}
    ids = (request.model_copy(update={"effort": EFFORT}).id for request in requests)
    return [recorded[job_id] for job_id in ids if job_id in recorded]


def model_arrays(method: str) -> Arrays:
    """Return the arrays of a method's recorded model."""
    with np.load(_folder() / f"{method}.npz") as file:
        names = [name for name in file if not name.endswith(_SCALE_SUFFIX)]
        return {name: file[name] * file.get(name + _SCALE_SUFFIX, 1) for name in names}


def write(results: Sequence[MemorisationResult], models: Sequence[Arrays]) -> None:
    """Write the results, and the model of each."""
    for result, arrays in zip(results, models, strict=True):
        stored = dict(arrays)
        for name, matrix in arrays.items():
            if matrix.ndim == 2:
                scale = stored[name + _SCALE_SUFFIX] = np.abs(matrix).max(1, keepdims=True) / _LARGEST_STEP
                stored[name] = np.round(matrix / scale).astype(np.int8)
        with atomic_output(_folder() / f"{result.method}.npz") as scratch, scratch.open("wb") as file:
            np.savez_compressed(file, allow_pickle=False, **stored)
    with atomic_output(_folder() / "results.json") as scratch:
        scratch.write_bytes(RESULT_LIST.dump_json(list(results)) + b"\n")


def _folder() -> Path:
    return gallery.folder() / NAME


@lru_cache(maxsize=1)
def _read_results(path: Path, modified: int) -> dict[str, MemorisationResult]:
    """Return the results by their requests' ids. Their own ids are marked, so that none is taken for a stored one."""
    results = RESULT_LIST.validate_json(path.read_bytes())
    return {result.id: result.model_copy(update={"id": gallery.ID_PREFIX + result.id}) for result in results}
