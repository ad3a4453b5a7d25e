"""Explore, Cut and Compare in real Chromium, under a visitor who does not wait for the page.

The server's only slot is taken, so whatever is started stays in the queue, and its page keeps polling.
"""

import os
import re
from contextlib import contextmanager
from urllib.parse import parse_qsl, urlsplit

import pytest
from browsing import button, checked_page, choose
from helpers import dashboard, until
from made_up_reports import LENET, concluded, label
from playwright.sync_api import expect

from shredder_core.dashboard import cut_url
from shredder_core.runs.dispatcher import Dispatcher
from shredder_core.runs.pool import LocalPool
from shredder_core.runs.queue import ProgressUpdate
from shredder_core.runs.store import Store
from shredder_core.runs.tasks import run_task, timing_task
from shredder_core.spec.methods import METHODS
from shredder_core.spec.request import make_request
from shredder_core.spec.timing import Timing

PHONE = {"width": 390, "height": 800}
BLOCKER = make_request(LENET, cut="conv1", method="none", seed=99)
TIMING = Timing(edge_ms={cut.name: 1 for cut in LENET.cuts}, whole_ms=100, input_bytes=784)
# Lets a test hold the server's replies back, as a slow link does, and count the browser's messages.
SLOW_LINK = """
window.link = { held: null, sent: 0 };
window.WebSocket = class extends WebSocket {
  constructor(...options) {
    super(...options);
    this.addEventListener("message", (event) => {
      if (!link.held) return;
      event.stopImmediatePropagation();
      link.held.push(() => this.dispatchEvent(new MessageEvent("message", { data: event.data })));
    });
  }
  send(message) {
    link.sent += 1;
    super.send(message);
  }
};
"""


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """A dashboard, with its `store`. That has LeNet's timing, and a scan in which each cut leaks 0.54."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SHREDDER_HOME", str(tmp_path_factory.mktemp("quick_hands")))
        patch.setenv("SHREDDER_SLOTS", "1")
        store = Store()
        timing = timing_task(LENET)  # Its id depends on the slots.
        environment = dict(os.environ)
    dispatcher = Dispatcher(store, LocalPool("cpu"), None)

    def play(task, result=None):
        dispatcher.submit([task])
        owner = store.queue.find(task.id).owner
        store.queue.claim(owner, slots=max(1, task.width))
        if result:
            store.queue.update(task.id, owner, ProgressUpdate("Done", 1, result.model_dump_json()))
            store.queue.end(task.id, owner, "finished")

    play(timing, TIMING)
    for request in cut_url.parse({"budget": "7"}).state.scan_requests(LENET.natural_cuts):
        play(run_task(request), concluded(label(0.54, margin=0.05, validation=0.5625), request=request))
    play(run_task(BLOCKER))
    with store, dashboard(env=environment) as running:
        running.store = store
        yield running
        dispatcher.close()


@pytest.fixture(scope="module")
def tab(browser):
    """One tab for all the tests, so that the browser fetches and compiles the dashboard's scripts once."""
    with checked_page(browser) as page:
        page.add_init_script(SLOW_LINK)
        yield page


@pytest.fixture
def page(tab, server):
    tab.set_viewport_size({"width": 1440, "height": 900})
    yield tab
    assert tab.get_by_test_id("stException").count() == 0
    for report in server.store.reports():
        if report.status == "queued":
            server.store.queue.cancel(report.id)


def queued(server):
    return [report.request for report in server.store.reports() if report.status == "queued"]


def parameters(page):
    return dict(parse_qsl(urlsplit(page.evaluate("location.href")).query))


def field(page, name):
    return page.get_by_role("spinbutton", name=name, exact=True)


def slider_value(page):
    """Find the number on the slider. This fails if a slider and its replacement are ever visible together."""
    return page.get_by_test_id("stSliderThumbValue").filter(visible=True)


def type_in(page, name, text):
    """Type over a field's number, and leave the caret in it."""
    field(page, name).click(click_count=3)
    page.keyboard.type(text)


def drawn(page):
    """Wait until the page has been drawn."""
    expect(page.locator(".shredder-verdict, [data-testid=stProgress]").first).to_be_visible()
    expect(page.locator("[data-test-script-state=notRunning]")).to_be_attached()


@contextmanager
def replies_held(page):
    """Keep the page as it is, so that all that the browser sends meanwhile has the old URL and the old values."""
    page.evaluate("link.held = []")
    yield
    page.evaluate("const held = link.held; link.held = null; held.forEach((deliver) => deliver())")


def wait_for_polls(page, count=2):
    page.wait_for_function("total => link.sent >= total", arg=page.evaluate("link.sent") + count)


def test_explore_runs_what_was_just_typed_and_keeps_to_it_while_it_polls(page, server):
    page.goto(f"{server.url}/?method=laplace&cut=conv2")
    page.get_by_text("Advanced").click()
    type_in(page, "Seed", "7")
    button(page, "Run").click()
    expect(button(page, "Cancel")).to_be_visible()
    assert [request.seed for request in queued(server)] == [7]

    # The slider and this field are one setting, so the click comes with the slider's old value.
    drawn(page)
    with replies_held(page):
        type_in(page, "Scale", "0.37")
        button(page, "Run").click()
        until(lambda: len(queued(server)) == 2)
        wait_for_polls(page)
    assert queued(server)[0].settings["scale"] == 0.37
    assert queued(server)[0].seed == 7
    expect(slider_value(page)).to_have_text("0.37")

    drawn(page)
    with replies_held(page):
        type_in(page, "Seed", "5")
        button(page, "Cut after conv3").click()
        wait_for_polls(page)
    expect(page.get_by_role("combobox", name="Cut")).to_have_value(re.compile("conv3"))
    drawn(page)
    assert parameters(page)["seed"] == "5"
    type_in(page, "Seed", "8")
    button(page, "Fill the curve").click()
    expect(page.get_by_role("button", name="Stop filling")).to_be_visible()
    assert {request.seed for request in queued(server) if request.cut == "conv3"} == {8}

    # A run that ends redraws the page, while a number is half typed.
    type_in(page, "Seed", "1")
    server.store.queue.cancel(queued(server)[0].id)
    expect(button(page, f"Stop filling ({len(queued(server)) - 2} left)")).to_be_visible()
    page.keyboard.type("2\n")
    expect(page).to_have_url(re.compile("seed=12"))
    expected = {"scenario": "lenet-mnist", "cut": "conv3", "method": "laplace", "scale": "0.37", "seed": "12"}
    assert parameters(page) == expected

    drawn(page)
    choose(page, "Method", "No defence")  # It has no slider, so the sidebar changes above Advanced.
    expect(page.get_by_test_id("stSlider")).to_have_count(0)
    expect(field(page, "Seed")).to_be_visible()


def test_cancel_stops_the_plain_cross_entropy_companion_too(page, server):
    page.goto(f"{server.url}/?method=shredder&plain=1&seed=3")
    button(page, "Run").click()
    expect(button(page, "Cancel")).to_be_visible()
    assert len(queued(server)) == 2
    button(page, "Cancel").click()
    expect(page.get_by_text("This run was cancelled")).to_be_visible()
    assert queued(server) == []


def test_the_slider_keeps_in_step_with_the_url_with_one_message_for_each_move(page, server):
    first, second, third = (f"{value:g}" for value in METHODS["gaussian"].knob.values[:3])
    page.goto(f"{server.url}/?method=gaussian&scale={first}")
    page.get_by_role("slider").focus()
    drawn(page)
    sent = page.evaluate("link.sent")
    for value in (second, third):
        page.keyboard.press("ArrowRight")
        expect(page).to_have_url(re.compile(f"scale={value}$"))
        drawn(page)
    assert page.evaluate("link.sent") == sent + 2
    page.go_back()
    expect(slider_value(page)).to_have_text(second)


def test_back_undoes_one_step_and_each_page_reopens_as_it_was_left(page, server):
    page.goto(f"{server.url}/compare?methods=gaussian,disco&seeds=2")
    drawn(page)
    page.get_by_role("link", name="Cut").click()
    expect(page).to_have_url(re.compile(r"/cut\?scenario=lenet-mnist"))
    page.get_by_text("LTE", exact=True).click()
    expect(field(page, "Round trip, ms")).to_have_value("50")
    page.get_by_text("LTE", exact=True).click()
    drawn(page)
    with replies_held(page):
        type_in(page, "Round trip, ms", "33")
        type_in(page, "Budget, points", "3")
        page.get_by_role("button", name=re.compile("Open .* in Explore")).click()
    expect(field(page, "Budget (points of accuracy)")).to_have_value("3")

    page.go_back()
    expect(field(page, "Round trip, ms")).to_have_value("33")
    expect(field(page, "Budget, points")).to_have_value("3")
    assert parameters(page)["link"] == "lte"
    assert "None" not in page.url

    page.get_by_role("link", name="Compare").click()
    expect(field(page, "Seeds")).to_have_value("2")
    expect(page).to_have_url(re.compile("methods=gaussian%2Cdisco"))
    drawn(page)
    choose(page, "Network", "LeNet: which digit?")
    expect(page).to_have_url(re.compile("lenet-mnist-digits.*methods=gaussian%2Cdisco"))
    page.go_back()
    expect(page.get_by_role("combobox", name="Network")).to_have_value(LENET.title)
    page.go_back()
    expect(field(page, "Round trip, ms")).to_have_value("33")


def test_cut_shows_what_decides_and_scans_what_was_just_typed(page, server):
    page.goto(f"{server.url}/cut?budget=7&max_leak=0.6")
    expect(page.locator(".shredder-verdict")).to_contain_text("too leaky (0.613, ")
    table = page.locator(".shredder-facts.wide")
    for figure in ("0.540", "0.613"):
        cell = table.get_by_text(figure).first
        cell.evaluate("cell => cell.closest('.shredder-scroll').scrollIntoView({block: 'center'})")
        expect(cell).to_be_in_viewport(ratio=1)

    scan = page.get_by_role("button", name="Scan")
    type_in(page, "Budget, points", "4")
    scan.click()
    expect(button(page, "Stop (4 left)")).to_be_visible()
    assert {request.budget for request in queued(server)} == {4}
    expect(scan).to_be_enabled()
    button(page, "Stop (4 left)").click()
    until(lambda: not queued(server))


def test_compare_starts_what_was_just_typed_beside_its_stop_button(page, server):
    page.goto(f"{server.url}/compare?methods=gaussian&sweeps=table")
    type_in(page, "Budget, points", "5")
    button(page, "Compare").click()
    expect(button(page, "Stop (2 left)")).to_be_visible()
    drawn(page)
    with replies_held(page):
        type_in(page, "Budget, points", "6")
        type_in(page, "Seeds", "2")
        button(page, "Compare").click()
    expect(button(page, "Stop (3 left)")).to_be_visible()
    started = {(request.budget, request.seed) for request in queued(server) if request.method == "gaussian"}
    assert started == {(5, 0), (6, 0), (6, 1)}

    # A field keeps a number outside its range to itself, and the button must not act on the one before.
    button(page, "Stop (3 left)").click()
    expect(page.get_by_role("button", name="Stop")).to_have_count(0)
    type_in(page, "Seeds", "9")
    button(page, "Compare").click(force=True)
    type_in(page, "Seeds", "1")
    button(page, "Compare").click()
    expect(button(page, "Stop (2 left)")).to_be_visible()
    assert {request.seed for request in queued(server)} == {0}


def test_a_phone_shows_the_main_button_the_way_to_the_settings_and_a_refusal(page, server):
    page.set_viewport_size(PHONE)
    for path, name in (("cut", "Scan"), ("compare", "Compare"), ("?method=shredder", "Run")):
        page.goto(f"{server.url}/{path}")
        main_button = page.locator(".st-key-phone-bar").get_by_role("button", name=name)
        expect(main_button).to_be_in_viewport(ratio=1)
    settings = page.get_by_test_id("stExpandSidebarButton")
    # The style sheet names the button once the sidebar's controls have arrived.
    until(lambda: "Settings" in settings.evaluate("button => getComputedStyle(button, '::after').content"))
    settings.click()
    page.get_by_text("Advanced").click()
    drawn(page)
    with replies_held(page):
        type_in(page, "Learning rate", "0")
        main_button.click()
    refusal = page.locator(".st-key-refusal").get_by_role("alert")
    expect(refusal).to_contain_text("Learning rate must be a number above 0")
    expect(refusal).to_be_in_viewport(ratio=1)
    button(page, "Close").click()
    expect(refusal).to_have_count(0)
    assert queued(server) == []

    main_button.click()
    expect(button(page, "Cancel")).to_be_visible()
