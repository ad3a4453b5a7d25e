"""Arguments and options that several commands share."""

from typing import Annotated

import typer

from shredder_core.cli.repeated_options import are_same_value
from shredder_core.errors import ShredderError, quoted
from shredder_core.spec.effort import EFFORTS

ScenarioName = Annotated[str, typer.Argument(metavar="SCENARIO", help="A name that `shredder scenarios` lists.")]
RunId = Annotated[str, typer.Argument(metavar="RUN", help="A run's id, or the start of it.")]
Json = Annotated[bool, typer.Option("--json", help="Print only the result, as JSON.")]
Device = Annotated[str, typer.Option(metavar="NAME", help="Where to compute: auto, cpu, cuda, cuda:N or mps.")]
Scheduler = Annotated[str | None, typer.Option(metavar="ADDRESS", help="Send runs to this Dask scheduler.")]
CutName = Annotated[
    str | None, typer.Option(metavar="NAME", help="Where to cut the network. By default, the scenario's own cut.")
]
PrecisionName = Annotated[
    str,
    typer.Option("--precision", metavar="float32|float16|8-bit", help="The precision in which activations are sent."),
]
_EFFORT_NAMES = "|".join(EFFORTS)


def effort_option(name: str, help_text: str) -> typer.models.OptionInfo:
    """Declare an option that takes an effort."""
    return typer.Option(name, metavar=_EFFORT_NAMES, help=help_text)


EffortName = Annotated[
    str | None, effort_option("--effort", "How much work to spend. By default, SHREDDER_EFFORT or else standard.")
]
AuditEffortName = Annotated[
    str | None, effort_option("--audit-effort", "How hard to attack, if that should differ from --effort.")
]
Assignments = Annotated[
    list[str] | None,
    typer.Option(
        "--set", metavar="NAME=VALUE", help="Change one of the settings that `shredder methods` lists. Repeatable."
    ),
]


def parse_settings(assignments: list[str] | None) -> dict[str, str]:
    """Turn the NAME=VALUE of each --set into a dictionary."""
    settings: dict[str, str] = {}
    for assignment in assignments or ():
        name, equals, value = assignment.partition("=")
        if not equals:
            raise ShredderError(f"--set takes NAME=VALUE, such as lambda=2, not {quoted(assignment)}.")
        earlier = settings.setdefault(name.strip(), value.strip())
        if not are_same_value(earlier, value.strip()):
            raise ShredderError(
                f"--set gives {name.strip()} both {quoted(earlier)} and {quoted(value.strip())}. Keep one."
            )
    return settings
