"""What one part of a bundle says of itself. It holds no seed, no data and no path."""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict

from shredder_core.spec.input_format import InputFormat
from shredder_core.spec.precision import Precision
from shredder_core.spec.registry import Origin
from shredder_core.spec.scenario import Cut, Label, Scenario

FORMAT = 1
Side = Literal["edge", "cloud"]
SIDES: tuple[Side, ...] = ("edge", "cloud")


class Manifest(BaseModel):
    model_config = ConfigDict(frozen=True)

    format: int = FORMAT
    part: Side
    id: str
    """A digest of both parts, by which the cloud knows its own edge."""
    run: str
    scenario: str
    architecture: str | None
    """One that Shredder knows by name. None for a user's own, which the user must supply again."""
    input: InputFormat
    classes: tuple[str, ...]
    cut: Cut
    method: str
    plugin: Origin | None = None
    """Where the defence came from, if it is not built in."""
    settings: dict[str, Any]
    changes_cloud: bool
    """Has the defence retrained the cloud half, or added to it?"""
    precision: Precision
    sent_shape: tuple[int, ...]
    accuracy: float | None
    verdict: str | None
    vocabulary: tuple[str, ...] = ()
    """In the edge's part only."""

    def as_scenario(self) -> Scenario:
        """As much of the scenario as restoring a defence needs."""
        return Scenario(
            name=self.scenario,
            title=self.scenario,
            fingerprint=self.id,
            kind=self.input.kind,
            input_shape=self.input.shape,
            input_range=self.input.range,
            public=Label(name="public label", classes=self.classes),
            sizes={},
            clean_accuracy=self.accuracy or 0,
            cuts=(self.cut,),
            default_cut=self.cut.name,
        )
