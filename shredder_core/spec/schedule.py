"""How much noise learning a cut can afford."""

import math
from dataclasses import dataclass
from functools import cached_property

from shredder_core.spec.scenario import Cut
from shredder_core.spec.settings import CollectionSettings

MEMBERS, FEWEST_MEMBERS = 20, 2
STEPS, FEWEST_STEPS = 900, 300
# Operations that automatic settings spend on one collection: some ten seconds of a laptop's time.
_WORK = 1.5e11
# Drawing and applying noise costs about this many operations for each element.
_PER_ELEMENT = 200
_MOST_POINTS, _FEWEST_POINTS = 40, 12


@dataclass(frozen=True)
class Schedule:
    members: int
    epochs: float
    steps_per_epoch: float

    @property
    def steps(self) -> int:
        return max(1, round(self.epochs * self.steps_per_epoch))

    @cached_property
    def checkpoints(self) -> frozenset[int]:
        """Steps after which to measure: each epoch, within epochs if they are few, and the last."""
        if self.epochs < _FEWEST_POINTS:
            interval = 1 / math.ceil(_FEWEST_POINTS / self.epochs)
        else:
            interval = math.ceil(self.epochs / _MOST_POINTS)
        points = range(1, math.ceil(self.epochs / interval))
        return frozenset({self.steps, *(round(point * interval * self.steps_per_epoch) for point in points)})


def plan(settings: CollectionSettings, cut: Cut, rows: int) -> Schedule:
    """The settings' own size and length, or automatic ones that are sized to the cloud half's cost."""
    affordable = _WORK / (settings.batch_size * (cut.cloud_operations + _PER_ELEMENT * cut.size))
    members = settings.members or max(FEWEST_MEMBERS, min(MEMBERS, int(affordable / STEPS)))
    steps_per_epoch = rows / (members * settings.batch_size)
    steps = max(FEWEST_STEPS, min(STEPS, affordable / min(members, MEMBERS)))
    epochs = steps / steps_per_epoch
    automatic = math.ceil(epochs) if epochs > 5 else float(f"{epochs:.2g}")
    return Schedule(members, settings.epochs or float(automatic), steps_per_epoch)
