"""The sections of a report on how the defence was learned: its noise, its epochs and its budget's trials."""

from pydantic import BaseModel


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
