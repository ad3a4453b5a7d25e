"""Links to the dashboard of release 1 open the same views, and its runs answer on Try it."""

import os
import re
import shutil
import sqlite3
from contextlib import closing
from dataclasses import dataclass, field
from html import unescape
from urllib.parse import parse_qsl, urlsplit

import numpy as np
import pytest
from helpers import ROOT, dashboard
from streamlit.proto.BackMsg_pb2 import BackMsg
from streamlit.proto.ForwardMsg_pb2 import ForwardMsg
from v1 import DEFENCES, FIRST, FIXTURES, RUNS, every_run, install, lost, recorded
from websockets.sync.client import connect

THEN = recorded("runs")
SHOWN = {
    "selectbox": lambda box: box.raw_value,
    "radio": lambda radio: radio.raw_value,
    "multiselect": lambda box: list(box.raw_values),
    "button_group": lambda group: list(group.raw_values),
    "number_input": lambda box: box.value,
    "checkbox": lambda box: box.value,
    "button": lambda button: not button.disabled,
}


@dataclass
class View:
    """What the server tells a browser to draw."""

    title: str | None = None
    query: dict = field(default_factory=dict)
    controls: dict = field(default_factory=dict)
    """What each one shows, by its label."""
    html: str = ""
    markdown: str = ""
    alerts: list = field(default_factory=list)
    widgets: dict = field(default_factory=dict)

    def draw(self, element):
        kind = element.WhichOneof("type")
        content = getattr(element, kind)
        assert kind != "exception", content.message
        if kind == "html":
            self.html += content.body
        elif kind == "markdown":
            self.markdown += content.body
        elif kind == "alert":
            self.alerts.append(content.body)
        elif kind in SHOWN:
            self.widgets[content.label] = content
            self.controls[content.label] = SHOWN[kind](content)


def visit(server, link, choose=None):
    """Speaks Streamlit's protocol as a browser would. `choose` maps the ids of select boxes to options."""
    parts, request = urlsplit(link), BackMsg()
    request.rerun_script.page_name, request.rerun_script.query_string = parts.path.strip("/"), parts.query
    for widget, option in (choose or {}).items():
        request.rerun_script.widget_states.widgets.add(id=widget, string_value=option)
    view = View(query=dict(parse_qsl(parts.query)))
    with connect(server.url.replace("http", "ws") + "/_stcore/stream", max_size=None, proxy=None) as socket:
        socket.send(request.SerializeToString())
        while True:
            reply = ForwardMsg.FromString(socket.recv(timeout=240))
            kind = reply.WhichOneof("type")
            assert kind != "page_not_found", link
            if kind == "navigation":
                pages = {page.page_script_hash: page.page_name for page in reply.navigation.app_pages}
                view.title = pages[reply.navigation.page_script_hash]
            elif kind == "page_info_changed":
                view.query = dict(parse_qsl(reply.page_info_changed.query_string))
            elif kind == "delta" and reply.delta.HasField("new_element"):
                view.draw(reply.delta.new_element)
            elif kind == "script_finished" and reply.script_finished != ForwardMsg.FINISHED_EARLY_FOR_RERUN:
                return view


def journey(view):
    """Try it's undefended row, and its defended one: the classes named, how sure each is, and any SSIM."""
    rows = [row for row in view.html.split("<tr") if "% sure" in row]
    return [
        {
            "classes": re.findall(r"<b>([^<]*)</b>(?:<small>\w+</small>)?<small>\d+% sure", row),
            "figures": [int(sure) / 100 for sure in re.findall(r"(\d+)% sure", row)]
            + [float(ssim) for ssim in re.findall(r"SSIM (-?[\d.]+)", row)],
        }
        for row in rows
    ]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """One dashboard on the runs of both stores, since starting another costs more than all of these tests."""
    home = tmp_path_factory.mktemp("both")
    install(FIXTURES, home)
    install(DEFENCES, home)
    first = shutil.copy(FIXTURES / "store" / "runs.sqlite", tmp_path_factory.mktemp("first"))
    with closing(sqlite3.connect(home / "runs.sqlite")) as database, database:
        database.execute("ATTACH ? AS first", [first])
        database.execute("INSERT INTO jobs SELECT * FROM first.jobs")
    with dashboard(cwd=ROOT, env=os.environ | {"SHREDDER_HOME": str(home)}) as running:
        yield running


@pytest.mark.parametrize(
    ("path", "title"),
    [
        ("/", "Explore"),
        ("/compare", "Compare"),
        ("/try_it", "Try it"),
        ("/lesson", "Lesson"),
        ("/your_model", "Your model"),
        ("/runs", "Runs"),
        ("/cut?scenario=rows", "Cut"),
    ],
)
def test_a_path_opens_its_page(path, title, server):
    assert visit(server, path).title == title


@pytest.mark.parametrize(
    ("link", "controls"),
    [
        pytest.param(
            "/?scenario=lenet-mnist-digits&cut=conv2&method=shredder&alpha=0.02&members=3&seed=7&precision=float16"
            "&plain=1",
            {
                "Network": "LeNet: which digit?",
                "Cut": "conv2 (16×5×5)",
                "Method": "Shredder",
                "α": 0.02,
                "Tensors": 3,
                "Seed": 7,
                "Sent as": "float16",
                "Plain cross-entropy too": True,
            },
            id="explore",
        ),
        pytest.param(
            "/?method=bottleneck&budget=1.5&encoder=linear",
            {"Method": "Bottleneck", "Budget (points of accuracy)": 1.5, "Encoder": "linear"},
            id="explore with a budget",
        ),
        pytest.param(
            "/cut?scenario=rows&cut=fc1&link=lte&round_trip=33&edge_slowdown=40&precision=8-bit&method=laplace"
            "&budget=3&max_latency=90&max_loss=4&max_leak=0.75",
            {
                "Network": "rows",
                "Open fc1 in Explore": True,
                "Link": ["LTE"],
                "Round trip, ms": 33,
                "Edge slowdown": 40,
                "Sent as": "8-bit",
                "Defence": "Laplace noise",
                "Budget, points": 3,
                "Latency, ms": 90,
                "Accuracy lost, points": 4,
                "Leak (best attacker's accuracy, 0 to 1)": 0.75,
            },
            id="cut",
        ),
        pytest.param(
            "/cut?scenario=rows&cut=fc2&link=2.5", {"Open fc2 in Explore": True, "Mbit/s up": 2.5}, id="cut at a speed"
        ),
        pytest.param(
            "/compare?scenario=pictures&cut=fc1&methods=laplace,disco&budget=3&seeds=2&sweeps=table&against=ssim",
            {
                "Network": "pictures",
                "Cut": "fc1 (192)",
                "Defences": ["Laplace noise", "DISCO"],
                "Budget, points": 3,
                "Seeds": 2,
                "Sweeps": "None: the table only",
                "Against": ["SSIM"],
            },
            id="compare",
        ),
        pytest.param("/try_it?scenario=words", {"Network": "words"}, id="try it"),
    ],
)
def test_a_links_parameters_set_the_same_controls(link, controls, server):
    view = visit(server, link)
    assert view.alerts == []
    assert lost(view.controls, controls) == []


def test_a_link_opens_a_step_of_the_lesson(server):
    assert visit(server, "/lesson?step=5").controls["Steps"].startswith("5")


@pytest.mark.parametrize("name", ["first", "budget", "bottleneck-strided", "text"])
def test_a_link_to_a_run_opens_it_in_explore(name, server):
    assert RUNS[name].report["verdict"] in unescape(visit(server, f"/?run={RUNS[name].id}").html)


def test_a_stored_run_is_marked_as_weakly_audited_and_can_be_attacked_harder(server):
    view = visit(server, f"/?run={FIRST.id}")
    assert view.query == {"run": FIRST.id}
    assert "not judged" in view.html
    assert "with weaker attackers" in view.markdown
    offered = [label.split()[0] for label in view.controls if re.fullmatch(r"\w+ \(about .*", label)]
    assert offered == ["Quick", "Standard", "Thorough"]
    assert view.controls["Try it"]


@every_run
def test_a_stored_run_and_its_attackers_answer_on_try_it_as_they_did(run, server):
    view, then = visit(server, f"/try_it?run={run.id}"), THEN[run.name]
    assert view.alerts == []
    assert view.query == {"run": run.id}
    clean, defended = journey(view)
    assert len(defended["figures"]) == len(clean["figures"])
    # A random defence's row changes with each visit, so release 1's is not on record.
    for now, old in zip([clean, defended], then["journey"], strict=False):
        assert now["classes"] == old["classes"]
        assert now["figures"] == pytest.approx(old["figures"], abs=0.011)


def test_a_stored_decoder_still_sees_through_the_noise(server):
    link = f"/try_it?run={FIRST.id}"
    box = visit(server, link).widgets["Sample"]
    similarities = [journey(visit(server, link, {box.id: option}))[1]["figures"][-1] for option in box.options]
    assert len(set(similarities)) > 1
    assert np.mean(similarities) > FIRST.report["reconstruction"]["floor_ssim"] - 0.1
