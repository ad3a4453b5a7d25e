"""Running a dashboard page in the test's own process, with Streamlit's AppTest."""

import pytest
from helpers import ROOT
from streamlit.testing.v1 import AppTest

from shredder_core.dashboard import backend

_IN_FRAME = """
import runpy
from shredder_core.dashboard import polling, widgets

widgets.show_callback_error()
with polling.polled():
    runpy.run_path({path!r})
"""


@pytest.fixture(name="open_page")
def open_page_fixture(home, monkeypatch):
    """A function that takes a page's name and URL parameters, and draws the page."""
    monkeypatch.setattr("shredder_core.runs.pool.LocalPool.warm_up", lambda pool: None)

    def open_page(name, **parameters):
        app = AppTest.from_file(str(ROOT / "pages" / f"{name}.py"), default_timeout=60)
        app.query_params.update(parameters)
        app.run()
        assert not app.exception
        return app

    yield open_page
    backend.shut_down()


@pytest.fixture(name="open_in_frame")
def open_in_frame_fixture(open_page, tmp_path):
    """Like `open_page`, but with what the dashboard's frame adds: the live parts, and the errors of callbacks."""
    (tmp_path / "pages").symlink_to(ROOT / "pages")

    def open_in_frame(name, **parameters):
        script = tmp_path / f"{name}_in_frame.py"
        script.write_text(_IN_FRAME.format(path=str(ROOT / "pages" / f"{name}.py")))
        app = AppTest.from_file(str(script), default_timeout=60)
        app.query_params.update(parameters)
        app.run()
        assert not app.exception
        return app

    return open_in_frame


def url_parameters(app):
    """Return what the page has written into its URL."""
    assert not app.exception
    return {name: value[0] if isinstance(value, list) else value for name, value in app.query_params.items()}
