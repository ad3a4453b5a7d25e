"""The Your model page: make a scenario from your own model and data, or set up one of the papers' benchmarks."""

import re
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import streamlit as st

from shredder_core.analysis.time_estimate import describe_duration
from shredder_core.dashboard import backend, controls, job_progress
from shredder_core.dashboard.efforts import Efforts
from shredder_core.dashboard.polling import redraw_when
from shredder_core.dashboard.uploads import remove_stale_uploads, save_upload
from shredder_core.dashboard.url import UrlReader, as_parameters
from shredder_core.dashboard.widgets import catch_errors, download_button, url_warnings
from shredder_core.data.decoding import COMMON_ENCODINGS, describe_encoding
from shredder_core.data.labels import NO_LABEL
from shredder_core.errors import ShredderError
from shredder_core.runs.planning import remove_scenario
from shredder_core.runs.queue import Job
from shredder_core.runs.side_tasks import preview_scenario
from shredder_core.runs.tasks import ADD, add_task
from shredder_core.scenarios import registry
from shredder_core.scenarios.presets import setup_instructions
from shredder_core.scenarios.recipes import Options, TextFile, make_recipe, parse_groups
from shredder_core.spec.architectures import ARCHITECTURES
from shredder_core.spec.effort import Effort
from shredder_core.spec.recipe import RANDOM, Preview, Recipe
from shredder_core.spec.scenario import Scenario
from shredder_core.views import markup
from shredder_core.views.facts import scenario_facts
from shredder_core.views.sample_grids import preview_grid, sample_inputs
from shredder_core.views.wording import escape_markdown, percent

AUTOMATIC = "automatic"
DATA_FORMS = "A zip of class folders, or of pictures with a CSV table of labels; an .npz; or a CSV table of text."
EFFORT_HELP = (
    "How long a network trains, if it comes without weights. **Quick** trains for a third as long as **Standard**, "
    "and **Thorough** for four times as long. Each run on the scenario has an effort of its own."
)
MAX_CACHED_PREVIEWS = 8
MAX_SUGGESTED_NAME_LENGTH = 40
# Messages are written for the command line. These phrases of theirs are reworded to point at this page's controls.
PAGE_WORDING = {
    "with --public": "above",
    "give its --encoding": "choose its text encoding above",
    "Give another --encoding, or leave it out": "Choose another text encoding above, or clear it",
}

store = backend.store()


def form_key(name: str) -> str:
    """Return a widget's key. All keys change once a scenario is added, which empties the form."""
    return f"{name} {st.session_state.get('form_version', 0)}"


def for_page(message: str) -> str:
    """Return a message as Markdown that speaks of the form's controls, and not of flags."""
    for phrase, replacement in PAGE_WORDING.items():
        message = message.replace(phrase, replacement)
    return escape_markdown(message)


def start_adding(recipe: Recipe) -> None:
    registry.check_name_is_free(recipe.name, replace=False)
    if any(job.active and job.arguments["name"].lower() == recipe.name.lower() for job in store.queue.jobs(ADD)):
        raise ShredderError(f"{recipe.name} is being added already.")
    backend.submit_tasks([add_task(recipe)])


def submit_form(recipe: Recipe) -> None:
    start_adding(recipe)
    st.session_state["form_version"] = st.session_state.get("form_version", 0) + 1


def retry(job: Job) -> None:
    start_adding(Recipe.model_validate(job.arguments))
    store.queue.remove(job.id)


def link_to_cut_page(scenario_name: str) -> None:
    st.page_link(
        "pages/cut.py", label="Choose its cut", icon=":material/content_cut:", query_params={"scenario": scenario_name}
    )


def job_panel(job: Job) -> None:
    """Show how the adding of one scenario is going, or how it ended."""
    name = job.arguments["name"]
    with st.container(border=True, horizontal=True, vertical_alignment="center"):
        with st.container():
            if job.active:
                job_progress.progress(job.id, f"{name}: ")
            elif job.status == "finished":
                st.markdown(escape_markdown(f"{name} is ready."))
            else:
                st.error(escape_markdown(f"{name} was not added. {job.error or 'It was cancelled.'}"))
        if job.active:
            st.button("Cancel", key=f"cancel {job.id}", on_click=catch_errors(store.queue.cancel), args=[job.id])
            return
        if job.status == "finished":
            link_to_cut_page(name)
        else:
            st.button("Retry", key=f"retry {job.id}", on_click=catch_errors(retry), args=[job])
        st.button("Dismiss", key=f"dismiss {job.id}", on_click=catch_errors(store.queue.remove), args=[job.id])
    if job.status == "finished" and name in registry.added_names():
        for notice in registry.find_scenario(name).notices:
            if notice.startswith("Warning"):
                st.warning(escape_markdown(notice))
            else:
                st.caption(escape_markdown(notice))


def file_upload(label: str, suffixes: list[str], help_text: str) -> str | None:
    """Show an upload box, and return the path at which its file was saved."""
    file = st.file_uploader(label, suffixes, key=form_key(label), help=help_text)
    return str(save_upload(file, file.name, file.file_id)) if file else None


def optional_choice(label: str, choices: Sequence[Any], key: str, **options: Any) -> Any:
    return st.selectbox(label, choices, index=None, placeholder=AUTOMATIC, key=form_key(key), **options)


def optional_text(label: str, key: str) -> str:
    return st.text_input(label, placeholder=AUTOMATIC, key=form_key(key)).strip()


def data_controls() -> Options:
    st.subheader("1. Data", anchor=False)
    uploaded_path = file_upload("Upload data", ["zip", "npz", "csv", "tsv", "gz"], DATA_FORMS)
    typed_path = st.text_input(
        "Or give a path on the server", key=form_key("path"), disabled=bool(uploaded_path), placeholder="~/pictures"
    )
    st.caption(DATA_FORMS)
    return {"data": uploaded_path or typed_path.strip().strip("\"'")}


def model_controls() -> Options:
    st.subheader("2. Model", anchor=False)
    network = st.selectbox(
        "Architecture",
        list(ARCHITECTURES),
        index=None,
        format_func=lambda name: ARCHITECTURES[name].title,
        placeholder="None: train a suitable one",
        key=form_key("network"),
        help="For an architecture of your own, use `shredder add --network module:function`.",
    )
    weights = file_upload(
        "Upload weights", ["safetensors", "pt", "pth", "ckpt", "bin"], "Read as weights only, never as code."
    )
    if network and ARCHITECTURES[network].pretrained and not weights:
        label = f"Download pretrained weights ({ARCHITECTURES[network].megabytes} MB)"
        if not st.toggle(label, True, key=form_key("pretrained")):
            weights = RANDOM
    return {"network": network, "weights": weights}


def further_private_labels(columns: list[str], public: str | None, private: str | None) -> list[str]:
    choices = [column for column in columns if column not in (public, private)]
    if private not in columns or not choices:
        return []
    return st.multiselect(
        "Further private labels",
        choices,
        key=form_key(f"further private {choices}"),
        placeholder="None",
        help="The audit attacks these too. Defences aim only at the first private label.",
    )


def label_controls(columns: list[str]) -> Options:
    options: Options = {}
    public_cell, private_cell, groups_cell, encoding_cell = st.columns([2, 2, 3, 2])
    # The keys hold the columns, so that a choice is forgotten when other data arrives.
    with public_cell:
        options["public"] = optional_choice("Public label", columns, f"public {columns}")
    with private_cell:
        private = optional_choice("Private label", [*columns, NO_LABEL], f"private {columns}")
        options["private"] = [private, *further_private_labels(columns, options["public"], private)]
    with groups_cell:
        groups = st.text_input(
            "Or group its classes",
            key=form_key("groups"),
            placeholder="living=cat,dog; machine=car,ship",
            help="The groups become the public label, and the classes the private one. Put ; between groups.",
        )
    with encoding_cell:
        options["encoding"] = optional_choice(
            "Text encoding",
            list(COMMON_ENCODINGS),
            "encoding",
            format_func=describe_encoding,
            accept_new_options=True,
            help="Choose it if names look garbled. It applies to every table, and to the vocabulary.",
        )
    with st.expander("Preprocessing and class order"):
        options |= preprocessing_controls()
    return options | {"groups": parse_groups(groups.split(";"))}


def preprocessing_controls() -> Options:
    options: Options = {}
    size_cell, mean_cell, std_cell, channels_cell, resize_cell = st.columns(5)
    with size_cell:
        options["size"] = optional_text("Size (N or HxW)", "size")
    with mean_cell:
        options["mean"] = optional_text("Mean", "mean")
    with std_cell:
        options["std"] = optional_text("Std", "std")
    with channels_cell:
        options["channels"] = optional_choice("Channels", [1, 3], "channels")
    with resize_cell:
        options["resize"] = optional_choice("Resize", ["crop", "stretch"], "resize")
    classes = st.text_area(
        "The network's outputs, in order",
        key=form_key("classes"),
        placeholder="cat, dog, … (or one per line, or JSON)",
        height=68,
    )
    options["classes"] = classes.strip()
    options["input"] = optional_text("The column of inputs", "input")
    vocabulary = st.file_uploader(
        "The vocabulary of text weights, a word per line", ["txt"], key=form_key("vocabulary")
    )
    if vocabulary:
        options["vocabulary"] = TextFile(vocabulary.name, vocabulary.getvalue())
    return options


def cached_preview(options: Options) -> Preview:
    """Return the preview of these options. It is made in a side worker, and kept for the session's reruns."""
    recipe = make_recipe("preview", **options)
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


def label_columns(data: str) -> list[str]:
    """Return the columns that could be labels. They depend on two controls that are drawn later."""
    options = {
        "data": data,
        "input": st.session_state.get(form_key("input"), "").strip(),
        "encoding": st.session_state.get(form_key("encoding")),
    }
    try:
        return cached_preview(options).columns
    except ShredderError:
        return []  # The same error is shown later, under the controls that may mend it.


def add_button(options: Options, seconds: float) -> None:
    stem = Path(options["data"]).name.partition(".")[0]
    suggestion = re.sub(r"[^A-Za-z0-9]+", "-", stem).strip("-")[:MAX_SUGGESTED_NAME_LENGTH]
    with st.container(horizontal=True, vertical_alignment="bottom"):
        name = st.text_input("Name", suggestion or "mine", key=form_key(f"name {suggestion}"), width=300)
        # A preset of the same name would fill in choices that the preview did not show.
        recipe = make_recipe(name.strip(), use_preset=False, **options)
        st.button(
            f"Add the scenario ({describe_duration(seconds)})",
            type="primary",
            on_click=catch_errors(submit_form),
            args=[recipe],
        )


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


def bring_your_own_tab(effort: Effort) -> None:
    data_cell, model_cell = st.columns(2, border=True)
    with data_cell:
        options = data_controls()
    with model_cell:
        options |= model_controls() | {"effort": effort}
    if not options["data"]:
        st.caption("You will see samples with their labels before anything is saved.")
        return
    with st.container(border=True):
        st.subheader("3. Check the labels", anchor=False)
        options |= label_controls(label_columns(options["data"]))
        preview = cached_preview(options)
        if preview.problem:
            st.warning(for_page(preview.problem))
            return
        st.html(preview_grid(preview))
        st.html(markup.fact_table({"": preview.facts}))
        for notice in preview.notices:
            st.info(for_page(notice))
        add_button(options, preview.seconds)


def benchmarks_tab(effort: Effort) -> None:
    st.caption("The papers' networks on public data. Each is downloaded and trained once, in the background, and kept.")
    for preset in registry.presets_to_add():
        with st.container(horizontal=True, vertical_alignment="center", border=True):
            st.markdown(f"**{preset.title}**", width="stretch")
            if preset.source:
                st.button(
                    f"Download {sum(preset.downloads.values()):,} MB",
                    key=f"preset {preset.name}",
                    on_click=catch_errors(start_adding),
                    args=[preset.model_copy(update={"effort": effort})],
                    width=190,
                )
            else:
                st.caption(setup_instructions(preset.name), width="content")


def remove_button(label: str, scenario_name: str) -> None:
    st.button(label, key=f"remove {scenario_name}", on_click=catch_errors(remove_scenario), args=[store, scenario_name])


def scenario_panel(name: str, scenario: Scenario) -> None:
    with st.expander(
        escape_markdown(f"{scenario.title}: {scenario.task_info.summary(percent(scenario.clean_accuracy))}")
    ):
        st.html(sample_inputs(scenario))
        st.html(markup.fact_table({"": scenario_facts(scenario)}))
        for notice in scenario.notices:
            st.caption(escape_markdown(notice))
        with st.container(horizontal=True, vertical_alignment="center"):
            link_to_cut_page(name)
            if scenario.skipped:
                download_button("All that was skipped", "\n".join(scenario.skipped).encode, f"{name}-skipped.txt")
            with st.popover("Remove", icon=":material/delete:"):
                st.write(
                    "This removes its copy of the data and its weights. Its runs, and cached activations, are kept."
                )
                remove_button("Remove for good", name)


def added_tab() -> None:
    if not registry.added_names():
        st.caption("Scenarios that you add appear here.")
    for name in registry.added_names():
        try:
            scenario = registry.find_scenario(name)
        except ShredderError as error:
            st.error(escape_markdown(str(error)))
            remove_button("Remove", name)
        else:
            scenario_panel(name, scenario)


if not backend.is_host():
    raise ShredderError("Only the host may add or remove scenarios.")
effort = title_and_effort()
jobs = store.queue.jobs(ADD)
remove_stale_uploads(jobs)
for job in jobs:
    job_panel(job)
tabs: dict[str, Callable[[], None]] = {
    "Bring your own": partial(bring_your_own_tab, effort),
    "Benchmarks": partial(benchmarks_tab, effort),
    "Added": added_tab,
}
for tab, draw_tab in zip(st.tabs(list(tabs)), tabs.values(), strict=True):
    with tab:
        try:
            draw_tab()
        except ShredderError as error:
            st.error(for_page(str(error)))
if any(job.active for job in jobs):
    redraw_when(lambda: [job.active for job in store.queue.jobs(ADD)], [job.active for job in jobs])
