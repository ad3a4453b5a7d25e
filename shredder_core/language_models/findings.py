"""What a set of results means: each method against plain training, at equal perplexity.

Stopping early hides canaries too, at a cost in perplexity. A method has gained something only if it exposes less than
plain training does when that is stopped at the same perplexity.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from shredder_core.errors import counted
from shredder_core.language_models.methods import PLAIN, TRAINING_METHODS
from shredder_core.language_models.result import MemorisationResult

# Another seed moves the difference by about this much, which the margin over canaries does not show.
MIN_CLEAR_BITS = 2.0
_Z95 = 1.96


class EqualPerplexity(NamedTuple):
    """A method and plain training, where both have the same perplexity. Exposures are means over planted canaries."""

    perplexity: float
    exposure: float
    plain_exposure: float
    margin: float
    """The 95% margin of the difference. It is paired, since both models had the same canaries."""

    @property
    def difference(self) -> float:
        return self.exposure - self.plain_exposure

    @property
    def is_clear(self) -> bool:
        return abs(self.difference) > max(self.margin, MIN_CLEAR_BITS)


def plain_result(results: Sequence[MemorisationResult]) -> MemorisationResult | None:
    """Return the finished result of plain training, if there is one."""
    return next((result for result in results if result.method == PLAIN.name and result.is_finished), None)


def planted_exposures(result: MemorisationResult) -> np.ndarray:
    """Return the exposure of each canary that was planted, as [checkpoints, canaries]."""
    is_planted = [canary.repeats > 0 for canary in result.canaries]
    return np.array([checkpoint.exposures for checkpoint in result.history]).reshape(-1, len(is_planted))[:, is_planted]


def exposures_at(result: MemorisationResult, perplexity: float) -> np.ndarray | None:
    """Interpolate the exposures where training first reached a perplexity. None if no checkpoints lie around it."""
    perplexities = np.array([checkpoint.perplexity for checkpoint in result.history])
    reached = np.flatnonzero(perplexities <= perplexity)
    if not len(reached) or perplexity > perplexities[0]:
        return None
    exposures = planted_exposures(result)
    after = reached[0]
    if after == 0:
        return np.asarray(exposures[0])
    position = np.log(perplexities[after - 1] / perplexity) / np.log(perplexities[after - 1] / perplexities[after])
    return np.asarray((1 - position) * exposures[after - 1] + position * exposures[after])


def at_equal_perplexity(result: MemorisationResult, plain: MemorisationResult | None) -> EqualPerplexity | None:
    """Compare a method with plain training, at the lowest perplexity that both reach."""
    if plain is None or result is plain or result.perplexity is None or plain.perplexity is None:
        return None
    perplexity = max(result.perplexity, plain.perplexity)
    own, plains = exposures_at(result, perplexity), exposures_at(plain, perplexity)
    if own is None or plains is None:
        return None
    margin = _Z95 * (own - plains).std(ddof=1) / len(own) ** 0.5
    return EqualPerplexity(perplexity, float(own.mean()), float(plains.mean()), float(margin))


def utility_losses(result: MemorisationResult, plain: MemorisationResult) -> dict[str, float]:
    """Return by what share each subgroup's perplexity is higher than under plain training."""
    pairs = zip(result.subgroups, plain.subgroups, strict=True)
    return {own.name: own.perplexity / plains.perplexity - 1 for own, plains in pairs}


def summary(results: Sequence[MemorisationResult]) -> str:
    """Say what plain training memorised, and whether each other method did better. Unfinished results are left out."""
    finished = [result for result in results if result.is_finished]
    plain = plain_result(finished)
    if plain is None:
        advice = "Add plain training, to see whether stopping early would hide as much."
        return " ".join([*map(_tab_attack_sentence, finished), advice])
    others = [_comparison_sentence(result, plain) for result in finished if result is not plain]
    return " ".join([_tab_attack_sentence(plain), *others])


def _tab_attack_sentence(result: MemorisationResult) -> str:
    start = f"{TRAINING_METHODS[result.method].title} reaches perplexity {result.perplexity:.0f}"
    rates = [rate for rate in result.tab_attack if rate.repeats]
    if not any(rate.value for rate in rates):
        return f"{start}, and the tab attack recovers no canary."
    fewest = next((rate for rate in rates if rate.value >= 0.5), max(rates, key=lambda rate: rate.value))
    return (
        f"{start}, and the tab attack recovers {fewest.value:.0%} of the canaries that were planted "
        f"{counted(fewest.repeats, 'time')}."
    )


def _comparison_sentence(result: MemorisationResult, plain: MemorisationResult) -> str:
    title = TRAINING_METHODS[result.method].title
    equal = at_equal_perplexity(result, plain)
    if equal is None:
        return f"{title} (perplexity {result.perplexity:.0f}) is too far from plain training to be compared with it."
    amount = "about as much as"
    if equal.is_clear:
        amount = f"{abs(equal.difference):.1f} bits {'more' if equal.difference > 0 else 'less'} than"
    return f"At perplexity {equal.perplexity:.0f}, {title} exposes {amount} plain training stopped there."
