"""A scenario in memory: its manifest with the network and the data that it describes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from torch import nn

from shredder_core.data.splits import Splits
from shredder_core.ml.batches import as_tensor
from shredder_core.ml.modules import behaviour_digest
from shredder_core.ml.task import Scoring, network_outputs
from shredder_core.networks.architectures import build
from shredder_core.networks.blocks import library_digest
from shredder_core.networks.cutting import Normalise
from shredder_core.networks.hub_models import build_hub_model
from shredder_core.networks.splitter import Splitter, split_network
from shredder_core.spec.input_format import InputFormat
from shredder_core.spec.scenario import Preprocessing, Scenario

EXAMPLE_ROWS = 3
"""A network is traced and checked on this many inputs."""
# A network that holds a user's code is known by its outputs for this many inputs, among other things.
_DIGEST_ROWS = 8


@dataclass(frozen=True)
class Workload:
    """All that a run needs of a scenario. Only a scenario of text has a vocabulary."""

    scenario: Scenario
    network: Splitter
    splits: Splits
    vocabulary: Sequence[str] = ()
    as_in_release_1: Callable[[], "Workload"] | None = None
    """For live objects, makes the workload with the splits and the fingerprint that release 1's runs of them have."""

    @property
    def input_format(self) -> InputFormat:
        """What an input to this network must look like."""
        return InputFormat.of(self.scenario, self.splits.test.inputs.dtype.name, len(self.vocabulary))


def network_digest(network: nn.Module, splits: Splits) -> str:
    """Return a digest of what a network, or its edge, computes."""
    return library_digest(network) or behaviour_digest(network, as_tensor(splits.train.inputs[:_DIGEST_ROWS]))


def trace_network(
    network: nn.Module,
    inputs: np.ndarray,
    preprocessing: Preprocessing | None = None,
    scoring: Scoring | None = None,
    *,
    legacy: bool = False,
) -> Splitter:
    """Find a network's cuts on its first few inputs, with any normalisation as its first layer."""
    normalise = normaliser(preprocessing or Preprocessing())
    return split_network(network, as_tensor(inputs[:EXAMPLE_ROWS]), normalise, scoring, legacy=legacy)


def untrained_network(scenario: Scenario, vocabulary_size: int) -> nn.Module:
    """Build the network of a scenario whose architecture Shredder knows, by its name or from a hub's configuration."""
    outputs = network_outputs(scenario.task, scenario.public.classes, scenario.outputs)
    if scenario.hub:
        return build_hub_model(scenario.hub, scenario.input_shape, outputs)
    return build(scenario.architecture, outputs, scenario.input_shape, vocabulary_size)


def normaliser(preprocessing: Preprocessing) -> Normalise | None:
    """Return the layer that normalises inputs, or None if it would change nothing."""
    if set(preprocessing.mean) == {0} and set(preprocessing.std) == {1}:
        return None
    return Normalise(preprocessing.mean, preprocessing.std)
