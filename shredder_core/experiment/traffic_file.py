"""A run's traffic as an .npz file, so that anyone can attack it with their own tools."""

import zipfile
from pathlib import Path

import numpy as np
import torch

from shredder_core.audit.traffic import intercept
from shredder_core.defences.restoring import restore_defence
from shredder_core.ml.batches import map_batches
from shredder_core.runs.store import Store
from shredder_core.scenarios.prepared_cut import PreparedCut
from shredder_core.scenarios.storage import workload_for
from shredder_core.scenarios.workload import Workload
from shredder_core.spec.report import Report
from shredder_core.system.cache import concatenate_batches
from shredder_core.system.files import atomic_output


def write_traffic(store: Store, report: Report, path: Path, workload: Workload | None = None) -> dict[str, list[int]]:
    """Write the very draws that the audit saw first. Gives each array's shape."""
    workload = workload_for(report.request, workload)
    with atomic_output(path) as scratch, zipfile.ZipFile(scratch, "w") as archive:
        prepared = PreparedCut(workload, workload.scenario.cut(report.cut), torch.device("cpu"))
        defence = restore_defence(prepared.site, report, store.artefacts(report.id, "defence"))
        sent = intercept(prepared, defence, report.seed, draws=1)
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
