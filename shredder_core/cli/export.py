"""`shredder export`."""

import shlex
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

import typer

from shredder_core.api import exports
from shredder_core.cli.options import Json, RunId
from shredder_core.cli.output import console, print_json
from shredder_core.errors import ShredderError
from shredder_core.runs.store import Store


def export(
    run: RunId,
    traffic: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE.npz", help="Write inputs, labels and exactly what is sent, for attacks of your own."
        ),
    ] = None,
    report: Annotated[
        Path | None, typer.Option(metavar="FILE.html", help="Write the report as one self-contained page.")
    ] = None,
    bundle: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR", help="Write the edge and cloud parts for `serve` and `infer`, as a folder or a .zip."
        ),
    ] = None,
    onnx: Annotated[
        Path | None,
        typer.Option(metavar="FILE.onnx", help="Write the edge and its mechanism for a device that has no torch."),
    ] = None,
    as_json: Json = False,
) -> None:
    """Write a finished run's bundle, ONNX file, report or traffic."""
    choices = {"onnx": onnx, "bundle": bundle, "report": report, "traffic": traffic}
    paths = {name: path for name, path in choices.items() if path}
    if not paths:
        raise ShredderError(
            "Say what to export: --bundle DIR, --onnx FILE.onnx, --report FILE.html or --traffic FILE.npz."
        )
    if len({path.resolve() for path in paths.values()}) < len(paths):
        raise ShredderError("Each export needs a path of its own.")
    with Store() as store:
        run_id = store.finished(run).id
    result: dict[str, Any] = {"id": run_id} | {name: str(path) for name, path in paths.items()}
    lines = []
    with _cleaning_up_if_terminated():
        if onnx:  # This export is the likeliest to be refused, so it goes before anything is written.
            exports.export_onnx(run_id, onnx)
            lines.append(f"Wrote the edge {onnx}, and checked it against torch. Give each query new random numbers.")
        if bundle:
            exports.export_bundle(run_id, bundle)
            lines.append(f"Wrote the bundle {bundle}. Serve it with: shredder serve {shlex.quote(str(bundle))}")
        if report:
            exports.export_report(run_id, report)
            lines.append(f"Wrote the report {report}. It shows some of the test inputs.")
        if traffic:
            result["arrays"] = exports.export_traffic(run_id, traffic)
            lines.append(f"Wrote {traffic}: {', '.join(result['arrays'])}.")
    if as_json:
        print_json(result)
    else:
        console().print("\n".join(lines))


@contextmanager
def _cleaning_up_if_terminated() -> Iterator[None]:
    """Turn SIGTERM into an ordinary exit, which removes unfinished files as Ctrl-C does."""
    previous = signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, previous)
