"""Defences side by side, under the same attacks."""

from functools import partial

import numpy as np
import pandas as pd
import streamlit as st

from shredder_core.analysis import comparison
from shredder_core.analysis.time_estimate import describe_duration
from shredder_core.dashboard import backend, controls, run_panels
from shredder_core.dashboard.frame import action, download, plot, plugin_problems, redraw_when, stop_button
from shredder_core.dashboard.url import UrlReader, as_parameters, one_of
from shredder_core.runs.planning import seconds_left
from shredder_core.runs.queue import Task
from shredder_core.runs.side_tasks import tsne_layout
from shredder_core.runs.tasks import attack_tasks
from shredder_core.spec.methods import METHODS
from shredder_core.spec.report import Report
from shredder_core.spec.request import Request, check_budget, check_suits, suitable_methods
from shredder_core.views import compare_charts, markup, run_table
from shredder_core.views.comparison_table import as_latex, comparison_rows
from shredder_core.views.wording import escape_markdown

store = backend.store()
MAX_SEEDS = 5
DEPTHS = {"table": "None: the table only", "short": "4 settings each", "full": "8 settings each"}
AXES = {"attacker": "Best attacker", "ssim": "SSIM", "words": "Words recovered", "mi": "MI loss"}


def ask(**changes: object) -> None:
    state = {"scenario": scenario.name, "cut": cut.name, "methods": ",".join(methods), "budget": budget}
    st.query_params.from_dict(as_parameters(state | {"seeds": seeds, "sweeps": depth, "against": against} | changes))


def listed(names: str) -> list[str]:
    for name in filter(None, names.split(",")):
        check_suits(METHODS.find(name), scenario)
    return [name for name in dict.fromkeys(names.split(",")) if name not in ("", "none")]


def sidebar() -> None:
    controls.scenario_picker(scenario, lambda chosen: ask(scenario=chosen.name, cut=None, methods=None, against=None))
    controls.cut_picker(scenario, cut.name, lambda name: ask(cut=name))
    st.multiselect(
        "Defences",
        [method.name for method in suitable_methods(scenario) if method.defends],
        format_func=lambda name: METHODS[name].title,
        **controls.bound("methods", methods, lambda names: ask(methods=",".join(names))),
    )
    left, right = st.columns(2)
    binding = controls.bound("budget", budget, lambda new: ask(budget=new))
    left.number_input("Budget, points", min(0.1, budget), 100.0, step=0.5, format="%g", **binding)
    right.number_input("Seeds", 1, MAX_SEEDS, **controls.bound("seeds", seeds, lambda new: ask(seeds=new)))
    st.selectbox(
        "Sweeps",
        list(DEPTHS),
        format_func=DEPTHS.__getitem__,
        **controls.bound("depth", depth, lambda new: ask(sweeps=new)),
    )
    missing = [request for request in wanted if request.id not in known or known[request.id].status != "finished"]
    unmade = unmade_attacks()
    if backend.mine([*active, *attacking]):
        stop_button([*active, *attacking], "Stop ({} left)", width="stretch")
    else:
        st.button(
            "Compare",
            type="primary",
            width="stretch",
            disabled=not (missing or unmade),
            on_click=action(start),
            args=[missing, unmade],
        )
        if missing:
            note = f"{len(missing)} runs, {describe_duration(seconds_left(store, scenario, missing))}."
        else:
            note = "Some runs have yet to face a plug-in attack." if unmade else "All runs are done."
        st.caption(note, text_alignment="center")
    plugin_problems()


def unmade_attacks() -> list[Task]:
    """Plug-in attacks that finished runs have yet to face. A new run gets its own when it finishes."""
    made = {attack.job for run in wanted_runs for attack in run.attacks if attack.status == "finished"}
    return [task for run in wanted_runs for task in attack_tasks(run) if task.id not in made]


def start(requests: list[Request], attacks: list[Task]) -> None:
    backend.submit(requests)
    backend.submit_tasks(attacks)


def summary() -> str:
    """Which defence leaks least among those that kept the budget."""
    measure = comparison.MEASURES[comparison.measures_for(scenario)[0]]
    kept = {
        name: spread
        for name, runs in comparison.by_method(budgeted).items()
        if name != "none"
        and all(run.budget and run.budget.met for run in runs)
        and (spread := comparison.Spread.of(map(measure.of, runs)))
    }
    if not kept or (not scenario.private and scenario.kind == "values"):
        return (
            "Choose defences and press Compare. Each is tuned to the same budget on the hold-out split, then faces "
            "the same attackers."
        )
    name, plain = min(kept, key=lambda name: kept[name].mean), next(iter(comparison.by_method(budgeted).values()))[0]
    leak = plain.leaks[0]
    return (
        f"Within {budget:g} points of accuracy, {METHODS[name].title} leaks least{' so far' if active else ''}. "
        f"{leak.name}: "
        f"{kept[name].mean:.2f}, against {leak.clean:.2f} undefended and a floor of {leak.floor:.2f}."
    )


def frontier_panel() -> None:
    with st.container(horizontal=True, vertical_alignment="center"):
        st.subheader("Accuracy against leak", anchor=False)
        binding = controls.bound("against", against, lambda new: ask(against=new or against))
        st.segmented_control(
            "Against",
            comparison.measures_for(scenario),
            format_func=AXES.__getitem__,
            label_visibility="collapsed",
            **binding,
        )
    figure = compare_charts.frontiers(swept, budgeted, comparison.MEASURES[against])
    for point in plot(figure, "frontiers", on_select="rerun", selection_mode="points")["selection"]["points"]:
        st.switch_page("pages/explore.py", query_params={"run": point["customdata"][0]})
    st.caption(
        "Best is high up, next to the dashed line. Open markers are what the budget chose, and bars are one standard "
        "deviation over seeds. Click a point to open its run."
    )


def table_panel() -> None:
    with st.container(horizontal=True, vertical_alignment="center"):
        st.subheader(f"At a budget of {budget:g} points", anchor=False)
        download(
            "CSV",
            lambda: run_table.csv_bytes(pd.DataFrame(comparison_rows(budgeted, exact=True))),
            "shredder-comparison.csv",
        )
        download("LaTeX", lambda: as_latex(comparison_rows(budgeted)), "shredder-comparison.tex")
    st.html(markup.wide_table(comparison_rows(budgeted)))
    st.caption(
        "Each knob was chosen on the hold-out split; the figures are from the test split. Seconds include the search."
    )


@st.cache_data(max_entries=64, show_spinner="Laying out the points")
def laid_out(run: str, created: str | None) -> dict[str, np.ndarray]:
    arrays = store.artefacts(run, "layout")
    return arrays and arrays | {"points": backend.side_worker.call(tsne_layout, arrays["points"])}


def layout_panel(firsts: dict[str, Report]) -> None:
    with st.container(horizontal=True, vertical_alignment="center"):
        st.subheader("t-SNE of what is sent", anchor=False)
        name = st.selectbox(
            "Defence",
            list(firsts),
            format_func=lambda name: METHODS[name].title,
            label_visibility="collapsed",
            width=260,
        )
    arrays = laid_out(firsts[name].id, firsts[name].created)
    labels = {"public": scenario.public} | ({"private": scenario.private} if scenario.private else {})
    for column, (kind, label) in zip(st.columns(len(labels)), labels.items(), strict=True):
        with column:
            st.markdown(escape_markdown(f"Coloured by the {kind} label ({label.name})"))
            if arrays:
                plot(compare_charts.layout(arrays["points"], arrays[kind], label.classes), f"layout {kind}")
    st.caption(
        "A good defence keeps the public colours apart and mixes the private ones. Mixed colours prove nothing, "
        "though: trust the attackers. A code of one value is drawn as it is."
    )


def states() -> dict[str, list[str]]:
    ids = {request.id for request in wanted}
    return {
        run.id: [run.status, *(attack.status for attack in run.attacks)] for run in store.reports() if run.id in ids
    }


read = UrlReader(st.query_params.to_dict() or {"scenario": controls.last_scenario()})
scenario = controls.remember(read.scenario())
cut, methods = read("cut", scenario.cut, scenario.cut()), read("methods", listed, list(comparison.DEFAULT_METHODS))
budget = read("budget", check_budget, None) or comparison.DEFAULT_BUDGET
seeds = int(read("seeds", partial(one_of, [str(count) for count in range(1, MAX_SEEDS + 1)]), "1"))
depth = read("sweeps", partial(one_of, list(DEPTHS)), "short")
against = read("against", partial(one_of, comparison.measures_for(scenario)), comparison.measures_for(scenario)[0])
for complaint in read.complaints:
    st.warning(escape_markdown(complaint), icon=":material/link_off:")

at_budget = comparison.budget_requests(scenario, cut=cut.name, methods=["none", *methods], budget=budget, seeds=seeds)
stops = partial(comparison.frontier_requests, scenario, cut.name, methods, seeds)
wanted = at_budget + ([] if depth == "table" else stops(every_stop=depth == "full"))
seen, known = states(), {run.id: run for run in store.reports()}
budgeted, swept = ([known[r.id] for r in requests if r.id in known] for requests in (at_budget, stops(every_stop=True)))
wanted_runs = [known[request.id] for request in wanted if request.id in known]
active = [run for run in wanted_runs if run.active]
attacking = [
    job for run in wanted_runs for attack in run.attacks if attack.active and (job := store.queue.find(attack.job))
]
with st.sidebar:
    sidebar()

st.html(markup.banner(summary(), quiet=len(comparison.by_method(budgeted)) < 2))
if active:
    current = min(active, key=lambda run: run.queue_position or 0)
    run_panels.progress(current.id, f"{current.method_info.title}, {current.setting}: " if current.setting else "")
elif attacking:
    run_panels.progress(min(attacking, key=lambda job: job.position or 0).id)
failures = (attack for run in wanted_runs for attack in run.attacks if attack.status in ("failed", "interrupted"))
for attack in {attack.name: attack for attack in failures}.values():
    st.warning(escape_markdown(f"The attack {attack.title} did not finish on every run. {attack.error}"))
for run in (run for run in (*budgeted, *swept) if run.status in ("failed", "interrupted")):
    st.warning(escape_markdown(f"{run.method_info.title} ({run.setting}) did not finish. {run.error}"))
with st.container(border=True):
    frontier_panel()
if firsts := {name: runs[0] for name, runs in comparison.by_method(budgeted).items()}:
    with st.container(border=True):
        table_panel()
    if pictures := markup.recoveries(
        list(firsts.values()), [store.artefacts(run.id, "sample") for run in firsts.values()]
    ):
        with st.container(border=True):
            st.subheader("What the attacker recovers", anchor=False)
            st.html(pictures)
            st.caption("The same test inputs under each defence, at the budget.")
    with st.container(border=True):
        layout_panel(firsts)
if active or attacking:
    redraw_when(states, seen)
