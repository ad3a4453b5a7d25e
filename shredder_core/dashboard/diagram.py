"""The network as a diagram in which a click sets the cut. `diagram.js` draws it from the data made here."""

import math
from collections.abc import Callable
from pathlib import Path

import streamlit as st

from shredder_core.spec.precision import Precision, bytes_sent
from shredder_core.spec.scenario import Cut, Scenario
from shredder_core.views.wording import format_bytes, format_shape

_CSS = Path(__file__).with_suffix(".css").read_text(encoding="utf-8")
_JS = Path(__file__).with_suffix(".js").read_text(encoding="utf-8")
_KEY = "diagram"
_MIN_BLOCK_HEIGHT = 0.2
"""As a share of the tallest block's height."""


def network_diagram(
    scenario: Scenario, selected: Cut, on_click: Callable[[str], None], *, precision: Precision
) -> None:
    """Draw a block for each natural cut, split into edge and cloud. `on_click` gets the name of a clicked cut."""
    cuts = [cut for cut in scenario.cuts if cut.natural or cut == selected]
    largest_size = max(cut.size for cut in cuts)
    sent_bytes = format_bytes(bytes_sent(selected.size, precision))
    data = {
        "inputShape": format_shape(scenario.input_shape),
        "inputPicture": scenario.samples[0].picture if scenario.samples else None,
        "answer": f"{len(scenario.public.classes):,} classes",
        "selected": selected.name,
        "edgeTitle": f"Edge: {_describe_edge_share(selected)} of the work",
        "cloudTitle": f"Cloud: receives {selected.size:,} values ({sent_bytes})",
        "layers": [
            {
                "name": cut.name,
                "kind": cut.layer,
                "shape": format_shape(cut.shape),
                "height": max(_MIN_BLOCK_HEIGHT, math.sqrt(cut.size / largest_size)),
            }
            for cut in cuts
        ],
    }

    def on_cut_change() -> None:
        if name := st.session_state[_KEY].get("cut"):
            on_click(str(name))

    component = st.components.v2.component("shredder_diagram", html='<div class="diagram"></div>', css=_CSS, js=_JS)
    component(data=data, key=_KEY, on_cut_change=on_cut_change)


def _describe_edge_share(cut: Cut) -> str:
    """Return the edge's share of the operations, without rounding it to 0% or 100%."""
    share = cut.edge_operations / max(1, cut.edge_operations + cut.cloud_operations)
    if share > 0.99:
        return "over 99%"
    if share < 0.01:
        return "under 1%"
    return f"{share:.0%}"
