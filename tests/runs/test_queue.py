"""Turns and bounds in the queue, whose job is whose, and the gate."""

import pytest
from helpers import shredder
from hypothesis import given
from hypothesis import strategies as st
from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.responses import JSONResponse
from starlette.routing import Route, WebSocketRoute
from starlette.testclient import TestClient
from starlette.websockets import WebSocketDisconnect

from shredder_core import ShredderError
from shredder_core.analysis.job_size import slots_needed
from shredder_core.dashboard import gate, lesson_runs, sharing
from shredder_core.runs import queue
from shredder_core.runs.planning import check_guest_limits
from shredder_core.runs.queue import Task, Visitor
from shredder_core.scenarios.registry import find_scenario
from shredder_core.spec.request import make_request
from shredder_core.system import cores
from shredder_core.system.locks import Owner

ANN, BOB, HOST = Visitor("a", guest=True), Visitor("b", guest=True), Visitor("h")
LENET = find_scenario("lenet-mnist")


@pytest.fixture
def ask(store):
    owner = Owner(store.folder)

    def submit(visitor, *names, **options):
        store.queue.submit([Task(name, "test", {}, **options) for name in names], owner.name, visitor)

    submit.owner = owner.name
    yield submit
    owner.resign()


def serve(store, ask):
    task = store.queue.claim(ask.owner, 1)
    store.queue.end(task.id, ask.owner, "finished")
    return task.id


def test_visitors_take_turns_and_share_identical_jobs(store, ask):
    ask(ANN, *(f"a{number}" for number in range(6)))
    assert [serve(store, ask) for _ in range(2)] == ["a0", "a1"]
    ask(BOB, "b0", "a5", "b1")
    assert [serve(store, ask) for _ in range(6)] == ["a2", "b0", "a3", "a5", "a4", "b1"]
    assert store.queue.active() == []


def test_those_who_ask_again_and_again_starve_nobody(store, ask):
    ask(HOST, "h0", "h1", "h2")
    for name in "xyz":
        ask(Visitor(name), f"{name}0")
    order = []
    for number in range(1, 13):
        order.append(served := serve(store, ask))
        if served[0] != "h":
            ask(Visitor(served[0]), f"{served[0]}{number}")
    assert [name[0] for name in order] == list("hxyz" * 3)


def test_the_queue_is_bounded_and_a_refusal_adds_nothing(store, ask, monkeypatch):
    monkeypatch.setattr(queue, "MOST_WAITING", 45)
    ask(ANN, *map(str, range(40)))
    with pytest.raises(ShredderError, match="each visitor may have 40"):
        ask(ANN, "more")
    with pytest.raises(ShredderError, match="at most 45 jobs"):
        ask(BOB, *"uvwxyz")
    ask(BOB, *"vwxyz", "0")
    assert len(store.queue.active()) == 45


def test_a_guest_ends_only_what_is_theirs_alone(store, ask):
    ask(ANN, "own", "shared")
    ask(BOB, "shared")
    with pytest.raises(ShredderError, match="someone else's"):
        store.queue.cancel("own", BOB)
    store.queue.cancel("shared", ANN)
    assert store.queue.find("shared").status == "queued"
    store.queue.cancel("shared", BOB)
    assert (store.queue.find("shared").status, serve(store, ask)) == ("cancelled", "own")
    ask(BOB, "own")  # asking for a finished run gives no right to it
    for guest in (ANN, BOB):
        with pytest.raises(ShredderError, match="not yours alone"):
            store.delete("own", guest)
    store.delete("shared", BOB)
    store.delete("own", HOST)
    assert store.queue.jobs("test") == store.queue.database.query("SELECT * FROM askers") == []


@pytest.mark.parametrize("status", ["interrupted", "cancelled", "failed"])
def test_retrying_a_run_does_not_take_it_from_its_asker(store, ask, status):
    ask(ANN, "hers")
    store.queue.end("hers", ask.owner, status)
    ask(BOB, "hers")
    assert store.queue.cancel("hers", BOB) == (status != "interrupted")
    store.queue.end("hers", ask.owner, "finished")
    with pytest.raises(ShredderError, match="not yours alone"):
        store.delete("hers", BOB)


def test_a_wide_job_waits_for_its_slots_and_a_remote_one_takes_none(store, ask):
    ask(HOST, "light")
    ask(HOST, "wide", width=2)
    ask(HOST, "later")
    ask(HOST, "far", "further", remote=True)
    assert [(task := store.queue.claim(ask.owner, 2, 1)) and task.id for _ in range(3)] == ["light", "far", None]
    store.queue.end("light", ask.owner, "finished")
    assert (store.queue.claim(ask.owner, 2, 1).id, store.queue.claim(ask.owner, 2, 1)) == ("wide", None)


@given(st.integers(1, 200), st.sampled_from(["lenet-mnist", "resnet-mnist"]))
def test_workers_never_have_more_threads_than_there_are_cores(count, name):
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("SHREDDER_SLOTS")
        patch.setattr(cores, "core_count", lambda: count)
        taken = slots_needed(find_scenario(name))
        assert 1 <= cores.slot_count() // taken * cores.thread_count(taken) <= count


def test_a_guests_run_is_modest():
    for request in lesson_runs.requests():
        check_guest_limits(request)
    with pytest.raises(ShredderError, match="a visitor's may take"):
        check_guest_limits(make_request(LENET, settings={"epochs": 1000, "members": 1, "batch_size": 2}))
    with pytest.raises(ShredderError, match="more memory"):
        check_guest_limits(make_request(LENET, cut="conv1", settings={"members": 200, "batch_size": 1024, "epochs": 1}))
    with pytest.raises(ShredderError, match="no wider than the activation"):
        check_guest_limits(
            make_request(LENET, cut="conv1", method="bottleneck", settings={"encoder": "1x1", "code_size": 999})
        )


def behind_the_gate(client="127.0.0.1", host="127.0.0.1"):
    async def page(request):
        return JSONResponse(vars(sharing.visitor(request.cookies)))

    async def stream(socket):
        await socket.accept()
        await socket.send_text("in")

    routes = [WebSocketRoute("/stream", stream), Route("/{page:path}", page, methods=["GET", "PUT", "POST"])]
    return TestClient(
        Starlette(routes=routes, middleware=[Middleware(gate.Gate)]), f"http://{host}", client=(client, 1)
    )


@pytest.fixture
def shared(monkeypatch):
    monkeypatch.setattr(sharing, "current", sharing.Sharing("Open Sesame"))
    return sharing.current


def test_unshared_only_this_machine_gets_in_and_by_its_own_name(home):
    assert behind_the_gate(host="localhost").get("/").json()["guest"] is False
    assert behind_the_gate(client="192.0.2.1").get("/").status_code == 403
    assert behind_the_gate(host="rebound.example").get("/").status_code == 403
    assert "Add --share" in shredder("app", "--address", "0.0.0.0", expect=2).stderr
    assert "at least 6" in shredder("app", "--share", "--address", "127.0.0.1", "--access-code", "1", expect=2).stderr


def test_shared_nothing_opens_without_the_code(shared):
    browser = behind_the_gate()
    assert {browser.request(method, "/media/x").status_code for method in ("GET", "PUT", "POST")} == {401}
    with pytest.raises(WebSocketDisconnect), browser.websocket_connect("ws://127.0.0.1/stream"):
        pass
    entered = browser.post("/cut?scenario=a", data={"code": " open sesame "})
    assert (str(entered.url), entered.json()["guest"]) == ("http://127.0.0.1/cut?scenario=a", True)
    with browser.websocket_connect("ws://127.0.0.1/stream") as socket:
        assert socket.receive_text() == "in"
    assert browser.put("/upload", content=bytes(26_000_000)).status_code == 413
    assert browser.post("/enter", data={"code": shared.host_code}).json() == entered.json() | {"guest": False}

    thief = behind_the_gate()
    thief.cookies.set(sharing.PASS, browser.cookies[sharing.PASS])
    assert thief.get("/").status_code == 401
    elsewhere = behind_the_gate().post(
        "http://127.0.0.1//a.example", data={"code": "open sesame"}, follow_redirects=False
    )
    assert elsewhere.headers["Location"] == "/a.example"


def test_codes_cannot_be_guessed_quickly(shared):
    browser = behind_the_gate()
    assert {browser.post("/", data={"code": "é"}).status_code for _ in range(gate.WRONG_CODES_A_MINUTE)} == {401}
    assert browser.post("/", data={"code": "open sesame"}).status_code == 429
    assert browser.post("/", data={"code": shared.host_code}).json()["guest"] is False
