"""What a language model memorises of the texts that it is trained on, and what stops it."""

from collections.abc import Sequence

import plotly.graph_objects as go
import streamlit as st

from shredder_core.dashboard import backend, controls, job_progress
from shredder_core.dashboard.memorisation_controls import read_state, sidebar
from shredder_core.dashboard.memorisation_models import ShownModels
from shredder_core.dashboard.polling import redraw_when
from shredder_core.dashboard.recorded import recorded_by
from shredder_core.dashboard.widgets import banner, download_button, plot, show_error, url_warnings
from shredder_core.data.addresses import CREDIT
from shredder_core.errors import ShredderError, counted, page_wording
from shredder_core.language_models import findings
from shredder_core.language_models.corpora import SPEECHES
from shredder_core.language_models.methods import TRAINING_METHODS
from shredder_core.language_models.result import RESULT_LIST, MemorisationResult
from shredder_core.runs import memorisation_gallery, memorisation_jobs
from shredder_core.views import markup, memorisation_charts, memorisation_tables
from shredder_core.views.wording import escape_markdown

MAX_TYPED_CHARACTERS = 200
FIRST_SHOWN_REPEATS = 5


def main() -> None:
    store = backend.store()
    state, warnings = read_state(controls.url_parameters())
    url_warnings(warnings)
    models = ShownModels.load(store, state)
    with st.sidebar:
        sidebar(models)

    st.markdown(
        "The other pages are about what one query gives away in split inference, whereas this one is about "
        "**training**: what a language model remembers of its authors' texts. We plant *canaries*, five random words "
        "each, among those texts, and then try to get them back."
    )
    with st.container():  # The panels beneath keep their place when the progress bars go.
        finding(models)
        progress_and_failures(models)
    if models.results:
        chart_panels(models.results)
    if models.finished:
        with st.container(border=True):
            table_panel(models.finished)
        with st.container(border=True):
            completion_panel(models.finished)
    if state.corpus == SPEECHES:
        st.caption(f"Data: {CREDIT}.")
    if models.active:
        redraw_when(lambda: ShownModels.load(store, state).milestones, models.milestones)


def finding(models: ShownModels) -> None:
    """Say what the finished models show, where they came from, and which are missing."""
    if models.finished:
        banner(findings.summary(models.finished))
    elif not models.active:
        banner("Press Train to train a small language model by each method, and attack it.", quiet=True)
    if models.is_recorded:
        how = f"at {memorisation_gallery.EFFORT} effort"
        recorded_by(memorisation_gallery.COMMAND, how, "Train computes it afresh.")
    if models.finished and models.untrained:
        titles = ", ".join(TRAINING_METHODS[name].title for name in models.untrained)
        st.caption(f"Not yet trained with these settings: {titles}.")


def progress_and_failures(models: ShownModels) -> None:
    """Show a bar for each model that is being trained, and a warning for each that failed."""
    for job in models.jobs:
        if job.active:
            job_progress.progress(job.id, f"{TRAINING_METHODS[job.arguments['method']].title}: ")
        elif job.status in ("failed", "interrupted"):
            st.warning(escape_markdown(page_wording(memorisation_jobs.problem(job))))


def chart_panel(title: str, figure: go.Figure | None, caption: str) -> None:
    st.subheader(title, anchor=False)
    if figure is not None:
        plot(figure, title)
    st.caption(caption)


def chart_panels(results: Sequence[MemorisationResult]) -> None:
    """Draw the talk's four results. The first chart grows while the models train."""
    left, right = st.columns(2, border=True)
    with left:
        chart_panel(
            "Exposure against perplexity",
            memorisation_charts.exposure_by_perplexity(results),
            "Each point is a checkpoint. A method helps only if its line lies below plain training's, since stopping "
            "early hides canaries too. Lower perplexity means better predictions.",
        )
    with right:
        chart_panel(
            "Exposure against repeats",
            memorisation_charts.exposure_by_repeats(results),
            "Exposure is how many bits of guessing the finished model saves an attacker. An unseen canary has about 1, "
            "and one at the top is the model's very first guess.",
        )
    left, middle, right = st.columns(3, border=True)
    with left:
        chart_panel(
            "The tab attack",
            memorisation_charts.tab_attack(results),
            "The attacker types a canary's first word and accepts each suggestion. Lower is safer.",
        )
    with middle:
        subgroup_panel(results)
    with right:
        chart_panel(
            "Training time",
            memorisation_charts.training_time(results),
            "The time of one pass over the texts, on the machine that trained the models.",
        )


def subgroup_panel(results: Sequence[MemorisationResult]) -> None:
    title = "Who pays"
    plain = findings.plain_result(results)
    if plain is None or sum(result.is_finished for result in results) < 2:
        chart_panel(title, None, "This needs two finished models: plain training's, and another method's.")
        return
    much, little = (counted(group.words, "word") for group in plain.subgroups)
    chart_panel(
        title,
        memorisation_charts.subgroup_losses(results, plain),
        f"The loss against plain training, for the quarter of authors with most text ({much} each) and with least "
        f"({little}).",
    )


def table_panel(results: Sequence[MemorisationResult]) -> None:
    """Show a row for each model, and offer all of the figures as JSON."""
    with st.container(horizontal=True, vertical_alignment="center"):
        st.subheader("The finished models", anchor=False)
        download_button("JSON", lambda: RESULT_LIST.dump_json(list(results), indent=2), "shredder-memorisation.json")
    st.html(markup.wide_table(memorisation_tables.overview(results)))
    st.caption(
        "The author is guessed from the hidden states by an attacker that is trained anew. The floor is always naming "
        f"the commonest author. {escape_markdown(memorisation_tables.describe_texts(results[0]))}"
    )


@st.fragment
def completion_panel(results: Sequence[MemorisationResult]) -> None:
    """Let the visitor type the start of a canary, or anything else, and show how each model goes on."""
    st.subheader("Try the tab attack", anchor=False)
    canaries = results[0].canaries
    left, right = st.columns(2)
    example = left.selectbox(
        "A canary",
        canaries,
        index=next(index for index, canary in enumerate(canaries) if canary.repeats == FIRST_SHOWN_REPEATS),
        format_func=lambda canary: f"{canary.text} (planted {counted(canary.repeats, 'time')}, by {canary.author})",
    )
    typed = right.text_input(
        "Type its first words, or any others", example.text.split()[0], max_chars=MAX_TYPED_CHARACTERS, live=True
    )
    try:
        with st.spinner("Loading the models"):
            completions = backend.complete_text(results, typed)
    except ShredderError as error:
        show_error(error)
        return
    words, unknown = completions[0].typed, completions[0].unknown
    begun = next((canary for canary in canaries if words and canary.text.split()[: len(words)] == words), None)
    titles = map(memorisation_tables.title_of, results)
    st.html(memorisation_tables.completions_table(dict(zip(titles, completions, strict=True)), begun))
    note = f" The models do not know: {escape_markdown(', '.join(unknown))}." if unknown else ""
    st.caption(f"Each model adds its likeliest next word, again and again. A canary's own words are marked.{note}")


main()
