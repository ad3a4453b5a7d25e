"""The list of commands, and the handling of errors that they all share."""

import os
import sys
from contextlib import suppress

import typer

from shredder_core.cli import (
    add,
    attack,
    check,
    compare,
    cuts,
    dashboard,
    deploy,
    export,
    housekeeping,
    listing,
    memorisation,
    run,
)
from shredder_core.cli.repeated_options import StrictCommand
from shredder_core.errors import ShredderError
from shredder_core.runs.worker import error_message
from shredder_core.system.files import DISK_FULL

_OUTPUT_FULL = "The disk that standard output goes to is full. Free some space there, or send the output elsewhere."

cli = typer.Typer(
    help="Learn noise that hides what a split network's activation leaks, then attack it.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (
    dashboard.app,
    listing.scenarios,
    listing.methods,
    run.run,
    run.sweep,
    listing.runs,
    listing.show,
    check.check,
    compare.compare,
    attack.attack,
    cuts.cuts,
    memorisation.memorisation,
    add.add,
    add.remove,
    export.export,
    deploy.serve,
    deploy.infer,
    housekeeping.store,
    housekeeping.delete,
    housekeeping.prune,
    listing.cache,
):
    # An input of `infer` may be a row of numbers that starts with a minus, which must not be taken for an option.
    cli.command(cls=StrictCommand, context_settings={"ignore_unknown_options": command is deploy.infer})(command)


def invoke() -> None:
    """Run a command. An error that the user can mend is printed without a traceback, and exits with status 2."""
    for stream in (sys.stdout, sys.stderr):
        # A console that cannot encode λ should show a question mark, not fail.
        stream.reconfigure(errors="replace")  # type: ignore[union-attr]
    try:
        try:
            cli(prog_name="shredder")
        finally:
            _flush_output()
    except (ShredderError, OSError) as error:
        print(f"Error: {_OUTPUT_FULL if _is_output_full(error) else error_message(error)}", file=sys.stderr)
        sys.exit(2)


def _flush_output() -> None:
    """Write what is left of the result now, while a full disk can still be reported."""
    with suppress(BrokenPipeError):
        sys.stdout.flush()


def _is_output_full(error: Exception) -> bool:
    """Say whether an error came from standard output on a full disk. If so, what is left to write is dropped."""
    if not (isinstance(error, OSError) and error.errno in DISK_FULL and error.filename is None):
        return False
    try:
        print(flush=True)
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return True
    return False
