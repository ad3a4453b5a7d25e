"""The form in which a network takes one input."""

from typing import Literal

from pydantic import BaseModel, ConfigDict

from shredder_core.spec.architectures import Kind
from shredder_core.spec.scenario import Preprocessing, Scenario


class InputFormat(BaseModel):
    model_config = ConfigDict(frozen=True)

    kind: Kind
    shape: tuple[int, ...]
    dtype: Literal["float32", "int32", "int64"] = "float32"
    from_bytes: bool = False
    """Were the inputs bytes, which the network reads as values from 0 to 1?"""
    range: tuple[float, float] = (0, 1)
    preprocessing: Preprocessing = Preprocessing()
    handwritten_digit: bool = False
    """Should a photograph first be brought to MNIST's look?"""
    words: int = 0
    """The size of a text network's vocabulary."""

    @classmethod
    def of(cls, scenario: Scenario, stored_as: str, words: int) -> "InputFormat":
        return cls(
            kind=scenario.kind,
            shape=scenario.input_shape,
            dtype="int32" if stored_as == "int32" else "int64" if stored_as.startswith("int") else "float32",
            from_bytes=stored_as == "uint8",
            range=scenario.input_range,
            preprocessing=scenario.preprocessing,
            handwritten_digit=scenario.shows_digits,
            words=words,
        )
