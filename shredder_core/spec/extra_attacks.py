"""What the further attacks on a finished run give back."""

from collections.abc import Iterable

from pydantic import BaseModel

from shredder_core.errors import ShredderError
from shredder_core.spec.report import Report

DEFAULT_SAMPLES = (0, 3, 6, 9)


class Repeat(BaseModel):
    queries: int
    private: float | None
    """The best attacker's accuracy."""
    ssim: float | None
    words: float | None


class Repeats(BaseModel):
    run: str
    points: list[Repeat]


class Recovered(BaseModel):
    """One sample's pictures, as PNG data URIs, and how like the input each is."""

    sample: int
    input: str
    from_clean: str
    from_sent: str
    clean_ssim: float
    ssim: float
    clean_psnr: float
    psnr: float


class Likelihood(BaseModel):
    run: str
    samples: list[Recovered]


def check_samples(report: Report, samples: Iterable[int]) -> list[int]:
    if report.labels.kind != "picture":
        raise ShredderError("Likelihood maximisation fits an image prior, and this run's scenario has no pictures.")
    chosen, count = sorted(set(samples)) or list(DEFAULT_SAMPLES), len(report.labels.samples)
    if chosen[0] < 0 or chosen[-1] >= count:
        raise ShredderError(f"Samples are numbered from 0 to {count - 1}, as Explore shows them.")
    return chosen
