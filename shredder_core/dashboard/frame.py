"""What surrounds every page: the navigation, the style sheet, error messages and polling."""

from collections.abc import Sequence
from pathlib import Path

import streamlit as st
from streamlit.navigation.page import StreamlitPage

from shredder_core import views
from shredder_core.dashboard.polling import polled
from shredder_core.dashboard.widgets import show_callback_error
from shredder_core.errors import ShredderError
from shredder_core.system.paths import ASSETS
from shredder_core.views.wording import escape_markdown

_STYLE_SHEET = Path(views.__file__).with_name("style.css")


def show(pages: Sequence[StreamlitPage]) -> None:
    """Draw the navigation and the current page. A `ShredderError` ends the page with a message."""
    st.set_page_config(page_title="Shredder", page_icon=str(ASSETS / "icon.svg"), layout="wide")
    st.logo(str(ASSETS / "logo.svg"), size="large")
    st.html(_STYLE_SHEET)
    page = st.navigation(pages, position="top")
    show_callback_error()
    with polled():
        try:
            page.run()
        except ShredderError as error:
            st.error(escape_markdown(str(error)))
