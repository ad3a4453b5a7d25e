"""What one query costs at one cut, and what it leaks."""

from pydantic import BaseModel

from shredder_core.analysis.rounding import rounded_up
from shredder_core.spec.effort import Effort
from shredder_core.spec.leaks import LeakStatus


class CutCost(BaseModel):
    """What one query costs at one cut and, if the cut was scanned, what it leaks."""

    name: str
    """The cut's name."""
    shape: tuple[int, ...]
    """The shape of one input's activation."""
    bytes: int
    """The size of the upload."""
    edge_operations: int
    """The network's operations before the cut."""
    cloud_operations: int
    """The network's operations after the cut."""
    edge_ms: float
    """The time on the device, with the scanned defence's own work."""
    upload_ms: float
    """The time on the link, with its round trip."""
    cloud_ms: float
    """The time in the cloud."""
    total_ms: float
    """The sum of those three times."""
    cloud_only_ms: float
    """The time to upload the input and run the whole network in the cloud. It is the same for every cut."""
    edge_only_ms: float
    """The time to run the whole network on the device. It is the same for every cut."""
    recommended: bool = False
    """True for the fastest cut that is known to keep the limits, unless a faster one's scan has not finished."""
    advice: str | None = None
    """On the recommended cut, why it is recommended. If there is none, every cut says why not."""
    broken_limit: str | None = None
    """Why the cut is not known to keep the limits: `too slow`, `too inaccurate`, `too leaky`, `inconclusive`,
    `audited too lightly` or `not scanned`. None if it keeps them."""
    run: str | None = None
    """The id of the scan's run at this cut, from which the figures below come."""
    points_lost: float | None = None
    """The percentage points of accuracy that the defence loses on the test split."""
    points_margin: float | None = None
    """The margin of error of `points_lost`."""
    device_only: float | None = None
    """The accuracy of the best network found that costs the device no more than that run, and sends nothing."""
    cloud_gain: float | None = None
    """The percentage points by which the run is more accurate than that."""
    cloud_gain_margin: float | None = None
    """The margin of error of `cloud_gain`."""
    send_nothing: bool | None = None
    """Whether the device alone is as accurate."""
    device_only_advice: str | None = None
    """What the run's verdict says of the device alone."""
    mi_loss: float | None = None
    """The fall in the papers' estimate of mutual information, as a fraction."""
    leak_measure: str | None = None
    """The name of the measure that the three leaks below use."""
    leak: float | None = None
    """What the strongest attacker, built in or a plug-in, gets with the defence."""
    leak_margin: float | None = None
    """The margin of error of `leak`."""
    clean_leak: float | None = None
    """What the attacker gets with no defence."""
    floor_leak: float | None = None
    """What the answer alone gives away."""
    judged_points: float | None = None
    """What the limit on points lost is held against: the loss on held-out rows, with its margin."""
    judged_leak: float | None = None
    """What the limit on the leak is held against: the attacker's score on its own validation data, or that of a
    plug-in attack that beats it, plus the margin."""
    leak_status: LeakStatus | None = None
    """The status of what `leak` measures. An `inconclusive` cut never keeps a limit on the leak."""
    statuses: dict[str, LeakStatus | None] = {}
    """The status of each private label and of reconstruction, by what a sentence calls it: "the digit"."""
    effort: Effort | None = None
    """The effort of the scan's audit."""
    audited_lightly: bool | None = None
    """Whether that audit was a quick one of a network that is not small, where it misses much. Such a cut can be shown
    to break a limit on the leak, but not to keep it."""


def format_ms(value: float) -> str:
    """Write a time in milliseconds to at least three significant figures."""
    return f"{value:,.0f} ms" if value >= 100 else f"{value:.3g} ms"


def format_judged_leak(value: float) -> str:
    """Write a leak that is held against a limit. It is rounded up, so that one over its limit never reads as equal."""
    return rounded_up(value, 3)


def format_judged_points(value: float) -> str:
    """Write the points lost that are held against a limit, rounded up as `format_judged_leak` does."""
    return rounded_up(value, 2)
