"""The declarations of an example defence and an example attack.

The dashboard imports this module, so it leaves torch to the two modules beside it.
"""

from types import ModuleType

from pydantic import Field

from shredder_core import Attack, Knob, Method, Settings


class RoundingSettings(Settings):
    step: float = Field(
        2.0, ge=0, le=100, title="Step", description="The grid's spacing, in units of each channel's deviation."
    )


def _rounding() -> ModuleType:
    from shredder_example_plugin import rounding

    return rounding


def _neighbours() -> ModuleType:
    from shredder_example_plugin import neighbours

    return neighbours


RANDOM_ROUNDING = Method(
    name="random-rounding",
    title="Random rounding",
    summary="Rounds each value up or down to a coarse grid, at random.",
    implementation=_rounding,
    settings=RoundingSettings,
    knob=Knob("step", values=(0.5, 1, 2, 3, 4, 6, 8, 12), limit=100),
)

NEAREST_NEIGHBOURS = Attack(
    name="nearest-neighbours",
    title="Nearest neighbours",
    summary="Gives a query the private label of the most similar queries that it has seen.",
    target="private label",
    implementation=_neighbours,
)
