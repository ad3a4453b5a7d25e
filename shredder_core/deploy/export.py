"""Making a bundle of a finished run."""

import numpy as np
import torch
from safetensors.numpy import save

from shredder_core.defences.probe import MECHANISM_PROBE, probe_input, probe_mechanism
from shredder_core.deploy import files
from shredder_core.deploy.halves import PROBE
from shredder_core.deploy.manifest import Manifest
from shredder_core.experiment.finished_run import FinishedRun
from shredder_core.ml.modules import state_arrays
from shredder_core.ml.randomness import seeded_generator
from shredder_core.system.arrays import Arrays, add_prefix
from shredder_core.system.digest import digest


@torch.no_grad()
def bundle_files(run: FinishedRun) -> dict[str, bytes]:
    """The content of each of the bundle's files, by its path in the bundle."""
    report, workload, site, defence = run.report, run.workload, run.prepared.site, run.unrounded_defence
    scenario, cut = site.scenario, site.cut
    handed_on = defence.edge(probe_input(workload.form.shape, workload.form.dtype))
    sent_shape = tuple(defence.mechanism(handed_on, seeded_generator(0, "shape")).shape[1:])
    edge = (
        add_prefix("half", state_arrays(defence.edge))
        | add_prefix("mechanism", defence.mechanism.arrays())
        | {PROBE: handed_on.numpy()}
    )
    cloud = _serialised(
        add_prefix("half", state_arrays(defence.cloud)) | {PROBE: defence.cloud(probe_input(sent_shape)).numpy()}
    )
    manifest = Manifest(
        part="cloud",
        # The mechanism's probe is left out, so that a run keeps the id that its first export had.
        id=digest(_serialised(edge), cloud, report.id)[:16],
        run=report.id,
        scenario=scenario.name,
        architecture=None if scenario.code_folder else scenario.architecture or None,
        input=workload.form,
        classes=scenario.public.classes,
        cut=cut,
        method=report.method,
        plugin=report.request.origin,
        settings=report.settings,
        changes_cloud=defence.cloud is not site.network.cloud,
        precision=report.request.precision,
        sent_shape=sent_shape,
        accuracy=report.accuracy.defended,
        verdict=report.verdict,
    )
    own = manifest.model_copy(update={"part": "edge", "vocabulary": tuple(workload.vocabulary)})
    edge |= add_prefix(MECHANISM_PROBE, probe_mechanism(defence.mechanism, tuple(handed_on.shape[1:]), site.device))
    return files.part_files(own, _serialised(edge)) | files.part_files(manifest, cloud)


def _serialised(arrays: Arrays) -> bytes:
    return save({name: np.asarray(array, order="C") for name, array in arrays.items()})
