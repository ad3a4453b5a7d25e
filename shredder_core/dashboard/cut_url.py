"""The Cut page's state, as the URL holds it. Its parameters are named after the flags of `shredder cuts`."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from shredder_core.analysis import partition
from shredder_core.analysis.cut_constraints import LINKS, Limits, Link, check_positive, make_limits, make_link
from shredder_core.analysis.scan import SCAN_BUDGET, SCAN_METHOD, scan_requests
from shredder_core.dashboard.efforts import Efforts
from shredder_core.dashboard.url import Parsed, UrlReader, as_parameters
from shredder_core.spec.methods import METHODS, Method
from shredder_core.spec.precision import Precision, check_precision
from shredder_core.spec.request import Request, check_budget, suitable_methods
from shredder_core.spec.scenario import Cut, Scenario

DEFAULT_LINK = "wifi"


@dataclass(frozen=True)
class CutState:
    """What the Cut page's controls are set to."""

    scenario: Scenario
    cut: Cut | None
    """The cut that was clicked. Until one is, the page shows the recommended cut."""
    link: Link
    edge_slowdown: float
    precision: Precision
    method: Method
    """The defence that the scan tries at each cut."""
    budget: float
    efforts: Efforts
    limits: Limits

    @property
    def link_name(self) -> str | None:
        """The link's key in `LINKS`, or None if its speed was typed in."""
        return next((name for name, link in LINKS.items() if link.title == self.link.title), None)

    def scan_requests(self, cuts: Iterable[Cut]) -> list[Request]:
        """Return the scan's run at each of these cuts."""
        names = [cut.name for cut in cuts]
        return scan_requests(
            self.scenario,
            cuts=names,
            method=self.method.name,
            budget=self.budget,
            precision=self.precision,
            effort=self.efforts.learning,
            audit_effort=self.efforts.audit,
        )

    def parameters(self, **changes: object) -> dict[str, str]:
        """Return this state's URL parameters, with some changed. A change to None restores the default."""
        values = {
            "scenario": self.scenario.name,
            "cut": self.cut.name if self.cut else None,
            "link": self.link_name or self.link.mbps,
            "round_trip": self.link.round_trip_ms,
            "edge_slowdown": self.edge_slowdown,
            "precision": self.precision,
            "method": self.method.name,
            "budget": self.budget,
            **self.efforts.parameters(),
            "max_latency": self.limits.latency_ms,
            "max_loss": self.limits.points_lost,
            "max_leak": self.limits.leak,
        }
        return as_parameters(values | changes)

    def parameters_for(self, scenario: Scenario) -> dict[str, str]:
        """Return the URL parameters of this state on a scenario, without the choices that do not carry over to it."""
        if scenario.name == self.scenario.name:
            return self.parameters()
        method = self.method.name if self.method in suitable_methods(scenario) else None
        return self.parameters(scenario=scenario.name, cut=None, method=method, max_leak=None)


def can_scan(method: Method) -> bool:
    """Return whether the page can scan with a defence. It needs a knob for the budget, and must depend on the cut."""
    return method.knob is not None and method.uses_cut


def parse(parameters: Mapping[str, str]) -> Parsed[CutState]:
    """Read the state from URL parameters."""
    url = UrlReader(parameters)
    scenario = url.scenario()
    link = _read_link(url)
    method = url.method(scenario, SCAN_METHOD)
    state = CutState(
        scenario=scenario,
        cut=url.read("cut", scenario.cut, None),
        link=link,
        edge_slowdown=url.read("edge_slowdown", _parse_slowdown, None) or partition.EDGE_SLOWDOWN,
        precision=url.read("precision", check_precision, "float32"),
        method=method if can_scan(method) else METHODS[SCAN_METHOD],
        budget=url.read("budget", check_budget, None) or SCAN_BUDGET,
        efforts=Efforts.read(url),
        limits=_read_limits(url),
    )
    return Parsed(state, url.warnings)


def _read_link(url: UrlReader) -> Link:
    """Read `link`, which is a name or a speed, and `round_trip`, which replaces that link's own."""

    def check_link(text: str) -> str:
        make_link(text)
        return text

    name_or_speed = url.read("link", check_link, DEFAULT_LINK)
    link = make_link(name_or_speed)
    return url.read("round_trip", lambda text: make_link(name_or_speed, text), link)


def _parse_slowdown(text: str) -> float | None:
    return check_positive(text, "The edge's slowdown")


def _read_limits(url: UrlReader) -> Limits:
    """Read the limits one at a time, so that a bad one does not discard the others."""
    return Limits(
        latency_ms=url.read("max_latency", lambda text: make_limits(text, None, None).latency_ms, None),
        points_lost=url.read("max_loss", lambda text: make_limits(None, text, None).points_lost, None),
        leak=url.read("max_leak", lambda text: make_limits(None, None, text).leak, None),
    )
