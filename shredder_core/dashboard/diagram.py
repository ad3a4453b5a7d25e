"""The network as a diagram in which a click sets the cut."""

import math
from collections.abc import Callable
from pathlib import Path

import streamlit as st

from shredder_core.spec.precision import Precision, bytes_sent
from shredder_core.spec.scenario import Cut, Scenario
from shredder_core.views.wording import format_bytes, format_shape

_CSS, _JS = (Path(__file__).with_suffix(suffix).read_text(encoding="utf-8") for suffix in (".css", ".js"))


def network_diagram(
    scenario: Scenario, chosen: Cut, on_click: Callable[[str], None], *, precision: Precision, key: str = "diagram"
) -> None:
    cuts = [cut for cut in scenario.cuts if cut.natural or cut == chosen]
    largest = max(cut.size for cut in cuts)
    share = chosen.edge_operations / max(1, chosen.edge_operations + chosen.cloud_operations)
    data = {
        "input": format_shape(scenario.input_shape),
        "picture": scenario.samples[0].picture if scenario.samples else None,
        "answer": f"{len(scenario.public.classes):,} classes",
        "chosen": chosen.name,
        "edge": f"Edge: {'over 99%' if share > 0.99 else 'under 1%' if share < 0.01 else f'{share:.0%}'} of the work",
        "cloud": f"Cloud: receives {chosen.size:,} values ({format_bytes(bytes_sent(chosen.size, precision))})",
        "layers": [
            {
                "name": cut.name,
                "kind": cut.layer,
                "shape": format_shape(cut.shape),
                "height": max(0.2, math.sqrt(cut.size / largest)),
            }
            for cut in cuts
        ],
    }

    def clicked() -> None:
        if name := st.session_state[key].get("cut"):
            on_click(str(name))

    component = st.components.v2.component("shredder_diagram", html='<div class="diagram"></div>', css=_CSS, js=_JS)
    component(data=data, key=key, on_cut_change=clicked)
