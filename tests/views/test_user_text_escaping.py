"""Text from a user's data stays text in HTML and in spreadsheets."""

import pandas as pd

from shredder_core.views import markup, run_table

HTML_TAG = "<img src=x onerror=alert(1)>"


def test_a_banner_escapes_its_text():
    assert "<img" not in markup.banner(HTML_TAG)


def test_a_fact_table_escapes_names_and_values():
    assert "<img" not in markup.fact_table({"": {HTML_TAG: HTML_TAG}})


def test_a_grid_escapes_its_headings():
    assert "<img" not in markup.grid([[HTML_TAG]], [], [HTML_TAG])


def test_a_csv_file_holds_no_formula():
    content = run_table.csv_bytes(pd.DataFrame({"name": ["=1+1", "λ"], "value": [-1.5, 2]}))
    assert content.decode("utf-8-sig").splitlines() == ["name,value", "'=1+1,-1.5", "λ,2.0"]
