"""Which attack on the input a scenario gets. It follows from the measure that its reconstructions are scored by."""

from collections.abc import Callable

from shredder_core.audit.numbers import NumberInversion
from shredder_core.audit.pictures import PictureInversion
from shredder_core.audit.reconstruction import DecoderTarget, InputTarget
from shredder_core.audit.tokens.inversion import TokenInversion
from shredder_core.audit.tokens.target import TokenTarget
from shredder_core.audit.words import WordInversion
from shredder_core.scenarios.prepared_cut import PreparedCut
from shredder_core.spec.effort import Effort
from shredder_core.spec.measures import MeasureName

_TARGETS: dict[MeasureName, Callable[[PreparedCut, Effort], InputTarget]] = {
    "ssim": lambda prepared, effort: DecoderTarget(prepared, effort, PictureInversion(prepared)),
    "words": lambda prepared, effort: DecoderTarget(prepared, effort, WordInversion(prepared)),
    "tokens": lambda prepared, effort: TokenTarget(prepared, effort, TokenInversion(prepared)),
    "r2": lambda prepared, effort: DecoderTarget(prepared, effort, NumberInversion(prepared)),
}


def input_target(prepared: PreparedCut, effort: Effort | None) -> InputTarget:
    """Return the attack that suits the scenario's inputs. With no effort, it is the one that release 1 stored."""
    measure = prepared.scenario.measure.name
    if effort is None and measure == "words":
        return DecoderTarget(prepared, "quick", WordInversion(prepared, in_vocabulary_order=True))
    return _TARGETS[measure](prepared, effort or "quick")
