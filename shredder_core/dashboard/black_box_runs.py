"""The runs that are set beside a defence which learned from the network's answers alone."""

from dataclasses import dataclass

from shredder_core.runs import gallery
from shredder_core.runs.store import Store
from shredder_core.spec.methods import METHODS, QUERIES_SETTING
from shredder_core.spec.report import Report
from shredder_core.spec.request import Request, make_request
from shredder_core.spec.scenario import Scenario

QUERY_COUNTS = (50, 200, 1000, 5000)


def companion_requests(request: Request, knob: float, scenario: Scenario) -> list[Request]:
    """Return the white-box twin of a run at this value of the knob, and then the run at each count of queries.

    Only their accuracies and their maps are shown, so they get the quickest audit.
    """
    method = METHODS.find(request.method)
    assert method.white_box is not None and method.knob is not None
    twin = METHODS.find(method.white_box)
    settings = request.settings | {method.knob.name: knob}
    choices = [
        (twin, {name: value for name, value in settings.items() if name in twin.fields}),
        *(
            (method, settings | {QUERIES_SETTING: count})
            for count in QUERY_COUNTS
            if count != settings[QUERIES_SETTING]
        ),
    ]
    return [
        make_request(
            scenario,
            cut=request.cut,
            method=chosen.name,
            settings=chosen_settings,
            seed=request.seed,
            precision=request.precision,
            effort=request.effort,
            audit_effort="quick",
        )
        for chosen, chosen_settings in choices
    ]


@dataclass(frozen=True)
class BlackBoxRuns:
    """A finished run, and as many of its companions as have been asked for."""

    report: Report
    requests: list[Request]
    companions: list[Report]

    @classmethod
    def load(cls, store: Store, report: Report, scenario: Scenario) -> "BlackBoxRuns":
        """Read the companions from where the run itself came from: the store, or the gallery."""
        assert report.knob is not None
        requests = companion_requests(report.request, report.knob, scenario)
        if (asked := report.cost.queries or 0) < report.settings[QUERIES_SETTING]:
            # Memory allowed this run no more, so one with a higher limit would only repeat it.
            requests = [request for request in requests if request.settings.get(QUERIES_SETTING, 0) < asked]
        if gallery.is_recorded(report.id):
            return cls(report, requests, gallery.source_of(report).find_all(requests))
        return cls(report, requests, list(store.find_all(request.id for request in requests).values()))

    @property
    def finished(self) -> list[Report]:
        return [run for run in self.companions if run.status == "finished"]

    @property
    def white_box(self) -> Report | None:
        return next((run for run in self.finished if run.method != self.report.method), None)

    @property
    def by_queries(self) -> list[Report]:
        """The run and its finished companions of the same method, the one with the fewest queries first."""
        runs = [self.report, *(run for run in self.finished if run.method == self.report.method)]
        return sorted(runs, key=lambda run: run.cost.queries or 0)
