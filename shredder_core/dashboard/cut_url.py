"""The Cut page's state, as the URL holds it. Its parameters are named after the flags of `shredder cuts`."""

from collections.abc import Mapping
from dataclasses import dataclass

from shredder_core.analysis import partition
from shredder_core.analysis.scan import SCAN_BUDGET, SCAN_METHOD, scan_requests
from shredder_core.dashboard.url import UrlReader, as_parameters
from shredder_core.spec.methods import METHODS, Method
from shredder_core.spec.precision import Precision, check_precision
from shredder_core.spec.request import Request, check_budget
from shredder_core.spec.scenario import Cut, Scenario


@dataclass(frozen=True)
class CutState:
    scenario: Scenario
    cut: Cut | None
    """The one that was clicked. Otherwise the page shows the recommended one."""
    link: partition.Link
    edge_slowdown: float
    precision: Precision
    method: Method
    budget: float
    limits: partition.Limits

    @property
    def preset(self) -> str | None:
        return next((name for name, link in partition.LINKS.items() if link.title == self.link.title), None)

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


def parse(parameters: Mapping[str, str]) -> tuple[CutState, list[str]]:
    read = UrlReader(parameters)
    scenario, link = read.scenario(), read("link", partition.make_link, partition.LINKS["wifi"])
    named = parameters["link"] if "link" in parameters and link != partition.LINKS["wifi"] else "wifi"
    method = read.method(scenario, SCAN_METHOD)
    question = CutState(
        scenario,
        read("cut", scenario.cut, None),
        read("round_trip", lambda value: partition.make_link(named, value), link),
        read("edge_slowdown", lambda value: partition.positive(value, "The edge's slowdown"), None)
        or partition.EDGE_SLOWDOWN,
        read("precision", check_precision, "float32"),
        method if method.knob and method.uses_cut else METHODS[SCAN_METHOD],
        read("budget", check_budget, None) or SCAN_BUDGET,
        partition.Limits(
            read("max_latency", lambda value: partition.make_limits(value, None, None).latency_ms, None),
            read("max_loss", lambda value: partition.make_limits(None, value, None).points_lost, None),
            read("max_leak", lambda value: partition.make_limits(None, None, value).leak, None),
        ),
    )
    return question, read.complaints
