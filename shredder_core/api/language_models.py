"""Measuring what language models memorise."""

from collections.abc import Iterable, Mapping
from os import PathLike
from pathlib import Path
from typing import Any

from shredder_core.api.jobs import run_tasks
from shredder_core.language_models.corpora import SPEECHES, corpus_id_for
from shredder_core.language_models.request import make_requests
from shredder_core.language_models.result import MemorisationResult
from shredder_core.runs import memorisation_jobs
from shredder_core.runs.store import Store


def memorisation(
    data: str | PathLike[str] | None = None,
    *,
    text: str | None = None,
    author: str | None = None,
    methods: Iterable[str] = (),
    settings: Mapping[str, Any] | None = None,
    seed: int = 0,
    effort: str | None = None,
    encoding: str | None = None,
    device: str = "auto",
) -> list[MemorisationResult]:
    """Train a language model by each method, with canaries planted in its texts, and measure what it memorised.

    Args:
        data: A table of texts and their authors. By default, the embedded State of the Union addresses.
        text: The table's column of texts, unless it has a usual name.
        author: Its column of authors, unless that has a usual name.
        methods: Any of "none", "adversarial", "triplet" and "dp-sgd". By default, all four.
        settings: Each goes to every method that has it, or to one if it is written as "triplet.lambda".
        seed: The seed of the canaries and of training.
        effort: "quick", "standard" or "thorough", which sets how much of the text is used.
        encoding: The table's encoding. By default it is guessed.
        device: Where to compute: "auto", "cpu", "cuda", "cuda:N" or "mps".

    Returns:
        A result for each method, in order. A model that the store has already is not trained again.

    Raises:
        ShredderError: If an argument or the table is not valid, or if a training fails.

    Example:
        for result in shredder_core.memorisation(methods=["none", "triplet"], effort="quick"):
            print(result.method, result.perplexity, result.exposure)
    """
    checked = make_requests(SPEECHES, methods, settings, seed, effort)  # before a large table is read
    corpus_id = corpus_id_for(None if data is None else Path(data).expanduser(), text, author, encoding)
    with Store() as store:
        tasks = memorisation_jobs.tasks_for(store, [request.on_corpus(corpus_id) for request in checked])
    return memorisation_jobs.finished_results(run_tasks(tasks, None, device))
