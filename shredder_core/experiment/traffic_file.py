"""A run's traffic as an .npz file, so that anyone can attack it with their own tools."""

import zipfile
from pathlib import Path

import numpy as np

from shredder_core.audit.traffic import intercept
from shredder_core.experiment.finished_run import FinishedRun
from shredder_core.ml.batches import map_all, map_batches
from shredder_core.ml.padding import token_mask
from shredder_core.system.arrays import Arrays
from shredder_core.system.cache import concatenate_batches
from shredder_core.system.files import atomic_output


def write_traffic(run: FinishedRun, path: Path) -> dict[str, list[int]]:
    """Write the first draw of the traffic that the run's audit saw, and return each array's shape."""
    # The file is opened first, so that a bad path fails before the traffic is computed.
    with atomic_output(path) as scratch, zipfile.ZipFile(scratch, "w") as archive:
        arrays = _traffic_arrays(run)
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, allow_pickle=False)
    return {name: list(array.shape) for name, array in arrays.items()}


def _traffic_arrays(run: FinishedRun) -> Arrays:
    """Return the inputs (`x_`), what is sent (`z_`) and the labels of two splits, and the cloud's test answers."""
    splits = run.workload.splits
    traffic = intercept(run.prepared, run.defence, run.report.seed, draws=1)
    arrays = {"prediction_test": run.prepared.scoring.answers_of(run.defence.cloud, traffic.test)}
    for name, split, sent in (("attack", splits.attack, traffic.attack), ("test", splits.test, traffic.test)):
        arrays[f"x_{name}"] = concatenate_batches(map_batches(run.workload.network.normalise, split.inputs))
        arrays[f"z_{name}"] = sent
        arrays[f"public_{name}"] = split.public
        if split.targets is not None:
            arrays[f"targets_{name}"] = split.targets
        if run.defence.masked:
            arrays[f"mask_{name}"] = map_all(token_mask, sent)[:, 0].numpy()
        if split.private is not None:
            arrays[f"private_{name}"] = split.private
        if split.other_private:
            arrays[f"other_private_{name}"] = np.stack(split.other_private, 1)  # [n, labels]
    # The names are users' text, so they go in an array and not in the names of the archive's files.
    if other_labels := run.workload.scenario.other_private:
        arrays["other_private_names"] = np.array([label.name for label in other_labels])
    return arrays
