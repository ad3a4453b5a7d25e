"""The value of λ at each step of the bottleneck's training."""

from shredder_core.defences.bottleneck import METHOD
from shredder_core.defences.shared.steering import Steering
from shredder_core.ml.defence import Defence, Problem
from shredder_core.spec.schedule import Schedule

# λ rises from zero over this share of the steps, or it would close the channel before the code is of any use.
_RAMP_SHARE = 0.3
# Until this share of the steps, the code loses accuracy mainly because it is untrained, which says little about λ.
_STEERING_WAIT = 0.5
_STEERING_GAIN = 0.3
_MIN_STEERED_LAMBDA = 0.003


class Price:
    """Ramps λ up to its setting. If the run has a budget, it then steers λ so that the defence spends that."""

    def __init__(self, problem: Problem, schedule: Schedule, defence: Defence, lambda_: float) -> None:
        self.lambda_ = lambda_
        self._schedule = schedule
        self._defence = defence
        self._steps_done = 0
        self._steering = None
        if problem.budget:
            assert METHOD.knob is not None
            self._steering = Steering(
                problem.budget,
                schedule,
                start=lambda_,
                low=_MIN_STEERED_LAMBDA,
                high=METHOD.knob.limit,
                gain=_STEERING_GAIN,
                wait=_STEERING_WAIT,
            )

    def for_next_step(self) -> float:
        """Return λ for a step that is about to be taken. Call it once in each step."""
        if self._steering and self._steering.is_due(self._steps_done):
            self._steering.update(self._defence)
            self.lambda_ = self._steering.value
        self._steps_done += 1
        return self.lambda_ * min(1, self._steps_done / (_RAMP_SHARE * self._schedule.steps))
