"""`shredder check`."""

from pathlib import Path
from typing import Annotated

import typer
from rich.text import Text

from shredder_core.api import checks
from shredder_core.cli.options import Json, RunId
from shredder_core.cli.output import console, print_json, print_table
from shredder_core.spec.check import Check, Outcome
from shredder_core.views.check_result import COLUMNS, OUTCOME_STYLES, limit_cells


def _limit(metavar: str, help_text: str) -> typer.models.OptionInfo:
    return typer.Option(metavar=metavar, help=help_text)


def check(
    run: RunId,
    max_loss: Annotated[float | None, _limit("POINTS", "The most accuracy that the defence may cost.")] = None,
    max_attacker: Annotated[
        float | None, _limit("RATE", "The highest accuracy, plain or balanced, on any private label, from 0 to 1.")
    ] = None,
    max_balanced: Annotated[float | None, _limit("RATE", "The same for balanced accuracy alone.")] = None,
    max_ssim: Annotated[float | None, _limit("S", "The highest SSIM of a reconstructed picture.")] = None,
    max_tokens: Annotated[
        float | None, _limit("RATE", "The largest share of a transformer's tokens that is read back.")
    ] = None,
    max_words: Annotated[float | None, _limit("RATE", "The largest share of a text's words that is recovered.")] = None,
    max_r2: Annotated[float | None, _limit("R2", "The highest R² of a reconstructed signal or row of values.")] = None,
    report: Annotated[
        Path | None, typer.Option(metavar="FILE.html", help="Also write the HTML report, with the result.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Check a finished run against limits, for CI.

    Exits with 0 if every limit holds with its margin, 1 if one fails or its audit was inconclusive, and 2 on bad input.
    """
    result = checks.check(
        run,
        max_loss=max_loss,
        max_attacker=max_attacker,
        max_balanced=max_balanced,
        max_ssim=max_ssim,
        max_tokens=max_tokens,
        max_words=max_words,
        max_r2=max_r2,
        report=report,
    )
    if as_json:
        print_json(result)
    else:
        _print_check(result, report)
    if not result.passed:
        raise typer.Exit(1)


def _print_check(result: Check, report: Path | None) -> None:
    out = console()
    print_table(COLUMNS, ([*limit_cells(each), _outcome_word(each.outcome)] for each in result.limits))
    out.print()
    for line in (*(f"{each.title}: {each.reason}" for each in result.limits if each.reason), *result.notes):
        out.print(line)
    for warning in result.warnings:
        out.print(f"Warning: {warning}", style="yellow")
    if report:
        out.print(f"Wrote the report {report}. It shows some of the test inputs.")
    audit = f" Its audit was {result.effort}." if result.effort else ""
    out.print(result.summary + audit, style="bold")


def _outcome_word(outcome: Outcome) -> Text:
    style = OUTCOME_STYLES[outcome]
    return Text.assemble((outcome, f"{style.text_colour} on {style.colour}"))
