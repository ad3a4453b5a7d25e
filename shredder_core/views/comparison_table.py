"""Defences at one budget as a table, for a page, a terminal, a spreadsheet or a paper."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from shredder_core.analysis.comparison import Spread, by_method
from shredder_core.spec.report import AttackResult, Report
from shredder_core.views.wording import MISSING, format_bytes, format_count

_LATEX = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "±": r"$\pm$", "–": "--"}
_LATEX |= {"λ": r"$\lambda$", "α": r"$\alpha$", "γ": r"$\gamma$", "−": "$-$", "<": "$<$", ">": "$>$"}


@dataclass(frozen=True)
class _Column:
    title: str
    of: Callable[[Report], float | None]
    show: Callable[[float], str]
    with_spread: bool = True


def _hundred(rate: float | None) -> float | None:
    return None if rate is None else 100 * rate


def _signed(count: float) -> str:
    return ("−" if count < 0 else "") + format_count(abs(count))


_FIGURES = (
    _Column("Points lost", lambda r: _hundred(r.accuracy.loss), "{:z.2f}".format),
    _Column("Best attacker (%)", lambda r: _hundred(r.private.best), "{:.1f}".format),
    _Column("SSIM", lambda r: r.reconstruction.ssim, "{:.3f}".format),
    _Column("Words recovered (%)", lambda r: _hundred(r.reconstruction.words), "{:.1f}".format),
    _Column("MI loss (%)", lambda r: _hundred(r.mutual_information.loss), "{:z.0f}".format),
    _Column("Bound (bits)", lambda r: r.mutual_information.upper_bound_bits, "{:,.2f}".format),
)
_COSTS = (
    _Column("Trained parameters", lambda r: r.cost.trainable_parameters, format_count, False),
    _Column("Stored bytes", lambda r: r.noise.stored_bytes, format_bytes, False),
    _Column("Extra edge operations", lambda r: r.cost.edge_operations, _signed, False),
    _Column("Seconds to learn", lambda r: r.seconds.learn, "{:.0f}".format, False),
)


def _attack_columns(reports: Sequence[Report]) -> list[_Column]:
    """A column for each plug-in attack that has finished on any of the runs."""
    attacks = {attack.name: attack for report in reports for attack in report.attacks if attack.status == "finished"}
    return [_attack_column(attack) for _, attack in sorted(attacks.items())]


def _attack_column(example: AttackResult) -> _Column:
    def score(report: Report) -> float | None:
        return next((attack.defended for attack in report.attacks if attack.name == example.name), None)

    if example.measure == "ssim":
        return _Column(f"{example.title} (SSIM)", score, "{:.3f}".format)
    return _Column(f"{example.title} (%)", lambda report: _hundred(score(report)), "{:.1f}".format)


def _setting(runs: Sequence[Report]) -> str:
    knobs = sorted({run.knob for run in runs if run.knob is not None})
    span = "–".join(dict.fromkeys(f"{value:g}" for value in knobs[:1] + knobs[-1:]))
    missed = any(run.budget and not run.budget.met for run in runs)
    return (f"{runs[0].method_info.symbol} = {span}" if span else MISSING) + " (over budget)" * missed


def comparison_rows(reports: Sequence[Report], *, exact: bool = False) -> list[dict[str, object]]:
    """A row for each defence, averaged over seeds, then the floor. `exact` gives numbers in place of text."""
    groups = by_method(reports)
    figures = (*_FIGURES, *_attack_columns(reports))
    used = [c for c in (*figures, *_COSTS) if any(c.of(run) is not None for runs in groups.values() for run in runs)]

    def cells(columns: Sequence[_Column], runs: Sequence[Report]) -> dict[str, object]:
        found: dict[str, object] = {}
        for column in (column for column in columns if column in used):
            spread, several = Spread.of(map(column.of, runs)), len(runs) > 1 and column.with_spread
            if exact:
                found[column.title] = spread and spread.mean
                found |= {f"{column.title}, sd": spread and spread.deviation} if several else {}
            elif spread:
                found[column.title] = column.show(spread.mean) + f" ± {column.show(spread.deviation)}" * several
            else:
                found[column.title] = MISSING
        return found

    rows = []
    for runs in groups.values():
        method = runs[0].method_info
        private = method.uses_private_label(runs[0].settings)
        flags = {"Retrains": "yes" if method.retrains else "no", "Private labels": "yes" if private else "no"}
        rows.append(
            {"Defence": method.title, "Setting": _setting(runs)} | cells(figures, runs) | flags | cells(_COSTS, runs)
        )
    for first in [runs[0] for runs in groups.values()][:1]:
        floor = Report.pending(first.request)
        floor.private.best, floor.reconstruction.ssim = first.private.floor, first.reconstruction.floor_ssim
        floor.reconstruction.words = first.reconstruction.floor_words
        floor.attacks = [attack.model_copy(update={"defended": attack.floor}) for attack in first.attacks]
        rows.append(dict.fromkeys(rows[0], None if exact else MISSING) | {"Defence": "Floor"} | cells(figures, [floor]))
    return rows


def as_latex(rows: Sequence[dict[str, object]]) -> str:
    """A booktabs table."""

    def line(cells: Sequence[object]) -> str:
        escaped = (
            re.sub(r"[&%$#_{}\\~^±–λαγ−<>]", lambda m: _LATEX.get(m[0], "\\" + m[0]), str(cell)) for cell in cells
        )
        return " & ".join(escaped) + r" \\"

    columns = list(rows[0]) if rows else []
    body = [line([row[column] for column in columns]) for row in rows]
    opening = r"\begin{tabular}{ll" + "r" * max(0, len(columns) - 2) + "}"
    return "\n".join([opening, r"\toprule", line(columns), r"\midrule", *body, r"\bottomrule", r"\end{tabular}", ""])
