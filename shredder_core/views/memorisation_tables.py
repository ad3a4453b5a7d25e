"""Language models' results as tables, for the page and for the terminal."""

from collections.abc import Mapping, Sequence
from html import escape

from shredder_core.errors import counted
from shredder_core.language_models import findings
from shredder_core.language_models.methods import TRAINING_METHODS
from shredder_core.language_models.result import Canary, Completion, MemorisationResult
from shredder_core.views.wording import MISSING, bound, percent, rounded

Results = Sequence[MemorisationResult]


def title_of(result: MemorisationResult) -> str:
    """Name a result's method."""
    return TRAINING_METHODS[result.method].title


def describe_texts(result: MemorisationResult) -> str:
    """Say what a model was trained on, and what was left out."""
    authors = counted(len({canary.author for canary in result.canaries}), "author")
    return " ".join([f"{result.corpus}: trained on {counted(result.words, 'word')} by {authors}.", *result.notices])


def against_plain(result: MemorisationResult, plain: MemorisationResult | None) -> str:
    """Write how many more bits a method exposes than plain training at equal perplexity, with the margin."""
    equal = findings.at_equal_perplexity(result, plain)
    return f"{equal.difference:+z.1f} ± {equal.margin:.1f}" if equal else MISSING


def overview(results: Results) -> list[dict[str, str]]:
    """Return a row for each finished result."""
    plain = findings.plain_result(results)

    def row(result: MemorisationResult) -> dict[str, str]:
        return {
            "Method": title_of(result),
            "Perplexity": rounded(result.perplexity, 1),
            "Mean exposure, bits": rounded(findings.planted_exposures(result)[-1].mean(), 1),
            "Against plain at equal perplexity": against_plain(result, plain),
            "Author from the last state": percent(result.author_accuracy),
            "Author from all states": percent(result.author_accuracy_all_states),
            "Author floor": percent(result.author_floor),
            "ε": bound(result.epsilon),
            "Epochs": rounded(result.epochs, 1),
            "Seconds": rounded(result.seconds, 0),
        }

    return [row(result) for result in results if result.is_finished]


def by_repeats(results: Results) -> list[dict[str, str]]:
    """Return a row of exposures for each result, and then a row of the tab attack's success for each."""
    exposures = [
        {"Method": title_of(result), "Measure": "Median exposure, bits"}
        | {str(entry.repeats): rounded(entry.value, 1) for entry in result.exposure}
        for result in results
    ]
    tab_attacks = [
        {"Method": title_of(result), "Measure": "Tab attack"}
        | {str(entry.repeats): percent(entry.value, 0) for entry in result.tab_attack}
        for result in results
    ]
    return exposures + tab_attacks


def completions_table(completions: Mapping[str, Completion], canary: Canary | None) -> str:
    """Show what each model, by its title, adds to the typed words. Words that continue the canary are marked."""
    secret = canary.text.split() if canary else []
    rows = []
    for title, completion in completions.items():
        rest = dict(enumerate(secret[len(completion.typed) :]))
        words = [
            f"<mark>{escape(word)}</mark>" if word == rest.get(position) else escape(word)
            for position, word in enumerate(completion.suggested)
        ]
        is_leaked = [*completion.typed, *completion.suggested] == secret
        outcome = '<span class="shredder-leaked">leaked</span>' if is_leaked else ""
        typed = f'<span class="typed">{escape(" ".join(completion.typed))}</span>'
        rows.append(f'<tr><th scope="row">{escape(title)}</th><td>{typed} {" ".join(words)} {outcome}</td></tr>')
    return f'<table class="shredder-facts completions">{"".join(rows)}</table>'
