"""The list of commands, and the handling of errors that they all share."""

import sys

import typer

from shredder_core.cli import add, attack, compare, cuts, dashboard, deploy, export, listing, memorisation, run
from shredder_core.cli.repeated_options import StrictCommand
from shredder_core.errors import ShredderError
from shredder_core.runs.worker import error_message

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
    compare.compare,
    attack.attack,
    cuts.cuts,
    memorisation.memorisation,
    add.add,
    add.remove,
    export.export,
    deploy.serve,
    deploy.infer,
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
        cli(prog_name="shredder")
    except (ShredderError, OSError) as error:
        print(f"Error: {error_message(error)}", file=sys.stderr)
        sys.exit(2)
