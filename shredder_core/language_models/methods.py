"""The ways to train a language model, and their settings. `trainers.py` has the PyTorch code of each."""

from dataclasses import dataclass
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field
from pydantic.fields import FieldInfo

from shredder_core.errors import unknown_name

_LAMBDA_HELP = "The weight of the privacy term, beside the cross-entropy of the next word."


class PlainSettings(BaseModel):
    """The settings that every method has."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, serialize_by_alias=True)

    epochs: float = Field(
        14.0,
        gt=0,
        le=100,
        title="Epochs",
        description="The most passes over the text. Training stops earlier if validation perplexity stops falling.",
    )


class RegulariserSettings(PlainSettings):
    """The settings of a method that adds a term about authors to the loss."""

    lambda_: float = Field(1.0, alias="lambda", ge=0, le=1000, title="λ", description=_LAMBDA_HELP)
    states: Literal["last", "all"] = Field(
        "last",
        title="States",
        description="Which hidden states the term acts on: each passage's last, as published, or one for every word.",
    )
    authors: Literal["true", "shuffled"] = Field(
        "true",
        title="Authors",
        description="Shuffled authors are a control. What the term gains with them has nothing to do with authors.",
    )


class TripletSettings(RegulariserSettings):
    lambda_: float = Field(3.0, alias="lambda", ge=0, le=1000, title="λ", description=_LAMBDA_HELP)


class PrivateSettings(PlainSettings):
    """The settings of DP-SGD."""

    epochs: float = Field(
        8.0, gt=0, le=100, title="Epochs", description="The passes over the text, among which ε is shared."
    )
    epsilon: float = Field(
        8.0,
        ge=0.5,
        le=100,
        title="ε",
        description="The privacy budget of one passage, at δ = 0.00001. A smaller ε means more noise.",
    )


@dataclass(frozen=True)
class TrainingMethod:
    """What pages and commands need to know of a method, without importing torch."""

    name: str
    title: str
    summary: str
    settings: type[PlainSettings]
    colour: str
    marker: str
    relative_cost: float
    """Roughly how long an epoch takes, as a multiple of a plain one. It serves estimates of time."""

    @property
    def fields(self) -> dict[str, FieldInfo]:
        """The settings, under the names that users give them."""
        return {info.alias or name: info for name, info in self.settings.model_fields.items()}


PLAIN = TrainingMethod(
    "none",
    "Plain training",
    "Learns to predict the next word, and nothing else.",
    PlainSettings,
    "#D55E00",
    "circle",
    1,
)
ADVERSARIAL = TrainingMethod(
    "adversarial",
    "Adversarial",
    "Also learns to confuse a discriminator that guesses the author from the hidden state.",
    RegulariserSettings,
    "#0072B2",
    "square",
    1.1,
)
TRIPLET = TrainingMethod(
    "triplet",
    "Triplet",
    "Also pulls together the hidden states of different authors, and pushes apart those of the same author.",
    TripletSettings,
    "#009E73",
    "triangle-up",
    1.1,
)
DP_SGD = TrainingMethod(
    "dp-sgd",
    "DP-SGD",
    "Clips each passage's gradient and adds noise, which gives differential privacy.",
    PrivateSettings,
    "#CC79A7",
    "diamond",
    5,
)
TRAINING_METHODS = {method.name: method for method in (PLAIN, ADVERSARIAL, TRIPLET, DP_SGD)}


def find_method(name: str) -> TrainingMethod:
    """Return the method of this name, or raise `ShredderError`."""
    if name not in TRAINING_METHODS:
        raise unknown_name("method", name, TRAINING_METHODS)
    return TRAINING_METHODS[name]
