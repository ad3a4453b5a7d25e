"""The network as a strip in which a click sets the cut. `diagram.js` draws it from the data gathered here."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import streamlit as st

from shredder_core.analysis.scan import cuts_to_scan
from shredder_core.dashboard import backend
from shredder_core.dashboard.shared_cache import shared
from shredder_core.errors import ShredderError, counted
from shredder_core.runs import gallery
from shredder_core.runs.run_list import RunQuery
from shredder_core.runs.tasks import timing_task
from shredder_core.spec.effort import EFFORTS
from shredder_core.spec.precision import Precision, bytes_sent
from shredder_core.spec.report import Report
from shredder_core.spec.scenario import Cut, Scenario
from shredder_core.system.arrays import Arrays
from shredder_core.views.layer_strip import Attacked, layer_strip
from shredder_core.views.wording import format_bytes

_CSS = Path(__file__).with_suffix(".css").read_text(encoding="utf-8")
_JS = Path(__file__).with_suffix(".js").read_text(encoding="utf-8")
_KEY = "diagram"
_RUNS_CONSIDERED = 12


def network_diagram(
    scenario: Scenario,
    selected: Cut,
    on_click: Callable[[str], None],
    *,
    precision: Precision,
    sent_values: int | None = None,
    narrow: bool = False,
) -> None:
    """Draw each natural cut, split into edge and cloud. `on_click` gets the name of a clicked cut.

    `sent_values` is how many values a defence sends, if that is known. It need not be the activation's size. A `narrow`
    diagram of a deep network has only the cuts that a scan would try.
    """
    offered = cuts_to_scan(scenario) if narrow else scenario.natural_cuts
    cuts = [cut for cut in scenario.cuts if cut in offered or cut == selected]
    runs = _hardest_attacked(scenario, cuts)
    timing = backend.store().queue.find(timing_task(scenario).id)
    timing_id = timing.id if timing and timing.status == "finished" else None
    version = (scenario.fingerprint, [cut.name for cut in cuts], timing_id, *((run.id, run.revision) for run in runs))
    strip = shared(("strip", version), lambda: _strip(scenario, cuts, runs, timing_id))

    count = selected.size if sent_values is None else sent_values
    mask_bytes = selected.mask_bytes if count == selected.size else 0
    size = format_bytes(bytes_sent(count, precision, mask_bytes))
    amount = f"{counted(count, 'value')}{' and a mask' if mask_bytes else ''}, {size}"
    outputs = len(scenario.output_names)
    answer = counted(outputs, "output") if scenario.outputs else counted(outputs, "class", "classes")
    data = strip | {
        "selected": selected.name,
        "answer": "a mask" if scenario.mask_size else answer,
        "sent": f"Activation: {amount}." if sent_values is None else f"Sent: {amount}.",
        "note": _how_to_read(runs),
    }

    def on_cut_change() -> None:
        if name := st.session_state[_KEY].get("cut"):
            on_click(str(name))

    component = st.components.v2.component("shredder_diagram", html='<div class="root"></div>', css=_CSS, js=_JS)
    component(data=data, key=_KEY, on_cut_change=on_cut_change)


def _hardest_attacked(scenario: Scenario, cuts: list[Cut]) -> list[Report]:
    """Return one finished run for each cut that has any: that with the hardest audit, and the store's if it can."""
    recording = gallery.recording_of(scenario)
    ranks = {effort: rank for rank, effort in enumerate((None, *EFFORTS))}
    chosen = []
    for cut in cuts:
        query = RunQuery(scenario.name, scenario.fingerprint, cut.name, status="finished", descending=False)
        # These are the oldest runs, so that the strip need not be drawn again for each new one.
        stored = backend.store().search(query, limit=_RUNS_CONSIDERED)
        recorded = [run for run in recording.reports if run.cut == cut.name] if recording else []
        if finished := stored + recorded:  # Of equals, `max` takes the first.
            chosen.append(max(finished, key=lambda run: ranks[run.effort]))
    return chosen


def _strip(scenario: Scenario, cuts: list[Cut], runs: list[Report], timing_id: str | None) -> dict[str, Any]:
    attacked = {}
    for run in runs:
        with suppress(ShredderError):  # The run's file is damaged, which its own page says.
            attacked[run.cut] = Attacked(run, backend.artefacts(run, "sample"))
    return layer_strip(scenario, cuts, attacked, _activations(scenario, timing_id))


def _activations(scenario: Scenario, timing_id: str | None) -> Arrays:
    """Return every cut's activation maps, which are made when the layers are timed."""
    if recording := gallery.recording_of(scenario):
        return recording.timing_artefacts("activation")
    try:
        return backend.store().artefacts(timing_id, "activation") if timing_id else {}
    except ShredderError:  # Release 1 timed the layers, and kept no maps.
        return {}


def _how_to_read(runs: list[Report]) -> str:
    if not runs:
        return "Click a layer to cut there. Once a cut has been run, what an attacker gets from it appears beneath."
    attacks = "recorded attacks" if any(gallery.is_recorded(run.id) for run in runs) else "attacks"
    quick = [run.cut for run in runs if run.effort == "quick"]
    where = "They were" if len(quick) == len(runs) else f"At {', '.join(quick)} they were"
    doubt = f" {where} quick, so more may leak." if quick else ""
    return f"Click a layer to cut there. These {attacks} face no defence.{doubt}"
