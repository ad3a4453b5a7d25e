"""The controls with which a visitor gives Try it an input."""

from collections.abc import Sequence
from typing import NamedTuple

import streamlit as st

from shredder_core.dashboard.gate import MAX_GUEST_UPLOAD_MB
from shredder_core.data.images import SUFFIXES
from shredder_core.errors import counted, short_list
from shredder_core.spec.scenario import Scenario
from shredder_core.views.query_trace import upload_label
from shredder_core.views.wording import escape_markdown

SAMPLE_INPUT = "A sample"
OWN_INPUT = "Your own"
CAMERA_INPUT = "Camera"
MAX_TEXT_LENGTH = 20_000
_NEVER_STORED = "It is held in the server's memory while this page is open, and never stored."
_CAMERA_WIDTH = 360


class Query(NamedTuple):
    """An input to send through a network."""

    content: int | bytes | str
    """A sample's number, a picture file's bytes or a text."""
    true_classes: Sequence[str] = ()
    """A sample's public class, then its private one. They are not known for the user's own input."""
    upload_id: str | None = None
    """Tells one picture file from the next, without comparing their bytes."""


def source_picker(scenario: Scenario) -> str:
    """Let the user choose where the input comes from."""
    sources = [SAMPLE_INPUT, OWN_INPUT, *([CAMERA_INPUT] if scenario.kind == "picture" else [])]
    return st.segmented_control("Input", sources, default=SAMPLE_INPUT, required=True)


def sample_picker(scenario: Scenario) -> Query:
    captions = [scenario.caption(sample) for sample in scenario.samples]
    number = st.selectbox(
        "Sample",
        range(len(captions)),
        format_func=lambda number: f"Sample {number}: {', '.join(reversed(captions[number]))}",
        key=f"sample {scenario.name}",
    )
    return Query(number, captions[number])


def own_input(scenario: Scenario, source: str) -> Query | None:
    """Let the user give an input of their own. Returns None until there is one."""
    if scenario.kind != "picture":
        text = st.text_area(_what_to_type(scenario), max_chars=MAX_TEXT_LENGTH).strip()
        st.caption(_NEVER_STORED)
        return Query(text) if text else None

    label = upload_label(scenario)
    if source == CAMERA_INPUT:
        upload = st.camera_input(label, width=_CAMERA_WIDTH)
        st.caption(
            f"{_NEVER_STORED} Browsers allow the camera only over HTTPS or on the server's own machine. Elsewhere "
            f"choose **{OWN_INPUT}**, where a phone offers its camera too."
        )
    else:
        upload = st.file_uploader(label, list(SUFFIXES), max_upload_size=MAX_GUEST_UPLOAD_MB)
        st.caption(_NEVER_STORED)
    return Query(upload.getvalue(), upload_id=upload.file_id) if upload else None


def _what_to_type(scenario: Scenario) -> str:
    if scenario.kind == "text":
        return "A text"
    numbers = f"{counted(scenario.input_shape[-1], 'number')}, with commas"
    if scenario.kind == "signal":
        return f"{counted(scenario.input_shape[0], 'line')}, each of {numbers}"
    return f"{numbers}: {escape_markdown(short_list(scenario.value_names))}" if scenario.value_names else numbers
