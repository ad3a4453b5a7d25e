"""One picture redrawn from each cut, as an HTML strip from the input to the answer. All text is escaped here."""

import math
from html import escape
from pathlib import Path

from shredder_core.spec.precision import bytes_sent
from shredder_core.spec.redrawing import Redrawing, RedrawnCut
from shredder_core.spec.scenario import Scenario
from shredder_core.views.wording import format_bytes, percent

STYLE_SHEET = Path(__file__).with_name("try_it.css")


def redrawing_strip(scenario: Scenario, redrawing: Redrawing) -> str:
    """Show the input, each cut's redrawing with what that cut costs, and the network's answer."""
    # Sending the picture itself takes a byte for each value, and none of the work.
    input_figures = _figures(ssim=1, size=math.prod(scenario.input_shape), share=0)
    cards = [_card("Input", redrawing.input, "The input", input_figures)]
    cards += [_cut_card(scenario, redrawn) for redrawn in redrawing.cuts]
    answer = redrawing.answer
    cards.append(
        '<li class="answer"><h4>Answer</h4>'
        f"<p><b>{escape(answer.name)}</b><small>{answer.probability:.0%} likely, says the network</small></p></li>"
    )
    return f'<ol class="shredder-redrawn">{"".join(cards)}</ol>'


def _cut_card(scenario: Scenario, redrawn: RedrawnCut) -> str:
    cut = scenario.cut(redrawn.cut)
    share = cut.edge_operations / (cut.edge_operations + cut.cloud_operations)
    figures = _figures(redrawn.ssim, bytes_sent(cut.size, "float32"), share)
    return _card(f"After {cut.name}", redrawn.picture, f"Redrawn from {cut.name}", figures)


def _card(title: str, picture: str, description: str, figures: str) -> str:
    return f'<li><h4>{escape(title)}</h4><img src="{escape(picture)}" alt="{escape(description)}">{figures}</li>'


def _figures(ssim: float, size: int, share: float) -> str:
    return (
        f"<div><span>SSIM</span> <b>{ssim:z.2f}</b></div>{_bar('leak', ssim)}"
        f"<div><span>Device's work</span> <b>{percent(share, 0)}</b></div>{_bar('work', share)}"
        f"<div><span>Sent</span> <b>{format_bytes(size)}</b></div>"
    )


def _bar(kind: str, share: float) -> str:
    return f'<div class="bar {kind}"><i style="width: {max(0, share):.0%}"></i></div>'
