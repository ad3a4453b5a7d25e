"""The controls in the Memorisation page's sidebar, and the button that starts training."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import streamlit as st

from shredder_core.analysis.time_estimate import describe_duration
from shredder_core.dashboard import backend, controls, visit
from shredder_core.dashboard.efforts import Efforts
from shredder_core.dashboard.main_button import main_button
from shredder_core.dashboard.memorisation_models import ShownModels
from shredder_core.dashboard.memorisation_url import MemorisationState, parse, parse_setting
from shredder_core.dashboard.url import Parsed
from shredder_core.dashboard.widgets import bind, catch_errors, show_error
from shredder_core.errors import FIELD_LABELS, ShredderError
from shredder_core.language_models import corpora
from shredder_core.language_models.corpus import WORDS_BY_EFFORT
from shredder_core.language_models.methods import TRAINING_METHODS
from shredder_core.language_models.request import MemorisationRequest
from shredder_core.runs import memorisation_jobs
from shredder_core.runs.guest_limits import check_guest_memorisation
from shredder_core.spec.request import MAX_SEED

_EFFORT_HELP = "How much of the text is used: " + ", ".join(
    f"**{effort}** takes {words:,} of its words" for effort, words in WORDS_BY_EFFORT.items()
)
_PARSED_UPLOAD_KEY = "parsed table of texts"


def visible_tables() -> dict[str, str]:
    """Return the stored tables' names by id. A guest gets none, since a model can give its texts away."""
    return corpora.table_names() if backend.is_host() else {}


def read_state(parameters: Mapping[str, str]) -> Parsed[MemorisationState]:
    """Read the page's state for the current visitor."""
    return parse(parameters, list(visible_tables()))


def _latest(drawn: MemorisationState) -> MemorisationState:
    """Return what the controls are set to now. A callback holds the state of its drawing, which may be older."""
    parameters = visit.written()
    return drawn if parameters is None else read_state(parameters).state


def _change(drawn: MemorisationState, name: str, value: object) -> None:
    visit.write(_latest(drawn).parameters({name: value}))


def sidebar(models: ShownModels) -> None:
    """Draw the texts, the methods, the effort, the Train button and, folded away, the settings and the upload."""
    state = models.state
    visit.remember_page(lambda scenario: state.parameters())
    names = {corpora.SPEECHES: corpora.SPEECHES_NAME} | visible_tables()
    st.selectbox(
        "Texts",
        list(names),
        format_func=lambda corpus_id: names[corpus_id],
        **bind("texts", state.corpus, partial(_change, state, "texts"), options=names),
    )
    st.multiselect(
        "Methods",
        list(TRAINING_METHODS),
        format_func=lambda name: TRAINING_METHODS[name].title,
        help="\n\n".join(f"**{method.title}**: {method.summary}" for method in TRAINING_METHODS.values()),
        **bind("methods", state.methods, partial(_change_methods, state)),
    )
    controls.effort_picker(
        Efforts(state.effort), lambda efforts: _change(state, "effort", efforts.learning), f"{_EFFORT_HELP}."
    )
    with st.container():  # What is beneath keeps its place when Stop comes and goes.
        main_button("Train", "train", partial(_train, state), backend.cancellable(models.active), width="stretch")
        _time_needed(state)
    with st.expander("Advanced", key="advanced"):
        st.number_input(
            "Seed",
            min_value=0,
            max_value=MAX_SEED,
            help="Another seed draws other canaries, and trains other models.",
            **bind("seed", state.seed, partial(_change, state, "seed")),
        )
        for request in state.requests:
            _setting_widgets(state, request)
    if backend.is_host():
        with st.expander("Your own texts", key="own texts"):
            _table_form(state)


def _time_needed(state: MemorisationState) -> None:
    try:
        seconds = memorisation_jobs.seconds_left(backend.store(), state.requests)
    except ShredderError as error:  # The texts are damaged. The form that removes or replaces them is still drawn.
        show_error(error)
        return
    note = f"Takes {describe_duration(seconds)}." if seconds else "All models are trained."
    st.caption(note, text_alignment="center")


def _change_methods(drawn: MemorisationState, names: list[str]) -> None:
    if not names:
        raise ShredderError("Choose at least one method.")
    _change(drawn, "methods", ",".join(names))


def _setting_widgets(state: MemorisationState, request: MemorisationRequest) -> None:
    method = TRAINING_METHODS[request.method]
    for setting, field in method.fields.items():
        name = f"{method.name}.{setting}"
        binding = bind(f"setting {name}", request.settings[setting], partial(_change_setting, state, name))
        controls.setting_widget(f"{method.title}: {field.title}", field, binding)


def _change_setting(drawn: MemorisationState, name: str, value: Any) -> None:
    _change(drawn, name, None if value is None else parse_setting(name, value)[name])


def _train(drawn: MemorisationState) -> None:
    requests = _latest(drawn).requests
    if not backend.is_host():
        for request in requests:
            check_guest_memorisation(request)
    tasks = memorisation_jobs.tasks_for(backend.store(), requests)
    if not memorisation_jobs.seconds_left(backend.store(), requests):
        st.toast("These models are trained already. For others, change a setting or the seed.")
    backend.submit_tasks(tasks)


def _table_form(state: MemorisationState) -> None:
    """Let the host add a table of texts and authors, or remove the one that is chosen."""
    upload = st.file_uploader(
        "A table of texts and their authors",
        help="CSV, JSON Lines or Parquet. Two or more authors need at least 30 sentences each.",
        max_upload_size=corpora.MAX_TABLE_MEGABYTES,
    )
    if upload:
        encoding = st.text_input(FIELD_LABELS["--encoding"], placeholder="automatic") or None
        try:
            _column_choices(state, upload.name, _parsed(upload, encoding))
        except ShredderError as error:
            show_error(error)
    if state.corpus != corpora.SPEECHES:
        with st.popover("Remove these texts", icon=":material/delete:", width="stretch"):
            st.write("This removes the chosen table's texts from the store, with every model trained on them.")
            st.button("Remove for good", type="primary", on_click=catch_errors(_remove_table), args=[state])


def _parsed(upload: Any, encoding: str | None) -> corpora.Columns:
    """Parse an upload once, rather than at every drawing of the page."""
    key = (upload.file_id, encoding)
    if st.session_state.get(_PARSED_UPLOAD_KEY, [None])[0] != key:
        st.session_state[_PARSED_UPLOAD_KEY] = (key, corpora.read_columns(upload.getvalue(), upload.name, encoding))
    return dict(st.session_state[_PARSED_UPLOAD_KEY][1])


def _column_choices(state: MemorisationState, name: str, columns: corpora.Columns) -> None:
    """Draw the choice of the two columns. One that is left empty is looked for by its usual names."""
    for flag in ("--text", "--author"):
        st.selectbox(FIELD_LABELS[flag], list(columns), index=None, placeholder="automatic", key=flag)

    def add() -> None:
        _change(
            state, "texts", corpora.add_table(name, columns, st.session_state["--text"], st.session_state["--author"])
        )

    st.button("Use these texts", on_click=catch_errors(add), width="stretch")


def _remove_table(state: MemorisationState) -> None:
    memorisation_jobs.remove_table(backend.store(), state.corpus)
    _change(state, "texts", corpora.SPEECHES)
