"""The gate in front of the dashboard: who gets in, with and without sharing."""

import pytest
from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.responses import JSONResponse
from starlette.routing import Route, WebSocketRoute
from starlette.testclient import TestClient
from starlette.websockets import WebSocketDisconnect

from shredder_core.dashboard import gate, sharing

ACCESS_CODE = {"code": "open sesame"}


def new_browser(client="127.0.0.1", host="127.0.0.1"):
    """Return an in-process client of an app behind the gate. Each of its pages says who the visitor is."""

    async def page(request):
        return JSONResponse(vars(sharing.visitor(request.cookies)))

    async def stream(socket):
        await socket.accept()
        await socket.send_text("in")

    routes = [WebSocketRoute("/stream", stream), Route("/{page:path}", page, methods=["GET", "PUT", "POST"])]
    app = Starlette(routes=routes, middleware=[Middleware(gate.Gate)])
    return TestClient(app, f"http://{host}", client=(client, 1))


@pytest.fixture
def shared(monkeypatch):
    monkeypatch.setattr(sharing, "current", sharing.Sharing("Open Sesame"))
    return sharing.current


@pytest.fixture
def guest(shared):
    """A browser that has entered the access code."""
    browser = new_browser()
    browser.post("/", data=ACCESS_CODE)
    return browser


def test_without_sharing_this_machine_is_the_host():
    assert new_browser(host="localhost").get("/").json()["guest"] is False


def test_without_sharing_other_machines_and_other_host_names_are_refused():
    assert new_browser(client="192.0.2.1").get("/").status_code == 403
    assert new_browser(host="rebound.example").get("/").status_code == 403


@pytest.mark.parametrize("method", ["GET", "PUT", "POST"])
def test_a_request_needs_the_code(shared, method):
    assert new_browser().request(method, "/media/x").status_code == 401


def test_a_websocket_needs_the_code(guest):
    with pytest.raises(WebSocketDisconnect), new_browser().websocket_connect("ws://127.0.0.1/stream"):
        pass
    with guest.websocket_connect("ws://127.0.0.1/stream") as socket:
        assert socket.receive_text() == "in"


def test_the_code_leads_a_guest_to_the_page_that_was_asked_for(shared):
    response = new_browser().post("/cut?scenario=a", data={"code": " open sesame "})
    assert str(response.url) == "http://127.0.0.1/cut?scenario=a"
    assert response.json()["guest"] is True


@pytest.mark.parametrize("typed", ["x7kq-m2hd", "X7KQM2HD", "x7kq m2hd", "x7kq–m2hd"])
def test_a_code_is_taken_with_or_without_its_hyphen(typed):
    assert sharing.Sharing("x7kq-m2hd").token_for(typed, "visitor")


@pytest.mark.parametrize("typed", ["", "-", "ab"])
def test_a_code_that_is_mostly_hyphens_needs_them(typed):
    assert sharing.Sharing("--a--b--").token_for(typed, "visitor") is None


def test_after_a_restart_a_guest_is_told_why_the_code_is_needed(guest, monkeypatch):
    monkeypatch.setattr(sharing, "current", sharing.Sharing("Open Sesame"))
    assert "has been restarted" in guest.get("/cut").text
    assert "has been restarted" not in new_browser().get("/cut").text
    asked_by_an_open_tab = guest.get("/_stcore/host-config")
    assert asked_by_an_open_tab.status_code == 401
    assert asked_by_an_open_tab.text.endswith("Reload the page to enter it.")


def test_cookies_are_not_marked_secure_without_tls(guest):
    assert [cookie.secure for cookie in guest.cookies.jar] == [False, False]


def test_the_code_never_leads_to_another_site(shared):
    response = new_browser().post("http://127.0.0.1//a.example", data=ACCESS_CODE, follow_redirects=False)
    assert response.headers["Location"] == "/a.example"


def test_a_guests_upload_is_limited(guest):
    assert guest.put("/upload", content=bytes(26_000_000)).status_code == 413


def test_the_host_code_makes_the_same_visitor_the_host(shared, guest):
    visitor = guest.get("/").json()
    assert guest.post("/enter", data={"code": shared.host_code}).json() == visitor | {"guest": False}


def test_a_pass_is_useless_in_another_browser(guest):
    other = new_browser()
    other.cookies.set(sharing.TOKEN_COOKIE, guest.cookies[sharing.TOKEN_COOKIE])
    assert other.get("/").status_code == 401


def test_many_wrong_codes_lock_out_guests_but_not_the_host(shared):
    browser = new_browser()
    for _ in range(gate.MAX_WRONG_CODES_PER_MINUTE):
        assert browser.post("/", data={"code": "é"}).status_code == 401
    assert browser.post("/", data=ACCESS_CODE).status_code == 429
    assert browser.post("/", data={"code": shared.host_code}).json()["guest"] is False
