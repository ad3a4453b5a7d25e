"""Queries that find runs' ids without reading their reports, so that a store of thousands answers at once."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from shredder_core.runs.database import Database
from shredder_core.runs.schema import json_field
from shredder_core.runs.tasks import AUDIT, RUN
from shredder_core.spec.effort import EFFORTS, Effort
from shredder_core.spec.measures import INPUT_MEASURES

_IS_RUN = f"kind = '{RUN}'"
# The report that a run shows: that of its hardest finished audit, or else its own.
_SHOWN_REPORT = "coalesce({}, result)".format(
    ", ".join(
        f"(SELECT result FROM jobs AS audit WHERE audit.id = jobs.id || '-{AUDIT}-{effort}' AND status = 'finished')"
        for effort in reversed(EFFORTS)
    )
)


def _figure(*paths: str) -> str:
    """Return the SQL for the first of these figures that a run has.

    Provisional figures count as missing, so that rows keep still.
    """
    value = f"coalesce({', '.join(json_field('report', path) for path in paths)}, NULL)"
    return f"CASE WHEN status = 'finished' THEN (SELECT {value} FROM (SELECT {_SHOWN_REPORT} AS report)) END"


_ORDERS = {
    "created": "ticket",
    "id": "id",
    "status": "status",
    **{name: json_field("payload", name) for name in ("scenario", "cut", "method", "seed")},
    **{
        path: _figure(path)
        for path in ("effort", "accuracy.loss", "mutual_information.loss", "private.best", "noise.inverse_snr")
    },
    "reconstruction": _figure(*(f"reconstruction.{measure}" for measure in INPUT_MEASURES)),
}
SORTABLE = tuple(_ORDERS)
"""The keys of a report by which runs can be sorted."""


@dataclass(frozen=True)
class RunQuery:
    """Which runs to list, and in what order. A field that is None lets every run through."""

    scenario: str | None = None
    fingerprint: str | None = None
    cut: str | None = None
    method: str | None = None
    status: str | None = None
    id_start: str | None = None
    created_before: str | None = None
    """A time in ISO 8601 and UTC."""
    order: str = "created"
    """One of `SORTABLE`. Runs that lack the figure come last, and equal ones have the newest first."""
    descending: bool = True


class RunOutline(NamedTuple):
    """What a time estimate needs to know of a finished run."""

    id: str
    cut: str
    audit_effort: Effort | None


def run_ids(database: Database, query: RunQuery) -> tuple[str, ...]:
    """Return the ids of the runs that a query matches, in its order."""
    condition, values = _condition(query)
    direction = "DESC" if query.descending else "ASC"
    # The plus keeps SQLite from walking through all runs in order, where an index finds the few that match.
    ticket = "+ticket" if query.scenario or query.id_start else "ticket"
    # SQLite sorts NULL before every value, and a blob after every value. It has had NULLS LAST only since 3.30.
    missing = "NULL" if query.descending else "x'00'"
    order = f"coalesce({_ORDERS[query.order]}, {missing}) {direction}, {ticket} DESC"
    if query.order == "created":
        order = f"{ticket} {direction}"
    return tuple(row[0] for row in database.query(f"SELECT id FROM jobs WHERE {condition} ORDER BY {order}", values))


def finished_runs(database: Database, scenario: str, fingerprint: str) -> tuple[RunOutline, ...]:
    """Return the finished runs of one version of a scenario."""
    condition, values = _condition(RunQuery(scenario, fingerprint, status="finished"))
    columns = f"id, {json_field('payload', 'cut')}, {json_field('payload', 'audit_effort')}"
    return tuple(RunOutline(*row) for row in database.query(f"SELECT {columns} FROM jobs WHERE {condition}", values))


def values_in_use(database: Database, field: str) -> tuple[str, ...]:
    """Return, in order, the values that the runs' requests have for one field, such as `method`."""
    value = json_field("payload", field)
    rows = database.query(f"SELECT DISTINCT {value} FROM jobs WHERE {_IS_RUN} AND {value} IS NOT NULL ORDER BY 1")
    return tuple(row[0] for row in rows)


def _condition(query: RunQuery) -> tuple[str, Sequence[Any]]:
    tests: dict[str, str | None] = {
        f"{json_field('payload', name)} = ?": getattr(query, name)
        for name in ("scenario", "fingerprint", "cut", "method")
    }
    tests["+status = ?" if query.scenario else "status = ?"] = query.status
    tests["instr(id, ?) = 1"] = query.id_start
    tests["created < ?"] = query.created_before
    given = {test: value for test, value in tests.items() if value is not None}
    return " AND ".join([_IS_RUN, *given]), list(given.values())
