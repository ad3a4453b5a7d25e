"""Making a bundle of a finished run."""

from typing import NamedTuple

import numpy as np
import torch
from safetensors.numpy import save

from shredder_core.data.subwords import Subwords
from shredder_core.defences.probe import MECHANISM_PROBE, probe_input, probe_mechanism
from shredder_core.deploy import files
from shredder_core.deploy.halves import PROBE
from shredder_core.deploy.manifest import Manifest
from shredder_core.experiment.finished_run import FinishedRun
from shredder_core.ml.modules import state_arrays
from shredder_core.ml.randomness import seeded_generator
from shredder_core.system.arrays import Arrays, add_prefix
from shredder_core.system.digest import digest


class _ExportedPart(NamedTuple):
    manifest: Manifest
    weights: bytes


def bundle_files(run: FinishedRun) -> dict[str, bytes]:
    """Return the content of each of a bundle's files, by its path in the bundle."""
    edge, cloud = _parts(run)
    return files.part_files(*edge) | files.part_files(*cloud)


def edge_manifest(run: FinishedRun) -> Manifest:
    """Return the manifest that the edge's part of this run's bundle has."""
    edge, _ = _parts(run)
    return edge.manifest


@torch.no_grad()
def _parts(run: FinishedRun) -> tuple[_ExportedPart, _ExportedPart]:
    """Return the edge's part and the cloud's.

    Beside its weights, each half stores its output for a fixed probe input, and so does the mechanism. The loader
    compares these with what it has rebuilt.
    """
    form = run.workload.input_format
    defence = run.unrounded_defence
    edge_output = defence.edge(probe_input(form.shape, form.dtype))
    sent_shape = tuple(defence.mechanism(edge_output, seeded_generator(0, "shape")).shape[1:])
    cloud_output = defence.cloud(probe_input(sent_shape))

    edge_arrays = (
        add_prefix("half", state_arrays(defence.edge))
        | add_prefix("mechanism", defence.mechanism.arrays())
        | {PROBE: edge_output.numpy()}
    )
    cloud_weights = _serialise(add_prefix("half", state_arrays(defence.cloud)) | {PROBE: cloud_output.numpy()})
    # The id leaves the mechanism's probe out, so that it matches that of a bundle which was exported without one.
    bundle_id = digest(_serialise(edge_arrays), cloud_weights, run.report.id)[:16]
    mechanism_probe = probe_mechanism(defence.mechanism, tuple(edge_output.shape[1:]), run.prepared.site.device)
    edge_weights = _serialise(edge_arrays | add_prefix(MECHANISM_PROBE, mechanism_probe))

    cloud_manifest = _cloud_manifest(run, bundle_id, sent_shape)
    vocabulary = run.workload.vocabulary
    words = {"tokenizer": vocabulary.json} if isinstance(vocabulary, Subwords) else {"vocabulary": tuple(vocabulary)}
    edge = _ExportedPart(cloud_manifest.model_copy(update={"part": "edge", **words}), edge_weights)
    return edge, _ExportedPart(cloud_manifest, cloud_weights)


def _cloud_manifest(run: FinishedRun, bundle_id: str, sent_shape: tuple[int, ...]) -> Manifest:
    report = run.report
    site = run.prepared.site
    scenario = site.scenario
    has_known_architecture = scenario.architecture and not (scenario.code_folder or scenario.hub)
    return Manifest(
        part="cloud",
        id=bundle_id,
        run=report.id,
        scenario=scenario.name,
        architecture=scenario.architecture if has_known_architecture else None,
        hub=scenario.hub,
        input=run.workload.input_format,
        classes=scenario.public.classes,
        task=scenario.task,
        outputs=scenario.outputs,
        cut=site.cut,
        method=report.method,
        plugin=report.request.origin,
        settings=report.settings,
        changes_cloud=run.unrounded_defence.cloud is not site.network.cloud,
        precision=report.request.precision,
        sent_shape=sent_shape,
        masked=run.defence.masked,
        accuracy=report.accuracy.defended,
        verdict=report.verdict,
    )


def _serialise(arrays: Arrays) -> bytes:
    return save({name: np.asarray(array, order="C") for name, array in arrays.items()})
