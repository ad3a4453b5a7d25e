"""A request to train one language model, checked before anything is queued."""

from collections.abc import Iterable, Mapping
from typing import Any

from pydantic import BaseModel, ConfigDict, ValidationError

from shredder_core.errors import ShredderError, quoted, unknown_name
from shredder_core.language_models.methods import TRAINING_METHODS, TrainingMethod, find_method
from shredder_core.spec.effort import Effort, check_effort
from shredder_core.spec.request import check_seed
from shredder_core.spec.settings import describe_allowed
from shredder_core.system.digest import digest

# Raise this whenever the same request would give other figures, so that old results stop answering new requests.
MEMORISATION_ENGINE = 1


class MemorisationRequest(BaseModel):
    """All that decides a model and its figures."""

    model_config = ConfigDict(frozen=True)

    corpus: str
    """The corpus's id. See `corpora.py`."""
    method: str
    settings: dict[str, Any]
    """Every setting of the method, with defaults filled in."""
    seed: int
    effort: Effort

    @property
    def id(self) -> str:
        """The id of the job that answers this request."""
        return f"memorisation-{digest(MEMORISATION_ENGINE, self.model_dump())[:12]}"

    def on_corpus(self, corpus_id: str) -> "MemorisationRequest":
        """Return the same request for other texts."""
        return self.model_copy(update={"corpus": corpus_id})


def make_requests(
    corpus_id: str,
    methods: Iterable[str] = (),
    settings: Mapping[str, Any] | None = None,
    seed: int | str = 0,
    effort: str | None = None,
) -> list[MemorisationRequest]:
    """Check a user's choices, and return a request for each method. With no methods, there is one for each of the four.

    A setting goes to every chosen method that has it. Write it as `triplet.lambda` to give it to one alone.
    """
    names = [methods] if isinstance(methods, str) else list(dict.fromkeys(methods))
    chosen = [find_method(name) for name in names or TRAINING_METHODS]
    given = dict(settings or {})
    known = [name for method in chosen for setting in method.fields for name in (setting, f"{method.name}.{setting}")]
    if unknown := [name for name in given if name not in known]:
        raise unknown_name("setting", unknown[0], dict.fromkeys(known), where="for these methods")
    return [
        MemorisationRequest(
            corpus=corpus_id,
            method=method.name,
            settings=_check_settings(method, given),
            seed=check_seed(seed),
            effort=check_effort(effort),
        )
        for method in chosen
    ]


def _check_settings(method: TrainingMethod, given: Mapping[str, Any]) -> dict[str, Any]:
    """Return every setting of the method, with those that are meant for it taken from `given`."""
    values = {
        setting: given[name]
        for setting in method.fields
        for name in (setting, f"{method.name}.{setting}")
        if name in given
    }
    try:
        return method.settings.model_validate(values).model_dump()
    except ValidationError as error:
        name = str(error.errors()[0]["loc"][0])
        allowed = describe_allowed(method.fields[name])
        raise ShredderError(f"{name} must be {allowed}, not {quoted(values[name])}.") from None
