"""What happens to one query: what the edge sends, what the cloud answers, and what an attacker gets."""

from pydantic import BaseModel


class Display(BaseModel):
    """An input or a tensor in a form that a page can show: a picture or a text."""

    picture: str | None = None
    """A PNG as a data URI."""
    text: str | None = None
    """In a recovered text, a star before a word says that the input really holds it."""


class Prediction(BaseModel):
    """The likeliest class's name, and its probability."""

    name: str
    probability: float


class QueryOutcome(BaseModel):
    """All that follows from sending one query, with the defence or without it."""

    sent: Display
    first_values: list[float]
    """The first few numbers that are sent."""
    answer: Prediction
    """The cloud's answer."""
    guess: Prediction | None
    """The attacker's guess at the private label, if the scenario has one."""
    recovered: Display | None
    """The attacker's reconstruction of a picture or a text."""
    ssim: float | None = None
    """How like the input a reconstructed picture is."""


class QueryTrace(BaseModel):
    """One input at each stage, and its outcome with the defence and without it."""

    input: Display
    activation: Display
    noise: Display | None
    """None if the defence sends something other than the activation with noise on it."""
    clean: QueryOutcome
    defended: QueryOutcome
