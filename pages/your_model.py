"""The Your model page: make a scenario from your own model and data, or set up one of the papers' benchmarks."""

import re
from pathlib import Path

import streamlit as st

from shredder_core.analysis.time_estimate import describe_duration
from shredder_core.dashboard import adding, backend, controls, model_form, visit
from shredder_core.dashboard.efforts import Efforts
from shredder_core.dashboard.model_form import Form, Submission
from shredder_core.dashboard.polling import redraw_when
from shredder_core.dashboard.scenario_picker import benchmark_controls, take_ready_benchmark
from shredder_core.dashboard.uploads import remove_stale_uploads
from shredder_core.dashboard.url import UrlReader, as_parameters
from shredder_core.dashboard.widgets import catch_errors, download_button, url_warnings
from shredder_core.errors import FIELD_LABELS, ShredderError, page_wording
from shredder_core.runs.planning import remove_scenario
from shredder_core.runs.queue import Job
from shredder_core.runs.side_tasks import preview_scenario
from shredder_core.runs.tasks import ADD
from shredder_core.scenarios import registry
from shredder_core.scenarios.recipes import Options, make_recipe, parse_groups
from shredder_core.spec.effort import Effort
from shredder_core.spec.recipe import Preview, Recipe
from shredder_core.spec.scenario import Scenario
from shredder_core.views import markup
from shredder_core.views.facts import scenario_facts
from shredder_core.views.sample_grids import preview_grid, sample_inputs
from shredder_core.views.wording import escape_markdown, percent

EFFORT_HELP = (
    "How long a network trains, if it comes without weights. **Quick** trains for a third as long as **Standard**, "
    "and **Thorough** for four times as long. Each run on the scenario has an effort of its own."
)
MAX_CACHED_PREVIEWS = 8
MAX_SUGGESTED_NAME_LENGTH = 40
# Pressed while a file is still on its way, Add would go ahead without that file.
WAIT_FOR_UPLOADS = """<style>
body:has([data-testid="stFileChipIconSpinner"]) .st-key-add button { pointer-events: none; opacity: 0.4; }
</style>"""

store = backend.store()


def main() -> None:
    if not backend.is_host():
        raise ShredderError("Only the host may add or remove scenarios.")
    effort = title_and_effort()
    jobs = adding.latest_jobs()
    if ready := take_ready_benchmark():
        visit.remember_scenario(ready)
    form, form_job = form_and_its_job(jobs)
    remove_stale_uploads(store.queue.jobs(ADD), form.files.values())
    benchmarks = {preset.name for preset in registry.presets_to_add() if preset.source}
    with st.container():
        for name, job in jobs.items():
            if job is not form_job and (job.active or name not in benchmarks):
                job_panel(job)
    own_tab, benchmarks_tab, added_tab = st.tabs(["Bring your own", "Benchmarks", "Added"])
    with own_tab:
        bring_your_own(form, form_job, effort)
    with benchmarks_tab:
        benchmark_list(jobs, effort)
    with added_tab:
        added_list()
    st.html(WAIT_FOR_UPLOADS)
    if jobs:  # A finished one is watched too, since its scenario may be removed in another tab.
        redraw_when(lambda: job_states(adding.latest_jobs()), job_states(jobs))


def job_states(jobs: dict[str, Job]) -> dict[str, bool]:
    return {job.id: job.active for job in jobs.values()}


def title_and_effort() -> Effort:
    """Draw the title beside the effort of training, which the URL holds, and return that effort."""
    url = UrlReader(st.query_params.to_dict())
    efforts = Efforts(Efforts.read(url).learning)
    url_warnings(url.warnings)
    with st.container(horizontal=True, vertical_alignment="bottom"):
        st.title("Your model", anchor=False)
        with st.container(width=260):
            controls.effort_picker(
                efforts, lambda chosen: st.query_params.from_dict(as_parameters(chosen.parameters())), EFFORT_HELP
            )
    return efforts.learning


def form_and_its_job(jobs: dict[str, Job]) -> tuple[Form, Job | None]:
    """Return the form, and the job that it started. The form is emptied only once that job has made its scenario."""
    form = model_form.current_form()
    job = next((job for job in jobs.values() if form.submitted and job.id == form.submitted.job_id), None)
    if job and job.status == "finished" and not form.edited_since:
        model_form.clear_form()
        st.toast(escape_markdown(f"{job.arguments['name']} has been added."))
        return model_form.current_form(), None
    return form, job


def scenario_links(name: str) -> None:
    parameters = {"scenario": name}
    st.page_link("pages/explore.py", label="Open in Explore", icon=":material/tune:", query_params=parameters)
    st.page_link("pages/cut.py", label="Choose its cut", icon=":material/content_cut:", query_params=parameters)


def job_panel(job: Job) -> None:
    """Show how the adding of one scenario is going, or how it ended."""
    name = job.arguments["name"]
    with st.container(border=True, gap="xsmall"):
        if job.active:
            adding.follow(job, "its panel", f"{name}: ")
            return
        if job.status == "finished":
            st.markdown(f"**{escape_markdown(name)}** is ready.")
            notices(name)
        else:
            adding.explain_failure(job)
        with st.container(horizontal=True, vertical_alignment="center"):
            if job.status == "finished":
                scenario_links(name)
            else:
                retry = catch_errors(lambda: adding.start_adding(Recipe.model_validate(job.arguments)))
                st.button("Retry", key=f"retry {job.id}", on_click=retry)
            st.button("Dismiss", key=f"dismiss {job.id}", on_click=catch_errors(store.queue.remove), args=[job.id])


def notices(scenario_name: str) -> None:
    try:
        scenario = registry.find_scenario(scenario_name)
    except ShredderError as error:
        st.error(escape_markdown(error.for_page))
        return
    for notice in scenario.notices:
        show = st.warning if notice.startswith("Warning") else st.caption
        show(escape_markdown(page_wording(notice)))


def bring_your_own(form: Form, job: Job | None, effort: Effort) -> None:
    data_cell, model_cell = st.columns(2, border=True)
    with data_cell:
        st.subheader("1. Data", anchor=False)
        options = model_form.data_fields(form)
    with model_cell:
        st.subheader("2. Model", anchor=False)
        options |= model_form.model_fields(form) | {"effort": effort}
    with st.container(border=True):
        if options["data"]:
            st.subheader("3. Check the labels", anchor=False)
            options |= model_form.label_fields(form, label_columns(form, options), unlabelled=options["unlabelled"])
            with st.expander("Preprocessing and class order"):
                options |= model_form.preprocessing_fields(form)
            preview_and_add(form, options)
        else:
            st.caption("You will see samples with their labels before anything is saved.")
            form.add_requested = False
    with st.container():
        if job:
            job_panel(job)


def recipe_of(name: str, options: Options) -> Recipe:
    # A preset of the same name would fill in choices that the preview did not show.
    return make_recipe(
        name, use_preset=False, **options | {"groups": parse_groups(options.get("groups", "").split(";"))}
    )


def cached_preview(options: Options) -> Preview:
    """Return the preview of these options. It is made in a side worker, and kept for the session's reruns."""
    recipe = recipe_of("preview", options)
    if recipe.data is None:
        raise ShredderError("That is a public data set. Set it up under Benchmarks, or give a path.")
    previews = st.session_state.setdefault("previews", {})
    key = (recipe.model_dump_json(), Path(recipe.data).stat().st_mtime)
    if key not in previews:
        with st.spinner("Reading a few rows"):
            previews[key] = backend.side_worker.call(preview_scenario, recipe)
        for old_key in list(previews)[:-MAX_CACHED_PREVIEWS]:
            del previews[old_key]
    return previews[key]


def label_columns(form: Form, options: Options) -> list[str]:
    """Return the data's columns that could be labels."""
    reading = {"data": options["data"], "unlabelled": options["unlabelled"], **model_form.reading_options(form)}
    try:
        return cached_preview(reading).columns
    except ShredderError:
        return []  # The same error is shown later, under the controls that may mend it.


def preview_and_add(form: Form, options: Options) -> None:
    """Show what the form would make, above the button that makes it. Each part keeps its place whatever it holds."""
    with st.container():
        preview = show_preview(options)
    stem = Path(options["data"]).name.partition(".")[0]
    suggestion = re.sub(r"[^A-Za-z0-9]+", "-", stem).strip("-")[:MAX_SUGGESTED_NAME_LENGTH] or "mine"
    with st.container(horizontal=True, vertical_alignment="bottom"):
        name = st.text_input("Name", placeholder=suggestion, width=300, **form.kept("name")).strip() or suggestion
        # The button only leaves a request. A callback would know the fields as they were before the last typing.
        st.button(
            f"Add the scenario ({describe_duration(preview.seconds)})" if preview else "Add the scenario",
            key="add",
            type="primary",
            on_click=lambda: setattr(form, "add_requested", True),
        )
        st.button("Clear the form", key="clear", type="tertiary", on_click=model_form.clear_form)
    with st.container():
        replace = name in registry.added_names() and st.checkbox(
            f"{FIELD_LABELS['--replace']} the scenario named {escape_markdown(name)}",
            help="Its runs keep their figures. With other data or weights, they can no longer be bundled or attacked.",
            **form.kept(f"replace {name}"),
        )
    options = options | {"replace": replace}
    if form.add_requested:
        catch_errors(add)(form, name, options)
        form.add_requested = False
        st.rerun()
    form.edited_since = form.submitted is not None and form.submitted.fields != (name, options)


def add(form: Form, name: str, options: Options) -> None:
    recipe = recipe_of(name, options)
    sound_preview(options | {"replace": None})
    form.submitted = Submission(adding.start_adding(recipe), (name, options))


def sound_preview(options: Options) -> Preview:
    """Return the preview, or raise why the options cannot be used."""
    preview = cached_preview(options)
    if preview.problem:
        raise ShredderError(preview.problem)
    return preview


def show_preview(options: Options) -> Preview | None:
    """Show samples with their labels and return their preview, or else say what is wrong."""
    try:
        preview = sound_preview(options)
    except ShredderError as error:
        st.warning(escape_markdown(error.for_page))
        return None
    st.html(preview_grid(preview))
    st.html(markup.fact_table({"": preview.facts}))
    for notice in preview.notices:
        st.info(escape_markdown(page_wording(notice)))
    return preview


def benchmark_list(jobs: dict[str, Job], effort: Effort) -> None:
    st.caption("The papers' networks on public data. Each is downloaded and trained once, in the background, and kept.")
    for preset in registry.presets_to_add():
        job = jobs.get(preset.name)
        with st.container(horizontal=job is None, vertical_alignment="center", border=True):
            st.markdown(f"**{preset.title}**", width="stretch")
            if preset.source:
                benchmark_controls(preset, job, effort, "the benchmarks")
            else:
                st.caption("It cannot be downloaded. Give a local copy under Bring your own.", width="content")


def remove_button(label: str, scenario_name: str) -> None:
    st.button(label, key=f"remove {scenario_name}", on_click=catch_errors(remove_scenario), args=[store, scenario_name])


def scenario_panel(name: str, scenario: Scenario) -> None:
    # The key keeps an open panel from passing to the next scenario, with its Remove button, when this one is removed.
    label = escape_markdown(f"{scenario.title}: {scenario.task_info.summary(percent(scenario.clean_accuracy))}")
    with st.expander(label, key=f"added {name}"):
        st.html(sample_inputs(scenario))
        st.html(markup.fact_table({"": scenario_facts(scenario)}))
        notices(name)
        with st.container(horizontal=True, vertical_alignment="center"):
            scenario_links(name)
            if scenario.skipped:
                skipped = "\n".join(scenario.skipped)
                download_button("All that was skipped", skipped.encode, f"{name}-skipped.txt", key=f"skipped {name}")
            with st.popover("Remove", icon=":material/delete:", key=f"ask to remove {name}"):
                st.write(
                    f"This removes the data and the weights of **{escape_markdown(name)}**. "
                    "Its runs, and cached activations, are kept."
                )
                remove_button("Remove for good", name)


def added_list() -> None:
    if not registry.added_names():
        st.caption("Scenarios that you add appear here.")
    for name in registry.added_names():
        try:
            scenario = registry.find_scenario(name)
        except ShredderError as error:
            st.error(escape_markdown(error.for_page))
            remove_button("Remove", name)
        else:
            scenario_panel(name, scenario)


main()
