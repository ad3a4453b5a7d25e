"""Pictures of what each layer makes of the sample inputs, for the diagram of the network."""

import torch

from shredder_core.audit.tiles import activation_tiles
from shredder_core.ml.batches import as_tensor
from shredder_core.scenarios.samples import sample_rows
from shredder_core.scenarios.workload import Workload
from shredder_core.system.arrays import Arrays


@torch.no_grad()
def activation_maps(workload: Workload) -> Arrays:
    """Return the samples' activations at each natural cut, as [samples, height, width] tiles by the cut's name."""
    test = workload.splits.test
    samples = as_tensor(test.inputs[sample_rows(test)])
    return {
        cut.name: activation_tiles(workload.network.at(cut).edge(samples.clone()))
        for cut in workload.scenario.natural_cuts
    }
