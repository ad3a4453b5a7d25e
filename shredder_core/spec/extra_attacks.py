"""The results of the extra attacks on a finished run: repeated queries, and likelihood maximisation."""

from collections.abc import Iterable

from pydantic import BaseModel

from shredder_core.errors import ShredderError
from shredder_core.spec.report import Report

DEFAULT_SAMPLES = (0, 3, 6, 9)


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


def check_samples(report: Report, samples: Iterable[int]) -> list[int]:
    """Check and sort the samples that likelihood maximisation is to attack. An empty list gives the defaults."""
    if report.labels.kind != "picture":
        raise ShredderError("Likelihood maximisation fits an image prior, and this run's scenario has no pictures.")
    chosen = sorted(set(samples)) or list(DEFAULT_SAMPLES)
    count = len(report.labels.samples)
    if chosen[0] < 0 or chosen[-1] >= count:
        raise ShredderError(f"Samples are numbered from 0 to {count - 1}, as Explore shows them.")
    return chosen
