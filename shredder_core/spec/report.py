"""What a run measures. The fields' names are the keys of stored reports, so they cannot change.

Rates are fractions, and a figure that does not apply, or has not been measured yet, is None. Unless a field says
otherwise, it is measured on the test split with sampled noise. Three words recur:

- clean: with no defence.
- floor: what an attacker gets from the public answer alone, which no defence can hide.
- ci95: a margin of error, which is half the width of the 95% confidence interval.
"""

from typing import Any, Literal, NamedTuple, Self

from pydantic import BaseModel, Field

from shredder_core.spec.effort import Effort
from shredder_core.spec.figures import Accuracy, Cost, Fairness, Geometry, Information, MaskPoint, Normalised
from shredder_core.spec.input_kind import INPUT_KINDS
from shredder_core.spec.leaks import Private, Reconstruction, SkippedAttack
from shredder_core.spec.learning_record import Budget, Epoch, Noise, Trial
from shredder_core.spec.measures import INPUT_MEASURES, InputMeasure, MeasureName
from shredder_core.spec.methods import MethodInfo
from shredder_core.spec.registry import Origin
from shredder_core.spec.request import Request
from shredder_core.spec.task import Task, task_measured_by

Status = Literal["queued", "running", "finished", "failed", "cancelled", "interrupted"]
ACTIVE: tuple[Status, ...] = ("queued", "running")
AttackTarget = Literal["private label", "input"]


class AttackResult(BaseModel):
    """What a plug-in attack got. The figures are None until its job has finished."""

    name: str
    """What `--attack` calls it."""
    title: str
    """What pages and reports call it."""
    summary: str = ""
    """One sentence on what it does."""
    target: AttackTarget
    """What it tries to get."""
    origin: Origin | None = None
    """The package, or Python object, that it came from."""
    job: str = ""
    """The id of the attack's own job."""
    status: Status = "queued"
    """That job's state."""
    error: str | None = None
    """Why that job did not finish."""
    measure: Literal["accuracy"] | MeasureName | None = None
    """What the three scores are: an accuracy on the private label, or the main measure of reconstruction."""
    defended: float | None = None
    """The attack's score against what the run sends."""
    clean: float | None = None
    """Its score when it is trained and tested on the undefended activation."""
    floor: float | None = None
    """The score that the public answer alone allows."""
    ci95: float | None = None
    """The margin of error of `defended`, if that is an accuracy."""

    @property
    def active(self) -> bool:
        """Whether the attack is queued or running."""
        return self.status in ACTIVE


class Leak(NamedTuple):
    """One measure of what an attacker gets: with the defence, without it, and from the answer alone."""

    name: str
    defended: float
    clean: float
    floor: float


class Labels(BaseModel):
    """The scenario's names for things, kept so that a report can be read after its scenario is gone."""

    kind: str = "picture"
    """The kind of input: "picture", "text", "signal" or "values"."""
    measure: MeasureName | None = None
    """The field of `reconstruction` by which this input is judged."""
    public: str = "public label"
    """The public label's name."""
    private: str | None = None
    """The private label's name, if there is one."""
    samples: list[list[str]] = []
    """For each sample input, the names of its public class and of its private class if it has one."""


class Seconds(BaseModel):
    """How long each part of the run took."""

    prepare: float | None = None
    """Computing the activations and training the frozen attacker."""
    learn: float | None = None
    """Learning the defence, with all of a budget's trials."""
    audit: float | None = None
    """Attacking the defence and measuring it."""
    masks: dict[str, float] | None = None
    """For each of the report's `masks`, ranking the pixels of one picture."""


class Report(BaseModel):
    """One run: what was asked, how far it has come, and all that it has measured."""

    id: str
    """A digest of the request, so that the same request always has the same id."""
    status: Status = "queued"
    """The run's state. Only a finished run has all of its figures."""
    scenario: str
    """The scenario's name."""
    cut: str
    """The name of the edge's last layer."""
    method: str
    """The defence's name."""
    settings: dict[str, Any]
    """The defence's settings as they were used, with the knob that a budget chose and automatic values worked out."""
    seed: int
    """The seed of the defence, its noise and the attackers."""
    effort: Effort | None = None
    """The effort of the audit behind these figures. Attacking a run harder raises it."""
    verdict: str | None = None
    """What the figures mean, in a sentence."""
    warnings: list[str] = []
    """Reasons to be careful with the figures."""
    error: str | None = None
    """Why the run did not finish."""
    accuracy: Accuracy = Field(default_factory=Accuracy)
    """What the defence costs the public answer."""
    mutual_information: Information = Field(default_factory=Information)
    """The papers' estimate of what is leaked, and a true bound if the defence has one."""
    private: Private = Field(default_factory=Private)
    """The attacks on the private label."""
    other_private: dict[str, Private] | None = None
    """The attacks on each further private label, by its name."""
    reconstruction: Reconstruction = Field(default_factory=Reconstruction)
    """The attack on the input itself."""
    skipped_attacks: list[SkippedAttack] = []
    """The attacks that were not made, each with the reason."""
    attacks: list[AttackResult] = []
    """Plug-in attacks. Each is a job of its own that follows the run."""
    normalised: Normalised = Field(default_factory=Normalised)
    """Some of the figures in the papers' forms."""
    noise: Noise = Field(default_factory=Noise)
    """The noise's strength and shape."""
    fairness: Fairness = Field(default_factory=Fairness)
    """The gaps between the private label's groups."""
    geometry: Geometry = Field(default_factory=Geometry)
    """How what is sent is laid out."""
    cost: Cost = Field(default_factory=Cost)
    """The defence's parameters, operations and upload."""
    masks: dict[str, list[MaskPoint]] | None = None
    """For a defence that ranks each picture's pixels: the score against the share left visible, beside its rivals'."""
    budget: Budget | None = None
    """How the knob was chosen, if the run had a budget."""
    history: list[Epoch] = []
    """Measurements that were taken during learning."""
    seconds: Seconds = Field(default_factory=Seconds)
    """How long the run took."""
    labels: Labels = Field(default_factory=Labels)
    """The names of the scenario's labels."""
    request: Request
    """What was asked for."""
    created: str | None = None
    """When the run was asked for, in ISO 8601 and UTC."""
    stage: str | None = None
    """What a running run is doing."""
    progress: float = 0
    """How much of the run is done, from 0 to 1."""
    seconds_left: float | None = None
    """An estimate of how long a running run still needs, from its speed so far."""
    queue_position: int | None = None
    """A queued run's place in the queue, counting from 1."""
    versions: dict[str, str] = {}
    """The versions of the software that made the run, and the device that it used."""

    @classmethod
    def pending(cls, request: Request) -> Self:
        """Make the report of a run that has not started."""
        repeated = request.model_dump(include={"scenario", "cut", "method", "settings", "seed"})
        return cls(id=request.id, request=request, effort=request.audit_effort, **repeated)

    @property
    def method_info(self) -> MethodInfo:
        """The defence's title, colour and the like."""
        return self.request.method_info

    @property
    def task_info(self) -> Task:
        """How the network's answers are scored, and the words for that."""
        return task_measured_by(self.accuracy.metric)

    @property
    def measure(self) -> InputMeasure:
        """What reconstructions of the input are scored by."""
        return INPUT_MEASURES[self.labels.measure or INPUT_KINDS[self.labels.kind].measure]

    @property
    def how_to_read(self) -> str:
        """A sentence that explains the reconstructions. Pictures need none."""
        return self.measure.how_to_read or INPUT_KINDS[self.labels.kind].how_to_read

    @property
    def active(self) -> bool:
        """Whether the run is queued or running."""
        return self.status in ACTIVE

    @property
    def revision(self) -> str:
        """With the id, a key for caches. It changes when a run is attacked harder, or is deleted and made again."""
        return f"{self.created} {self.effort}"

    @property
    def attacked_harder(self) -> bool:
        """Whether the figures come from a later audit than the one that the request asked for."""
        return self.effort != self.request.audit_effort

    @property
    def command(self) -> str:
        """The command that gives this run's defence, audited at its present effort."""
        return self.request.model_copy(update={"audit_effort": self.effort}).command

    @property
    def measured(self) -> tuple[object, ...]:
        """A value that changes whenever another result has come in, by which a page knows to redraw."""
        return (
            self.active,
            self.effort,
            self.noise.stored_bytes,
            self.accuracy.defended,
            tuple((private.best, private.balanced) for private in (self.private, *(self.other_private or {}).values())),
            tuple(self.leaks),
            self.mutual_information.defended,
            tuple(attack.status for attack in self.attacks),
        )

    @property
    def leaks(self) -> list[Leak]:
        """The built-in attackers' measures that apply to this run. The private label's comes first."""
        private = self.private
        leaks = []
        if private.best is not None:
            leaks.append(Leak("Best attacker's accuracy", private.best, private.clean or 0, private.floor or 0))
        if main := self.reconstruction.main:
            name = f"Share of {main.measure.title.lower()}" if main.measure.is_share else main.measure.headline
            leaks.append(Leak(name, main.defended, main.clean or 0, main.floor or 0))
        return leaks

    @property
    def knob(self) -> float | None:
        """The value of the defence's knob, if it has one."""
        name = self.method_info.knob
        return self.settings.get(name) if name else None

    @property
    def chosen_trial(self) -> Trial | None:
        """The budget's trial of the defence that the report is about. None if there is no budget."""
        trials = self.budget.trials if self.budget else []
        return next((trial for trial in trials if trial.value == self.knob), None)

    @property
    def setting(self) -> str:
        """The knob, any budget and any reduced precision in a few characters, such as `λ = 1, budget 2`."""
        parts = []
        if self.knob is not None:
            parts.append(f"{self.method_info.symbol} = {self.knob:.6g}")
        if self.request.budget is not None:
            parts.append(f"budget {self.request.budget:g}")
        if self.request.precision != "float32":
            parts.append(self.request.precision)
        return ", ".join(parts)
