"""What language models memorise, and whether the talk's two regularisers prevent it."""

from collections.abc import Sequence
from typing import Any

from benchmarks.tables import markdown_table
from shredder_core.cli.jobs import wait_for
from shredder_core.language_models import corpora, findings
from shredder_core.language_models.request import MemorisationRequest, make_requests
from shredder_core.language_models.result import MemorisationResult
from shredder_core.runs import memorisation_gallery, memorisation_jobs
from shredder_core.runs.store import Store
from shredder_core.views import memorisation_tables
from shredder_core.views.wording import MISSING, percent, rounded

NEWSGROUPS = "newsgroups.csv.gz"
ATTEMPTS: tuple[tuple[str, dict[str, Any]], ...] = (
    ("adversarial", {"lambda": 1}),
    ("adversarial", {"lambda": 5}),
    ("adversarial", {"lambda": 1, "states": "all"}),
    ("triplet", {"lambda": 3}),
    ("triplet", {"lambda": 30}),
    ("triplet", {"lambda": 3, "states": "all"}),
    ("triplet", {"lambda": 3, "states": "all", "authors": "shuffled"}),
)


def defaults() -> str:
    """Train each method with its defaults on the speeches."""
    results = _train(memorisation_gallery.planned_requests())
    plain = findings.plain_result(results)
    assert plain is not None
    by_subgroup = [
        {"Method": memorisation_tables.title_of(result)}
        | {f"Perplexity with {group.name}": rounded(group.perplexity, 1) for group in result.subgroups}
        | {f"Rise with {name}": percent(loss) for name, loss in findings.utility_losses(result, plain).items()}
        | {"Seconds for one epoch": rounded(result.seconds / result.epochs, 1)}
        for result in results
    ]
    tables = (memorisation_tables.overview(results), memorisation_tables.by_repeats(results), by_subgroup)
    return "\n\n".join(map(markdown_table, tables))


def attempts() -> str:
    """Try the regularisers at several strengths, on the speeches and on authors who differ more."""
    newsgroups = next(corpus_id for corpus_id, name in corpora.table_names().items() if name == NEWSGROUPS)
    rows = []
    choices = (("none", {}), *ATTEMPTS)
    for corpus_id, title, seeds in ((corpora.SPEECHES, "Speeches", (0, 1)), (newsgroups, "Newsgroups", (0,))):
        by_seed = [
            _train([make_requests(corpus_id, [name], given, seed, "quick")[0] for name, given in choices])
            for seed in seeds
        ]
        for index, result in enumerate(by_seed[0]):
            differences = [memorisation_tables.against_plain(results[index], results[0]) for results in by_seed]
            first, second = [*differences, MISSING][:2]
            rows.append({"Texts": title} | _attempt_row(result) | {"Bits against plain": first, "With seed 1": second})
    return markdown_table(rows)


def _attempt_row(result: MemorisationResult) -> dict[str, str]:
    return {
        "Method": f"`{result.method}`",
        "λ": f"{result.settings['lambda']:g}" if "lambda" in result.settings else MISSING,
        "States": result.settings.get("states", MISSING),
        "Authors": result.settings.get("authors", MISSING),
        "Perplexity": rounded(result.perplexity, 1),
        "Author from the last state": percent(result.author_accuracy),
        "From all states": percent(result.author_accuracy_all_states),
        "Floor": percent(result.author_floor),
    }


def _train(requests: Sequence[MemorisationRequest]) -> list[MemorisationResult]:
    with Store() as store:
        return memorisation_jobs.finished_results(wait_for(store, memorisation_jobs.tasks_for(store, requests)))
