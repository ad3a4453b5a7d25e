"""Every run in the store: open, compare, retry, delete, download."""

import streamlit as st

from shredder_core.dashboard import backend
from shredder_core.dashboard.frame import action, download, plot, redraw_when, stop_button
from shredder_core.errors import ShredderError
from shredder_core.scenarios.registry import find_scenario
from shredder_core.spec.report import Report
from shredder_core.system import cache
from shredder_core.system.digest import digest
from shredder_core.views import charts, markup, run_table
from shredder_core.views.wording import escape_markdown, format_bytes

store = backend.store()
FORMATS = {"Points lost": "%.2f", "MI loss": "%.1f%%", "Attacker": "%.1f%%", "SSIM": "%.3f", "1/SNR": "%.2f"}


def states(reports: list[Report]) -> list[tuple]:
    return [(report.id, report.status, report.queue_position) for report in reports]


def retry(reports: list[Report]) -> None:
    refusals = []
    for report in reversed(reports):
        try:
            backend.submit([report.request.remade(find_scenario(report.scenario))])
        except ShredderError as error:
            refusals.append(f"Run {report.id} cannot be retried from here. {error}")
    if refusals:
        raise ShredderError("\n".join(refusals))


@st.dialog("Delete for good?")
def confirm_deletion(reports: list[Report]) -> None:
    st.write(f"This removes the figures and the learned noise of: {', '.join(report.id for report in reports)}.")
    if st.button("Delete", key="confirm", type="primary"):
        for report in reports:
            action(store.delete)(report.id, backend.visitor())
        st.rerun()


def buttons(chosen: list[Report]) -> None:
    active = [report for report in chosen if report.active]
    stopped = [report for report in chosen if not report.active and report.status != "finished"]
    with st.container(horizontal=True):
        if st.button("Open", icon=":material/open_in_new:", type="primary", disabled=len(chosen) != 1):
            st.switch_page("pages/explore.py", query_params={"run": chosen[0].id})
        st.button("Retry", icon=":material/replay:", disabled=not stopped, on_click=action(retry), args=[stopped])
        stop_button(active, "Cancel", icon=":material/stop:")
        others = any(not store.queue.may_remove(report.id, backend.visitor()) for report in chosen)
        hint = "Someone else asked for this run." if others else None
        if st.button("Delete", icon=":material/delete:", disabled=not chosen or bool(active) or others, help=hint):
            confirm_deletion(chosen)
        st.space("stretch")
        wanted, which = (chosen, f"{len(chosen)} selected") if chosen else (reports, "all")
        download(f"CSV ({which})", lambda: run_table.as_csv(wanted), "shredder-runs.csv")
        download(f"JSON ({which})", lambda: run_table.as_json(wanted), "shredder-runs.json")


def comparison(pair: list[Report]) -> None:
    st.subheader("Side by side", anchor=False)
    st.html(markup.fact_table({report.id: run_table.side_by_side(report) for report in pair}))
    for column, report in zip(st.columns(2, border=True), pair, strict=True):
        with column:
            st.markdown(escape_markdown(", ".join(filter(None, [report.id, report.method, report.setting]))))
            plot(charts.training(report), f"training {report.id}")
            if report.private.best is not None:
                plot(charts.attackers(report), f"attackers {report.id}")


st.title("Runs", anchor=False)
reports = store.reports()
if not reports:
    st.html(
        markup.banner("No runs yet. Every run from the dashboard, the command line or Python appears here.", quiet=True)
    )
    st.page_link("pages/explore.py", label="Start one in Explore", icon=":material/arrow_forward:")
else:
    st.caption("Tick one run to open it, or two to compare them. Click a heading to sort.")
    if interrupted := [report for report in reports if report.status == "interrupted"]:
        st.button(f"Retry the {len(interrupted)} interrupted", on_click=action(retry), args=[interrupted])
    toolbar = st.container()
    event = st.dataframe(
        run_table.table(reports),
        # A selection is a list of positions, so it must not outlive the order of the rows.
        key=f"history {digest([report.id for report in reports])}",
        hide_index=True,
        on_select="rerun",
        selection_mode="multi-row",
        placeholder="–",
        column_config={name: st.column_config.NumberColumn(format=form) for name, form in FORMATS.items()}
        | {"Asked (UTC)": st.column_config.DatetimeColumn(format="D MMM, HH:mm", timezone="UTC")},
    )
    chosen = [reports[row] for row in event.selection.rows]
    with toolbar:
        buttons(chosen)
    if len(chosen) == 1 and (summary := chosen[0].verdict or chosen[0].error):
        st.html(markup.banner(summary, quiet=chosen[0].status != "finished"))
    if len(chosen) == 2:
        comparison(chosen)
    if any(report.active for report in reports):
        redraw_when(lambda: states(store.reports()), states(reports))
if backend.is_host() and (used := cache.size()):
    with st.container(horizontal=True, vertical_alignment="center"):
        st.caption(
            f"The cache of activations holds {format_bytes(used)} of at most {format_bytes(cache.limit())}. Clearing it loses no run, "
            "but makes the next ones slower."
        )
        st.button("Clear the cache", icon=":material/mop:", on_click=action(cache.trim), args=[0])
