"""What a scenario that comes with Shredder must provide: its data, its network, and how its assets are made."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from safetensors.torch import load_file, save_file
from torch import nn

from shredder_core.data.splits import Splits
from shredder_core.errors import ShredderError
from shredder_core.ml.randomness import seeded
from shredder_core.ml.task import scoring_for, scoring_of
from shredder_core.scenarios.manifest import build_workload
from shredder_core.scenarios.workload import Workload, trace_network
from shredder_core.spec.scenario import Scenario
from shredder_core.system.download import Progress
from shredder_core.system.paths import ASSETS


class EmbeddedScenario(ABC):
    """A built-in scenario. Runs call `load`, and `python -m shredder_core.make_assets` calls the `write_` methods."""

    name: str

    @abstractmethod
    def splits(self) -> Splits:
        """Return the data."""

    def vocabulary(self) -> Sequence[str]:
        """Return the word of each token. Only a scenario of text has any."""
        return ()

    def download(self, progress: Progress) -> None:
        """Fetch whatever is too large to embed, unless it is here already. Most scenarios have nothing to fetch."""
        return

    @abstractmethod
    def network(self) -> nn.Module:
        """Return the trained network, without the normalisation that the manifest's `preprocessing` describes."""

    @abstractmethod
    def manifest_fields(self) -> dict[str, Any]:
        """Return the fields of `Scenario` that cannot be measured, apart from the name."""

    def load(self, scenario: Scenario) -> Workload:
        """Return the network and the data that the manifest `scenario` describes."""
        splits = self.splits()
        network = trace_network(self.network(), splits.train.inputs, scenario.preprocessing, scoring_of(scenario))
        return Workload(scenario, network, splits, self.vocabulary())

    def measure(self) -> Scenario:
        """Measure the network on its data, and return the manifest."""
        splits = self.splits()
        fields = self.manifest_fields()
        scoring = scoring_for(fields.get("task", "classes"), fields["public"].classes, fields.get("outputs"))
        network = trace_network(self.network(), splits.train.inputs, fields.get("preprocessing"), scoring)
        return build_workload(network, splits, self.vocabulary(), name=self.name, **fields).scenario

    def write_data(self, source: Path) -> None:
        """Make the embedded data from a copy of its public source."""
        raise ShredderError(f"The data of {self.name} is embedded as it was published, so it takes no source.")

    def write_assets(self) -> Scenario:
        """Write the manifest, and any other asset that is missing. This needs no source and no download."""
        scenario = self.measure()
        path = ASSETS / "scenarios" / f"{self.name}.json"
        path.write_text(scenario.model_dump_json(indent=1) + "\n", encoding="utf-8")
        return scenario


class TrainedScenario(EmbeddedScenario):
    """An embedded scenario whose network Shredder trained, and whose weights are in `assets/weights/`."""

    @abstractmethod
    def untrained_network(self) -> nn.Module:
        """Return the architecture with random weights."""

    @abstractmethod
    def train(self) -> nn.Module:
        """Return the network, trained from a fixed seed on the training split alone."""

    @property
    def weights_path(self) -> Path:
        return ASSETS / "weights" / f"{self.name}.safetensors"

    def network(self) -> nn.Module:
        with seeded(0, "architecture"):
            network = self.untrained_network()
        network.load_state_dict(load_file(self.weights_path))
        return network

    def write_weights(self, network: nn.Module) -> None:
        save_file(network.state_dict(), self.weights_path)

    def write_assets(self) -> Scenario:
        if not self.weights_path.exists():
            self.weights_path.parent.mkdir(exist_ok=True)
            self.write_weights(self.train())
        return super().write_assets()
