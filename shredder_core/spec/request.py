"""A request for one run, checked against the registry before anything is queued."""

import math
import shlex
from collections.abc import Iterable, Mapping
from typing import Any

from pydantic import BaseModel, ConfigDict, ValidationError

from shredder_core.errors import ShredderError, quoted, unknown_name
from shredder_core.spec.methods import DEFAULT_METHOD, METHODS, Method, MethodInfo
from shredder_core.spec.precision import Precision, check_precision
from shredder_core.spec.registry import Origin
from shredder_core.spec.scenario import Scenario
from shredder_core.spec.settings import describe_allowed, string_choices
from shredder_core.system.digest import digest

# Raise this whenever the same request would give other figures, so that old runs stop answering new ones.
ENGINE = 1
MAX_SEED = 2**32 - 1
MAX_SEEDS = 100


class Request(BaseModel):
    """Made by `make_request`, so that equal requests are equal however they were spelled."""

    model_config = ConfigDict(frozen=True)

    scenario: str
    fingerprint: str
    cut: str
    method: str
    settings: dict[str, Any]
    budget: float | None = None
    """Points of accuracy that may be lost. With a budget, `settings` lacks the knob."""
    seed: int = 0
    precision: Precision = "float32"
    plugin: MethodInfo | None = None
    """Describes a defence that is not built in, with the revision of its code."""

    @property
    def id(self) -> str:
        return digest(ENGINE, self._identity())[:10]

    @property
    def method_info(self) -> MethodInfo:
        """How to show the defence. This works whether or not the defence is still on hand."""
        if self.plugin:
            return self.plugin
        built_in = METHODS.built_in.get(self.method)
        return built_in.info if built_in else MethodInfo(name=self.method, title=self.method)

    @property
    def origin(self) -> Origin | None:
        """Where the defence came from, if it is a plug-in."""
        return self.plugin.origin if self.plugin else None

    @property
    def family(self) -> str:
        """Equal for requests that differ only in their knob."""
        others = {name: value for name, value in self.settings.items() if name != self.method_info.knob}
        return digest(self._identity() | {"settings": others})

    @property
    def changed_settings(self) -> dict[str, Any]:
        """The settings that differ from their defaults."""
        defaults = self.method_info.defaults
        return {name: value for name, value in self.settings.items() if value != defaults.get(name)}

    @property
    def command(self) -> str:
        """The command that gives this run."""
        words = ["shredder", "run", self.scenario, "--cut", self.cut, "--method", self.method]
        for name, value in self.changed_settings.items():
            words += ["--set", f"{name}={value}"]
        if self.budget is not None:
            words += ["--budget", str(self.budget)]
        if self.precision != "float32":
            words += ["--precision", self.precision]
        return shlex.join([*words, "--seed", str(self.seed)])

    def remade(self, scenario: Scenario) -> "Request":
        """The same question, asked of the scenario as it is now."""
        return make_request(
            scenario,
            cut=self.cut,
            method=self.method,
            settings=self.settings,
            budget=self.budget,
            seed=self.seed,
            precision=self.precision,
        )

    def _identity(self) -> dict[str, Any]:
        # A built-in defence's request has no `plugin` key, so that its id is the one under which format 1 stored it.
        return self.model_dump(exclude=None if self.plugin else {"plugin"})


def make_request(
    scenario: Scenario,
    *,
    cut: str | None = None,
    method: str = DEFAULT_METHOD,
    settings: Mapping[str, Any] | None = None,
    budget: float | str | None = None,
    seed: int | str = 0,
    precision: str = "float32",
) -> Request:
    entry = METHODS.find(method)
    check_suits(entry, scenario)
    given = {setting_name(entry, name): value for name, value in (settings or {}).items()}
    values = check_settings(entry, given)
    for name, value in entry.private_label_if.items():
        if values[name] == value and scenario.private is None:
            others = " or ".join(f"{name}={other}" for other in string_choices(entry.fields[name]) if other != value)
            raise ShredderError(f"{name}={value} needs a private label, and {scenario.name} has none. Use {others}.")
    points = check_budget(budget)
    if points is not None and entry.knob:
        if entry.knob.name in given:
            raise ShredderError(f"A budget chooses {entry.knob.name} itself. Give the budget or {entry.knob.name}.")
        del values[entry.knob.name]
    origin = METHODS.origin(entry.name)
    return Request(
        scenario=scenario.name,
        fingerprint=scenario.fingerprint,
        cut=scenario.cut(cut).name,
        method=entry.name,
        settings=values,
        budget=points if entry.knob else None,
        seed=check_seed(seed),
        precision=check_precision(precision),
        plugin=entry.info.model_copy(update={"origin": origin}) if origin else None,
    )


def sweep_requests(
    scenario: Scenario,
    *,
    cuts: Iterable[str] = (),
    methods: Iterable[str] = (DEFAULT_METHOD,),
    settings: Mapping[str, Any] | None = None,
    values: Iterable[float | str] | None = None,
    seeds: int | Iterable[int] = 1,
    precision: str = "float32",
) -> list[Request]:
    """One request per cut, method, seed and value of the knob. A setting goes to the methods that have it."""
    entries = [METHODS.find(name) for name in _listed(methods) or [DEFAULT_METHOD]]
    if isinstance(seeds, int) and not 1 <= seeds <= MAX_SEEDS:
        raise ShredderError(f"The number of seeds must be from 1 to {MAX_SEEDS}, not {seeds}.")
    shared: list[dict[str, Any]] = [{} for _ in entries]
    for name, value in (settings or {}).items():
        takers = [index for index, entry in enumerate(entries) if _resolve(entry, name)]
        for index in takers or [0]:
            shared[index][setting_name(entries[index], name)] = value
    chosen, requests = [] if values is None else list(values), {}
    seed_list = list(range(seeds) if isinstance(seeds, int) else seeds)
    for cut in _listed(cuts) or [scenario.default_cut]:
        for entry, fixed in zip(entries, shared, strict=True):
            if entry.knob and entry.knob.name in fixed:
                raise ShredderError(f"A sweep turns {entry.knob.name} itself. Give the values to try with --values.")
            turns = [{entry.knob.name: value} for value in chosen or entry.knob.values] if entry.knob else [{}]
            for seed in seed_list:
                for turn in turns:
                    request = make_request(
                        scenario, cut=cut, method=entry.name, settings=fixed | turn, seed=seed, precision=precision
                    )
                    requests[request.id] = request
    return list(requests.values())


def _listed(names: Iterable[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


def suitable_methods(scenario: Scenario) -> list[Method]:
    return [method for method in METHODS.values() if not _lacking(method, scenario)]


def check_suits(method: Method, scenario: Scenario) -> None:
    if lacking := _lacking(method, scenario):
        choices = ", ".join(other.name for other in suitable_methods(scenario))
        raise ShredderError(
            f"{method.name} needs a {lacking[0]}, and {scenario.name} has none. Choose from: {choices}."
        )


def _lacking(method: Method, scenario: Scenario) -> list[str]:
    offered = {"private label": scenario.private is not None, "continuous input": scenario.kind != "text"}
    return [need for need in method.needs if not offered[need]]


def _resolve(method: Method, name: str) -> str | None:
    spelled = str(name).strip().lower().replace("-", "_").rstrip("_")
    return next(
        (key for key, info in method.fields.items() if spelled in (key, (info.title or key).lower(), key.lower())), None
    )


def setting_name(method: Method, name: str) -> str:
    """The defence's own name for a setting: `λ` and `lambda_` both mean `lambda`."""
    if found := _resolve(method, name):
        return found
    raise unknown_name("setting", name, method.fields, where=f"for {method.name}")


def check_settings(method: Method, given: Mapping[str, Any]) -> dict[str, Any]:
    """Every setting of the method, with defaults filled in. All problems are named at once."""
    values = {name: None if isinstance(value, str) and value == "auto" else value for name, value in given.items()}
    try:
        checked = method.settings.model_validate(values).model_dump()
    except ValidationError as error:
        names = dict.fromkeys(str(problem["loc"][0]) for problem in error.errors())
        problems = [
            f"{name} must be {describe_allowed(method.fields[name])}, not {quoted(given[name])}." for name in names
        ]
        raise ShredderError(" ".join(problems)) from None
    # Adding zero turns -0.0 into 0.0, which would otherwise be another request.
    return {name: value + 0.0 if isinstance(value, float) else value for name, value in checked.items()}


def check_budget(budget: float | str | None) -> float | None:
    if budget is None:
        return None
    try:
        points = float(budget)
    except (TypeError, ValueError):
        points = math.nan
    if not 0 < points <= 100:
        raise ShredderError(
            f"The budget must be points of accuracy, above 0 and up to 100 (1.5, say), not {quoted(budget)}."
        )
    return points


def check_seed(seed: int | str) -> int:
    text = str(seed)
    if not (text.isascii() and text.isdigit() and len(text) <= 10 and int(text) <= MAX_SEED):
        raise ShredderError(f"The seed must be a whole number from 0 to {MAX_SEED:,}, not {quoted(seed)}.")
    return int(text)
