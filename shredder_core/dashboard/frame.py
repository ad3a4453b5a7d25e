"""What surrounds every page: the navigation, the style sheets, the browser's history, error messages and polling."""

from collections.abc import Sequence
from pathlib import Path

import streamlit as st
from streamlit.navigation.page import StreamlitPage

from shredder_core import views
from shredder_core.dashboard import visit
from shredder_core.dashboard.main_button import reserve_phone_bar
from shredder_core.dashboard.polling import polled
from shredder_core.dashboard.widgets import apply_changes, forget_last_view, show_callback_error, show_error
from shredder_core.errors import ShredderError
from shredder_core.system.paths import ASSETS

_STYLE_SHEET = Path(views.__file__).with_name("style.css")
_CONTROLS_STYLE_SHEET = Path(__file__).with_name("controls.css")
_HISTORY_SCRIPT = Path(__file__).with_name("history.js").read_text(encoding="utf-8")


def show(pages: Sequence[StreamlitPage]) -> None:
    """Draw the navigation and the current page. A `ShredderError` ends the page with a message."""
    st.set_page_config(page_title="Shredder", page_icon=str(ASSETS / "icon.svg"), layout="wide")
    st.logo(str(ASSETS / "logo.svg"), size="large")
    st.html(_STYLE_SHEET)
    st.html(_CONTROLS_STYLE_SHEET)
    with st.container(key="frame script"):
        st.html(f"<script>{_HISTORY_SCRIPT}</script>", unsafe_allow_javascript=True)
    page = st.navigation(pages, position="top")
    reserve_phone_bar()
    with polled():
        try:
            if visit.arrive(page.url_path):
                forget_last_view()
            apply_changes()
            show_callback_error()
            page.run()
        except ShredderError as error:
            show_error(error)
