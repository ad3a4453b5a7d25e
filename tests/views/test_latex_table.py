"""The comparison table as LaTeX."""

import pytest

from shredder_core.views.comparison_table import as_latex


def test_the_table_uses_booktabs():
    assert as_latex([{"Defence": "Scrunch", "Setting": "λ = 0.9", "Lost (%)": "−1.0 ± 0.2"}]).splitlines() == [
        r"\begin{tabular}{llr}",
        r"\toprule",
        r"Defence & Setting & Lost (\%) \\",
        r"\midrule",
        r"Scrunch & $\lambda$ = 0.9 & $-$1.0 $\pm$ 0.2 \\",
        r"\bottomrule",
        r"\end{tabular}",
    ]


@pytest.mark.parametrize(
    ("text", "latex"),
    [
        ("50% & $5_#", r"50\% \& \$5\_\#"),
        (r"\input{x}", r"\textbackslash input\{x\}"),
        ("σ < Δ", r"$\sigma$ $<$ $\Delta$"),
        ("[1] mine", "{}[1] mine"),
    ],
)
def test_users_text_stays_text(text, latex):
    lines = as_latex([{text: text, "Setting": "–"}]).splitlines()
    assert lines[2] == rf"{latex} & Setting \\"
    assert lines[4] == rf"{latex} & -- \\"
