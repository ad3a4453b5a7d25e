"""How reports print, display, tabulate and draw in a notebook."""

import copy
import json
import pickle
import re
import subprocess
import sys

import pandas as pd
import pytest
from helpers import ROOT

import shredder_core
from shredder_core import Report, ShredderError
from shredder_core.scenarios.registry import find_scenario
from shredder_core.spec.methods import MethodInfo
from shredder_core.spec.registry import Origin
from shredder_core.spec.report import AttackResult
from shredder_core.spec.report import Report as StoredReport
from shredder_core.spec.request import make_request
from shredder_core.views import charts

STORED = ROOT / "tests" / "fixtures" / "v1" / "defences" / "reports.json"
LENET = find_scenario("lenet-mnist")
MARKUP = "<script>alert(1)</script>"


@pytest.fixture
def reports():
    return [Report.model_validate(report) for report in json.loads(STORED.read_text("utf-8"))]


@pytest.fixture
def report(reports):
    return next(report for report in reports if report.id == "97e459b0c8")


def pending(**choices):
    return Report.pending(make_request(LENET, **choices))


def finished(attacker, **choices):
    report = pending(method="laplace", **choices)
    report.status = "finished"
    report.accuracy.defended = 0.9
    report.private.best = attacker
    report.mutual_information.loss = 0.5
    return report


def test_a_report_prints_as_one_line(report):
    line = (
        "97e459b0c8: rows at fc1, laplace (Scale = 0.5), finished: accuracy 94.7% (0.33 points lost), attacker 100.0%"
    )
    assert str(report) == line
    assert repr(report) == f"<Report {line}>"


def test_a_long_error_keeps_to_one_short_line():
    report = pending().model_copy(update={"status": "failed", "error": "It broke.\n" * 100})
    assert "failed: It broke. It broke." in repr(report)
    assert len(repr(report)) < 200


def test_a_report_survives_copying_pickling_and_json(report):
    as_json = Report.model_validate_json(report.model_dump_json())
    for twin in (copy.deepcopy(report), pickle.loads(pickle.dumps(report)), as_json):
        assert type(twin) is Report
        assert twin == report


def test_a_report_equals_the_stored_one_until_it_is_changed(report):
    stored = StoredReport.model_validate(report.model_dump())
    public = Report.from_stored(stored)
    assert stored == public
    public.accuracy.defended = 0
    assert stored != public


def test_the_html_has_the_verdict_the_warnings_and_the_figures(report):
    report.verdict = "All is well."
    report.warnings = ["Be careful."]
    html = report._repr_html_()
    for text in ("All is well.", "Be careful.", "<strong>94.7%</strong>", "Agreement with clean"):
        assert text in html


@pytest.mark.parametrize(
    ("status", "text"), [("queued", "is queued"), ("failed", "This run failed."), ("cancelled", "was cancelled")]
)
def test_the_html_of_an_unfinished_run_says_so(status, text):
    html = pending().model_copy(update={"status": status})._repr_html_()
    assert text in html
    assert "Every figure" not in html


@pytest.mark.parametrize("status", ["finished", "running", "failed"])
def test_users_text_is_escaped_in_the_html(report, status):
    fields = dict.fromkeys(["scenario", "cut", "verdict", "error", "stage"], MARKUP)
    report = report.model_copy(update=fields | {"status": status, "warnings": [MARKUP]})
    report.settings[MARKUP] = MARKUP
    report.attacks = [AttackResult(name="a", title=MARKUP, target="input")]
    assert "<script" not in report._repr_html_()


def test_printing_a_report_imports_no_large_library():
    code = f"""
import json, sys, shredder_core
report = shredder_core.Report.model_validate(json.load(open({str(STORED)!r}, encoding="utf-8"))[0])
repr(report), report._repr_html_()
print(sorted({{"torch", "streamlit", "pandas", "plotly"}} & set(sys.modules)))
"""
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout == "[]\n"


def test_the_dataframe_has_a_row_for_each_run(reports):
    frame = shredder_core.to_dataframe(reports)
    assert list(frame.id) == [report.id for report in reports]
    assert list(frame.accuracy_loss) == [report.accuracy.loss for report in reports]
    assert [name for name in frame if not re.fullmatch("[a-z0-9_]+", name)] == []
    assert [name for name in frame if frame[name].dtype == object] == []


def test_the_dataframes_columns_and_types_do_not_depend_on_the_runs(reports):
    empty = shredder_core.to_dataframe([])
    assert len(empty) == 0
    for runs in (reports, reports[0], [pending(budget=2)]):
        frame = shredder_core.to_dataframe(runs)
        pd.testing.assert_series_equal(frame.dtypes[~frame.columns.str.startswith("settings_")], empty.dtypes)


def test_what_does_not_apply_is_nan(report):
    frame = shredder_core.to_dataframe([report, pending(method="shredder", budget=2)])
    assert list(frame.private_best.isna()) == [False, True]
    assert list(frame.settings_scale.isna()) == [False, True]
    assert list(frame.budget.isna()) == [True, False]


def test_a_missing_plugins_runs_and_attacks_are_tabulated(report):
    info = MethodInfo(name="gone", title="Gone", knob="scale", origin=Origin(package="gone 1.0", revision="1"))
    request = report.request.model_copy(update={"method": "gone", "plugin": info})
    attack = AttackResult(name="my-attack", title="Mine", target="private label", status="finished", defended=0.4)
    frame = shredder_core.to_dataframe([report.model_copy(update={"request": request, "attacks": [attack]}), report])
    assert frame.plugin[0] == "gone 1.0"
    assert frame.knob[0] == 0.5
    assert frame.attacks_my_attack_defended[0] == 0.4
    assert pd.isna(frame.attacks_my_attack_defended[1])


@pytest.mark.parametrize("function", [shredder_core.to_dataframe, shredder_core.figures])
@pytest.mark.parametrize("argument", [None, [3], {"id": "97e459b0c8"}])
def test_only_reports_and_ids_are_taken(function, argument):
    with pytest.raises(ShredderError, match="Give reports or the ids of runs"):
        function(argument)


def test_a_runs_figures_are_the_dashboards(report):
    figures = report.figures()
    assert list(figures) == ["attackers", "training", "noise_histogram"]
    assert figures["attackers"].data == charts.attackers(report).data


def test_a_run_that_has_not_started_has_no_figures():
    assert pending().figures() == {}
    assert shredder_core.figures([pending()]) == {}


def test_the_trade_off_shows_the_papers_figure():
    assert finished(0.5).figures()["trade_off"].data[-1].name == "The paper's figure"


def test_a_frontier_averages_seeds_but_not_other_choices():
    figures = shredder_core.figures([finished(0.2), finished(0.4, seed=1), finished(0.9, precision="8-bit")])
    assert list(figures) == ["trade_off", "frontier_attacker", "frontier_mi"]
    assert [trace.x[0] for trace in figures["frontier_attacker"].data] == pytest.approx([30, 90])


def test_each_cut_gets_its_own_figures():
    figures = shredder_core.figures([finished(0.2, cut="conv1"), finished(0.4, cut="conv2")])
    assert figures["lenet-mnist/conv1/frontier_attacker"].data[0].x == (20,)
    assert figures["lenet-mnist/conv2/frontier_attacker"].data[0].x == (40,)
