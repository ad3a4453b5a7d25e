"""`shredder memorisation`."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated

import typer

from shredder_core.cli.jobs import wait_for, warn_if_long
from shredder_core.cli.options import Device, EffortName, Json, parse_settings
from shredder_core.cli.output import console, print_json, print_table
from shredder_core.language_models.corpora import SPEECHES, corpus_id_for
from shredder_core.language_models.findings import summary
from shredder_core.language_models.methods import TRAINING_METHODS
from shredder_core.language_models.request import make_requests
from shredder_core.runs import memorisation_jobs
from shredder_core.runs.store import Store
from shredder_core.views import memorisation_tables


def memorisation(
    data: Annotated[
        Path | None, typer.Option(metavar="PATH", help="A table of texts and authors. By default, the speeches.")
    ] = None,
    text: Annotated[str | None, typer.Option(metavar="COLUMN", help="The table's column of texts.")] = None,
    author: Annotated[str | None, typer.Option(metavar="COLUMN", help="The table's column of authors.")] = None,
    method: Annotated[
        list[str] | None,
        typer.Option(metavar="|".join(TRAINING_METHODS), help="A way to train. Repeatable. By default, all four."),
    ] = None,
    assignments: Annotated[
        list[str] | None,
        typer.Option(
            "--set",
            metavar="NAME=VALUE",
            help="Change a setting, such as epochs, or triplet.lambda for one method alone. Repeatable.",
        ),
    ] = None,
    seed: Annotated[str, typer.Option(metavar="N", help="The seed of the canaries and of training.")] = "0",
    encoding: Annotated[str | None, typer.Option(metavar="NAME", help="The table's encoding, such as cp1252.")] = None,
    effort: EffortName = None,
    device: Device = "auto",
    as_json: Json = False,
) -> None:
    """Train language models on texts with planted canaries, and measure what they memorise."""
    checked = make_requests(SPEECHES, method or (), parse_settings(assignments), seed, effort)
    corpus_id = corpus_id_for(data, text, author, encoding)
    requests = [request.on_corpus(corpus_id) for request in checked]
    with Store() as store:
        tasks = memorisation_jobs.tasks_for(store, requests)
        warn_if_long(memorisation_jobs.seconds_left(store, requests))
        results = memorisation_jobs.finished_results(wait_for(store, tasks, device))
    if as_json:
        print_json(results)
        return
    console().print(f"{memorisation_tables.describe_texts(results[0])}\n\n{summary(results)}\n")
    _print_rows(memorisation_tables.overview(results))
    console().print("\nThe canaries, by how often they were planted:\n")
    _print_rows(memorisation_tables.by_repeats(results))


def _print_rows(rows: Sequence[Mapping[str, str]]) -> None:
    print_table(list(rows[0]), (list(row.values()) for row in rows))
