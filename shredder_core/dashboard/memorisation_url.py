"""The Memorisation page's state, as the URL holds it. A setting is a parameter such as `triplet.lambda`."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

from shredder_core.dashboard.url import Parsed, UrlReader, as_parameters
from shredder_core.errors import ShredderError
from shredder_core.language_models.corpora import SPEECHES
from shredder_core.language_models.methods import TRAINING_METHODS, find_method
from shredder_core.language_models.request import MemorisationRequest, make_requests
from shredder_core.spec.effort import Effort, check_effort, default_effort
from shredder_core.spec.request import check_seed


@dataclass(frozen=True)
class MemorisationState:
    """What the page's controls are set to."""

    corpus: str
    methods: list[str]
    settings: dict[str, Any]
    """Only the settings that the visitor has set, each under its method's name and its own."""
    seed: int
    effort: Effort

    @property
    def requests(self) -> list[MemorisationRequest]:
        """The models that the Train button asks for."""
        every_method = make_requests(self.corpus, (), self.settings, self.seed, self.effort)
        return [request for request in every_method if request.method in self.methods]

    def parameters(self, changes: Mapping[str, object] | None = None) -> dict[str, str]:
        """Return this state's URL parameters, with some changed. A change to None restores the default."""
        values = {
            "texts": self.corpus,
            "methods": ",".join(self.methods),
            **self.settings,
            "seed": self.seed or None,
            "effort": None if self.effort == default_effort() else self.effort,
        }
        return as_parameters(values | dict(changes or {}))


def parse(parameters: Mapping[str, str], table_ids: list[str]) -> Parsed[MemorisationState]:
    """Read the state from URL parameters. `table_ids` are the stored tables that this visitor may use."""
    url = UrlReader(parameters)
    settings: dict[str, Any] = {}
    for name in parameters:
        if "." in name:
            settings |= url.read(name, partial(parse_setting, name), settings)
    state = MemorisationState(
        corpus=url.option("texts", [SPEECHES, *table_ids], SPEECHES),
        methods=url.read("methods", _parse_methods, list(TRAINING_METHODS)),
        settings=settings,
        seed=url.read("seed", check_seed, 0),
        effort=url.read("effort", check_effort, default_effort()),
    )
    return Parsed(state, url.warnings)


def parse_setting(name: str, value: object) -> dict[str, Any]:
    """Check one method's setting, and return it under the same name."""
    method, _, setting = name.partition(".")
    (request,) = make_requests(SPEECHES, [method], {name: value})
    return {name: request.settings[setting]}


def _parse_methods(text: str) -> list[str]:
    chosen = {find_method(name).name for name in text.split(",") if name}
    if not chosen:
        raise ShredderError("It names no method.")
    return [name for name in TRAINING_METHODS if name in chosen]
