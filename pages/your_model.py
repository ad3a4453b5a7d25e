"""Bring a model and data, look at them, and make a scenario. Or set up one of the papers' benchmarks."""

import re
from pathlib import Path
from typing import Any

import streamlit as st

from shredder_core.analysis.time_estimate import describe_duration
from shredder_core.dashboard import backend, run_panels, uploads
from shredder_core.dashboard.frame import action, download, redraw_when
from shredder_core.data.labels import NO_LABEL, parse_classes
from shredder_core.data.tables import decode
from shredder_core.errors import ShredderError
from shredder_core.runs.planning import remove_scenario
from shredder_core.runs.queue import Job
from shredder_core.runs.side_tasks import preview_scenario
from shredder_core.runs.tasks import ADD, add_task
from shredder_core.scenarios import registry
from shredder_core.scenarios.presets import setup_instructions
from shredder_core.scenarios.recipes import make_recipe, parse_groups
from shredder_core.spec.architectures import ARCHITECTURES
from shredder_core.spec.recipe import RANDOM, Preview, Recipe
from shredder_core.views import markup
from shredder_core.views.wording import escape_markdown, percent, scenario_facts

store = backend.store()
AUTOMATIC = "automatic"


def start(recipe: Recipe) -> None:
    registry.check_name_is_free(recipe.name, replace=False)
    if any(job.active and job.asked["name"].lower() == recipe.name.lower() for job in store.queue.jobs(ADD)):
        raise ShredderError(f"{recipe.name} is being added already.")
    backend.submit_tasks([add_task(recipe)])


def save(recipe: Recipe) -> None:
    start(recipe)
    st.session_state["form"] = form + 1  # new keys empty the form


def job_panel(job: Job) -> None:
    name = job.asked["name"]
    with st.container(border=True, horizontal=True, vertical_alignment="center"):
        with st.container():
            if job.active:
                run_panels.progress(job.id, f"{name}: ")
            elif job.status == "finished":
                st.markdown(escape_markdown(f"{name} is ready."))
            else:
                st.error(escape_markdown(f"{name} was not added. {job.error or 'It was cancelled.'}"))
        if job.active:
            st.button("Cancel", key=f"cancel {job.id}", on_click=action(store.queue.cancel), args=[job.id])
            return
        if job.status == "finished":
            st.page_link(
                "pages/cut.py", label="Choose its cut", icon=":material/content_cut:", query_params={"scenario": name}
            )
        else:
            st.button("Retry", key=f"retry {job.id}", on_click=action(retry), args=[job])
        st.button("Dismiss", key=f"dismiss {job.id}", on_click=action(store.queue.remove), args=[job.id])
    if job.status == "finished" and name in registry.added():
        for notice in registry.find_scenario(name).notices:
            (st.warning if notice.startswith("Warning") else st.caption)(escape_markdown(notice))


def retry(job: Job) -> None:
    start(Recipe.model_validate(job.asked))
    store.queue.remove(job.id)


def uploaded(label: str, kinds: list[str], hint: str) -> str | None:
    file = st.file_uploader(label, kinds, key=f"{label} {form}", help=hint)
    return str(uploads.saved(file, file.name, file.file_id)) if file else None


def files() -> dict[str, Any]:
    left, right = st.columns(2, border=True)
    with left:
        st.subheader("1. Data", anchor=False)
        forms = "A zip of class folders, or of pictures with a CSV table of labels; an .npz; or a CSV table of text."
        data = uploaded("Upload data", ["zip", "npz", "csv", "tsv", "gz"], forms)
        typed = st.text_input(
            "Or give a path on the server", key=f"path {form}", disabled=bool(data), placeholder="~/pictures"
        )
        data = data or typed.strip().strip("\"'")
        st.caption(forms)
    with right:
        st.subheader("2. Model", anchor=False)
        network = st.selectbox(
            "Architecture",
            list(ARCHITECTURES),
            index=None,
            format_func=lambda name: ARCHITECTURES[name].title,
            placeholder="None: train a suitable one",
            key=f"network {form}",
            help="For an architecture of your own, use `shredder add --network module:function`.",
        )
        weights = uploaded(
            "Upload weights", ["safetensors", "pt", "pth", "ckpt", "bin"], "Read as weights only, never as code."
        )
        if network and ARCHITECTURES[network].pretrained and not weights:
            size = ARCHITECTURES[network].megabytes
            weights = (
                None
                if st.toggle(f"Download pretrained weights ({size} MB)", True, key=f"pretrained {form}")
                else RANDOM
            )
    return {"data": data, "network": network, "weights": weights}


def labels_and_preprocessing(columns: list[str]) -> dict[str, Any]:
    first, second, third = st.columns([1, 1, 2])
    choose = {"index": None, "placeholder": AUTOMATIC}
    chosen: dict[str, Any] = {
        "public": first.selectbox("Public label", columns, key=f"public {form} {columns}", **choose),  # type: ignore[call-overload]
        "private": second.selectbox("Private label", [*columns, NO_LABEL], key=f"private {form} {columns}", **choose),  # type: ignore[call-overload]
    }
    hint = "The groups become the public label, and the classes the private one. Put ; between groups."
    groups = third.text_input(
        "Or group its classes", key=f"groups {form}", placeholder="living=cat,dog; machine=car,ship", help=hint
    )
    with st.expander("Preprocessing and class order"):
        cells = st.columns(5)
        for cell, (name, label) in zip(
            cells, (("size", "Size (N or HxW)"), ("mean", "Mean"), ("std", "Std")), strict=False
        ):
            chosen[name] = cell.text_input(label, key=f"{name} {form}", placeholder=AUTOMATIC).strip()
        chosen["channels"] = cells[3].selectbox("Channels", [1, 3], key=f"channels {form}", **choose)  # type: ignore[call-overload]
        chosen["resize"] = cells[4].selectbox("Resize", ["crop", "stretch"], key=f"resize {form}", **choose)  # type: ignore[call-overload]
        order = st.text_area(
            "The network's outputs, in order",
            key=f"classes {form}",
            placeholder="cat, dog, … (or one per line, or JSON)",
            height=68,
        )
        chosen["input"] = st.text_input("The column of inputs", key=f"input {form}", placeholder=AUTOMATIC).strip()
        words = st.file_uploader("The vocabulary of text weights, a word per line", ["txt"], key=f"vocabulary {form}")
    chosen["vocabulary"] = words and decode(words.getvalue()).splitlines()
    return chosen | {"groups": parse_groups(groups.split(";")), "classes": parse_classes(order) or None}


def previewed(given: dict[str, Any]) -> Preview:
    recipe = make_recipe("preview", **given)
    if recipe.data is None:
        raise ShredderError("That is a public data set. Set it up under Benchmarks, or give a path.")
    key, seen = (
        (recipe.model_dump_json(), Path(recipe.data).stat().st_mtime),
        st.session_state.setdefault("previews", {}),
    )
    if key not in seen:
        with st.spinner("Reading a few rows"):
            seen[key] = backend.side_worker.call(preview_scenario, recipe)
        for old in list(seen)[:-8]:
            del seen[old]
    return seen[key]


def bring_your_own() -> None:
    given = files()
    if not given["data"]:
        st.caption("You will see samples with their labels before anything is saved.")
        return
    with st.container(border=True):
        st.subheader("3. Check the labels", anchor=False)
        input_column = st.session_state.get(f"input {form}", "").strip()
        try:
            columns = previewed({"data": given["data"], "input": input_column}).columns
        except ShredderError:
            columns = []  # the same error comes again below, under the controls that may mend it
        given |= labels_and_preprocessing(columns)
        preview = previewed(given)
        if preview.problem:
            st.warning(escape_markdown(preview.problem.replace("with --public", "above")))
            return
        st.html(markup.preview_grid(preview))
        st.html(markup.fact_table({"": preview.facts}))
        for notice in preview.notices:
            st.info(escape_markdown(notice))
        with st.container(horizontal=True, vertical_alignment="bottom"):
            stem = re.sub(r"[^A-Za-z0-9]+", "-", Path(given["data"]).name.partition(".")[0]).strip("-")[:40]
            name = st.text_input("Name", stem or "mine", key=f"name {form} {stem}", width=300)
            # A preset of the same name would fill in choices that the preview did not show.
            recipe = make_recipe(name.strip(), use_preset=False, **given)
            st.button(
                f"Add the scenario ({describe_duration(preview.seconds)})",
                type="primary",
                on_click=action(save),
                args=[recipe],
            )


def benchmarks() -> None:
    st.caption("The papers' networks on public data. Each is downloaded and trained once, in the background, and kept.")
    for preset in registry.presets_to_add():
        with st.container(horizontal=True, vertical_alignment="center", border=True):
            st.markdown(f"**{preset.title}**", width="stretch")
            if preset.source:
                size = sum(preset.downloads.values())
                st.button(
                    f"Download {size:,} MB",
                    key=f"preset {preset.name}",
                    on_click=action(start),
                    args=[preset],
                    width=190,
                )
            else:
                st.caption(setup_instructions(preset.name), width="content")


def added_scenarios() -> None:
    if not registry.added():
        st.caption("Scenarios that you add appear here.")
    for name in registry.added():
        try:
            scenario = registry.find_scenario(name)
        except ShredderError as error:
            st.error(escape_markdown(str(error)))
            st.button("Remove", key=f"remove {name}", on_click=action(remove_scenario), args=[store, name])
            continue
        with st.expander(escape_markdown(f"{scenario.title}: {percent(scenario.clean_accuracy)} accurate")):
            st.html(markup.sample_inputs(scenario))
            st.html(markup.fact_table({"": scenario_facts(scenario)}))
            for notice in scenario.notices:
                st.caption(escape_markdown(notice))
            with st.container(horizontal=True, vertical_alignment="center"):
                st.page_link(
                    "pages/cut.py",
                    label="Choose its cut",
                    icon=":material/content_cut:",
                    query_params={"scenario": name},
                )
                if scenario.skipped:
                    download("All that was skipped", "\n".join(scenario.skipped).encode, f"{name}-skipped.txt")
                with st.popover("Remove", icon=":material/delete:"):
                    st.write(
                        "This removes its copy of the data and its weights. Its runs, and cached activations, are kept."
                    )
                    st.button(
                        "Remove for good", key=f"remove {name}", on_click=action(remove_scenario), args=[store, name]
                    )


if not backend.is_host():
    raise ShredderError("Only the host may add or remove scenarios.")
form = st.session_state.get("form", 0)
st.title("Your model", anchor=False)
jobs = store.queue.jobs(ADD)
uploads.tidy(jobs)
for job in jobs:
    job_panel(job)
for tab, content in zip(
    st.tabs(["Bring your own", "Benchmarks", "Added"]), (bring_your_own, benchmarks, added_scenarios), strict=True
):
    with tab:
        try:
            content()
        except ShredderError as error:
            st.error(escape_markdown(str(error)))
if any(job.active for job in jobs):
    redraw_when(lambda: [job.active for job in store.queue.jobs(ADD)], [job.active for job in jobs])
