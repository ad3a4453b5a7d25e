"""The `shredder` command."""

from shredder_core.system.interrupts import exit_on_interrupt
from shredder_core.system.terminal import escape_standard_streams


def main() -> None:
    """Run the command that `sys.argv` gives."""
    escape_standard_streams()
    with exit_on_interrupt():
        # This import is late because every worker imports the script that started its parent, and needs no commands.
        from shredder_core.cli.commands import invoke

        invoke()
