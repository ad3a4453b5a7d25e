"""Arguments that several commands share."""

from typing import Annotated

import typer

from shredder_core.errors import ShredderError, quoted

ScenarioName = Annotated[str, typer.Argument(metavar="SCENARIO", help="See `shredder scenarios`.")]
RunId = Annotated[str, typer.Argument(metavar="RUN", help="A run's id, or the start of it.")]
Json = Annotated[bool, typer.Option("--json", help="Print only the result, as JSON.")]
Device = Annotated[str, typer.Option(help="auto, cpu, cuda, cuda:N or mps.")]
Scheduler = Annotated[str | None, typer.Option(metavar="ADDRESS", help="Send runs to this Dask scheduler.")]
PrecisionName = Annotated[
    str, typer.Option("--precision", metavar="float32|float16|8-bit", help="How values are sent.")
]
Assignments = Annotated[
    list[str] | None, typer.Option("--set", metavar="NAME=VALUE", help="A setting; see `shredder methods`. Repeatable.")
]


def settings_from(assignments: list[str] | None) -> dict[str, str]:
    settings = {}
    for assignment in assignments or ():
        name, equals, value = assignment.partition("=")
        if not equals:
            raise ShredderError(f"--set takes NAME=VALUE, such as lambda=2, not {quoted(assignment)}.")
        settings[name.strip()] = value.strip()
    return settings
