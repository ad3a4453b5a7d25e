"""A scenario's manifest: all that a page needs to know of a network and its data."""

import math
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict

from shredder_core.errors import unknown_name
from shredder_core.spec.architectures import Kind

FORMAT = 1
DEFAULT_SCENARIO = "lenet-mnist"
LIVE = "live:"
"""Starts the name of a scenario that is made of live Python objects."""


class _Part(BaseModel):
    model_config = ConfigDict(frozen=True)


class Cut(_Part):
    """A place where one tensor is all that passes from the edge to the cloud."""

    name: str
    aliases: tuple[str, ...] = ()
    shape: tuple[int, ...]
    layer: str
    """What runs just before the cut, in words."""
    natural: bool = True
    """False between a layer and the activation or pooling that follows it."""
    sends: str
    follows: str
    """The graph's node whose value is sent, and the last node that the edge runs."""
    edge_operations: int
    cloud_operations: int

    @property
    def size(self) -> int:
        return math.prod(self.shape)


class Label(_Part):
    name: str
    classes: tuple[str, ...]


class Sample(_Part):
    picture: str | None = None
    """A PNG as a data URI."""
    text: str | None = None
    public: int
    private: int | None = None


class Published(_Part):
    """A paper's own figure for this scenario, shown for comparison and never as ours."""

    source: str
    cut: str
    accuracy_loss: float
    information_loss: float


class Preprocessing(_Part):
    """What is done to a picture besides bringing it to the input's shape, in [0, 1]."""

    resize: Literal["crop", "stretch"] = "stretch"
    mean: tuple[float, ...] = (0,)
    std: tuple[float, ...] = (1,)


class Scenario(_Part):
    format: int = FORMAT
    name: str
    title: str
    architecture: str = ""
    code_folder: str | None = None
    """Where the architecture is imported from, if it is the user's `module:function`."""
    embedded_data: str | None = None
    """Names the data of a built-in scenario. An added one has a folder of its own."""
    credit: str = ""
    fingerprint: str
    """A digest of the network, its weights and the data."""
    kind: Kind = "picture"
    preprocessing: Preprocessing = Preprocessing()
    input_shape: tuple[int, ...]
    input_range: tuple[float, float] = (0, 1)
    """The values that stand for black and white."""
    public: Label
    private: Label | None = None
    sizes: dict[str, int]
    clean_accuracy: float
    cuts: tuple[Cut, ...]
    default_cut: str
    samples: tuple[Sample, ...] = ()
    published: tuple[Published, ...] = ()
    notices: tuple[str, ...] = ()
    skipped: tuple[str, ...] = ()
    """Each file or row that was left out, with the reason."""

    def cut(self, name: str | None = None) -> Cut:
        wanted = self.default_cut if name is None else name
        for cut in self.cuts:
            if wanted == cut.name or wanted in cut.aliases:
                return cut
        raise unknown_name("cut", name, (cut.name for cut in self.natural_cuts), where=f"in {self.name}")

    def describe(self) -> dict[str, Any]:
        facts = {"name", "title", "architecture", "credit", "input_shape", "sizes", "clean_accuracy", "default_cut"}
        return self.model_dump(mode="json", include=facts | {"kind", "preprocessing", "notices", "skipped"}) | {
            "ready": True,
            "classes": list(self.public.classes),
            "public": self.public.name,
            "private": self.private and self.private.name,
            "cuts": [cut.name for cut in self.natural_cuts],
        }

    def caption(self, sample: Sample) -> list[str]:
        """A sample's public class, and its private one if it has any."""
        private = [self.private.classes[sample.private]] if self.private and sample.private is not None else []
        return [self.public.classes[sample.public], *private]

    @property
    def shows_digits(self) -> bool:
        return (self.embedded_data or "").startswith("mnist")

    @property
    def natural_cuts(self) -> tuple[Cut, ...]:
        return tuple(cut for cut in self.cuts if cut.natural)


UNLABELLED = -1
"""The private label of a row that has none, or whose class is too rare to attack."""
