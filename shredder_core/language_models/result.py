"""What is measured on one language model. `shredder memorisation --json` prints a list of these."""

from typing import Any

from pydantic import BaseModel, TypeAdapter

from shredder_core.spec.effort import Effort


class ByRepeats(BaseModel):
    """A figure for the canaries that were planted the same number of times."""

    repeats: int
    """0 for the controls, which the model never saw."""
    value: float


class Canary(BaseModel):
    """Five random words that were planted among an author's texts."""

    author: str
    text: str
    repeats: int


class Checkpoint(BaseModel):
    """The model part-way through its training."""

    epoch: float
    perplexity: float
    """On the test split."""
    validation_perplexity: float
    exposures: list[float]
    """Each canary's exposure in bits, in the order of `canaries`."""


class Subgroup(BaseModel):
    """The quarter of the authors with the most text, or with the least."""

    name: str
    authors: list[str]
    words: int
    """Their mean number of words in the training split."""
    perplexity: float
    """On their test passages."""


class MemorisationResult(BaseModel):
    """One model's figures. They are those of the checkpoint with the best validation perplexity."""

    id: str
    method: str
    settings: dict[str, Any]
    seed: int
    effort: Effort
    corpus: str
    """The name of the texts."""
    words: int
    """How many words the training split has, without the canaries."""
    notices: list[str] = []
    perplexity: float | None = None
    """On the test split. Lower is better."""
    exposure: list[ByRepeats] = []
    """The median exposure, in bits."""
    tab_attack: list[ByRepeats] = []
    """The share of canaries that come out whole if one types the first word and accepts each suggestion."""
    author_accuracy: float | None = None
    """How often an attacker that is trained anew names a test passage's author from its last hidden state."""
    author_accuracy_all_states: float | None = None
    """The same, for an attacker who also has the mean of the passage's states."""
    author_floor: float | None = None
    """The accuracy of always naming the author with the most text."""
    subgroups: list[Subgroup] = []
    epsilon: float | None = None
    """The ε that DP-SGD spent on each passage, at δ = 0.00001. None for the other methods."""
    epochs: float = 0
    """How many epochs were trained, which includes any after the best checkpoint."""
    seconds: float = 0
    """How long those took, without the measuring."""
    canaries: list[Canary] = []
    history: list[Checkpoint] = []
    """The checkpoints up to the best one."""
    seconds_left: float | None = None
    """While the model trains, the most time that may be left."""

    @property
    def is_finished(self) -> bool:
        return self.perplexity is not None


RESULT_LIST = TypeAdapter(list[MemorisationResult])


class Completion(BaseModel):
    """What a model suggests after a visitor's words."""

    typed: list[str]
    unknown: list[str]
    """Those of the typed words that are not in the model's vocabulary."""
    suggested: list[str]
