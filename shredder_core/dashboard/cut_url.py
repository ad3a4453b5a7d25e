"""The Cut page's state, as the URL holds it. Its parameters are named after the flags of `shredder cuts`."""

from collections.abc import Mapping
from dataclasses import dataclass

from shredder_core.analysis import partition as p
from shredder_core.analysis.scan import SCAN_BUDGET, SCAN_METHOD, scan_requests
from shredder_core.dashboard.url import Reader, as_parameters
from shredder_core.spec.methods import METHODS, Method
from shredder_core.spec.precision import Precision, check_precision
from shredder_core.spec.request import Request, check_budget
from shredder_core.spec.scenario import Cut, Scenario


@dataclass(frozen=True)
class Question:
    scenario: Scenario
    cut: Cut | None
    """The one that was clicked. Otherwise the page shows the recommended one."""
    link: p.Link
    edge_slowdown: float
    precision: Precision
    method: Method
    budget: float
    limits: p.Limits

    @property
    def preset(self) -> str | None:
        return next((name for name, link in p.LINKS.items() if link.title == self.link.title), None)

    def requests(self, cuts: list[str]) -> list[Request]:
        return scan_requests(
            self.scenario, cuts=cuts, method=self.method.name, budget=self.budget, precision=self.precision
        )

    def parameters(self) -> dict[str, str]:
        return as_parameters(
            {
                "scenario": self.scenario.name,
                "cut": self.cut and self.cut.name,
                "link": self.preset or self.link.mbps,
                "round_trip": self.link.round_trip_ms,
                "edge_slowdown": self.edge_slowdown,
                "precision": self.precision,
                "method": self.method.name,
                "budget": self.budget,
                "max_latency": self.limits.latency_ms,
                "max_loss": self.limits.points_lost,
                "max_leak": self.limits.leak,
            }
        )


def parse(parameters: Mapping[str, str]) -> tuple[Question, list[str]]:
    read = Reader(parameters)
    scenario, link = read.scenario(), read("link", p.make_link, p.LINKS["wifi"])
    named = parameters["link"] if "link" in parameters and link != p.LINKS["wifi"] else "wifi"
    method = read.method(scenario, SCAN_METHOD)
    question = Question(
        scenario,
        read("cut", scenario.cut, None),
        read("round_trip", lambda value: p.make_link(named, value), link),
        read("edge_slowdown", lambda value: p.positive(value, "The edge's slowdown"), None) or p.EDGE_SLOWDOWN,
        read("precision", check_precision, "float32"),
        method if method.knob and method.uses_cut else METHODS[SCAN_METHOD],
        read("budget", check_budget, None) or SCAN_BUDGET,
        p.Limits(
            read("max_latency", lambda value: p.make_limits(value, None, None).latency_ms, None),
            read("max_loss", lambda value: p.make_limits(None, value, None).points_lost, None),
            read("max_leak", lambda value: p.make_limits(None, None, value).leak, None),
        ),
    )
    return question, read.complaints
