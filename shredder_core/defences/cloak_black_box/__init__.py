"""Cloak without the model: its declaration and settings. The PyTorch code is in `defence.py`."""

from collections.abc import Mapping
from types import ModuleType
from typing import Any, ClassVar, Literal

from pydantic import Field

from shredder_core.defences import cloak
from shredder_core.errors import ShredderError
from shredder_core.spec.methods import Method
from shredder_core.spec.scenario import Cut

# For time estimates: all of the learning takes about this many times as long as white-box Cloak's.
_WORK_FACTOR = 3
_MAX_GUEST_QUERIES = 20_000


class BlackBoxSettings(cloak.CloakSettings):
    """Cloak's settings, and those of the queries."""

    ratio: float = Field(
        0.65, ge=0, le=1, title="Suppression", description="The share of the input's features replaced by constants."
    )
    queries: int = Field(
        5000, ge=10, le=100_000, title="Queries", description="The most inputs that the provider is asked to answer."
    )
    answers: Literal["probabilities", "labels"] = Field(
        "probabilities", title="Answers", description="What the provider returns: its probabilities, or only its label."
    )

    added_later: ClassVar[Mapping[str, Any]] = {}

    def check_guest_limits(self, cut: Cut) -> None:
        if self.queries > _MAX_GUEST_QUERIES:
            raise ShredderError(f"A visitor's run may ask at most {_MAX_GUEST_QUERIES:,} queries. Lower them.")

    def learning_operations(self, cut: Cut, rows: int, *, frozen: bool) -> float:
        querying = self.queries * (cut.edge_operations + cut.cloud_operations)
        return querying + _WORK_FACTOR * super().learning_operations(cut, rows, frozen=frozen)


def _implementation() -> ModuleType:
    from shredder_core.defences.cloak_black_box import defence

    return defence


METHOD = Method(
    name="cloak-black-box",
    title="Black-box Cloak",
    summary="Learns Cloak against a substitute network, which it trains on nothing but the provider's answers.",
    implementation=_implementation,
    colour="#2A9FB0",
    marker="diamond-tall",
    settings=BlackBoxSettings,
    knob=cloak.METHOD.knob,
    needs=cloak.METHOD.needs,
    aim=cloak.METHOD.aim,
    uses_cut=False,
    white_box=cloak.METHOD.name,
)
