"""The list in which a visitor chooses a scenario, or one of the papers' benchmarks that has yet to be downloaded."""

from collections.abc import Callable

import streamlit as st

from shredder_core.dashboard import adding, backend, visit
from shredder_core.dashboard.polling import redraw_when
from shredder_core.dashboard.widgets import bind, catch_errors
from shredder_core.errors import short_list
from shredder_core.runs.queue import Job
from shredder_core.scenarios import registry
from shredder_core.spec.effort import Effort, default_effort
from shredder_core.spec.recipe import Recipe
from shredder_core.spec.scenario import Scenario
from shredder_core.views.wording import escape_markdown

_WANTED_KEY = "wanted benchmark"


def scenario_picker(current: Scenario, on_change: Callable[[Scenario], None]) -> None:
    """Draw a list of the scenarios. Choosing a benchmark offers its download, and opens it once it is ready."""
    benchmarks = {preset.name: preset for preset in registry.presets_to_add() if preset.source}
    jobs = adding.latest_jobs()
    downloading = [name for name, job in jobs.items() if job.active and name in benchmarks]
    if downloading and backend.is_host():  # They may have reloaded the page, or started it on another.
        st.session_state.setdefault(_WANTED_KEY, downloading[0])

    def choose(name: str) -> None:
        if name in benchmarks:
            st.session_state[_WANTED_KEY] = name
        else:
            _forget()
            on_change(registry.find_scenario(name))

    binding = bind("scenario", current.name, choose)
    if ready := take_ready_benchmark():
        if visit.is_on_screen(binding["key"]):
            catch_errors(on_change)(ready)
            st.rerun()
        # The visitor has only just arrived, by a link that may name something else.
        st.toast(escape_markdown(f"“{ready.title}” is ready. Choose it in the list of networks."))

    titles = {scenario.name: scenario.title for scenario in registry.all_scenarios()}
    titles |= {name: f"↓ {_size(preset)} · {preset.title}" for name, preset in benchmarks.items()}
    # One container holds both, so that the controls beneath keep their places when the offer comes and goes.
    with st.container(gap="xsmall"):
        st.selectbox(
            "Network",
            list(titles),
            format_func=lambda name: titles[name],
            help="Those marked ↓ are the papers' benchmarks. Each is downloaded and trained once, and then kept.",
            **binding,
        )
        if damaged := list(registry.unusable_scenarios()):
            names = escape_markdown(short_list(damaged))
            st.caption(f"Damaged, and not listed: {names}. See **Added** on the Your model page.")
        if (wanted := st.session_state.get(_WANTED_KEY)) in benchmarks:
            _offer(benchmarks[wanted], jobs.get(wanted))


def take_ready_benchmark() -> Scenario | None:
    """Return the benchmark that the visitor has been waiting for, once: at the first call after it is ready."""
    if st.session_state.get(_WANTED_KEY) not in registry.added_names():
        return None
    return registry.find_scenario(st.session_state.pop(_WANTED_KEY))


def benchmark_controls(preset: Recipe, job: Job | None, effort: Effort, place: str) -> None:
    """Draw a benchmark's button, or the progress of its job. `place` is as for `adding.follow`."""
    if job and job.active:
        adding.follow(job, place)
        return
    if job and job.status != "finished":
        adding.explain_failure(job)
    st.button(
        f"Download {_size(preset)}",
        key=f"preset {preset.name}",
        icon=":material/download:",
        disabled=not backend.is_host(),
        on_click=catch_errors(_download),
        args=[preset.model_copy(update={"effort": effort})],
    )


def _offer(preset: Recipe, job: Job | None) -> None:
    with st.container(key="benchmark", border=True, gap="xsmall"):
        st.markdown(f"**{escape_markdown(preset.title or preset.name)}**")
        if backend.is_host() or (job and job.active):
            st.caption("It is downloaded and trained in the background. This page opens on it once it is ready.")
        else:
            st.caption("Only the host can download it. This page opens on it once they have.")
        benchmark_controls(preset, job, default_effort(), "the picker")
        if not (job and job.active):
            st.button("Not now", key="forget the benchmark", type="tertiary", on_click=_forget)

    def state(job: Job | None, is_ready: bool) -> object:
        return (job and (job.id, job.active), is_ready)

    name = preset.name
    redraw_when(lambda: state(adding.latest_jobs().get(name), name in registry.added_names()), state(job, False))


def _download(preset: Recipe) -> None:
    adding.start_adding(preset)
    st.session_state[_WANTED_KEY] = preset.name


def _forget() -> None:
    st.session_state.pop(_WANTED_KEY, None)


def _size(preset: Recipe) -> str:
    return f"{sum(preset.downloads.values()):,} MB"
