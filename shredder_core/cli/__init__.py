"""The `shredder` command."""


def main() -> None:
    """Run the command that `sys.argv` gives."""
    # This import is late because every worker imports the script that started its parent, and needs no commands.
    from shredder_core.cli.commands import invoke

    invoke()
