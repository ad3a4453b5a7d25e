"""A run's progress bar and its time left, worked out from how its speed compares with the estimates."""

import math
import time
from collections.abc import Callable, Hashable

from shredder_core.spec.report import Report

# The speed is that of about the last minute's work. Until there is some, the estimates count as this much evidence.
_MEMORY_SECONDS = 60
_PRIOR_SECONDS = 5


class Progress:
    """Fills in a report's `stage`, `progress` and `seconds_left`, and passes the report on.

    `parts` holds the estimated seconds of each part of the work, in the order in which they are done.
    """

    def __init__(
        self,
        report: Report,
        parts: dict[Hashable, float],
        on_progress: Callable[[Report], None],
        clock: Callable[[], float] = time.perf_counter,
    ) -> None:
        self._report = report
        self._parts = parts
        self._on_progress = on_progress
        self._clock = clock
        self._last_time = clock()
        self._last_left = self._total = sum(parts.values())
        self._recent_spent = self._recent_expected = float(_PRIOR_SECONDS)
        self._is_skipping = False

    def update(self, part: Hashable, stage: str, done: float = 0) -> None:
        """Say that all the parts before `part` are over, and this share of it."""
        parts = list(self._parts)
        left = (1 - done) * self._parts[part] + sum(self._parts[later] for later in parts[parts.index(part) + 1 :])
        now = self._clock()
        spent = now - self._last_time
        expected = max(0, self._last_left - left)
        self._last_time = now
        self._last_left = left
        # Work that was left out, or that stopped early, says nothing about the speed of the rest.
        if not self._is_skipping:
            memory = math.exp(-spent / _MEMORY_SECONDS)
            self._recent_spent = memory * self._recent_spent + spent
            self._recent_expected = memory * self._recent_expected + expected
        self._is_skipping = False

        report = self._report
        report.stage = stage
        report.progress = max(report.progress, 1 - left / self._total)
        report.seconds_left = left * self._recent_spent / max(self._recent_expected, 1e-3)
        self._on_progress(report)

    def ignore_next_speed(self) -> None:
        """Say that some of the work between the last update and the next may not be done, or not have been."""
        self._is_skipping = True
