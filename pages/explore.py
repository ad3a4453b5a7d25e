"""Pick a network, a cut and a defence; watch the noise being learned, then attacked."""

from dataclasses import replace

import streamlit as st

from shredder_core.analysis.time_estimate import describe_duration
from shredder_core.analysis.verdict import EXPOSED, exposure
from shredder_core.dashboard import attack_panel, backend, controls, run_panels
from shredder_core.dashboard.defence_panel import particulars
from shredder_core.dashboard.diagram import network_diagram
from shredder_core.dashboard.explore_url import ExploreState, parse
from shredder_core.dashboard.frame import action, plot, plugin_problems, redraw_when, stop_button
from shredder_core.errors import ShredderError
from shredder_core.runs.planning import seconds_left
from shredder_core.spec.methods import METHODS
from shredder_core.spec.report import Report
from shredder_core.spec.request import sweep_requests
from shredder_core.views import charts, markup
from shredder_core.views.wording import escape_markdown, percent

store = backend.store()


def last_visit() -> dict[str, str]:
    """What this page last showed, unless another page has moved on to another scenario."""
    parameters, scenario = st.session_state.get("explored", {}), controls.last_scenario()
    return parameters if parameters.get("scenario") == scenario else {"scenario": scenario}


def read_address() -> tuple[ExploreState, Report | None]:
    """The choice in the URL, and the run that it names if no choice leads to that run any more."""
    parameters = st.query_params.to_dict() or last_visit()
    choice, complaints = parse(parameters)
    pinned = None
    if "run" in parameters:
        try:
            pinned = store.report(parameters["run"])
            choice = replace(ExploreState.of(pinned.request), plain=choice.plain)
            pinned = None if choice.request.id == pinned.id else pinned
        except ShredderError as error:
            complaints += [] if pinned else [f"Part of the address was ignored. {error}"]
    for complaint in complaints:
        st.warning(escape_markdown(complaint), icon=":material/link_off:")
    st.session_state["explored"] = {"run": pinned.id} if pinned else choice.parameters()
    if not complaints and st.query_params.to_dict() != st.session_state["explored"]:
        st.query_params.from_dict(st.session_state["explored"])
    return choice, pinned


def run_chosen() -> None:
    if report and report.status == "finished" and not pinned:
        st.toast("This run is in the store already. For another, change a setting or the seed.")
    backend.submit([choice.request, *filter(None, [choice.plain_request])])
    controls.go_to(choice)


def show_plain(on: bool) -> None:
    changed = replace(choice, plain=on)
    if report and changed.plain_request:
        backend.submit([changed.plain_request])
    controls.go_to(changed)


def open_clicked(key: str) -> None:
    for point in st.session_state[key]["selection"]["points"]:
        if point.get("customdata"):
            st.query_params.from_dict({"run": point["customdata"][0]} | ({"plain": "1"} if choice.plain else {}))


def offer_bottleneck(report: Report) -> None:
    bottleneck = METHODS["bottleneck"]
    if (
        report.status != "finished"
        or choice.method in (bottleneck, METHODS["none"])
        or (exposure(report) or 0) < EXPOSED
    ):
        return
    budget = choice.budget or max(0.5, round(100 * (report.accuracy.loss or 0), 1))
    instead = replace(choice.with_method(bottleneck), budget=budget)

    def switch() -> None:
        backend.submit([instead.request])
        controls.go_to(instead)

    with st.container(horizontal=True, vertical_alignment="center"):
        words = (
            f"The {report.labels.private} is still exposed. Bottleneck sends only a small, noisy code, and bounds "
            "what it leaks."
        )
        st.markdown(f":orange[:material/visibility:] {escape_markdown(words)}", width="stretch")
        st.button(f"Try Bottleneck within {budget:g} points", on_click=action(switch))


def runs_here() -> list[Report]:
    here = shown.scenario, shown.fingerprint, shown.cut
    return [run for run in store.reports() if (run.scenario, run.request.fingerprint, run.cut) == here]


def milestones(runs: list[Report]) -> list[tuple]:
    """What must change before the whole page is worth drawing again."""
    return [(run.id, run.measured if run.id == shown_id else run.active) for run in runs]


def curve_panel() -> None:
    stops = sweep_requests(
        choice.scenario,
        cuts=[choice.cut.name],
        methods=[choice.method.name],
        settings=choice.fixed_settings,
        seeds=[choice.seed],
        precision=choice.precision,
    )
    ids = {request.id for request in stops}
    waiting = [run for run in runs if run.id in ids and run.active and run.id != shown_id]
    missing = ids - {run.id for run in runs if run.active or run.status == "finished"}
    with st.container(horizontal=True, vertical_alignment="center"):
        st.subheader("MI loss against accuracy loss", anchor=False)
        if waiting:
            stop_button(waiting, "Stop filling ({} left)")
        elif not pinned:
            cost = describe_duration(seconds_left(store, choice.scenario, stops))
            hint = (
                f"Runs this method at each stop of its slider: {len(missing)} more runs, {cost}." if missing else None
            )
            st.button("Fill the curve", on_click=action(backend.submit), args=[stops], disabled=not missing, help=hint)
    papers = [] if pinned else [paper for paper in choice.scenario.published if paper.cut == choice.cut.name]
    figure = charts.trade_off([run for run in runs if run.status == "finished"], shown_id, papers, shown.method)
    # A key of its own for each run forgets the last click, so that the same point can be clicked again.
    key = f"curve {shown_id}"
    plot(figure, key, on_select=lambda: open_clicked(key), selection_mode="points")
    if report and report.mutual_information.withheld:
        st.caption("Runs whose MI loss is withheld have no point here. The Compare page plots the attacked measures.")
    else:
        st.caption(
            "Each point is a run, and this one is ringed: click another to open it. Up and to the left is better."
        )


def learning_panel() -> None:
    with st.container(horizontal=True, vertical_alignment="center"):
        st.subheader("Learning", anchor=False)
        if choice.method.plain and not pinned:
            st.toggle(
                "Plain cross-entropy too",
                help="Also trains with no privacy term, as in Figure 5 of the ASPLOS paper. The noise then shrinks.",
                **controls.bound("plain", choice.plain, show_plain),
            )
    run_panels.learning(report, by_id.get(choice.plain_request.id) if choice.plain_request and not pinned else None)


choice, pinned = read_address()
controls.remember(choice.scenario)
shown, shown_id = (pinned.request, pinned.id) if pinned else (choice.request, choice.request.id)
runs = runs_here()
by_id = {run.id: run for run in runs}
report = by_id.get(shown_id)

with st.sidebar:
    controls.main_controls(choice)
    wanted = [by_id.get(request.id) for request in (choice.request, choice.plain_request) if request]
    under_way = all(wanted) and any(run and run.active for run in wanted)
    st.button("Run", key="run", type="primary", width="stretch", disabled=under_way, on_click=action(run_chosen))
    if not (report and (report.active or report.status == "finished")):
        st.caption(
            f"Takes {describe_duration(seconds_left(store, choice.scenario, [choice.request]))}.",
            text_alignment="center",
        )
    outlet = st.container()
    controls.advanced_controls(choice)
    plugin_problems()

if pinned:
    st.info(
        escape_markdown(
            f"This is run {pinned.id}: {pinned.scenario}, cut at {pinned.cut}, {pinned.method}. The controls cannot "
            "reach it, because it came from live Python objects or another version, or because its scenario or its "
            "plug-in has changed or is gone."
        )
    )
if report:
    run_panels.status(report, None if pinned else run_chosen, lambda: milestones(runs_here()) != milestones(runs))
    if not pinned:
        offer_bottleneck(report)
    if report.status == "finished":
        with outlet:
            run_panels.take_away(report, None if pinned else choice.scenario)
else:
    private = choice.scenario.private
    secret = f"the {private.name}" if private else "the input"
    invitation = (
        f"This network gets its public label ({choice.scenario.public.name}) right "
        f"{percent(choice.scenario.clean_accuracy)} of the time, but what the edge sends may also give away {secret}. "
        "Click a layer to move the cut, then press Run."
    )
    st.html(markup.banner(invitation, quiet=True))
if not pinned:
    for notice in (notice for notice in choice.scenario.notices if notice.startswith("Warning")):
        st.warning(escape_markdown(notice))
    network_diagram(
        choice.scenario,
        choice.cut,
        action(lambda name: controls.go_to(replace(choice, cut=choice.scenario.cut(name)))),
        precision=choice.precision,
    )
if not choice.method.uses_cut and not pinned:
    st.caption(f"{choice.method.title} sends the input itself. The cut only says what the undefended figures refer to.")
elif report and not pinned and (sent := report.cost.sent_values) not in (None, choice.cut.size):
    st.caption(f"{choice.method.title} sends a code in the activation's place: {sent:,} value{'s' * (sent != 1)}.")
if report:
    run_panels.headline(report)
else:
    st.html(markup.sample_inputs(choice.scenario))

left, right = st.columns(2, border=True)
with left:
    curve_panel()
with right:
    learning_panel()
left, right = st.columns(2, border=True)
with left:
    run_panels.attackers(report, has_private=bool(pinned.labels.private if pinned else choice.scenario.private))
with right:
    run_panels.noise(report)
if report and report.status == "finished":
    with st.container(border=True):
        run_panels.samples(report)
    particulars(report, runs)
    attack_panel.plugin_attacks(report, can_start=not pinned)
    if not pinned:
        attack_panel.attacks(report)
    run_panels.details(report)
if choice.scenario.credit and not pinned:
    st.caption(escape_markdown(f"Data: {choice.scenario.credit}."))
# The progress bar keeps watch where there is one, since each part that refreshes costs the server a request.
if any(run.active for run in runs) and not (report and report.active):
    redraw_when(lambda: milestones(runs_here()), milestones(runs))
