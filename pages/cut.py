"""Where to cut: what each cut costs, what it leaks, and which fits the limits."""

from dataclasses import replace

import pandas as pd
import streamlit as st

from shredder_core.analysis import partition
from shredder_core.analysis.scan import cuts_to_scan
from shredder_core.analysis.time_estimate import describe_duration
from shredder_core.dashboard import backend, controls, run_panels
from shredder_core.dashboard.cut_url import CutState, parse
from shredder_core.dashboard.diagram import network_diagram
from shredder_core.dashboard.explore_url import ExploreState
from shredder_core.dashboard.frame import action, plot, redraw_when, stop_button
from shredder_core.errors import ShredderError
from shredder_core.runs.planning import seconds_left
from shredder_core.runs.tasks import timing_task
from shredder_core.spec.methods import METHODS
from shredder_core.spec.precision import PRECISIONS
from shredder_core.spec.report import Report
from shredder_core.spec.request import suitable_methods
from shredder_core.spec.timing import Timing
from shredder_core.views import cut_charts, markup
from shredder_core.views.wording import cut_table, escape_markdown

store = backend.store()


def ask(**changes: object) -> None:
    st.query_params.from_dict(question.parameters() | {name: str(value) for name, value in changes.items()})
    for name in (name for name, value in changes.items() if value is None):
        del st.query_params[name]


def number(
    label: str, name: str, value: float | None, most: float, *, least: float = 0.0, hint: str | None = None
) -> None:
    binding = controls.bound(name, None if value is None else float(value), lambda new: ask(**{name: new}))
    least = min(least, value or least)
    st.number_input(
        label, least, float(most), None, most / 20 if most <= 1 else 1.0, "%g", help=hint, placeholder="none", **binding
    )


def sidebar() -> None:
    controls.scenario_picker(scenario, lambda chosen: ask(scenario=chosen.name, cut=None, method=None, max_leak=None))
    st.segmented_control(
        "Link",
        list(partition.LINKS),
        format_func=lambda name: partition.LINKS[name].title,
        help="Typical figures, not measurements. Change them below.",
        width="stretch",
        **controls.bound("link", question.preset, lambda name: ask(link=name, round_trip=None)),
    )
    left, right = st.columns(2)
    with left:
        binding = controls.bound("mbps", float(question.link.mbps), lambda new: ask(link=new))
        st.number_input("Mbit/s up", min(0.001, question.link.mbps), 1e9, format="%g", step=1.0, **binding)
        number("Edge slowdown", "edge_slowdown", question.edge_slowdown, 1e9, least=0.01)
    with right:
        number("Round trip, ms", "round_trip", question.link.round_trip_ms, 1e9)
        st.selectbox(
            "Sent as", PRECISIONS, **controls.bound("precision", question.precision, lambda new: ask(precision=new))
        )
    st.markdown("**Limits**")
    limits = question.limits
    number("Latency, ms", "max_latency", limits.latency_ms, 1e9, least=0.001)
    number("Accuracy lost, points", "max_loss", limits.points_lost, 100)
    measure = (
        "best attacker's accuracy" if scenario.private else "words recovered" if scenario.kind == "text" else "SSIM"
    )
    number(f"Leak ({measure}, 0 to 1)", "max_leak", limits.leak, 1)


def retime() -> None:
    job = store.queue.find(timing_task(scenario).id)
    if job and job.status == "finished" and not backend.is_host():
        raise ShredderError("Only the host may time the layers again, since that holds up all other jobs.")
    store.queue.remove(timing_task(scenario).id)


def scan_panel() -> None:
    active = [run for run in scanned.values() if run.active]
    missing = [
        request for request in requests if request.id not in {r.id for r in scanned.values() if r.status == "finished"}
    ]
    with st.container(horizontal=True, vertical_alignment="bottom"):
        st.subheader("What leaks at each cut", anchor=False)
        st.selectbox(
            "Defence",
            [method.name for method in suitable_methods(scenario) if method.knob and method.uses_cut],
            format_func=lambda name: METHODS[name].title,
            width=240,
            **controls.bound("scan method", question.method.name, lambda name: ask(method=name)),
        )
        binding = controls.bound("scan budget", question.budget, lambda new: ask(budget=new))
        st.number_input("Budget, points", min(0.1, question.budget), 100.0, step=0.5, format="%g", width=130, **binding)
        if active:
            stop_button(active, "Stop ({} left)", icon=":material/stop:")
        elif missing:
            label = (
                f"Scan {len(missing)} {'cuts' if missing[1:] else 'cut'} "
                f"({describe_duration(seconds_left(store, scenario, missing))})"
            )
            st.button(label, type="primary", on_click=action(backend.submit), args=[missing])
    if active:
        current = min(active, key=lambda run: run.queue_position or 0)
        run_panels.progress(current.id, f"{current.cut}: ")
    for run in scanned.values():
        if run.status in ("failed", "interrupted"):
            st.warning(escape_markdown(f"The scan of {run.cut} did not finish. {run.error}"))


def leak_panels(result: partition.Partition) -> None:
    known = [cost for cost in result.cuts if cost.leak is not None]
    if not known:
        st.caption(
            "A scan learns a small defence at each cut, within the budget, and attacks it. Results appear one by one."
        )
        return
    left, right = st.columns(2)
    with left:
        plot(cut_charts.leak_by_cut(known, question.method, question.limits), "leak")
        st.caption("Lower is more private. The gap between the two lines is what the defence buys at the budget.")
    with right:
        plot(cut_charts.privacy_against_cost(known, question.method), "privacy")
        st.caption(
            "0% is the leakiest cut with no defence, and 100% the floor. Where it levels off, cutting deeper "
            "buys little."
        )
    runs = [scanned[cost.name] for cost in known]
    if warned := [run.cut for run in runs if run.budget and not (run.budget.met and run.budget.conclusive)]:
        st.caption(
            escape_markdown(
                f"At {', '.join(warned)} the budget was not met, or the data is too small to tell. Open the cut to see."
            )
        )
    try:
        if strip := markup.depth_strip(runs, [store.artefacts(run.id, "sample") for run in runs]):
            st.html(strip)
            st.caption("What an attacker recovers of the same inputs, from the shallowest cut to the deepest.")
    except ShredderError as error:
        st.warning(escape_markdown(str(error)))


def scan_runs() -> dict[str, Report]:
    wanted = {request.id for request in question.requests([cut.name for cut in scenario.natural_cuts])}
    return {run.cut: run for run in store.reports() if run.id in wanted}


def states() -> list[object]:
    job = store.queue.find(timing_task(scenario).id)
    return [job and job.status, *((run.id, run.status) for run in scan_runs().values())]


question: CutState
question, complaints = parse(st.query_params.to_dict() or {"scenario": controls.last_scenario()})
for complaint in complaints:
    st.warning(escape_markdown(complaint), icon=":material/link_off:")
scenario = controls.remember(question.scenario)
if store.queue.find(timing_task(scenario).id) is None:
    backend.submit_tasks([timing_task(scenario)])
seen, scanned, timed = states(), scan_runs(), store.queue.find(timing_task(scenario).id)
with st.sidebar:
    sidebar()

result = None
if timed and timed.status == "finished" and timed.result:
    result = partition.partition(
        scenario,
        Timing.model_validate_json(timed.result),
        question.link,
        edge_slowdown=question.edge_slowdown,
        precision=question.precision,
        scanned=scanned,
        limits=question.limits,
    )
    st.html(markup.banner(result.advice))
elif timed is None or timed.active:
    st.html(
        markup.banner(
            "Timing each layer. This waits until no other job is running, so that the times are true.", quiet=True
        )
    )
else:
    st.error(escape_markdown(f"The timing did not finish. {timed.error or ''}"))
    st.button("Try again", on_click=action(retime))

recommended = next((cost.name for cost in result.cuts if cost.recommended), None) if result else None
cut = question.cut or scenario.cut(recommended)
requests = question.requests([*(chosen.name for chosen in cuts_to_scan(scenario)), cut.name])
network_diagram(scenario, cut, action(lambda name: ask(cut=name)), precision=question.precision)
if result:
    plot(cut_charts.latency(result, question.limits), "latency")
with st.container(horizontal=True, vertical_alignment="center"):
    st.caption(
        "One input, end to end: lower is faster, and ★ is the recommended cut. The hatched bars are the baselines."
    )
    if st.button(escape_markdown(f"Open {cut.name} in Explore"), icon=":material/open_in_new:", type="primary"):
        fresh = ExploreState(scenario, cut, question.method, budget=question.budget, precision=question.precision)
        choice = replace(fresh, settings=scanned[cut.name].request.changed_settings) if cut.name in scanned else fresh
        st.switch_page("pages/explore.py", query_params=choice.parameters())
with st.container(border=True):
    scan_panel()
    if result:
        leak_panels(result)
if result:
    with st.expander("Every figure"):
        columns, rows = cut_table(result)
        st.dataframe(pd.DataFrame(rows, columns=columns), hide_index=True, height="content")
        st.button("Time the layers again", on_click=action(retime), disabled=not backend.is_host())
if (timed and timed.active) or any(run.active for run in scanned.values()):
    redraw_when(states, seen)
