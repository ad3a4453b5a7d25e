"""The link and the limits under which a cut is chosen, read from a user's values."""

import math
from dataclasses import dataclass

from shredder_core.errors import ShredderError, quoted

# Times are divided by speeds, so a number must be clear of zero to count as positive.
_SMALLEST_POSITIVE = 1e-9


@dataclass(frozen=True)
class Link:
    """The connection from the device to the cloud."""

    title: str
    mbps: float
    """The upload speed, in megabits a second."""
    round_trip_ms: float

    def upload_ms(self, byte_count: int) -> float:
        """Return the time to send so many bytes and get an answer back."""
        return self.round_trip_ms + 8 * byte_count / (1000 * self.mbps)


# Assumptions, not measurements: typical upload speeds and round trips.
LINKS = {"wifi": Link("Wi-Fi", 20, 10), "lte": Link("LTE", 6, 50), "3g": Link("3G", 1, 150)}


@dataclass(frozen=True)
class Limits:
    """What a cut must keep within to be recommended. None means no limit."""

    latency_ms: float | None = None
    points_lost: float | None = None
    leak: float | None = None
    """A limit from 0 to 1 on the private label's attacker, or on the reconstruction if there is no private label."""


def check_positive(
    value: float | str | None, what: str, maximum: float = 1e9, *, allow_zero: bool = False
) -> float | None:
    """Read a user's number, which must be above 0 unless `allow_zero` is set. `what` starts the error's message."""
    if value is None:
        return None
    try:
        number = float(value)
    except (TypeError, ValueError):
        number = math.nan
    if _SMALLEST_POSITIVE <= number <= maximum or (allow_zero and number == 0):
        return number
    start = "from 0" if allow_zero else "above 0 and up"
    raise ShredderError(f"{what} must be a number {start} to {maximum:,.0f}, not {quoted(value)}.")


def make_link(link: str | float = "wifi", round_trip_ms: float | str | None = None) -> Link:
    """Make a link from its name, or from megabits a second. A bare speed has Wi-Fi's round trip by default."""
    base = LINKS.get(str(link).lower().replace("-", ""))
    if base is None:
        mbps = check_positive(link, f"The link must be {', '.join(LINKS)} or a speed. Megabits a second")
        if mbps is None:
            raise ShredderError(f"The link must be {', '.join(LINKS)} or a speed in megabits a second.")
        base = Link(f"{mbps:g} Mbit/s", mbps, LINKS["wifi"].round_trip_ms)
    round_trip = check_positive(round_trip_ms, "The round trip", allow_zero=True)
    return base if round_trip is None else Link(base.title, base.mbps, round_trip)


def make_limits(latency_ms: float | str | None, points_lost: float | str | None, leak: float | str | None) -> Limits:
    """Check a user's limits, any of which may be None."""
    return Limits(
        check_positive(latency_ms, "The limit on latency"),
        check_positive(points_lost, "The limit on points lost", 100, allow_zero=True),
        check_positive(leak, "The limit on the leak", 1, allow_zero=True),
    )
