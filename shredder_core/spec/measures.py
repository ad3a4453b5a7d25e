"""The measures by which a reconstruction of the input is scored, and the words for each."""

from dataclasses import dataclass
from typing import Literal

MeasureName = Literal["ssim", "words", "tokens", "r2"]
"""Each is the name of a field of a report's `reconstruction`, beside which stand `clean_…` and `floor_…`."""


@dataclass(frozen=True)
class InputMeasure:
    """One way to score a reconstruction. 1 is a perfect one."""

    name: MeasureName
    title: str
    """Its name beside other measures of reconstruction."""
    headline: str
    """Its name where it stands alone."""
    is_share: bool
    """True if it is written as a percentage."""
    achievement: str
    """What a sentence says that an attacker does, with `{score}` for its score."""
    meaning: str
    training_title: str
    """The title of the chart of the attackers' training."""
    recovered: str
    """What a row of reconstructions is called, before "from clean" or "from sent"."""
    how_to_read: str = ""
    """Explains the reconstructions, unless they are pictures."""

    @property
    def axis_title(self) -> str:
        return f"{self.title} (%)" if self.is_share else self.title

    @property
    def factor(self) -> float:
        """What a score is multiplied by to get the unit of `axis_title`."""
        return 100 if self.is_share else 1

    def format(self, score: float, extra_digits: int = 0) -> str:
        """Write a score as `46%` or `0.46`, with more digits if they are asked for."""
        return f"{score:z.{extra_digits}%}" if self.is_share else f"{score:z.{2 + extra_digits}f}"

    def brief(self, score: float) -> str:
        """Write a score with enough words to stand alone: `46% recovered`, or `SSIM 0.46`."""
        return f"{self.format(score)} recovered" if self.is_share else f"{self.title} {self.format(score)}"


_MEASURES = (
    InputMeasure(
        name="ssim",
        title="SSIM",
        headline="Reconstruction SSIM",
        is_share=False,
        achievement="redraws inputs at SSIM {score}",
        meaning="How like the input an attacker's redrawing is: 1 is identical. The floor is from the answer alone.",
        training_title="Learning to redraw the input",
        recovered="Redrawn",
    ),
    InputMeasure(
        name="words",
        title="Words recovered",
        headline="Words recovered",
        is_share=True,
        achievement="recovers {score} of a text's words",
        meaning="The share of a text's words that an attacker names. The floor knows only the public label.",
        training_title="Learning to recover the words",
        recovered="Words",
        how_to_read="Marked words are those that the attacker recovered, and its wrong guesses are in small print.",
    ),
    InputMeasure(
        name="tokens",
        title="Tokens recovered",
        headline="Tokens recovered",
        is_share=True,
        achievement="reads back {score} of a text's tokens in their places",
        meaning="The share of a text's tokens that an attacker reads back in place. The floor guesses the commonest.",
        training_title="Reading the text back",
        recovered="Read back",
        how_to_read="The attacker's text is shown as it read it, and the tokens that are right are marked.",
    ),
    InputMeasure(
        name="r2",
        title="R²",
        headline="Reconstruction R²",
        is_share=False,
        achievement="recovers inputs at R² {score}",
        meaning=(
            "The share of the input's variance that an attacker recovers, averaged over its columns or channels: 1 is "
            "all of it. The floor is from the answer alone."
        ),
        training_title="Learning to recover the input",
        recovered="Recovered",
    ),
)
INPUT_MEASURES: dict[str, InputMeasure] = {measure.name: measure for measure in _MEASURES}
