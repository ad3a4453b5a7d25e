"""The network as a strip of layers: each one's activation, what an attacker redraws from it, and the device's work."""

import math
import textwrap
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from shredder_core.analysis.targets import targets
from shredder_core.spec.query_trace import Display
from shredder_core.spec.report import Report
from shredder_core.spec.scenario import Cut, Scenario
from shredder_core.system.arrays import Arrays
from shredder_core.system.pictures import data_uri
from shredder_core.views.sample_grids import activation_colours
from shredder_core.views.wording import format_shape

SHOWN_SAMPLE = 3
"""The number of the sample input that the strip follows."""
_MIN_BLOCK_HEIGHT = 0.2
_MAX_WORDS = 4
_MAX_CHARACTERS = 26


class Attacked(NamedTuple):
    """A finished run at one cut, for what its attackers got with no defence."""

    report: Report
    samples: Arrays


def layer_strip(
    scenario: Scenario, cuts: list[Cut], attacked: Mapping[str, Attacked], activations: Mapping[str, np.ndarray]
) -> dict[str, Any]:
    """Describe the input and each cut for `diagram.js`.

    `attacked` and `activations` are by the cut's name, and either may lack a cut. What is not known is None.
    """
    index = min(SHOWN_SAMPLE, len(scenario.samples) - 1)
    sample = scenario.samples[index] if scenario.samples else None
    largest_size = max(cut.size for cut in cuts)
    layers = []
    for cut in cuts:
        run = attacked.get(cut.name)
        tiles = run.samples.get("clean") if run else activations.get(cut.name)
        layers.append(
            {
                "name": cut.name,
                "kind": cut.layer,
                "shape": format_shape(cut.shape),
                "height": max(_MIN_BLOCK_HEIGHT, math.sqrt(cut.size / largest_size)),
                "activation": None if tiles is None else _activation_picture(tiles[index]),
                "recovered": _recovered(run.samples, index) if run else None,
                "privacy": _privacy(run.report) if run else None,
                "work": _work(cut),
            }
        )
    text = textwrap.shorten(sample.text or "", _MAX_CHARACTERS, placeholder="…") if sample else ""
    return {
        "input": {"shape": format_shape(scenario.input_shape), "picture": sample and sample.picture, "text": text},
        "inputIsCut": cuts[0].is_input,
        "layers": layers,
    }


def hidden_share(report: Report) -> float | None:
    """Return how far a run's undefended attacker falls short: 0 if it is perfect, and 1 if it is at the floor.

    The attacker is the decoder or, for inputs that have none, that of the private label.
    """
    if not report.leaks:
        return None
    leak = report.leaks[-1]  # The private label's leak comes before the decoder's.
    return float(np.clip((1 - leak.clean) / (1 - leak.floor), 0, 1)) if leak.floor < 1 else 1.0


def describe_edge_share(cut: Cut) -> str:
    """Return the edge's share of the operations, without rounding it to 0% or 100%."""
    if cut.is_input:
        return "0%"
    if cut.edge_share > 0.99:
        return ">99%"
    if cut.edge_share < 0.01:
        return "<1%"
    return f"{cut.edge_share:.0%}"


def _activation_picture(tile: np.ndarray) -> str:
    (picture,), _ = activation_colours(tile[None])
    return data_uri(picture)


def _recovered(samples: Arrays, index: int) -> dict[str, str] | None:
    """Return the decoder's picture of a sample, or the start of what it read."""
    if "from_clean" not in samples:
        return None
    value = samples["from_clean"][index]
    if value.ndim > 1:
        return {"picture": data_uri(value)}
    shown = Display.from_row(value)
    if shown.picture:
        return {"picture": shown.picture}
    if shown.pieces is not None:
        return {"text": textwrap.shorten("".join(text for text, _ in shown.pieces), _MAX_CHARACTERS, placeholder="…")}
    right_words = [word[1:] for word in (shown.text or "").split() if word.startswith("*")]
    return {"text": " ".join(right_words[:_MAX_WORDS]) or "no word"}


def _privacy(report: Report) -> dict[str, Any] | None:
    share = hidden_share(report)
    if share is None:
        return None
    leak = report.leaks[-1]
    detail = f"{leak.name} with no defence: {leak.clean:.2f} (floor {leak.floor:.2f})"
    if targets(report)[-1].status == "inconclusive":  # An attack that failed is no evidence of privacy.
        return {"share": 0, "label": "?", "detail": f"The audit cannot tell. {detail}"}
    return {"share": share, "label": f"{share:.0%}", "detail": detail}


def _work(cut: Cut) -> dict[str, Any]:
    detail = f"{cut.edge_operations:,} of the network's {cut.edge_operations + cut.cloud_operations:,} operations"
    return {"share": cut.edge_share, "label": describe_edge_share(cut), "detail": detail}
