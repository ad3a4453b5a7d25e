"""Effort: how much work goes into learning a defence, and into attacking it.

Work is counted in steps and never in seconds, so a seed gives the same report on a busy machine and on an idle one.
"""

import os
from typing import Literal

from shredder_core.errors import ShredderError, quoted

Effort = Literal["quick", "standard", "thorough"]
EFFORTS: tuple[Effort, ...] = ("quick", "standard", "thorough")
"""From the least to the most."""
LEARNING_WORK: dict[Effort, float] = {"quick": 1 / 3, "standard": 1, "thorough": 4}
"""How much work each effort gives to training whose length is automatic, relative to `standard`."""


def default_effort() -> Effort:
    """Return the effort that SHREDDER_EFFORT names, or else `standard`."""
    return _named(os.environ.get("SHREDDER_EFFORT") or "standard", "SHREDDER_EFFORT")


def check_effort(effort: str | None) -> Effort:
    """Read a user's choice of effort. None gives the default."""
    return default_effort() if effort is None else _named(effort, "The effort")


def harder_efforts(effort: Effort | None) -> tuple[Effort, ...]:
    """List the efforts above this one. All are above None, which is the effort of a run that release 1 stored."""
    return EFFORTS if effort is None else EFFORTS[EFFORTS.index(effort) + 1 :]


def _named(name: str, subject: str) -> Effort:
    for effort in EFFORTS:
        if name == effort:
            return effort
    raise ShredderError(f"{subject} must be quick, standard or thorough, not {quoted(name)}.")
