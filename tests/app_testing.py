"""Running a dashboard page in the test's own process, with Streamlit's AppTest."""

import pytest
from helpers import ROOT
from streamlit.testing.v1 import AppTest

from shredder_core.dashboard import backend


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


def url_parameters(app):
    """Return what the page has written into its URL."""
    assert not app.exception
    return {name: value[0] if isinstance(value, list) else value for name, value in app.query_params.items()}
