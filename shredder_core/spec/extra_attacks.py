"""The results of the extra attacks on a finished run: repeated queries, and likelihood maximisation."""

from collections.abc import Iterable

from pydantic import BaseModel

from shredder_core.errors import ShredderError
from shredder_core.spec.effort import Effort
from shredder_core.spec.report import Report

DEFAULT_SAMPLES = (0, 3, 6, 9)
MIN_LIKELIHOOD_STEPS = 400
_LIKELIHOOD_STEPS: dict[Effort, int] = {"quick": MIN_LIKELIHOOD_STEPS, "standard": 2000, "thorough": 20_000}
# An edge that costs more than this for one input gets fewer steps in proportion.
_MAX_EDGE_OPERATIONS = 3e8


class Repeat(BaseModel):
    """What an attacker gets from the average of several queries of one input."""

    queries: int
    """How many queries were averaged."""
    private: float | None
    """The best attacker's accuracy on the private label."""
    ssim: float | None
    """The reconstruction's SSIM, for pictures."""
    words: float | None
    """The share of words recovered, for texts."""
    tokens: float | None = None
    """The share of tokens read back, for a transformer's texts."""
    r2: float | None = None
    """The reconstruction's R², for signals and values."""


class Repeats(BaseModel):
    """The result of the attack by repeated queries."""

    run: str
    """The id of the run that was attacked."""
    points: list[Repeat]
    """One result for each number of queries, the fewest first."""


class Recovered(BaseModel):
    """What likelihood maximisation recovered of one sample. The pictures are PNGs as data URIs."""

    sample: int
    """The sample's position among the run's samples."""
    input: str
    """The true picture."""
    from_clean: str
    """The reconstruction from the undefended activation."""
    from_sent: str
    """The reconstruction from what the defence sends."""
    clean_ssim: float
    """The SSIM of `from_clean`."""
    ssim: float
    """The SSIM of `from_sent`."""
    clean_psnr: float
    """The PSNR of `from_clean`, in decibels."""
    psnr: float
    """The PSNR of `from_sent`, in decibels."""


class Likelihood(BaseModel):
    """The result of the attack by likelihood maximisation."""

    run: str
    """The id of the run that was attacked."""
    samples: list[Recovered]
    """One result for each sample that was attacked."""
    steps: int = MIN_LIKELIHOOD_STEPS
    """The steps that each fitting was allowed. The default is that of the results which release 1 stored."""


def likelihood_steps(report: Report, effort: Effort | None) -> int:
    """Return the steps of each fitting. With no effort, as for a run that release 1 stored, they are the fewest."""
    # Both fittings get the same steps, so the costlier of the two edges decides.
    edge_operations = (report.cost.clean_edge_operations or 0) + max(0, report.cost.edge_operations or 0)
    affordable_share = _MAX_EDGE_OPERATIONS / max(_MAX_EDGE_OPERATIONS, edge_operations)
    return max(MIN_LIKELIHOOD_STEPS, int(round(_LIKELIHOOD_STEPS[effort or "quick"] * affordable_share, -2)))


def check_samples(report: Report, samples: Iterable[int]) -> list[int]:
    """Check and sort the samples that likelihood maximisation is to attack. An empty list gives the defaults."""
    if report.labels.kind != "picture":
        raise ShredderError("Likelihood maximisation fits an image prior, and this run's scenario has no pictures.")
    chosen = sorted(set(samples)) or list(DEFAULT_SAMPLES)
    count = len(report.labels.samples)
    if chosen[0] < 0 or chosen[-1] >= count:
        raise ShredderError(f"Samples are numbered from 0 to {count - 1}, as Explore shows them.")
    return chosen
