"""Adding a scenario, running a defence and serving its bundle, all without starting a process."""

import torch

from shredder_core.data.input_reader import InputReader
from shredder_core.deploy import messages, server
from shredder_core.deploy.export import bundle_files
from shredder_core.deploy.halves import load_half
from shredder_core.experiment import pipeline
from shredder_core.experiment.finished_run import FinishedRun
from shredder_core.ml.batches import as_tensor
from shredder_core.ml.randomness import SecureGenerator
from shredder_core.scenarios.importing.build import build_scenario
from shredder_core.scenarios.recipes import make_recipe
from shredder_core.scenarios.storage import load_workload
from shredder_core.spec.request import make_request
from shredder_core.system.arrays import select_prefix
from shredder_core.system.download import no_progress


def added(data, name="mine", **options):
    """Add a scenario, and return it as it is loaded again from its folder."""
    return load_workload(build_scenario(make_recipe(name, data=data, replace=True, **options), no_progress, "cpu"))


def finished(workload, **choices):
    """Make a run, and return it as it is restored from its artefacts."""
    result = pipeline.run(make_request(workload.scenario, **choices), workload, device="cpu")
    return FinishedRun(result.report, workload, lambda prefix: select_prefix(prefix, result.artefacts))


class Served:
    """A run's bundle, with both halves loaded from its files."""

    def __init__(self, run, folder, network=None):
        for name, content in bundle_files(run).items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(content)
        self.edge = load_half(folder, "edge", network)
        self.cloud = load_half(folder, "cloud", network)

    @torch.no_grad()
    def message(self, item):
        manifest = self.edge.manifest
        row = InputReader(manifest.input, manifest.read_vocabulary()).one(item)
        sent = self.edge.mechanism(self.edge.module(as_tensor(row[None])), SecureGenerator())
        return messages.encode(sent, manifest.precision, masked=manifest.masked)

    def answer(self, item):
        (answer,) = server._predict(self.cloud, self.message(item))
        return answer
