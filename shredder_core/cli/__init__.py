"""The `shredder` command."""


def main() -> None:
    # Every worker imports the script that started its parent, and has no use for the commands.
    from shredder_core.cli.commands import invoke

    invoke()
