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
from shredder_core.spec.input_kind import INPUT_KINDS
from shredder_core.spec.leaks import Private, Reconstruction, SkippedAttack
from shredder_core.spec.measures import INPUT_MEASURES, InputMeasure, MeasureName
from shredder_core.spec.methods import MethodInfo
from shredder_core.spec.registry import Origin
from shredder_core.spec.request import Request
from shredder_core.spec.task import Task, task_measured_by

Status = Literal["queued", "running", "finished", "failed", "cancelled", "interrupted"]
ACTIVE: tuple[Status, ...] = ("queued", "running")
AttackTarget = Literal["private label", "input"]


class ClassAccuracy(BaseModel):
    """The accuracy on one class of the public label."""

    name: str
    """The class's name."""
    clean: float
    """Its accuracy with no defence."""
    defended: float
    """Its accuracy with the defence."""


class Accuracy(BaseModel):
    """How often the cloud gets the public label right."""

    metric: str | None = None
    """What the figures measure: "accuracy", "f1", "r2", or "agreement" or "next-token agreement" without labels."""
    clean: float | None = None
    """The accuracy with no defence."""
    defended: float | None = None
    """The accuracy with the defence, averaged over up to five draws of its noise."""
    ci95: float | None = None
    """The margin of error of `defended`."""
    loss: float | None = None
    """`clean` minus `defended`. Pages multiply it by 100 and call it the points lost."""
    loss_ci95: float | None = None
    """The margin of error of `loss`. It is paired, since both accuracies come from the same inputs."""
    agreement: float | None = None
    """How often the defended answer is the same as the clean one."""
    device_only: float | None = None
    """The accuracy of the best network found that costs the device no more than this run does, and sends nothing."""
    device_only_ci95: float | None = None
    """The margin of error of `defended` minus `device_only`. It is paired."""
    device_only_operations: int | None = None
    """That network's operations for each input."""
    device_only_network: str | None = None
    """What that network is, in a few words."""
    device_only_classes: int | None = None
    """How many classes it tells apart, if the training split has fewer than the scenario's network knows."""
    edge_only: float | None = None
    """The accuracy of a head on the device that costs as much as the defence does, and sends nothing."""
    worst_classes: list[ClassAccuracy] = []
    """The classes that lose the most accuracy, the worst first."""


class Bound(BaseModel):
    """An upper bound on the information about the input in one query, in bits."""

    bits: float
    """The bound to quote: the upper end of the estimate's interval, or the guarantee if that is lower."""
    estimate: float
    """The bound's average over this data."""
    ci95: float
    """The margin of error of `estimate`."""
    guarantee: float
    """A bound that holds for any data."""


class Information(BaseModel):
    """The Shredder papers' estimate of the mutual information (MI) between the input and what is sent, in nats.

    It changes with the number of rows and with mere rescaling, so it is an index and not an amount of information.
    """

    clean: float | None = None
    """The estimate with no defence."""
    defended: float | None = None
    """The estimate with the defence."""
    independent: float | None = None
    """The control: the estimate for clean activations that are paired with the wrong inputs."""
    loss: float | None = None
    """1 minus `defended` over `clean`. This is the papers' headline figure, and it can exceed 1."""
    upper_bound_bits: float | None = None
    """The same as `bound.bits`."""
    bound: Bound | None = None
    """A true upper bound, for a defence that has one."""
    clean_spread: float | None = None
    """How much `clean` varies when the rows are reshuffled."""
    defended_spread: float | None = None
    """How much `defended` varies when the rows are reshuffled."""
    independent_spread: float | None = None
    """How much `independent` varies when the rows are reshuffled."""
    loss_spread: float | None = None
    """How much `loss` varies when the rows are reshuffled."""
    rescaled_loss: float | None = None
    """The loss once what is sent is scaled to the clean activation's RMS."""
    withheld: str | None = None
    """Why there is no `loss`, if the estimate cannot be trusted here."""
    rows: int | None = None
    """How many test inputs the estimate used."""


class Normalised(BaseModel):
    """Figures relative to the undefended network's, which is how the papers' tables give them."""

    accuracy: float | None = None
    """The defended accuracy over the clean one."""
    frozen_misclassification: float | None = None
    """1 minus the frozen attacker's accuracy over the undefended attacker's."""
    best_misclassification: float | None = None
    """1 minus the best attacker's accuracy over the undefended attacker's."""
    ssim_p95_drop: float | None = None
    """1 minus the 95th percentile of SSIM over its undefended value."""


class Fairness(BaseModel):
    """How differently the cloud's answers treat the private label's groups."""

    clean_parity_gap: float | None = None
    """`parity_gap` with no defence."""
    parity_gap: float | None = None
    """Demographic parity: the widest gap between two groups in how often an answer is given."""
    clean_opportunity_gap: float | None = None
    """`opportunity_gap` with no defence."""
    opportunity_gap: float | None = None
    """Equal opportunity: the same gap, among the inputs for which that answer is true."""


class Geometry(BaseModel):
    """How what is sent is laid out in space. These are the measures that Scrunch and NoPeek set out to lower."""

    clean_intra_class_distance: float | None = None
    """`intra_class_distance` with no defence."""
    intra_class_distance: float | None = None
    """The mean distance from what is sent to the centre of its public class."""
    clean_intra_class_share: float | None = None
    """`intra_class_share` with no defence."""
    intra_class_share: float | None = None
    """The share of all variance that lies within public classes. Merely shrinking the activation does not lower it."""
    clean_distance_correlation: float | None = None
    """`distance_correlation` with no defence."""
    distance_correlation: float | None = None
    """Székely's distance correlation between the input and what is sent, from 0 to 1."""


class Cost(BaseModel):
    """What the defence costs to train and to use."""

    trainable_parameters: int | None = None
    """How many numbers the defence trained."""
    edge_operations: int | None = None
    """The operations that it adds to the edge for each input. Negative if it moves work to the cloud."""
    clean_edge_operations: int | None = None
    """The edge's operations for each input with no defence."""
    sent_values: int | None = None
    """How many numbers one query sends."""
    mask_bytes: int | None = None
    """The size of the mask that is sent with them, if one is. It gives away the length of the text."""

    @property
    def device_operations(self) -> int:
        """All of the device's operations for each input: the edge's and the defence's."""
        return max(0, int((self.clean_edge_operations or 0) + (self.edge_operations or 0)))


class Histogram(BaseModel):
    """One tensor of noise, in the activation's own units, and the Laplace distribution fitted to it."""

    name: str
    """Which noise this is, as the chart's legend calls it."""
    edges: list[float]
    """The bins' edges. There is one more of them than there are bins."""
    density: list[float]
    """Each bin's height, scaled so that the histogram's area is 1."""
    location: float
    """The fitted distribution's centre."""
    scale: float
    """The fitted distribution's scale."""
    sse: float
    """The sum of squared errors of the fit. Lower means more like a Laplace distribution."""


class Noise(BaseModel):
    """How strong the defence's noise is, and what is stored for it."""

    inverse_snr: float | None = None
    """The variance of (sent − clean) over the clean activation's mean square. None if something else is sent."""
    fresh_share: float | None = None
    """The share of that variance that is new on each query. An attacker can learn to subtract the rest."""
    members: int | None = None
    """How many noise tensors were trained, for a defence that learns a collection of them."""
    admitted: int | None = None
    """How many of those passed the checks for joining the collection."""
    calibration: float | None = None
    """The factor by which the noise was scaled after training, so that it spends the budget exactly."""
    stored_bytes: int | None = None
    """The size of everything that is stored for the defence."""
    histograms: list[Histogram] = []
    """One histogram for each kind of noise that the defence applies."""


class Epoch(BaseModel):
    """A measurement on the hold-out split, part-way through learning."""

    epoch: float
    """How many epochs had passed. It may be a fraction."""
    inverse_snr: float | None
    """The noise's strength, as in `Noise`."""
    accuracy: float
    """The accuracy on the public label."""
    private_accuracy: float | None = None
    """The frozen attacker's accuracy on the private label."""


class Trial(BaseModel):
    """One value of the knob that a budget tried, measured on held-out rows."""

    value: float
    """The knob's value."""
    loss: float
    """The accuracy lost, as a fraction. It is 1 if learning diverged."""
    margin: float
    """The margin of error of `loss`."""
    changed: float | None = None
    """The share of answers that differ from the clean network's."""
    fits: bool
    """Whether this value kept the budget."""
    charged: float | None = None
    """What was counted against the budget."""

    @property
    def charge(self) -> float:
        """`charged`, or the loss and its margin in a report that lacks it."""
        return self.loss + self.margin if self.charged is None else self.charged


class Budget(BaseModel):
    """How a budget chose the knob, on held-out rows."""

    points: float
    """The percentage points of accuracy that the run was allowed to lose."""
    met: bool
    """Whether the chosen value kept the budget. If not, it is the one that was charged least."""
    conclusive: bool
    """False if the rows are too few to tell whether the budget holds."""
    trials: list[Trial]
    """The values that were tried, in order."""
    shortfall: str | None = None
    """Why the defence's own checks do not count it as meeting the budget."""
    holdout_accuracy: float | None = None
    """The undefended network's accuracy on the hold-out split."""
    rows: int | None = None
    """How many held-out rows the budget was judged on."""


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
