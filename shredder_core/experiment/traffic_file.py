"""A run's traffic as an .npz file, so that anyone can attack it with their own tools."""

import zipfile
from pathlib import Path

import numpy as np

from shredder_core.audit.traffic import intercept
from shredder_core.experiment.finished_run import FinishedRun
from shredder_core.ml.batches import map_batches
from shredder_core.system.cache import concatenate_batches
from shredder_core.system.files import atomic_output


def write_traffic(run: FinishedRun, path: Path) -> dict[str, list[int]]:
    """Write the first draws that the run's audit saw, and return each array's shape."""
    workload, defence = run.workload, run.defence
    with atomic_output(path) as scratch, zipfile.ZipFile(scratch, "w") as archive:
        sent = intercept(run.prepared, defence, run.report.seed, draws=1)
        arrays = {
            "prediction_test": concatenate_batches(map_batches(lambda batch: defence.cloud(batch).argmax(1), sent.test))
        }
        for name in ("attack", "test"):
            split = getattr(workload.splits, name)
            arrays[f"x_{name}"] = concatenate_batches(map_batches(workload.network.normalise, split.inputs))
            arrays[f"z_{name}"] = getattr(sent, name)
            arrays[f"public_{name}"] = split.public
            if split.private is not None:
                arrays[f"private_{name}"] = split.private
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, allow_pickle=False)
    return {name: list(array.shape) for name, array in arrays.items()}
