"""What a run gives back. Rates are fractions; what does not apply, or is not measured yet, is None."""

from typing import Any, Literal, NamedTuple

from pydantic import BaseModel, Field

from shredder_core.spec.methods import MethodInfo
from shredder_core.spec.registry import Origin
from shredder_core.spec.request import Request

Status = Literal["queued", "running", "finished", "failed", "cancelled", "interrupted"]
ACTIVE: tuple[Status, ...] = ("queued", "running")
AttackTarget = Literal["private label", "input"]
Attacker = Literal["frozen", "retrained", "informed"]
ATTACKERS: tuple[Attacker, ...] = ("frozen", "retrained", "informed")


class ClassAccuracy(BaseModel):
    name: str
    clean: float
    defended: float


class Accuracy(BaseModel):
    clean: float | None = None
    defended: float | None = None
    ci95: float | None = None
    """The margin of error of `defended`: half the width of its 95% interval."""
    loss: float | None = None
    loss_ci95: float | None = None
    """The margin of `loss`, which is paired: both accuracies come from the same inputs."""
    agreement: float | None = None
    edge_only: float | None = None
    """Of a head that costs the edge as much as the defence does, and sends nothing."""
    worst_classes: list[ClassAccuracy] = []


class Bound(BaseModel):
    """On the information in one query, in bits."""

    bits: float
    """The upper end of the estimate's interval, or the guarantee if that is lower."""
    estimate: float
    ci95: float
    guarantee: float
    """Holds for any data."""


class Information(BaseModel):
    """The papers' estimate of I(input; sent), in nats. It is an index, not a quantity of information."""

    clean: float | None = None
    defended: float | None = None
    independent: float | None = None
    """The control: the same estimate on clean pairs that were shuffled apart."""
    loss: float | None = None
    upper_bound_bits: float | None = None
    bound: Bound | None = None
    clean_spread: float | None = None
    defended_spread: float | None = None
    independent_spread: float | None = None
    loss_spread: float | None = None
    rescaled_loss: float | None = None
    """The loss once what is sent is scaled to the clean activation's RMS."""
    withheld: str | None = None
    """Why there is no `loss`."""
    rows: int | None = None


class Private(BaseModel):
    """Attackers' accuracies on the private label."""

    floor: float | None = None
    clean: float | None = None
    frozen: float | None = None
    retrained: float | None = None
    informed: float | None = None
    best: float | None = None
    best_attacker: Attacker | None = None
    """Chosen on the attacker's own validation data, so another may score a little higher on the test."""
    validation: float | None = None
    """The best attacker's accuracy on its own validation data, for choices that the test split must not make."""
    best_network: str | None = None
    ci95: float | None = None
    ceiling: float | None = None
    """No attacker can do better on average from one query, given the bound."""
    member_identified: float | None = None
    clean_bits: float | None = None
    bits: float | None = None
    """What an attacker extracts about the private label beyond what the public one gives away."""


class Reconstruction(BaseModel):
    floor_ssim: float | None = None
    clean_ssim: float | None = None
    ssim: float | None = None
    floor_psnr: float | None = None
    clean_psnr: float | None = None
    psnr: float | None = None
    floor_l1: float | None = None
    clean_l1: float | None = None
    l1: float | None = None
    floor_ssim_p95: float | None = None
    clean_ssim_p95: float | None = None
    ssim_p95: float | None = None
    floor_words: float | None = None
    clean_words: float | None = None
    words: float | None = None
    """For text: the share of its words that the attacker recovers."""
    validation: float | None = None
    """The decoder's SSIM, or share of words, on its own validation data."""
    decoder: str | None = None
    rows: int | None = None


class Normalised(BaseModel):
    """The forms in which the papers' tables give their figures."""

    accuracy: float | None = None
    frozen_misclassification: float | None = None
    best_misclassification: float | None = None
    ssim_p95_drop: float | None = None


class Fairness(BaseModel):
    """The widest gaps between the private label's groups."""

    clean_parity_gap: float | None = None
    parity_gap: float | None = None
    clean_opportunity_gap: float | None = None
    opportunity_gap: float | None = None


class Geometry(BaseModel):
    clean_intra_class_distance: float | None = None
    intra_class_distance: float | None = None
    clean_intra_class_share: float | None = None
    intra_class_share: float | None = None
    """Of all variance. Unlike the distance, it does not fall when the activation merely shrinks."""
    clean_distance_correlation: float | None = None
    distance_correlation: float | None = None


class Cost(BaseModel):
    trainable_parameters: int | None = None
    edge_operations: int | None = None
    """Added for each input. Negative where the defence moves work to the cloud."""
    clean_edge_operations: int | None = None
    sent_values: int | None = None


class Histogram(BaseModel):
    """One tensor of noise, in the activation's own units, and the Laplace fitted to it."""

    name: str
    edges: list[float]
    density: list[float]
    location: float
    scale: float
    sse: float


class Noise(BaseModel):
    inverse_snr: float | None = None
    fresh_share: float | None = None
    members: int | None = None
    admitted: int | None = None
    stored_bytes: int | None = None
    histograms: list[Histogram] = []


class Epoch(BaseModel):
    """Sampled noise on the hold-out split, part-way through learning."""

    epoch: float
    inverse_snr: float | None
    accuracy: float
    private_accuracy: float | None = None


class Trial(BaseModel):
    value: float
    loss: float
    margin: float
    changed: float | None = None
    """The share of answers that differ from the clean network's."""
    fits: bool


class Budget(BaseModel):
    """How a budget chose the knob, on the hold-out split."""

    points: float
    met: bool
    conclusive: bool
    """False where the hold-out split is too small to tell."""
    trials: list[Trial]
    shortfall: str | None = None


class AttackResult(BaseModel):
    """What a plug-in attack got. The figures are None until its job has finished."""

    name: str
    title: str
    summary: str = ""
    target: AttackTarget
    origin: Origin | None = None
    job: str = ""
    """The id of the attack's own job."""
    status: Status = "queued"
    error: str | None = None
    measure: Literal["accuracy", "ssim", "words"] | None = None
    defended: float | None = None
    """The attack's score on the test split, against what the run sends."""
    clean: float | None = None
    """Its score when it is trained and tested on the undefended activation."""
    floor: float | None = None
    """The score that the public answer alone allows."""
    ci95: float | None = None
    """The margin of `defended`, where that is an accuracy."""

    @property
    def active(self) -> bool:
        return self.status in ACTIVE


class Leak(NamedTuple):
    """One measure of what an attacker gets: with the defence, without it, and from the answer alone."""

    name: str
    defended: float
    clean: float
    floor: float


class Labels(BaseModel):
    """The scenario's words, kept so that a report can be read after its scenario is gone."""

    kind: str = "picture"
    public: str = "public label"
    private: str | None = None
    samples: list[list[str]] = []


class Seconds(BaseModel):
    prepare: float | None = None
    learn: float | None = None
    audit: float | None = None


class Report(BaseModel):
    id: str
    status: Status = "queued"
    scenario: str
    cut: str
    method: str
    settings: dict[str, Any]
    """As used: with the knob that a budget chose, and automatic values worked out."""
    seed: int
    verdict: str | None = None
    warnings: list[str] = []
    error: str | None = None
    accuracy: Accuracy = Field(default_factory=Accuracy)
    mutual_information: Information = Field(default_factory=Information)
    private: Private = Field(default_factory=Private)
    reconstruction: Reconstruction = Field(default_factory=Reconstruction)
    attacks: list[AttackResult] = []
    """Plug-in attacks. Each is a job of its own that follows the run."""
    normalised: Normalised = Field(default_factory=Normalised)
    noise: Noise = Field(default_factory=Noise)
    fairness: Fairness = Field(default_factory=Fairness)
    geometry: Geometry = Field(default_factory=Geometry)
    cost: Cost = Field(default_factory=Cost)
    budget: Budget | None = None
    history: list[Epoch] = []
    seconds: Seconds = Field(default_factory=Seconds)
    labels: Labels = Field(default_factory=Labels)
    request: Request
    created: str | None = None
    stage: str | None = None
    progress: float = 0
    queue_position: int | None = None
    versions: dict[str, str] = {}

    @classmethod
    def pending(cls, request: Request) -> "Report":
        asked = request.model_dump(include={"scenario", "cut", "method", "settings", "seed"})
        return cls(id=request.id, request=request, **asked)

    @property
    def method_info(self) -> MethodInfo:
        """The defence's title, colour and the like."""
        return self.request.method_info

    @property
    def active(self) -> bool:
        return self.status in ACTIVE

    @property
    def measured(self) -> tuple[object, ...]:
        """Changes whenever a new result has come in."""
        information = self.mutual_information.defended
        attacks = tuple(attack.status for attack in self.attacks)
        return self.active, self.noise.stored_bytes, self.accuracy.defended, self.private.best, information, attacks

    @property
    def leaks(self) -> list[Leak]:
        """Those that apply, the most telling first."""
        private, reconstruction = self.private, self.reconstruction
        measures = (
            ("Best attacker's accuracy", private.best, private.clean, private.floor),
            ("Reconstruction SSIM", reconstruction.ssim, reconstruction.clean_ssim, reconstruction.floor_ssim),
            ("Share of words recovered", reconstruction.words, reconstruction.clean_words, reconstruction.floor_words),
        )
        return [Leak(name, now, clean or 0, floor or 0) for name, now, clean, floor in measures if now is not None]

    @property
    def knob(self) -> float | None:
        """The value of the defence's knob, if it has one."""
        name = self.method_info.knob
        return self.settings.get(name) if name else None

    @property
    def setting(self) -> str:
        """The knob in a few characters: `λ = 1`."""
        parts = [] if self.knob is None else [f"{self.method_info.symbol} = {self.knob:.6g}"]
        if self.request.budget is not None:
            parts.append(f"budget {self.request.budget:g}")
        return ", ".join(parts + [self.request.precision] * (self.request.precision != "float32"))
