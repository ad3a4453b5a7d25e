"""`shredder export`."""

from pathlib import Path
from typing import Annotated

import typer

from shredder_core.cli.options import Json, RunId
from shredder_core.cli.output import console, print_json
from shredder_core.errors import ShredderError
from shredder_core.runs.store import Store


def export(
    run: RunId,
    traffic: Annotated[
        Path | None, typer.Option(metavar="FILE.npz", help="Inputs, labels and exactly what is sent, to attack.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Take a finished run out of the store."""
    if traffic is None:
        raise ShredderError("Say what to export: --traffic FILE.npz.")
    with Store() as store:
        report = store.finished(run)
        from shredder_core.traffic_file import write_traffic  # torch comes with it

        shapes = write_traffic(store, report, traffic)
    if as_json:
        print_json({"id": report.id, "traffic": str(traffic), "arrays": shapes})
    else:
        console().print(f"Wrote {traffic}: {', '.join(shapes)}.")
