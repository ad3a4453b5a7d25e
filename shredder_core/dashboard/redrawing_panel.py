"""Try it's strip: one picture as recorded decoders redraw it from each of the network's stages."""

import threading
from functools import partial

import streamlit as st

from shredder_core.dashboard import backend, background
from shredder_core.dashboard.try_it_inputs import Query
from shredder_core.dashboard.widgets import show_error
from shredder_core.errors import ShredderError
from shredder_core.spec.redrawing import DecoderRecord, Redrawing
from shredder_core.spec.scenario import Scenario
from shredder_core.views.redrawing import redrawing_strip

_WORK = "redrawing"
_STAGE = "Redrawing your picture"
# A class that uploads at once must not download the weights once for each visitor.
_download_lock = threading.Lock()


def redrawing_panel(scenario: Scenario, decoders: DecoderRecord, query: Query | None) -> None:
    """Show the input redrawn from every stage. Until the visitor's own picture is ready, a sample stands in."""
    st.subheader("What an attacker redraws from each cut, with no defence", anchor=False)
    redrawing = _redraw(scenario, decoders, query) if query else None
    if redrawing is None:
        download = f"The first picture downloads the network's weights ({scenario.download_megabytes} MB)."
        st.caption(f"This is a sample, until your own picture is ready. {download}")
    st.html(redrawing_strip(scenario, redrawing or decoders.samples[0]))
    st.caption(
        "The deeper the cut, the less of the picture is left, and the more of the work falls to the device. SSIM is 1 "
        "for a perfect copy."
    )
    st.caption(
        f":violet-badge[:material/history: recorded] The decoders were trained beforehand, by `{decoders.command}`. "
        "They are small, and learned from a dozen other photographs. **A stronger attacker would get more**, so a "
        "blur here is no proof of privacy."
    )


def _redraw(scenario: Scenario, decoders: DecoderRecord, query: Query) -> Redrawing | None:
    """Return a sample's recorded redrawing, or that of the visitor's picture once it is made."""
    if isinstance(query.content, int):
        return decoders.samples[query.content]
    assert isinstance(query.content, bytes)
    try:
        work = partial(_download_and_redraw, scenario.name, query.content)
        return background.result_or_progress(_WORK, (scenario.name, query.upload_id), _STAGE, work)
    except ShredderError as error:
        show_error(error)
        st.button("Try again", icon=":material/replay:", on_click=background.forget, args=[_WORK])
        return None


def _download_and_redraw(scenario_name: str, picture: bytes, progress: background.OnProgress) -> Redrawing:
    """Fetch the weights here and not in the worker, which could report no progress and would keep others waiting."""
    from shredder_core.scenarios import downloaded_weights  # Its HTTP libraries would slow every page's start.

    if not downloaded_weights.has_resnet18():
        progress("Waiting for the network's weights", 0)
        with _download_lock:
            downloaded_weights.fetch_resnet18(progress)
        progress(_STAGE, 0)
    return backend.redraw_picture(scenario_name, picture)
