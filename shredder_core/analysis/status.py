"""Judging what attackers got: exposed, reduced, hidden or inconclusive.

The judgement rests on the share of the way from the floor to the undefended attacker that the best attacker gets.
"""

import math
from dataclasses import dataclass, replace

from shredder_core.errors import counted
from shredder_core.spec.leaks import MAX_UNSEEN_SHARE, LeakStatus, Private, Reconstruction

HIDDEN = 0.1
"""A target is hidden if the upper end of its share's interval is under this."""
EXPOSED = 0.6
"""A target is exposed if its share is over this."""
NEGLIGIBLE_GAIN = 0.02
"""Two scores that differ by no more than this count as the same, however small their margins are."""
MIN_LABEL_ROWS = 100
MIN_DECODER_ROWS = 200
"""With fewer rows than these to learn from, an attacker's failure shows nothing."""
MIN_DECODER_ROWS_WITH_OTHER_DATA = 50
"""The same for an attacker that also learned from public photographs, or from texts that it made up."""

# 1.5 margins are 2.9 standard errors, which an attacker of a random label passes about once in 600 audits.
_CLEAR_MARGINS = 1.5
# With a balanced floor above this, the public answer all but names the private label.
_REVEALING_FLOOR = 0.99
# Plain accuracy misleads if it differs from balanced accuracy by more than this.
_MAX_IMBALANCE = 0.05
# An attacker that learns fewer bits than this beyond the answer has learned nothing worth a doubt.
_NEGLIGIBLE_BITS = 0.02


@dataclass(frozen=True)
class Evidence:
    """The scores of the attacks on one target, on a scale from 0 to 1."""

    floor: float
    clean: float
    defended: float
    margin: float
    """The 95% margin of `defended` minus `floor`."""
    clean_margin: float
    """The 95% margin of `clean` minus `floor`."""
    recent_gain: float = 0
    """How far the defended attacker's validation score rose in the second half of its training."""
    few_rows: int | None = None
    """How many rows the attackers had, if that is too few. For a label, they are its `effective_rows`."""

    @property
    def gain(self) -> float:
        return self.defended - self.floor

    @property
    def clean_gain(self) -> float:
        return self.clean - self.floor

    @property
    def clean_is_outdone(self) -> bool:
        """Whether the defended attacker clearly beats the undefended one, which proves that one too weak."""
        if _is_clear(self.gain, self.margin) and not _is_clear(self.clean_gain, self.clean_margin):
            return self.defended - self.clean > NEGLIGIBLE_GAIN
        lead = self.defended - self.clean
        return self.gain > self.margin and lead > max(NEGLIGIBLE_GAIN, math.hypot(self.margin, self.clean_margin))


@dataclass(frozen=True)
class Judgement:
    """What the evidence comes to. The fields are those of a report's `private` and `reconstruction`."""

    status: LeakStatus
    status_reason: str | None = None
    share: float | None = None
    share_interval: tuple[float, float] | None = None

    def write_to(self, section: Private | Reconstruction) -> None:
        section.status = self.status
        section.status_reason = self.status_reason
        section.share = self.share
        section.share_interval = self.share_interval


def judge(evidence: Evidence) -> Judgement:
    """Give the status that the evidence supports, with the share and its interval if they are defined."""
    if not _is_clear(evidence.clean_gain, evidence.clean_margin):
        if _is_clear(evidence.gain, evidence.margin):
            # No attacker is known that gets more than the defended one does.
            return Judgement("exposed", None, 1.0, (1 - evidence.margin / evidence.gain, 1.0))
        reason = "Even with no defence, the attackers do not clearly beat what the answer alone allows"
        if evidence.clean_gain > max(evidence.clean_margin, NEGLIGIBLE_GAIN):
            reason += ": the test inputs are too few to be sure of their lead"
        return Judgement("inconclusive", f"{reason}.")
    share = evidence.gain / evidence.clean_gain
    low, high = share_interval(evidence)
    if share > EXPOSED:
        return Judgement("exposed", None, share, (low, high))
    if doubt := _doubt(evidence, share, low, high):
        return Judgement("inconclusive", doubt, share, (low, high))
    return Judgement("hidden" if high < HIDDEN else "reduced", None, share, (low, high))


def share_interval(evidence: Evidence) -> tuple[float, float]:
    """Return Fieller's 95% interval for the ratio of the two gains. The clean gain must exceed its margin.

    The ends are the ratios r at which (gain − r · clean gain)² = margin² + (r · clean margin)². That takes the two
    gains as independent. They come from the same inputs, so the interval is somewhat wider than it need be.
    """
    denominator = evidence.clean_gain**2 - evidence.clean_margin**2
    centre = evidence.gain * evidence.clean_gain / denominator
    half_width = math.sqrt((evidence.gain * evidence.clean_margin) ** 2 + evidence.margin**2 * denominator)
    return centre - half_width / denominator, centre + half_width / denominator


def judge_label(private: Private) -> Judgement:
    """Judge the attacks on a private label."""
    if reason := why_untestable(private):
        return Judgement("inconclusive", reason)
    evidence = label_evidence(private)
    if evidence is None:
        return Judgement("inconclusive", "The attackers could not be scored on the test split.")
    if private.balanced_floor is not None and private.balanced_floor > _REVEALING_FLOOR:
        return Judgement("inconclusive", "The answer itself gives it away, so nothing can hide it.")
    judgement = judge(evidence)
    # The floor is told the true public label and the attacker is not, so it can trail the floor and yet learn more.
    bits = private.bits or 0
    if judgement.status == "hidden" and bits > max(_NEGLIGIBLE_BITS, HIDDEN * (private.clean_bits or 0)):
        reason = (
            f"The attacker does no better than the answer alone, but with both it learns {bits:.2f} bits more, "
            f"against {private.clean_bits or 0:.2f} with no defence."
        )
        return replace(judgement, status="inconclusive", status_reason=reason)
    return judgement


def judge_reconstruction(scores: Reconstruction) -> Judgement:
    """Judge the decoders' reconstructions of the input."""
    evidence = reconstruction_evidence(scores)
    if evidence is None:
        return Judgement("inconclusive", "The decoders could not be scored on the test split.")
    judgement = judge(evidence)
    named, floor = scores.unordered_tokens or 0, scores.floor_unordered_tokens or 0
    clean_gain = (scores.clean_unordered_tokens or 0) - floor
    if judgement.status == "hidden" and named - floor > max(NEGLIGIBLE_GAIN, HIDDEN * clean_gain):
        reason = (
            f"The attacker cannot put a text's tokens in order, but it names {named:.0%} of them, against {floor:.0%} "
            "by guessing the commonest."
        )
        return replace(judgement, status="inconclusive", status_reason=reason)
    return judgement


def label_evidence(private: Private) -> Evidence | None:
    """Read a label's balanced accuracies, or its plain ones if the report has no others. None if any is missing."""
    rows = private.attack_rows if private.effective_rows is None else private.effective_rows
    few_rows = _if_fewer(rows, MIN_LABEL_ROWS)
    if private.balanced is None:
        return _evidence(private, private.floor, private.clean, private.best, few_rows)
    return _evidence(private, private.balanced_floor, private.balanced_clean, private.balanced, few_rows)


def reconstruction_evidence(scores: Reconstruction) -> Evidence | None:
    """Read the scores by the input's main measure. None if any is missing."""
    if (main := scores.main) is None:
        return None
    min_rows = MIN_DECODER_ROWS
    if scores.public_photographs or main.measure.name == "tokens":
        min_rows = MIN_DECODER_ROWS_WITH_OTHER_DATA
    return _evidence(scores, main.floor, main.clean, main.defended, _if_fewer(scores.attack_rows, min_rows))


def why_untestable(private: Private) -> str | None:
    """Say why no attacker's score on these test rows would mean anything, or return None if it would."""
    if (private.unseen_share or 0) > MAX_UNSEEN_SHARE:
        return (
            f"Of the test inputs, {private.unseen_share:.0%} belong to classes that the attack split lacks, which no "
            "attacker here could name. Put every class in both splits."
        )
    if private.tested_classes is not None and private.tested_classes < 2:
        return "Fewer than two of its classes have rows both to train on and to test, so a constant guess is perfect."
    return None


def is_unbalanced(private: Private) -> bool:
    """Say whether the label's classes differ so much in size that plain accuracy would mislead."""
    pairs = ((private.floor, private.balanced_floor), (private.best, private.balanced))
    return any(
        abs(plain - balanced) > _MAX_IMBALANCE
        for plain, balanced in pairs
        if plain is not None and balanced is not None
    )


def _evidence(
    section: Private | Reconstruction,
    floor: float | None,
    clean: float | None,
    defended: float | None,
    few_rows: int | None,
) -> Evidence | None:
    if floor is None or clean is None or defended is None:
        return None
    margin = (section.ci95 or 0) if section.gain_ci95 is None else section.gain_ci95
    clean_margin = margin if section.clean_gain_ci95 is None else section.clean_gain_ci95
    return Evidence(floor, clean, defended, margin, clean_margin, max(0, section.recent_gain or 0), few_rows)


def _if_fewer(rows: int | None, min_rows: int) -> int | None:
    return rows if rows is not None and rows < min_rows else None


def _is_clear(gain: float, margin: float) -> bool:
    return gain > max(_CLEAR_MARGINS * margin, NEGLIGIBLE_GAIN)


def _doubt(evidence: Evidence, share: float, low: float, high: float) -> str | None:
    """Say why a share that is not `exposed` cannot be trusted, or return None if it can."""
    if evidence.few_rows is not None:
        return (
            f"The attackers had in effect {counted(evidence.few_rows, 'input')} to learn from, which is too few to "
            "trust their failure."
        )
    if high >= HIDDEN:
        may_be_nothing = share < HIDDEN and low <= 0
        may_be_anything = low < HIDDEN and high > EXPOSED
        if may_be_nothing or may_be_anything:
            return (
                f"The test inputs are too few to tell: the attacker may get anything from {max(0, low):.0%} to "
                f"{min(1, high):.0%} of what it gains with no defence."
            )
        return None
    _, high_if_trained_on = share_interval(replace(evidence, defended=evidence.defended + evidence.recent_gain))
    if high_if_trained_on >= HIDDEN:
        return "The attackers were still improving when they stopped, so a harder attack may get more."
    return None
