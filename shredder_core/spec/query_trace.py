"""One input's way through a run: to the cloud, and into an attacker's hands."""

from pydantic import BaseModel


class Shown(BaseModel):
    picture: str | None = None
    """A PNG as a data URI."""
    text: str | None = None
    """A star before a word says that the input really holds it."""


class Choice(BaseModel):
    name: str
    probability: float


class Passage(BaseModel):
    sent: Shown
    first_values: list[float]
    answer: Choice
    guess: Choice | None
    """The attacker's, at the private label."""
    recovered: Shown | None
    ssim: float | None = None


class Journey(BaseModel):
    input: Shown
    activation: Shown
    noise: Shown | None
    """None where the defence does more than disturb the activation."""
    clean: Passage
    defended: Passage
