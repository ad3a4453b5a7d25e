"""Follow one input through a run: undefended beside defended."""

import streamlit as st

from shredder_core.dashboard import backend, controls, run_panels
from shredder_core.dashboard.backend import trace_queries
from shredder_core.dashboard.frame import action, redraw_when
from shredder_core.dashboard.gate import GUEST_MEGABYTES
from shredder_core.dashboard.url import UrlReader
from shredder_core.data.images import SUFFIXES
from shredder_core.errors import ShredderError
from shredder_core.spec.report import Report
from shredder_core.spec.request import make_request
from shredder_core.views import markup, query_trace
from shredder_core.views.wording import escape_markdown, percent

store = backend.store()
SAMPLE, OWN = "A sample", "Your own"


def describe(report: Report) -> str:
    seed = f"seed {report.seed}" if report.seed else ""
    return ", ".join(filter(None, [report.method_info.title, report.setting, report.cut, seed]))


def first_run() -> None:
    request = make_request(scenario)
    st.html(
        markup.banner("To follow an input, this network needs a finished run: a defence and its attackers.", quiet=True)
    )
    if (report := store.find(request.id)) and report.status != "finished":
        run_panels.status(report, lambda: backend.submit([request]))
    else:
        st.button("Make the default run", type="primary", on_click=action(backend.submit), args=[[request]])
    if any(run.active for run in runs):
        redraw_when(lambda: [run.status for run in store.reports()], [run.status for run in everything])


def chosen_input() -> tuple[int | bytes | str | None, list[str]]:
    """The input, and its true classes if it is a sample."""
    if st.segmented_control("Input", [SAMPLE, OWN], default=SAMPLE, required=True, width="stretch") == SAMPLE:
        captions = [scenario.caption(sample) for sample in scenario.samples]
        names = [f"Sample {number}: {', '.join(caption[::-1])}" for number, caption in enumerate(captions)]
        number = st.selectbox("Sample", range(len(names)), format_func=names.__getitem__, key=f"sample {scenario.name}")
        return number, captions[number]
    if scenario.kind != "picture":
        label = "A text" if scenario.kind == "text" else f"{scenario.input_shape[0]} numbers, with commas"
        return st.text_area(label, max_chars=20_000, height=160).strip() or None, []
    label = "A photo of one handwritten digit" if scenario.shows_digits else "A picture"
    upload = st.file_uploader(label, list(SUFFIXES), max_upload_size=GUEST_MEGABYTES)
    return upload.getvalue() if upload else None, []


def journey_panel(report: Report, item: int | bytes | str, truth: list[str]) -> None:
    with st.container(horizontal=True, vertical_alignment="center"):
        st.title("Try it", anchor=False)
        st.button("Send again", type="primary", icon=":material/refresh:", help="The same input, with new noise.")
    with st.spinner("Loading the run's attackers"):
        (journey,) = trace_queries(report, [item])
    st.html(query_trace.table(journey, report, truth, report.method_info.title))
    reading = "Words in bold are really in the text" if scenario.kind == "text" else "SSIM is 1 for a perfect copy"
    st.caption(
        f"Activations are blue below zero and red above. {reading}. Each row faces the best attacker that was trained "
        "against it."
    )
    overall = f"Over the whole test split, the cloud is right {percent(report.accuracy.defended)} of the time"
    if report.private.best is not None:
        overall += (
            f" and the attacker {percent(report.private.best)} ({percent(report.private.floor)} from the answer alone)"
        )
    st.html(markup.banner(f"One input proves little. {overall}.", quiet=True))
    st.page_link(
        "pages/explore.py", label="Open this run in Explore", icon=":material/tune:", query_params={"run": report.id}
    )


parameters = st.query_params.to_dict() or {"scenario": controls.last_scenario()}
read = UrlReader(parameters)
named = read("run", store.finished, None)
read_scenario = UrlReader({"scenario": named.scenario}) if named else read
scenario = controls.remember(read_scenario.scenario())
everything = store.reports()
runs = [run for run in everything if (run.scenario, run.request.fingerprint) == (scenario.name, scenario.fingerprint)]
finished = {run.id: run for run in sorted(runs, key=lambda run: run.method == "none") if run.status == "finished"}
if named and named.id not in finished:
    read.complaints.append(f"Run {named.id} cannot be tried, because its network is no longer on hand.")
for complaint in read.complaints:
    st.warning(escape_markdown(complaint), icon=":material/link_off:")

with st.sidebar:
    controls.scenario_picker(scenario, lambda chosen: st.query_params.from_dict({"scenario": chosen.name}))
if not finished:
    st.title("Try it", anchor=False)
    first_run()
else:
    report = finished[named.id if named and named.id in finished else next(iter(finished))]
    if not read.complaints:  # so that a run which finishes later does not take this one's place
        st.query_params.from_dict({"run": report.id})
    with st.sidebar:
        names = {run.id: describe(run) for run in finished.values()}
        twice = {name for name in names.values() if list(names.values()).count(name) > 1}
        st.selectbox(
            "Run",
            list(finished),
            format_func=lambda run: names[run] + f" ({run})" * (names[run] in twice),
            help="Any finished run of this network.",
            **controls.bound("tried", report.id, lambda run: st.query_params.from_dict({"run": run})),
        )
        item, truth = chosen_input()
        st.caption("What you enter or upload is held in memory while this page is open, and never stored.")
    if item is None:
        st.title("Try it", anchor=False)
        st.html(markup.banner("Give an input on the left, and follow it from the device to the attacker.", quiet=True))
    else:
        try:
            journey_panel(report, item, truth)
        except ShredderError as error:
            st.error(escape_markdown(str(error)))
