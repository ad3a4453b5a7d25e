"""The comparison as two tables, and as LaTeX."""

import re
import shutil
import subprocess

import pytest
from made_up_reports import LENET, concluded, label, rare_label

from shredder_core.analysis.comparison import budget_requests
from shredder_core.views.comparison_table import comparison_latex, comparison_rows, split_rows
from shredder_core.views.latex import escape_latex, latex_tables


def compared(private, seeds=1, methods=()):
    requests = budget_requests(LENET, methods=methods, budget=1, seeds=seeds)
    return [concluded(private.model_copy(), request=request) for request in requests]


def tabulars(latex):
    """Return the lines of each outer `tabular`, from its top rule to its bottom rule."""
    return [body.strip().splitlines() for body in re.findall(r"\\toprule(.*?)\\bottomrule", latex, re.DOTALL)]


def test_a_table_uses_booktabs_and_has_its_caption():
    latex = latex_tables([{"Defence": "Scrunch", "Setting": "λ = 0.9", "Lost (%)": "−1.0 ± 0.2"}], "100% made up")
    assert tabulars(latex) == [
        [r"Defence & Setting & Lost (\%) \\", r"\midrule", r"Scrunch & $\lambda$ = 0.9 & $-$1.0$\pm$0.2 \\"]
    ]
    assert r"\caption{100\% made up}" in latex


@pytest.mark.parametrize(
    ("text", "latex"),
    [
        ("50% & $5_#", r"50\% \& \$5\_\#"),
        (r"\input{x}", r"\textbackslash{}input\{x\}"),
        ("σ < Δ", r"$\sigma$ $<$ $\Delta$"),
        ("[1] mine", "{[}1] mine"),
    ],
)
def test_users_text_stays_text(text, latex):
    assert escape_latex(text) == latex
    assert tabulars(latex_tables([{"Name": text}], ""))[0][2] == rf"{latex} \\"


def test_columns_that_do_not_fit_go_on_in_another_table():
    row = {"Defence": "Scrunch"} | {f"C{index}": f"{index}.000 ± 0.001" for index in range(10)}
    parts = [lines[0].removesuffix(r" \\").split(" & ") for lines in tabulars(latex_tables([row], ""))]
    assert [titles[0] for titles in parts] == ["Defence", "Defence"]
    assert parts[0] + parts[1][1:] == list(row)


def test_the_main_table_has_the_figures_that_decide_and_names_an_unfair_row():
    reports = compared(label(0.5), methods=["laplace"])
    reports[1].budget.met = False
    rows = comparison_rows(reports)
    main, details = split_rows(rows)
    statuses = ["Status of the digit", "Status of reconstruction"]
    assert list(main[0]) == ["Defence", *statuses, "Points lost", "Best attacker (%)", "SSIM"]
    assert [row["Defence"] for row in main] == ["No defence", "Laplace noise (over budget)", "Floor"]
    assert main[0] | details[0] == rows[0]


def test_the_caption_says_what_was_compared():
    latex = comparison_latex(compared(label(0.5), seeds=3, methods=["laplace"]))
    assert "lenet-mnist, cut after conv3 and sent as float32, each allowed to lose 1 point of accuracy" in latex
    assert "over 3 seeds" in latex


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not on PATH.")
@pytest.mark.parametrize("body", [r"\input{all}", r"\begin{table}\input{one}\caption{Mine}\end{table}"])
def test_the_tables_fit_an_articles_page_alone_and_inside_a_float(body, tmp_path):
    (tmp_path / "all.tex").write_text(comparison_latex(compared(rare_label(0.8), seeds=3)))
    (tmp_path / "one.tex").write_text(comparison_latex(compared(label(0.5), methods=["laplace"])))
    preamble = r"\documentclass{article}\IfFileExists{booktabs.sty}{\usepackage{booktabs}}{\typeout{No booktabs}\stop}"
    (tmp_path / "paper.tex").write_text(rf"{preamble}\begin{{document}}{body}\end{{document}}")
    done = subprocess.run(["pdflatex", "-halt-on-error", "paper"], cwd=tmp_path, capture_output=True, text=True)
    if "No booktabs" in done.stdout:
        pytest.skip("LaTeX lacks the booktabs package.")
    assert done.returncode == 0, done.stdout
    assert not re.search("Overfull|too large", done.stdout)
