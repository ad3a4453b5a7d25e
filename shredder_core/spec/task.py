"""What a scenario's network is asked to do, and the words in which its score is reported."""

from dataclasses import dataclass, replace
from typing import Literal

TaskName = Literal["classes", "one-logit", "multi-label", "regression", "segmentation", "unlabelled", "next-token"]


@dataclass(frozen=True)
class Task:
    """One kind of question that a network answers."""

    name: TaskName
    metric: str
    """What a report's `accuracy` section measures."""
    noun: str
    """What sentences call the metric."""
    has_labels: bool
    """False if the data has no public label, so that the clean network's own answers stand in for one."""
    meaning: str
    """A sentence that explains the metric."""
    score_template: str
    """What is said of something that answers, with `{rate}` for its score."""
    clean_template: str
    """A sentence on the undefended network, with `{rate}` for its score and its margin as `{margin}`."""
    summary_template: str
    """The undefended network's score in a few words, for a list of scenarios."""
    adjective: str
    """Completes "the device alone is as …"."""
    match: str
    """What one answer is called if it is the public label's. Empty if an answer is never exactly right."""
    mismatch: str
    own_method: str | None = None
    """A defence that was made for this task. Pages start with it."""

    @property
    def title(self) -> str:
        """The metric as a heading."""
        return self.noun[0].upper() + self.noun[1:]

    def score(self, rate: str) -> str:
        """Say how well something answers, such as `is right 98% of the time`."""
        return self.score_template.format(rate=rate)

    def clean_score(self, rate: str, margin: str = "") -> str:
        """Say in a sentence how the undefended network scores."""
        return self.clean_template.format(rate=rate, margin=margin)

    def summary(self, rate: str) -> str:
        """Give the undefended network's score in a few words, such as `98% accurate`."""
        return self.summary_template.format(rate=rate)


CLASSES = Task(
    name="classes",
    metric="accuracy",
    noun="accuracy",
    has_labels=True,
    meaning="How often the cloud's answer to the public question is right, with the defence on.",
    score_template="is right {rate} of the time",
    clean_template="The network is right {rate} of the time{margin}.",
    summary_template="{rate} accurate",
    adjective="accurate",
    match="right",
    mismatch="wrong",
)
ONE_LOGIT = replace(CLASSES, name="one-logit")
NO_LABELS = Task(
    name="unlabelled",
    metric="agreement",
    noun="agreement",
    has_labels=False,
    meaning=(
        "How often the cloud's answer, with the defence on, is the one that the clean network gives. The data has no "
        "labels, so it is not known whether either is right."
    ),
    score_template="agrees with the clean network {rate} of the time",
    clean_template="The data has no labels, so the score is how often answers agree with the clean network's.",
    summary_template="no labels",
    adjective="faithful to the clean network",
    match="unchanged",
    mismatch="changed",
)
MULTI_LABEL = Task(
    name="multi-label",
    metric="f1",
    noun="F1",
    has_labels=True,
    meaning="How well the labels that the cloud gives an input match its true ones: their F1, averaged over inputs.",
    score_template="has an F1 of {rate}",
    clean_template="The network has an F1 of {rate}{margin}.",
    summary_template="F1 {rate}",
    adjective="accurate",
    match="right",
    mismatch="wrong",
)
REGRESSION = Task(
    name="regression",
    metric="r2",
    noun="R²",
    has_labels=True,
    meaning="The share of the target's variance that the cloud's answers explain, with the defence on.",
    score_template="explains {rate} of the target's variance",
    clean_template="The network explains {rate} of the target's variance{margin}.",
    summary_template="R² {rate}",
    adjective="accurate",
    match="",
    mismatch="",
)
SEGMENTATION = Task(
    name="segmentation",
    metric="dice",
    noun="Dice",
    has_labels=True,
    meaning="How well the cloud's mask overlaps the true one, with the defence on. 100% is a perfect match.",
    score_template="has a Dice score of {rate}",
    clean_template="The network has a Dice score of {rate}{margin}.",
    summary_template="Dice {rate}",
    adjective="accurate",
    match="",
    mismatch="",
    own_method="u-noise",
)
NEXT_TOKEN = replace(
    NO_LABELS,
    name="next-token",
    metric="next-token agreement",
    meaning="How often the cloud, with the defence on, predicts the same next token as the clean model does.",
    score_template="predicts the clean model's next token {rate} of the time",
    clean_template="The score is how often the next token is the one that the clean model predicts.",
    summary_template="predicts the next token",
)
TASKS: dict[TaskName, Task] = {
    task.name: task for task in (CLASSES, ONE_LOGIT, MULTI_LABEL, REGRESSION, SEGMENTATION, NO_LABELS, NEXT_TOKEN)
}


def task_measured_by(metric: str | None) -> Task:
    """Return the task of a report's metric. Reports that name none are about classes."""
    return next((task for task in TASKS.values() if task.metric == metric), CLASSES)
