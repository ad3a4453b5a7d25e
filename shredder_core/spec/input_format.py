"""The form in which a network takes one input."""

from typing import Literal

from pydantic import BaseModel, ConfigDict

from shredder_core.spec.input_kind import Kind
from shredder_core.spec.scenario import Preprocessing, Scenario

InputDtype = Literal["float32", "int32", "int64"]


class InputFormat(BaseModel):
    """All that is needed to turn a user's picture, text or numbers into a network's input."""

    model_config = ConfigDict(frozen=True)

    kind: Kind
    shape: tuple[int, ...]
    dtype: InputDtype = "float32"
    from_bytes: bool = False
    """True if the inputs were stored as bytes, which the network reads as values from 0 to 1."""
    range: tuple[float, float] = (0, 1)
    """The values that stand for black and white."""
    preprocessing: Preprocessing = Preprocessing()
    handwritten_digit: bool = False
    """True if a photograph should first be made to look like an MNIST digit."""
    article_of_clothing: bool = False
    """True if a photograph should first be made to look like an article of Fashion-MNIST."""
    words: int = 0
    """The size of a text network's vocabulary."""

    @classmethod
    def of(cls, scenario: Scenario, stored_as: str, words: int) -> "InputFormat":
        """Describe a scenario's inputs, given the name of their stored dtype and the size of any vocabulary."""
        return cls(
            kind=scenario.kind,
            shape=scenario.input_shape,
            dtype=_input_dtype(stored_as),
            from_bytes=stored_as == "uint8",
            range=scenario.input_range,
            preprocessing=scenario.preprocessing,
            handwritten_digit=scenario.has_mnist_digits,
            article_of_clothing=has_articles(scenario),
            words=words,
        )


def has_articles(scenario: Scenario) -> bool:
    """Say whether a scenario's inputs are Fashion-MNIST's articles of clothing."""
    return (scenario.embedded_data or "").startswith("fashion")


def _input_dtype(stored_as: str) -> InputDtype:
    """Return the dtype that the network is given. Signed integers are tokens, and anything else becomes floats."""
    if stored_as == "int32":
        return "int32"
    return "int64" if stored_as.startswith("int") else "float32"
