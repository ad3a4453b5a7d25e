"""A request for one run, checked against the registry before anything is queued."""

import math
import shlex
from collections.abc import Iterable, Mapping, Sequence
from itertools import product
from typing import Any

from pydantic import BaseModel, ConfigDict, ValidationError

from shredder_core.errors import ShredderError, quoted, unknown_name
from shredder_core.spec.effort import Effort, check_effort
from shredder_core.spec.methods import DEFAULT_METHOD, METHODS, Knob, Method, MethodInfo
from shredder_core.spec.precision import Precision, check_precision
from shredder_core.spec.registry import Origin
from shredder_core.spec.scenario import Scenario
from shredder_core.spec.settings import describe_allowed, string_choices
from shredder_core.system.digest import digest

# Raise this whenever the same request would give other figures, so that old runs stop answering new ones.
ENGINE = 2
MAX_SEED = 2**32 - 1
MAX_SEEDS = 100


class Request(BaseModel):
    """All that decides a run's figures. `make_request` makes one, so that spelling does not affect its id."""

    model_config = ConfigDict(frozen=True)

    scenario: str
    """The scenario's name."""
    fingerprint: str
    """The digest of the scenario's network, weights and data."""
    cut: str
    """The name of the edge's last layer."""
    method: str
    """The defence's name."""
    settings: dict[str, Any]
    """Every setting of the defence, with defaults filled in. None means automatic."""
    budget: float | None = None
    """The points of accuracy that may be lost. With a budget, `settings` lacks the knob."""
    seed: int = 0
    """The seed of the defence, its noise and the attackers."""
    precision: Precision = "float32"
    """The precision in which values are sent."""
    effort: Effort | None = None
    """The effort of learning the defence. Only a request that release 1 stored has none."""
    audit_effort: Effort | None = None
    """The effort of attacking it."""
    plugin: MethodInfo | None = None
    """Describes a defence that is not built in, with the revision of its code."""

    @property
    def id(self) -> str:
        """The id of the run that answers this request today. A stored run's own id is its report's."""
        return digest(ENGINE, self.model_dump())[:10]

    @property
    def method_info(self) -> MethodInfo:
        """How to show the defence. This works whether or not the defence is still installed."""
        if self.plugin:
            return self.plugin
        built_in = METHODS.built_in.get(self.method)
        return built_in.info if built_in else MethodInfo(name=self.method, title=self.method)

    @property
    def origin(self) -> Origin | None:
        """Where the defence came from, if it is a plug-in."""
        return self.plugin.origin if self.plugin else None

    @property
    def uses_python_object(self) -> bool:
        """Whether the defence was registered from Python, so that only the process that did so can run it."""
        return self.origin is not None and self.origin.package is None

    @property
    def family(self) -> str:
        """A digest that is the same for requests that differ only in their knob."""
        fixed = {name: value for name, value in self.settings.items() if name != self.method_info.knob}
        return digest(self.model_dump() | {"settings": fixed})

    @property
    def learning_key(self) -> str:
        """A digest that is the same for requests that learn alike, whatever their knob, their budget or their audit."""
        return self.model_copy(update={"scenario": "", "budget": None, "audit_effort": None}).family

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
        # Even `standard` is named, since SHREDDER_EFFORT may give another default where the command is run.
        if self.effort:
            words += ["--effort", self.effort]
        if self.audit_effort and self.audit_effort != self.effort:
            words += ["--audit-effort", self.audit_effort]
        return shlex.join([*words, "--seed", str(self.seed)])

    def for_scenario(self, scenario: Scenario) -> "Request":
        """Make the same request of the scenario as it is today, whose weights or data may have changed."""
        return make_request(
            scenario,
            cut=self.cut,
            method=self.method,
            settings=self.settings,
            budget=self.budget,
            seed=self.seed,
            precision=self.precision,
            effort=self.effort,
            audit_effort=self.audit_effort,
        )


def make_request(
    scenario: Scenario,
    *,
    cut: str | None = None,
    method: str = DEFAULT_METHOD,
    settings: Mapping[str, Any] | None = None,
    budget: float | str | None = None,
    seed: int | str = 0,
    precision: str = "float32",
    effort: str | None = None,
    audit_effort: str | None = None,
) -> Request:
    """Check a user's choices, fill in the defaults, and return the request. Numbers may be given as text.

    Without an `effort`, it is the default one. Without an `audit_effort`, the audit's is the same as learning's.
    """
    defence = METHODS.find(method)
    check_suits(defence, scenario)
    given = {setting_name(defence, name): value for name, value in (settings or {}).items()}
    values = check_settings(defence, given)
    _check_settings_suit(defence, values, scenario)
    points = check_budget(budget)
    if points is not None and defence.knob:
        knob = defence.knob.name
        if knob in given:
            raise ShredderError(f"A budget chooses {knob} itself. Give the budget or {knob}.")
        _check_knob_is_not_overridden(defence.knob, given, "A budget")
        del values[knob]
    origin = METHODS.origin(defence.name)
    return Request(
        scenario=scenario.name,
        fingerprint=scenario.fingerprint,
        cut=scenario.cut(cut).name,
        method=defence.name,
        settings=values,
        budget=points if defence.knob else None,
        seed=check_seed(seed),
        precision=check_precision(precision),
        effort=check_effort(effort),
        audit_effort=check_effort(effort if audit_effort is None else audit_effort),
        plugin=defence.info.model_copy(update={"origin": origin}) if origin else None,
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
    effort: str | None = None,
    audit_effort: str | None = None,
) -> list[Request]:
    """Make a request for each cut, defence, seed and value of the knob. `seeds` is a count, or the seeds themselves."""
    defences = [METHODS.find(name) for name in _as_list(methods) or [DEFAULT_METHOD]]
    seed_list = list(seed_range(seeds))
    fixed_settings = _distribute_settings(defences, settings or {})
    knob_values = [] if values is None else list(values)
    requests = {}
    for cut in _as_list(cuts) or [scenario.default_cut]:
        for defence, fixed in zip(defences, fixed_settings, strict=True):
            for seed, swept in product(seed_list, _swept_settings(defence, fixed, knob_values)):
                request = make_request(
                    scenario,
                    cut=cut,
                    method=defence.name,
                    settings=swept,
                    seed=seed,
                    precision=precision,
                    effort=effort,
                    audit_effort=audit_effort,
                )
                requests[request.id] = request
    return list(requests.values())


def seed_range(seeds: int | Iterable[int]) -> Iterable[int]:
    """Turn a count of seeds into the seeds from 0 up. Seeds that are already listed are returned as they are."""
    if not isinstance(seeds, int):
        return seeds
    if not 1 <= seeds <= MAX_SEEDS:
        raise ShredderError(f"The number of seeds must be from 1 to {MAX_SEEDS}, not {seeds}.")
    return range(seeds)


def _as_list(names: Iterable[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


def _distribute_settings(methods: Sequence[Method], settings: Mapping[str, Any]) -> list[dict[str, Any]]:
    """Give each defence those of the settings that it has. A setting that none of them has is an error."""
    for name in settings:
        if not any(_find_setting(method, name) for method in methods):
            raise unknown_name("setting", name, methods[0].fields, where=f"for {methods[0].name}")
    return [
        {setting: value for name, value in settings.items() if (setting := _find_setting(method, name))}
        for method in methods
    ]


def _swept_settings(method: Method, fixed: dict[str, Any], values: Sequence[float | str]) -> list[dict[str, Any]]:
    """List a defence's settings at each value of its knob, by default the values on its slider."""
    if method.knob is None:
        return [fixed]
    if method.knob.name in fixed:
        raise ShredderError(f"A sweep turns {method.knob.name} itself. Give the values to try with --values.")
    _check_knob_is_not_overridden(method.knob, fixed, "A sweep")
    return [fixed | {method.knob.name: value} for value in values or method.knob.values]


def _check_knob_is_not_overridden(knob: Knob, given: dict[str, Any], turner: str) -> None:
    if knob.overridden_by and given.get(knob.overridden_by) not in (None, "auto"):
        raise ShredderError(
            f"{turner} turns {knob.name}, which {knob.overridden_by} overrides. Leave {knob.overridden_by} out."
        )


def first_method(scenario: Scenario) -> str:
    """Name the defence that pages start with on a scenario."""
    return scenario.task_info.own_method or DEFAULT_METHOD


def suitable_methods(scenario: Scenario) -> list[Method]:
    """List the defences whose needs the scenario meets."""
    return [method for method in METHODS.values() if not _unmet_needs(method, scenario)]


def check_suits(method: Method, scenario: Scenario) -> None:
    """Refuse a defence that needs something which the scenario lacks."""
    if unmet := _unmet_needs(method, scenario):
        choices = ", ".join(other.name for other in suitable_methods(scenario))
        raise ShredderError(f"{method.name} needs a {unmet[0]}, and {scenario.name} has none. Choose from: {choices}.")


def _unmet_needs(method: Method, scenario: Scenario) -> list[str]:
    is_met = {
        "private label": scenario.private is not None,
        "continuous input": scenario.input_kind.is_continuous and not scenario.takes_tokens,
        "picture": scenario.kind == "picture",
        "transformer of text": scenario.sends_tokens,
    }
    return [need for need in method.needs if not is_met[need]]


def _check_settings_suit(method: Method, settings: Mapping[str, Any], scenario: Scenario) -> None:
    """Refuse a value of a setting that needs a private label, if the scenario has none."""
    for name, value in method.private_label_if.items():
        if settings[name] == value and scenario.private is None:
            others = " or ".join(f"{name}={other}" for other in string_choices(method.fields[name]) if other != value)
            raise ShredderError(f"{name}={value} needs a private label, and {scenario.name} has none. Use {others}.")


def setting_name(method: Method, name: str) -> str:
    """Return the defence's own name for a setting: `λ` and `lambda_` both mean `lambda`."""
    if setting := _find_setting(method, name):
        return setting
    raise unknown_name("setting", name, method.fields, where=f"for {method.name}")


def _find_setting(method: Method, name: str) -> str | None:
    """Find the setting whose name or title a user has given, or return None."""
    spelling = str(name).strip().lower().replace("-", "_").rstrip("_")
    for setting, info in method.fields.items():
        if spelling in (setting.lower(), (info.title or setting).lower()):
            return setting
    return None


def check_settings(method: Method, given: Mapping[str, Any]) -> dict[str, Any]:
    """Return every setting of the defence, with defaults filled in. An error names all of the bad values at once."""
    values = {name: None if isinstance(value, str) and value == "auto" else value for name, value in given.items()}
    try:
        checked = method.settings.model_validate(values).model_dump()
    except ValidationError as error:
        problems = dict.fromkeys(_describe_problem(method, problem, given) for problem in error.errors())
        raise ShredderError(" ".join(problems)) from None
    # Adding zero turns -0.0 into 0.0, which would otherwise be another request.
    return {name: value + 0.0 if isinstance(value, float) else value for name, value in checked.items()}


def _describe_problem(method: Method, problem: Mapping[str, Any], given: Mapping[str, Any]) -> str:
    """Put one of pydantic's errors into a sentence."""
    if problem["type"] in ("value_error", "assertion_error"):  # A validator of the defence's own has its own words.
        return f"{method.name} refuses these settings: {str(problem['ctx']['error']).rstrip('.')}."
    name = str(problem["loc"][0])
    return f"{name} must be {describe_allowed(method.fields[name])}, not {quoted(given[name])}."


def check_budget(budget: float | str | None) -> float | None:
    """Read a user's budget, in points of accuracy. None means no budget."""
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
    """Read a user's seed."""
    text = str(seed)
    # The length is checked first, since `int` refuses very long texts.
    if not (text.isascii() and text.isdigit() and len(text) <= len(str(MAX_SEED)) and int(text) <= MAX_SEED):
        raise ShredderError(f"The seed must be a whole number from 0 to {MAX_SEED:,}, not {quoted(seed)}.")
    return int(text)
