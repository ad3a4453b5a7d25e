"""One input's way through a run: to the cloud, and into an attacker's hands."""

from pydantic import BaseModel


class Display(BaseModel):
    picture: str | None = None
    """A PNG as a data URI."""
    text: str | None = None
    """A star before a word says that the input really holds it."""


class Prediction(BaseModel):
    name: str
    probability: float


class QueryOutcome(BaseModel):
    sent: Display
    first_values: list[float]
    answer: Prediction
    guess: Prediction | None
    """The attacker's, at the private label."""
    recovered: Display | None
    ssim: float | None = None


class QueryTrace(BaseModel):
    input: Display
    activation: Display
    noise: Display | None
    """None where the defence does more than disturb the activation."""
    clean: QueryOutcome
    defended: QueryOutcome
