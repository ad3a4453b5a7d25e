"""The kinds of input that a network can take, and what follows from each without looking at any data."""

from dataclasses import dataclass
from typing import Literal

from shredder_core.spec.measures import MeasureName

Kind = Literal["picture", "text", "signal", "values"]
"""A signal is several channels over time. Values are a row of a table, or any other array of numbers."""


@dataclass(frozen=True)
class InputKind:
    """One kind of input."""

    name: Kind
    plural: str
    measure: MeasureName
    """What its reconstructions are scored by. A transformer's texts are scored by their tokens instead."""
    default_architecture: str
    default_epochs: int
    """How long that architecture trains at standard effort, if it can afford to."""
    is_continuous: bool = True
    is_drawn: bool = False
    """True if pages show it as a picture, and not as text."""
    how_to_read: str = ""
    """Explains its reconstructions, where their measure does not."""


_KINDS = (
    InputKind("picture", "pictures", "ssim", "convnet", default_epochs=30, is_drawn=True),
    InputKind("text", "texts", "words", "text", default_epochs=8, is_continuous=False),
    InputKind(
        "signal",
        "signals",
        "r2",
        "conv1d",
        default_epochs=30,
        is_drawn=True,
        how_to_read="A recovered signal is drawn in colour, over the original in grey.",
    ),
    InputKind(
        "values",
        "rows of numbers",
        "r2",
        "mlp",
        default_epochs=20,
        how_to_read="A recovered number is marked if it is within a quarter of its column's standard deviation.",
    ),
)
INPUT_KINDS: dict[str, InputKind] = {kind.name: kind for kind in _KINDS}

# A signal whose first axis is at least this many times as long as its second is taken to be [time, channels].
_TIME_FIRST_RATIO = 3


def looks_time_first(shape: tuple[int, ...]) -> bool:
    """Say whether a signal of this shape is [time, channels], when its network does not tell."""
    return shape[0] >= _TIME_FIRST_RATIO * shape[1]
