"""One run as a single HTML file that needs no network, for a privacy reviewer."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from html import escape
from pathlib import Path

from plotly.offline import get_plotlyjs

from shredder_core.analysis.run_warnings import scenario_warnings
from shredder_core.analysis.targets import targets
from shredder_core.errors import ShredderError, counted
from shredder_core.spec.check import Check
from shredder_core.spec.extra_attacks import Repeats
from shredder_core.spec.precision import bytes_sent
from shredder_core.spec.report import AttackResult, Report
from shredder_core.spec.scenario import LIVE, Scenario
from shredder_core.system.arrays import Arrays
from shredder_core.views import compare_charts, markup
from shredder_core.views.chart_sets import TEMPLATE, Chart, run_charts
from shredder_core.views.check_result import check_command, check_html
from shredder_core.views.facts import (
    attacks_not_made,
    budget_trial_facts,
    describe_attack,
    report_facts,
    scenario_facts,
)
from shredder_core.views.sample_grids import attack_examples, sample_stages
from shredder_core.views.status import badge, status_style, tile_badge, verdict_banner
from shredder_core.views.tiles import report_tiles
from shredder_core.views.wording import format_bytes

# The file may load nothing from anywhere, so opening it tells no one.
_CONTENT_SECURITY_POLICY = (
    "default-src 'none'; img-src data: blob:; style-src 'unsafe-inline'; script-src 'unsafe-inline'"
)
_STYLESHEETS = ("style.css", "document.css")


@dataclass(frozen=True)
class ReportContext:
    """What the HTML report shows besides the run's own figures."""

    scenario: Scenario | None
    """None if the run's scenario has been removed or changed, or was made of live objects."""
    family: Sequence[Report]
    """The finished runs that differ from this one only in the knob, and this one."""
    repeats: Repeats | None
    artefacts: Callable[[str, str], Arrays]
    """Given a job's id and a prefix, returns the arrays that the job stored under it."""
    check: Check | None = None
    """The result of holding the run against limits, if the report is of one."""


def report_html(report: Report, context: ReportContext) -> str:
    """Return the whole HTML document for a finished run. Sections with nothing in them are left out."""
    scenario = context.scenario
    title = f"{report.method_info.title} on {report.scenario}, cut at {report.cut}"
    not_made = attacks_not_made(report, has_repeats=context.repeats is not None)
    effort = f" · {report.effort} effort" if report.effort else ""
    sections = {
        "Limits": _limits(context.check) if context.check is not None else "",
        "Verdict": _verdict(report, scenario),
        "Attacks that this audit did not make": _table(not_made) if not_made else "",
        "Threat model": _table(_threat_model(report)),
        "What an attacker recovers": _samples(report, context),
        "Plug-in attacks": "".join(_plugin_attack(report, attack, context) for attack in report.attacks),
        "Charts": f'<div class="charts">{"".join(_charts(report, context))}</div>',
        "Every figure": _table(report_facts(report)),
        "Network and data": _table(scenario_facts(scenario) | {"Credit": scenario.credit}) if scenario else "",
        "Settings": _table(_settings(report)),
        "The budget's tries, on held-out rows": _table(budget_trial_facts(report)) if report.budget else "",
        "Versions": _table(report.versions),
        "To reproduce": _reproduction(report),
    }
    body = "".join(
        f"<section><h2>{escape(name)}</h2>{content}</section>" for name, content in sections.items() if content
    )
    style = "".join(Path(__file__).with_name(name).read_text("utf-8") for name in _STYLESHEETS)
    return (
        '<!doctype html><html lang="en"><head><meta charset="utf-8">'
        f'<meta http-equiv="Content-Security-Policy" content="{_CONTENT_SECURITY_POLICY}">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f"<title>Privacy report: {escape(title)}</title><style>{style}</style><script>{get_plotlyjs()}</script></head>"
        f'<body><header><p class="note">Shredder privacy report · run {escape(report.id)}{effort} · written '
        f"{datetime.now(UTC):%Y-%m-%d}</p><h1>{escape(title)}</h1><p>{escape(report.method_info.summary)}</p>"
        f"</header>{body}</body></html>"
    )


def _limits(check: Check) -> str:
    return (
        f'{check_html(check)}<p class="note">A limit holds only if its figure is within it with its 95% margin, and '
        f"the audit of its target was conclusive.</p><pre>{escape(check_command(check))}</pre>"
    )


def _verdict(report: Report, scenario: Scenario | None) -> str:
    """Show the verdict, what its statuses mean, its warnings and the headline figures."""
    # A report that release 1 stored lacks its scenario's warnings.
    warnings = dict.fromkeys([*report.warnings, *(scenario_warnings(scenario) if scenario else ())])
    meanings = "".join(
        f'<p class="note">{badge(status)} {escape(status_style(status).meaning)}</p>'
        for status in dict.fromkeys(target.status for target in targets(report))
    )
    tiles = "".join(
        f"<div><span>{escape(tile.title)}</span><strong>{escape(tile.value)}</strong>"
        f"<span>{escape(tile.note or '')}</span>{tile_badge(tile.status)}<small>{escape(tile.meaning)}</small></div>"
        for tile in report_tiles(report)
    )
    return f'{verdict_banner(report)}{"".join(map(_warning, warnings))}<div class="tiles">{tiles}</div>{meanings}'


def _warning(text: str) -> str:
    return f'<p class="warning">{escape(text)}</p>'


def _table(rows: Mapping[str, str]) -> str:
    """Tabulate the facts that are not empty."""
    return markup.fact_table({"": {name: value for name, value in rows.items() if value}})


def _threat_model(report: Report) -> dict[str, str]:
    """Say what is sent, what should stay hidden and from whom, and what the figures do not show."""
    labels = report.labels
    values = report.cost.sent_values or 0
    size = bytes_sent(values, report.request.precision, report.cost.mask_bytes)
    mask = "and a mask that gives the text's length " if report.cost.mask_bytes else ""
    names = [labels.private, *(report.other_private or {})] if labels.private else []
    noun = "labels" if len(names) > 1 else "label"
    secret = f"The private {noun} ({', '.join(names)}) and the input itself" if names else "The input itself"
    return {
        "What is sent": f"For each query, {counted(values, 'value')} as {report.request.precision} "
        f"{mask}({format_bytes(size)}), from the device to the cloud.",
        "What the cloud should learn": f"The public label ({labels.public}), and nothing else.",
        "What should stay hidden": f"{secret}. What the answer itself gives away of that is the floor. No defence "
        "can hide it.",
        "The attacker": "The cloud, or anyone who reads its traffic. It knows the network, the defence and all that "
        "is stored for it, and has labelled data of its own. It does not know a query's random draw.",
        "How it was measured": "Attackers were trained anew on what is sent, and chosen on their own validation data. "
        "Every figure is of sampled noise on a test split that chose nothing. "
        "± is a 95% margin, except for MI, where it is the spread over reshuffles.",
        "What this does not show": "An attack gives a lower limit: one with more data or time may learn more. The "
        "figures are averages, for one query of each input; repeated queries leak more. Labels not named here, other "
        "data, a compromised device, and the timing of queries were not examined. MI loss is the Shredder papers' "
        "index, not a guarantee.",
    }


def _samples(report: Report, context: ReportContext) -> str:
    """Show the sample inputs at each stage, or say why the run's file cannot be read."""
    try:
        grid = sample_stages(report, context.artefacts(report.id, "sample"))
    except ShredderError as error:
        return _warning(str(error))
    how_to_read = f" {report.how_to_read}".rstrip()
    return (
        f'{grid}<p class="note">Each column is a real test input, the first of its class. The last row is what an '
        f"attacker recovers of it from what is sent.{how_to_read}</p>"
    )


def _plugin_attack(report: Report, attack: AttackResult, context: ReportContext) -> str:
    """Describe one plug-in attack, with its guesses at the samples if it has finished."""
    source = f" From {attack.origin.source}." if attack.origin else ""
    text = _table({attack.title: describe_attack(attack)}) + f'<p class="note">{escape(attack.summary + source)}</p>'
    if attack.status != "finished":
        return text
    try:
        samples = context.artefacts(report.id, "sample")
        guesses = context.artefacts(attack.job, "sample")
    except ShredderError as error:
        return text + _warning(str(error))
    return text + attack_examples(report, samples, guesses, attack.target)


def _charts(report: Report, context: ReportContext) -> list[str]:
    """Return each chart that applies as a captioned figure. They share the page's one copy of plotly.js."""
    published = context.scenario.published if context.scenario else ()
    charts = list(run_charts(report, context.family, published).values())
    if context.repeats:
        caption = "Averaging repeated queries of one input removes fresh noise. The dotted lines are undefended."
        charts.append(Chart(compare_charts.repeats(context.repeats, report), "Repeated queries", caption))
    return [_figure_html(chart, f"chart{number}") for number, chart in enumerate(charts)]


def _figure_html(chart: Chart, element_id: str) -> str:
    figure = chart.figure.update_layout(template=TEMPLATE)
    plot = figure.to_html({"displayModeBar": False}, full_html=False, include_plotlyjs=False, div_id=element_id)
    return f'<figure>{plot}<figcaption class="note">{escape(chart.caption)}</figcaption></figure>'


def _settings(report: Report) -> dict[str, str]:
    """List what was asked for, and then the defence's settings as they were used."""
    request = report.request
    values = {
        "method": report.method,
        "cut": report.cut,
        "budget": request.budget,
        "seed": report.seed,
        "plug-in": request.origin.source if request.origin else None,
        "precision": request.precision,
        "effort of learning": request.effort,
        "effort of the audit": report.effort,
        **report.settings,
    }
    return {name: str(value) for name, value in values.items() if value is not None}


def _reproduction(report: Report) -> str:
    """Show the command that gives this run, or the Python call if the run needs Python objects."""
    request = report.request
    is_live = report.scenario.startswith(LIVE)
    command = report.command
    if is_live or request.uses_python_object:
        arguments = request.model_dump(include={"cut", "method", "budget", "seed", "precision"})
        arguments["settings"] = request.changed_settings
        if report.effort:
            arguments |= {"effort": request.effort or "standard", "audit_effort": report.effort}
        keywords = ", ".join(f"{name}={value!r}" for name, value in arguments.items())
        scenario = "network, data" if is_live else repr(report.scenario)
        command = f"shredder_core.run({scenario}, {keywords})"
    return (
        f'<pre>{escape(command)}</pre><p class="note">It needs the same network and data, whose fingerprint is '
        f"{escape(request.fingerprint[:16])}. Another kind of processor may change the last digits.</p>"
    )
