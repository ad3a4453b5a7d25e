"""Rows of text as LaTeX tables that fit the page. They need only the booktabs package."""

import re
import textwrap
import unicodedata
from collections.abc import Mapping, Sequence

from shredder_core.views.status import StatusCell, status_style

Row = Mapping[str, object]

# In points, in the 8-point type that \footnotesize gives a 10-point article, whose text is 345 points wide.
_TEXT_WIDTH = 345
_COLUMN_GAP = 6
_SQUARE_WIDTH = 7
_CHARACTER_WIDTHS = {
    **dict.fromkeys("ijlft.,:;'()- ", 3.0),
    **dict.fromkeys("mw%±=−×", 7.0),
    **dict.fromkeys("MW", 8.8),
}
_CAPITAL_WIDTH = 6.5
_OTHER_WIDTH = 4.4
_LINE_CHARACTERS = 16

# LaTeX's own special characters, and the others that pdflatex would refuse or misprint.
_LATEX_SYMBOLS = str.maketrans(
    {
        **{character: f"\\{character}" for character in "&%$#_{}"},
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        # At the start of a line, these would be read as options of the line break before it.
        "[": "{[}",
        "*": "{*}",
        "±": r"$\pm$",
        "−": "$-$",
        "–": "--",
        "×": r"$\times$",
        "≤": r"$\leq$",
        "≥": r"$\geq$",
        "<": "$<$",
        ">": "$>$",
        "|": "$|$",
        "Γ": r"$\Gamma$",
        "Δ": r"$\Delta$",
        "Θ": r"$\Theta$",
        "Λ": r"$\Lambda$",
        "Ξ": r"$\Xi$",
        "Π": r"$\Pi$",
        "Σ": r"$\Sigma$",
        "Φ": r"$\Phi$",
        "Ψ": r"$\Psi$",
        "Ω": r"$\Omega$",
    }
    # Unicode names the small Greek letters as LaTeX does, apart from its spelling of lambda.
    | {letter: rf"$\{unicodedata.name(letter).split()[-1].lower()}$" for letter in "αβγδεζηθικμνξπρστυφχψω"}
    | {"λ": r"$\lambda$"}
)


def latex_tables(rows: Sequence[Row], caption: str) -> str:
    """Write rows as a table with a caption. Columns that do not fit go on in further tables, after the first again."""
    first, *others = rows[0]
    parts = [[first]]
    for title in others:
        if len(parts[-1]) > 1 and _table_width(rows, [*parts[-1], title]) > _TEXT_WIDTH:
            parts.append([first])
        parts[-1].append(title)
    return "\n".join(
        _table(rows, titles, "The previous table, continued." if index else caption)
        for index, titles in enumerate(parts)
    )


def escape_latex(text: str) -> str:
    """Return LaTeX that prints `text` as it is, on one line."""
    return " ".join(text.split()).translate(_LATEX_SYMBOLS)


def _table(rows: Sequence[Row], titles: Sequence[str], caption: str) -> str:
    sides = ["r" if any(_is_number(row[title]) for row in rows) else "l" for title in titles]
    headings = [_stack(_heading_lines(rows, title), side, "b") for title, side in zip(titles, sides, strict=True)]
    lines = [
        r"% Inside a table of your own, this leaves the float and the caption to you.",
        r"\begingroup\par\ifinner\def\closetable{}\else\def\closetable{\end{table}}\begin{table}[htbp]",
        rf"\caption{{{escape_latex(caption)}}}\smallskip\fi",
        rf"\centering\footnotesize\setlength{{\tabcolsep}}{{{_COLUMN_GAP // 2}pt}}",
        rf"\begin{{tabular}}{{@{{}}{''.join(sides)}@{{}}}}",
        r"\toprule",
        " & ".join(headings) + r" \\",
        r"\midrule",
        *(" & ".join(_cell(row[title]) for title in titles) + r" \\" for row in rows),
        r"\bottomrule",
        r"\end{tabular}\par",
        r"\closetable\endgroup",
    ]
    return "\n".join(lines) + "\n"


def _is_number(cell: object) -> bool:
    return re.match(r"[-−]?\d", str(cell)) is not None


def _cell_lines(cell: object) -> list[str]:
    if _is_number(cell) and " ± " in str(cell):
        return [str(cell).replace(" ± ", "±")]
    return textwrap.wrap(str(cell), _LINE_CHARACTERS) or [""]


def _heading_lines(rows: Sequence[Row], title: str) -> list[str]:
    """Wrap a heading to the width of its cells, or of its own longest word."""
    longest = max(len(line) for row in rows for line in (*_cell_lines(row[title]), *title.split()))
    return textwrap.wrap(title, min(max(longest, 1), _LINE_CHARACTERS)) or [""]


def _cell(cell: object) -> str:
    text = _stack(_cell_lines(cell), "l", "t")
    return _square(status_style(cell.status).colour) + text if isinstance(cell, StatusCell) else text


def _stack(lines: Sequence[str], side: str, anchor: str) -> str:
    text = r"\\".join(map(escape_latex, lines))
    return text if len(lines) == 1 else rf"\begin{{tabular}}[{anchor}]{{@{{}}{side}@{{}}}}{text}\end{{tabular}}"


def _square(colour: str) -> str:
    """Draw a small square, which is coloured if the document loads color or xcolor, and black if it does not."""
    rgb = ",".join(f"{byte / 255:.2f}" for byte in bytes.fromhex(colour.removeprefix("#")))
    return rf"\mbox{{\ifdefined\color\color[rgb]{{{rgb}}}\fi\rule{{1ex}}{{1ex}}}}~"


def _table_width(rows: Sequence[Row], titles: Sequence[str]) -> float:
    """Estimate a table's width in points, erring on the wide side."""

    def column_width(title: str) -> float:
        cells = [
            max(map(_line_width, _cell_lines(row[title])))
            + (_SQUARE_WIDTH if isinstance(row[title], StatusCell) else 0)
            for row in rows
        ]
        return max(*cells, *map(_line_width, _heading_lines(rows, title)))

    return sum(map(column_width, titles)) + _COLUMN_GAP * (len(titles) - 1)


def _line_width(line: str) -> float:
    return sum(_CHARACTER_WIDTHS.get(letter, _CAPITAL_WIDTH if letter.isupper() else _OTHER_WIDTH) for letter in line)
