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
# Near its best perplexity a model stops improving and goes on memorising, so a comparison at that one point would be
# unstable. It is averaged from there up to this many times the perplexity.
_RANGE_RATIO = 1.25
_POINTS_IN_RANGE = 21


class EqualPerplexity(NamedTuple):
    """A method and plain training over a range of perplexity. Exposures are means over it and the planted canaries."""

    lowest_perplexity: float
    highest_perplexity: float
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


def exposures_at(result: MemorisationResult, perplexity: float) -> np.ndarray:
    """Interpolate the exposures where training first reached a perplexity, which must lie within its history."""
    perplexities = _perplexities(result)
    exposures = planted_exposures(result)
    after = np.flatnonzero(perplexities <= perplexity)[0]
    if after == 0:
        return np.asarray(exposures[0])
    position = np.log(perplexities[after - 1] / perplexity) / np.log(perplexities[after - 1] / perplexities[after])
    return np.asarray((1 - position) * exposures[after - 1] + position * exposures[after])


def at_equal_perplexity(result: MemorisationResult, plain: MemorisationResult | None) -> EqualPerplexity | None:
    """Compare a finished method with plain training, over the best perplexities that both reach, if there are any."""
    if plain is None or result is plain:
        return None
    own_history, plain_history = _perplexities(result), _perplexities(plain)
    lowest = max(own_history.min(), plain_history.min())
    highest = min(_RANGE_RATIO * lowest, own_history[0], plain_history[0])
    if highest < lowest:
        return None
    points = np.geomspace(lowest, highest, _POINTS_IN_RANGE).clip(lowest, highest)
    own_bits, plain_bits = (np.mean([exposures_at(each, point) for point in points], 0) for each in (result, plain))
    margin = _Z95 * (own_bits - plain_bits).std(ddof=1) / len(own_bits) ** 0.5
    return EqualPerplexity(*map(float, (lowest, highest, own_bits.mean(), plain_bits.mean(), margin)))


def _perplexities(result: MemorisationResult) -> np.ndarray:
    return np.array([checkpoint.perplexity for checkpoint in result.history])


def utility_losses(result: MemorisationResult, plain: MemorisationResult) -> dict[str, float]:
    """Return by what share each subgroup's perplexity is higher than under plain training."""
    pairs = zip(result.subgroups, plain.subgroups, strict=True)
    return {own.name: own.perplexity / baseline.perplexity - 1 for own, baseline in pairs}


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
    return f"{title} reaches {result.perplexity:.0f}, and exposes {amount} plain training at equal perplexity."
