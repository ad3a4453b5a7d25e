"""The manifest.json of one part of a bundle."""

from collections.abc import Sequence
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict

from shredder_core.data.subwords import Subwords
from shredder_core.spec.input_format import InputFormat
from shredder_core.spec.precision import Precision
from shredder_core.spec.registry import Origin
from shredder_core.spec.scenario import Cut, HubModel, Label, Outputs, Scenario
from shredder_core.spec.task import TaskName

FORMAT = 1
Side = Literal["edge", "cloud"]
SIDES: tuple[Side, ...] = ("edge", "cloud")


class Manifest(BaseModel):
    """Describes one part of a bundle well enough to rebuild it. It holds no seed, no data and no path."""

    model_config = ConfigDict(frozen=True)

    format: int = FORMAT
    part: Side
    id: str
    """A digest of both parts. Each query carries it, so that the cloud can refuse another bundle's edge."""
    run: str
    """The id of the run that was exported."""
    scenario: str
    architecture: str | None
    """The name of a built-in architecture. None for a user's own, which the user must supply again."""
    hub: HubModel | None = None
    """The configuration of a model of transformers or timm."""
    input: InputFormat
    classes: tuple[str, ...]
    """The names of the public label's classes."""
    task: TaskName = "classes"
    outputs: Outputs | None = None
    """What the cloud's scores stand for, if not for the classes."""
    cut: Cut
    method: str
    plugin: Origin | None = None
    """Where the defence came from, if it is not built in."""
    settings: dict[str, Any]
    changes_cloud: bool
    """True if the defence has retrained the cloud half, or added layers to it."""
    precision: Precision
    sent_shape: tuple[int, ...]
    """The shape of what is sent for one input."""
    masked: bool = False
    """True if a mask of the text's tokens is sent too."""
    accuracy: float | None
    """The run's test accuracy with the defence."""
    verdict: str | None
    vocabulary: tuple[str, ...] = ()
    """For a text network, the word of each token. Only the edge's part has it."""
    tokenizer: str | None = None
    """For a transformer, its tokenizer as JSON, in place of `vocabulary`."""

    def read_vocabulary(self) -> Sequence[str]:
        """Return what the edge turns texts into tokens with."""
        return Subwords(self.tokenizer) if self.tokenizer else self.vocabulary

    def as_scenario(self) -> Scenario:
        """Return a stand-in for the run's scenario, with as much as is needed to rebuild the defence."""
        return Scenario(
            name=self.scenario,
            title=self.scenario,
            fingerprint=self.id,
            architecture=self.architecture or "",
            hub=self.hub,
            kind=self.input.kind,
            task=self.task,
            outputs=self.outputs,
            input_shape=self.input.shape,
            input_range=self.input.range,
            public=Label(name="public label", classes=self.classes),
            sizes={},
            clean_accuracy=self.accuracy or 0,
            cuts=(self.cut,),
            default_cut=self.cut.name,
        )
