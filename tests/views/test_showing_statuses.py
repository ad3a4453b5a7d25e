"""Every table and report gives the status as a word with a colour, and the effort."""

import io
import json
import re

import pandas as pd
import pytest
from helpers import ROOT
from made_up_reports import LENET, concluded, label, pictures, rare_label

import shredder_core
from shredder_core.analysis.cut_constraints import make_link
from shredder_core.analysis.partition import partition
from shredder_core.cli.output import print_report, print_reports
from shredder_core.spec.figures import Bound, Information
from shredder_core.spec.leaks import SkippedAttack
from shredder_core.spec.report import Report
from shredder_core.spec.timing import Timing
from shredder_core.views import markup, run_table
from shredder_core.views.comparison_table import as_latex, comparison_rows
from shredder_core.views.cut_table import cut_table
from shredder_core.views.facts import report_facts
from shredder_core.views.html_report import ReportContext, report_html
from shredder_core.views.notebook import summary_html, summary_line
from shredder_core.views.status import NOT_JUDGED, STYLES, verdict_banner
from shredder_core.views.tiles import report_tiles

SKIPPED = SkippedAttack(name="Residual attackers", reason="The cut is not spatial.")


@pytest.fixture
def report():
    return concluded(rare_label(0.82), pictures(0.3), other_private={"age": label(0.5)}, skipped_attacks=[SKIPPED])


def document(report):
    def no_artefacts(job, prefix):
        raise shredder_core.ShredderError("None were stored.")

    return report_html(report, ReportContext(LENET, [report], None, no_artefacts)).rpartition("<body>")[2]


def luminance(colour):
    channels = [byte / 255 for byte in bytes.fromhex(colour[1:])]
    red, green, blue = (each / 12.92 if each <= 0.04045 else ((each + 0.055) / 1.055) ** 2.4 for each in channels)
    return 0.2126 * red + 0.7152 * green + 0.0722 * blue


@pytest.mark.parametrize("style", [*STYLES.values(), NOT_JUDGED], ids=lambda style: style.word)
def test_a_badges_word_has_the_contrast_that_wcag_asks_for(style):
    darker, lighter = sorted(map(luminance, (style.colour, style.text_colour)))
    assert (lighter + 0.05) / (darker + 0.05) >= 4.5


def test_the_verdict_has_the_colour_of_the_worst_status(report):
    assert f"border-left-color:{STYLES['exposed'].colour}" in verdict_banner(report)


def test_a_report_of_release_1_is_grey():
    stored = json.loads((ROOT / "tests" / "fixtures" / "v1" / "defences" / "reports.json").read_text("utf-8"))
    for old in map(Report.model_validate, stored):
        assert f"border-left-color:{NOT_JUDGED.colour}" in verdict_banner(old)


@pytest.mark.parametrize("render", [summary_html, document])
def test_html_gives_each_status_the_effort_and_the_attacks_not_made(report, render):
    html = render(report)
    for text in ("digit: <b>exposed</b>", "age: <b>reduced</b>", "reconstruction: <b>hidden</b>", "quick effort"):
        assert text in html
    for text in (SKIPPED.reason, f"shredder attack {report.id} --repeats", f"shredder attack {report.id} --likelihood"):
        assert text in html


@pytest.mark.parametrize("render", [summary_html, document, lambda run: markup.wide_table(comparison_rows([run]))])
def test_a_labels_name_stays_text(render):
    assert "<img" not in render(concluded(other_private={"<img src=x>": label(0.5)}))


def test_the_terminal_gives_the_same(report, capsys):
    print_report(report)
    output = " ".join(capsys.readouterr().out.split())
    for text in ("Status of the digit exposed", "Effort quick", SKIPPED.reason, f"attack {report.id} --repeats"):
        assert text in output


def test_lists_of_runs_give_every_status(report, capsys):
    statuses = "digit exposed, age reduced, reconstruction hidden"
    print_reports([report])
    assert f"{statuses} quick" in " ".join(capsys.readouterr().out.split())
    assert summary_line(report).endswith(f"{statuses} at quick effort")
    row = re.sub("<.*?>", "", "|".join(run_table.html_cells(report)))
    assert "|digit: exposed age: reduced reconstruction: hidden|" in row


def test_the_facts_give_balanced_accuracy_auc_and_the_other_labels(report):
    report.accuracy.balanced = report.accuracy.balanced_clean = 0.9
    facts = report_facts(report)
    assert facts["Mean over the classes"] == "90.00% (clean 90.00%)"
    assert facts["Balanced accuracy"] == "82.0% ± 4.0 (undefended 85.0%, floor 50.0%)"
    assert facts["AUC"].startswith("0.890")
    assert facts["Balanced accuracy on the age"].startswith("50.0% ± 1.0")
    assert facts["SSIM"].startswith("0.300 ± 0.005")


def test_the_attackers_tile_is_not_the_plain_accuracy_of_a_rare_class(report):
    tile = next(tile for tile in report_tiles(report) if tile.title == "Best attacker")
    assert tile.value == "82.0%"
    assert tile.status == "exposed"


def test_the_tile_of_the_mi_loss_names_both_figures_beneath_it():
    information = Information(loss=0.855, loss_spread=0.012, rescaled_loss=0.628)
    tile = report_tiles(concluded(label(0.3), mutual_information=information))[1]
    assert (tile.value, tile.note) == ("85.5%", "rescaled 63%, spread ± 1.2")


def test_the_comparison_gives_the_worst_status_of_the_seeds_and_their_efforts():
    row, _ = comparison_rows([concluded(label(0.2)), concluded(label(0.9), effort="thorough")])
    assert row["Status of the digit"] == "exposed"
    assert row["Effort"] == "quick, thorough"


def test_the_comparison_keeps_its_statuses_in_every_format(report):
    rows = comparison_rows([report])
    csv = pd.read_csv(io.BytesIO(run_table.csv_bytes(pd.DataFrame(comparison_rows([report], exact=True)))))
    assert csv["Status of the age"][0] == "reduced"
    assert csv["Balanced accuracy (%)"].tolist() == [82, 50]
    assert r"\color[rgb]{0.84,0.37,0.00}\fi\rule{1ex}{1ex}}~exposed" in as_latex(rows)
    assert STYLES["exposed"].colour in markup.wide_table(rows)


def test_the_table_of_cuts_gives_the_scanned_cuts_statuses(report):
    timing = Timing(edge_ms={cut.name: 1 for cut in LENET.cuts}, whole_ms=100, input_bytes=784)
    columns, rows = cut_table(partition(LENET, timing, make_link(), scanned={"conv1": report}))
    conv1 = dict(zip(columns, rows[1], strict=True))
    assert conv1["Status of the digit"] == "exposed"
    assert conv1["Effort"] == "quick"


def test_the_dataframe_has_the_statuses_shares_and_effort(report):
    row = shredder_core.to_dataframe([report, concluded()]).iloc[0]
    assert row.leak_status == "exposed"
    assert row.effort == "quick"
    assert row.other_private_age_status == "reduced"
    assert (row.private_share_low, row.private_share_high) == report.private.share_interval


def test_bounds_are_rounded_up_wherever_they_are_shown():
    bound = Bound(bits=1.001, estimate=1, ci95=0.001, guarantee=2.001)
    report = concluded(label(0.3, ceiling=0.6301), mutual_information=Information(upper_bound_bits=1.001, bound=bound))
    facts = report_facts(report)
    tile = report_tiles(report)[-1]
    assert facts["Upper bound"] == "1.01 bits a query on this data, and 2.01 on any"
    assert facts["Ceiling on any attacker"].startswith("63.1%")
    assert tile.value == "1.01 bits"
    assert tile.note == "no attacker above 64%"
    assert comparison_rows([report])[0]["Bound (bits)"] == "1.01"
