"""The sections of a report that say what attackers got. report.py explains the words that they share."""

from typing import Literal, NamedTuple

from pydantic import BaseModel

from shredder_core.spec.measures import INPUT_MEASURES, InputMeasure

Attacker = Literal["frozen", "retrained", "informed"]
ATTACKERS: tuple[Attacker, ...] = ("frozen", "retrained", "informed")
LeakStatus = Literal["exposed", "reduced", "hidden", "inconclusive"]
MAX_UNSEEN_SHARE = 0.01
"""The largest share of test rows whose private class the attackers may never have seen."""


class Curve(BaseModel):
    """One attacker's score on its validation data as it trained.

    The score is a balanced accuracy for the private label, and the main measure of reconstruction for a decoder.
    """

    network: str
    """The kind of model, such as "dense", "residual" or "forest"."""
    traffic: Literal["clean", "sent", "undone"]
    """What it attacked: the undefended activation, what is sent, or that with what the defence stores undone."""
    steps: list[int] = []
    """How many steps it had taken at each point. A model that is fitted in one go has one point, at step 1."""
    scores: list[float] = []
    """Its score at each point."""
    max_steps: int = 1
    """The most steps that the effort allowed it."""
    flattened: bool = False
    """Whether its score had stopped rising when it stopped."""


class SkippedAttack(BaseModel):
    """An attack that the audit did not make."""

    name: str
    """What it is called, such as "Residual attackers"."""
    reason: str
    """Why it was not made, and how to make it if that is possible, in whole sentences."""


class Private(BaseModel):
    """How often attackers get the private label right. Every field is None if the scenario has no private label."""

    status: LeakStatus | None = None
    """What the figures come to. It is None until the audit has finished, and in a report that release 1 stored."""
    status_reason: str | None = None
    """Why the status is `inconclusive`, in a sentence."""
    share: float | None = None
    """How much of the way from the floor (0) to the undefended attacker (1) the best attacker gets."""
    share_interval: tuple[float, float] | None = None
    """The 95% interval of `share`."""
    floor: float | None = None
    """The accuracy of guessing the commonest private label of the true public class."""
    clean: float | None = None
    """The best attacker's accuracy with no defence."""
    frozen: float | None = None
    """The accuracy of an attacker that was trained on clean activations. This is the Shredder papers' measure."""
    retrained: float | None = None
    """The accuracy of an attacker that was trained on what is really sent."""
    informed: float | None = None
    """The accuracy of a retrained attacker that first undoes whatever the defence stores."""
    best: float | None = None
    """The accuracy of `best_attacker`. Judge a defence by this figure."""
    best_attacker: Attacker | None = None
    """The attacker that did best on its own validation data. Another may score a little higher on the test split."""
    validation: float | None = None
    """The best attacker's accuracy on its own validation data, for choices that the test split must not make."""
    best_network: str | None = None
    """The strongest single network of the best attacker's ensemble. The run stores it, to guess at single queries."""
    ci95: float | None = None
    """The margin of error of `best`."""
    ceiling: float | None = None
    """The accuracy that no attacker can beat on average from one query, for a defence that has a bound."""
    member_identified: float | None = None
    """How often the informed attacker works out which of the stored noise tensors a query used."""
    clean_bits: float | None = None
    """The same as `bits`, with no defence."""
    bits: float | None = None
    """The bits that the best attacker learns of the private label, beyond what the public label gives away."""
    balanced: float | None = None
    """The best attacker's balanced accuracy: its mean recall over the classes. The status is judged by this."""
    balanced_clean: float | None = None
    """`balanced` with no defence."""
    balanced_floor: float | None = None
    """The balanced accuracy of the best guess from the true public class."""
    balanced_ci95: float | None = None
    """The margin of error of `balanced`."""
    auc: float | None = None
    """The area under the best attacker's ROC curve, for a label of two classes. Chance is 0.5."""
    clean_auc: float | None = None
    """`auc` with no defence."""
    outdone_clean: float | None = None
    """What `balanced_clean` was before the defended attacker clearly beat it, and so took its place."""
    unseen_share: float | None = None
    """The share of labelled test rows whose class the attack split lacks. Balanced accuracy leaves them out."""
    tested_classes: int | None = None
    """How many classes balanced accuracy averages over: those with both test rows and rows to train on."""
    rows: int | None = None
    """How many test inputs have this label."""
    gain_ci95: float | None = None
    """The margin of error of `balanced` minus its floor. It is paired, since both come from the same inputs."""
    clean_gain_ci95: float | None = None
    """The same with no defence."""
    recent_gain: float | None = None
    """How far the best validation score rose in the second half of training. It is 0 if the score had flattened."""
    attack_rows: int | None = None
    """How many labelled inputs the attackers had."""
    effective_rows: int | None = None
    """How many inputs of equally common classes would be as informative. It is far fewer if a class is rare."""
    curves: list[Curve] = []
    """Each attacker's validation score against its training, with and without the defence."""

    @property
    def by_attacker(self) -> dict[str, float]:
        """The accuracy of each attacker that applies to this defence, by the attacker's name."""
        accuracies = {"frozen": self.frozen, "retrained": self.retrained, "informed": self.informed}
        return {name: accuracy for name, accuracy in accuracies.items() if accuracy is not None}


class ColumnScore(BaseModel):
    """How well one column of a table, or one channel of a signal, is recovered."""

    name: str
    """The column's name, or its number."""
    r2: float
    """The share of its variance that the decoder recovers."""
    clean_r2: float
    """The same with no defence."""


class MainScores(NamedTuple):
    """The scores by which a reconstruction is judged."""

    measure: InputMeasure
    defended: float
    clean: float | None
    floor: float | None


class Reconstruction(BaseModel):
    """How well an attacker's decoder recovers the input.

    Pictures have SSIM, PSNR and L1 error. Texts have words, or tokens for a transformer. Signals and values have R².
    The floor is the score of a decoder that is given only the public label.
    """

    status: LeakStatus | None = None
    """What the figures come to. It is None until the audit has finished, and in a report that release 1 stored."""
    status_reason: str | None = None
    """Why the status is `inconclusive`, in a sentence."""
    share: float | None = None
    """How much of the way from the floor (0) to the undefended attacker (1) the best attacker gets."""
    share_interval: tuple[float, float] | None = None
    """The 95% interval of `share`."""
    floor_ssim: float | None = None
    """The floor of `ssim`."""
    clean_ssim: float | None = None
    """`ssim` with no defence."""
    ssim: float | None = None
    """The mean structural similarity between an input and its reconstruction. 1 means identical."""
    floor_psnr: float | None = None
    """The floor of `psnr`."""
    clean_psnr: float | None = None
    """`psnr` with no defence."""
    psnr: float | None = None
    """The mean peak signal-to-noise ratio of a reconstruction, in decibels. Higher means more leaks."""
    floor_l1: float | None = None
    """The floor of `l1`."""
    clean_l1: float | None = None
    """`l1` with no defence."""
    l1: float | None = None
    """The mean absolute error of a pixel whose values run from 0 to 1. Lower means more leaks."""
    floor_ssim_p95: float | None = None
    """The floor of `ssim_p95`."""
    clean_ssim_p95: float | None = None
    """`ssim_p95` with no defence."""
    ssim_p95: float | None = None
    """The 95th percentile of SSIM, which shows how much the worst-protected inputs leak."""
    floor_words: float | None = None
    """The floor of `words`."""
    clean_words: float | None = None
    """`words` with no defence."""
    words: float | None = None
    """The share of a text's words that the decoder recovers."""
    floor_tokens: float | None = None
    """The floor of `tokens`, which is the score of guessing the commonest token in every place."""
    clean_tokens: float | None = None
    """`tokens` with no defence."""
    tokens: float | None = None
    """The share of a text's tokens that are read back in their places, leaving out special tokens and padding."""
    floor_unordered_tokens: float | None = None
    """The floor of `unordered_tokens`, which is the score of naming the commonest tokens."""
    clean_unordered_tokens: float | None = None
    """`unordered_tokens` with no defence."""
    unordered_tokens: float | None = None
    """The share of a text's tokens that the attacker names, wherever it puts them."""
    floor_r2: float | None = None
    """The floor of `r2`."""
    clean_r2: float | None = None
    """`r2` with no defence."""
    r2: float | None = None
    """The share of each column's or channel's variance that the decoder recovers, averaged over them."""
    best_columns: list[ColumnScore] = []
    """The columns or channels that are recovered best, the best first."""
    validation: float | None = None
    """The decoder's score on its own validation data."""
    decoder: str | None = None
    """The kind of network that did best as the decoder."""
    rows: int | None = None
    """How many test inputs were reconstructed and scored."""
    ci95: float | None = None
    """The margin of error of the main score: `ssim`, `words`, `tokens` or `r2`."""
    gain_ci95: float | None = None
    """The margin of error of the main score minus its floor. It is paired, since both come from the same inputs."""
    clean_gain_ci95: float | None = None
    """The same with no defence."""
    recent_gain: float | None = None
    """How far the best validation score rose in the second half of training. It is 0 if the score had flattened."""
    attack_rows: int | None = None
    """How many of the scenario's inputs the decoders had."""
    curves: list[Curve] = []
    """Each decoder's validation score against its training, with and without the defence."""
    public_photographs: int | None = None
    """How many public photographs the decoders trained on as well."""

    @property
    def main(self) -> MainScores | None:
        """The scores by the one measure that applies to this input. None until it has been measured."""
        for name, measure in INPUT_MEASURES.items():
            if (score := getattr(self, name)) is not None:
                return MainScores(measure, score, getattr(self, f"clean_{name}"), getattr(self, f"floor_{name}"))
        return None
