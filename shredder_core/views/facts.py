"""Reports and scenarios as tables of facts, each of which is a title and a line of text."""

from shredder_core.analysis.cloud_gain import CloudGain
from shredder_core.analysis.plugin_attacks import is_informative
from shredder_core.analysis.rounding import percent_up
from shredder_core.analysis.targets import targets
from shredder_core.errors import short_list
from shredder_core.spec.leaks import Private
from shredder_core.spec.learning_record import Trial
from shredder_core.spec.measures import INPUT_MEASURES
from shredder_core.spec.report import AttackResult, Report
from shredder_core.spec.scenario import LIVE, Scenario
from shredder_core.views.status import StatusCell
from shredder_core.views.wording import bound, format_bytes, format_shape, percent, points, rounded, with_margin

_MAX_PUBLIC_CLASSES_LISTED = 20


def report_facts(report: Report) -> dict[str, str]:
    """Describe every figure that a finished run has, each under its title."""
    facts = (
        status_facts(report)
        | _accuracy_facts(report)
        | device_facts(report)
        | _information_facts(report)
        | _noise_facts(report)
        | _private_facts(report)
        | _reconstruction_facts(report)
        | attack_facts(report)
        | bound_facts(report)
        | fairness_facts(report)
        | _geometry_facts(report)
    )
    if report.cost.trainable_parameters:
        facts["Trained parameters"] = f"{report.cost.trainable_parameters:,}"
    if report.cost.queries is not None:
        facts["Queries to the provider"] = f"{report.cost.queries:,}"
    facts["Seconds"] = f"{rounded(report.seconds.learn, 1)} to learn, {rounded(report.seconds.audit, 1)} to audit"
    return facts


def status_facts(report: Report) -> dict[str, str]:
    """Give each target's status with what it rests on, and the effort of the audit."""
    facts: dict[str, str] = {}
    for target in targets(report):
        section = target.section
        facts[target.title] = StatusCell.of(target.status)
        if section.status_reason:
            facts[f"Why {target.subject} is inconclusive"] = section.status_reason
        if section.share is not None and section.share_interval is not None:
            low, high = section.share_interval
            facts[f"Share leaked of {target.subject}"] = (
                f"{percent(section.share, 0)} of the way from the floor to undefended "
                f"({percent(low, 0)} to {percent(high, 0)})"
            )
    if report.effort:
        learning = report.request.effort
        facts["Effort"] = report.effort
        if learning and learning != report.effort:
            facts["Effort"] = f"{report.effort} to audit, {learning} to learn"
    return facts


def attacks_not_made(report: Report, *, has_repeats: bool = False) -> dict[str, str]:
    """Name each attack that a finished run's figures leave out, with the reason."""
    reasons = {attack.name: attack.reason for attack in report.skipped_attacks}

    def on_request(flag: str) -> str:
        if report.scenario.startswith(LIVE):
            return f"This attack is made on request, for a scenario that has been added: shredder attack RUN {flag}"
        return f"This attack is made on request, and reported apart: shredder attack {report.id} {flag}"

    if targets(report) and not has_repeats:
        reasons.setdefault("Repeated queries", on_request("--repeats"))
    if report.labels.kind == "picture":
        reasons.setdefault("Likelihood maximisation", on_request("--likelihood"))
    return reasons


def _accuracy_facts(report: Report) -> dict[str, str]:
    accuracy = report.accuracy
    score = f"{percent(accuracy.defended, 2)} ± {points(accuracy.ci95)}"
    lost = f"{points(accuracy.loss)} ± {points(accuracy.loss_ci95)}"
    if report.task_info.has_labels:
        facts = {
            report.task_info.title: f"{score} (clean {percent(accuracy.clean, 2)})",
            "Points lost": lost,
            "Agreement with clean": percent(accuracy.agreement, 2),
        }
    else:
        facts = {"Agreement with clean": f"{score} (the data has no labels)", "Points lost": lost}
    if accuracy.balanced is not None and report.task_info.has_labels:
        facts["Mean over the classes"] = (
            f"{percent(accuracy.balanced, 2)} (clean {percent(accuracy.balanced_clean, 2)})"
        )
    if accuracy.worst_classes:
        facts["Worst-hit classes"] = "; ".join(
            f"{each.name}: {percent(each.clean)} to {percent(each.defended)}" for each in accuracy.worst_classes
        )
    return facts


def device_facts(report: Report) -> dict[str, str]:
    """Describe what the device gets alone at the run's cost, with nothing sent. Empty if the run has no such figure."""
    accuracy = report.accuracy
    facts = {}
    if gain := CloudGain.of(report):
        gap = f"{abs(gain.points):.2f} ± {gain.margin:.2f}"
        classes = f", for the data's {gain.classes} classes alone" if gain.classes else ""
        facts = {
            "Device only": f"{percent(gain.device_only, 2)}, against {percent(gain.defended, 2)} with the cloud",
            "Points that the cloud adds": f"at most {gap}" if gain.points > 0 else f"none: the device leads by {gap}",
            "Best for the device alone": f"{accuracy.device_only_network}{classes}",
            "Operations on the device": f"{accuracy.device_only_operations:,} alone, "
            f"and {report.cost.device_operations:,} with the cloud",
        }
    if accuracy.edge_only is not None:
        facts["The encoder with a linear head"] = f"{percent(accuracy.edge_only, 2)}, with nothing sent"
    return facts


def _information_facts(report: Report) -> dict[str, str]:
    estimate = report.mutual_information
    if estimate.clean is None or estimate.defended is None:
        return {"MI loss": "withheld"} if estimate.withheld else {}
    loss = "withheld"
    if estimate.loss is not None:
        spread = rounded(100 * (estimate.loss_spread or 0), 1)
        loss = f"{percent(estimate.loss)} ± {spread} ({percent(estimate.rescaled_loss)} once rescaled)"
    defended = f"{estimate.defended:.1f} ± {estimate.defended_spread:.1f}"
    clean = f"{estimate.clean:.1f} ± {estimate.clean_spread:.1f}"
    independent = f"{estimate.independent:.1f} ± {estimate.independent_spread:.1f}"
    return {"MI loss": loss, "MI estimate, nats": f"{defended} (clean {clean}, unrelated pairs {independent})"}


def _noise_facts(report: Report) -> dict[str, str]:
    noise = report.noise
    facts = {}
    if noise.inverse_snr is not None:
        facts["1/SNR"] = f"{noise.inverse_snr:.3g}"
    if noise.fresh_share is not None:
        facts["Fresh share of the noise"] = percent(noise.fresh_share, 2)
    if noise.members is not None:
        facts["Tensors admitted"] = f"{noise.admitted} of {noise.members}"
    if noise.calibration is not None:
        facts["Scaled after training"] = f"× {noise.calibration:.2f}, to spend the budget"
    if noise.stored_bytes:
        facts["Stored for the defence"] = format_bytes(noise.stored_bytes)
    return facts


def _private_facts(report: Report) -> dict[str, str]:
    private = report.private
    if private.best is None:
        return {}
    facts = _attacker_facts(private, "")
    if private.by_attacker:
        facts["Each attacker"] = ", ".join(f"{name} {percent(rate)}" for name, rate in private.by_attacker.items())
    if private.member_identified is not None:
        facts["Stored tensor identified"] = f"{percent(private.member_identified)} of queries"
    facts["Private bits extracted"] = f"{rounded(private.bits, 2)} (undefended {rounded(private.clean_bits, 2)})"
    for name, other in (report.other_private or {}).items():
        facts |= _attacker_facts(other, f" on the {name}")
    return facts


def _attacker_facts(private: Private, suffix: str) -> dict[str, str]:
    """Describe the best attacker of one private label. `suffix` ends each title."""
    facts = {
        f"Best attacker{suffix}": f"{with_margin(private.best, private.ci95)} right "
        f"(undefended {percent(private.clean)}, floor {percent(private.floor)})"
    }
    if private.balanced is not None:
        facts[f"Balanced accuracy{suffix}"] = (
            f"{with_margin(private.balanced, private.balanced_ci95)} "
            f"(undefended {percent(private.balanced_clean)}, floor {percent(private.balanced_floor)})"
        )
    if private.auc is not None:
        facts[f"AUC{suffix}"] = f"{rounded(private.auc)} (undefended {rounded(private.clean_auc)}, chance 0.5)"
    return facts


def _reconstruction_facts(report: Report) -> dict[str, str]:
    scores = report.reconstruction
    if (main := scores.main) is None:
        return {}
    main_title = f"Share of {main.measure.title.lower()}" if main.measure.is_share else main.measure.title
    main_margin = "" if scores.ci95 is None else f" ± {scores.ci95:.3f}"
    facts = {
        title: f"{rounded(defended, digits)}{margin} (undefended {rounded(clean, digits)}, "
        f"floor {rounded(floor, digits)})"
        for title, defended, margin, clean, floor, digits in (
            (main_title, main.defended, main_margin, main.clean, main.floor, 3),
            (
                "Tokens named in any order",
                scores.unordered_tokens,
                "",
                scores.clean_unordered_tokens,
                scores.floor_unordered_tokens,
                3,
            ),
            ("PSNR, dB", scores.psnr, "", scores.clean_psnr, scores.floor_psnr, 1),
            ("L1 error", scores.l1, "", scores.clean_l1, scores.floor_l1, 3),
        )
        if defended is not None
    }
    if scores.best_columns:
        facts["Best recovered, by R²"] = ", ".join(f"{each.name} {each.r2:z.2f}" for each in scores.best_columns)
    if report.cost.mask_bytes:
        facts["Sent with the activation"] = f"a mask of {report.cost.mask_bytes:,} bytes, which gives the text's length"
    return facts


def attack_facts(report: Report) -> dict[str, str]:
    """Describe each plug-in attack on the run."""
    return {f"Attack: {attack.title}": describe_attack(attack) for attack in report.attacks}


def describe_attack(attack: AttackResult) -> str:
    """Say what a plug-in attack got, or why there is no figure."""
    if attack.active:
        return "under way"
    if attack.status != "finished":
        return f"did not finish. {attack.error or ''}".strip()
    measure = INPUT_MEASURES.get(attack.measure or "")
    if measure and not measure.is_share:
        references = f"undefended {rounded(attack.clean)}, floor {rounded(attack.floor)}"
        text = f"{measure.title} {rounded(attack.defended)} ({references})"
    else:
        unit = f"of the {attack.measure}" if attack.ci95 is None else f"± {100 * attack.ci95:.1f} right"
        text = f"{percent(attack.defended)} {unit} (undefended {percent(attack.clean)}, floor {percent(attack.floor)})"
    if is_informative(attack):
        return text
    return f"{text}. It does not beat the floor even with no defence, so it shows nothing"


def bound_facts(report: Report) -> dict[str, str]:
    """Describe the bound on what one query leaks, and what it costs. Empty if the defence has no bound."""
    limit = report.mutual_information.bound
    if limit is None:
        return {}
    facts = {"Upper bound": f"{bound(limit.bits)} bits a query on this data, and {bound(limit.guarantee)} on any"}
    if report.private.ceiling is not None:
        facts["Ceiling on any attacker"] = f"{percent_up(report.private.ceiling)} right, from one query"
    extra_operations = report.cost.edge_operations or 0
    facts["The encoder's cost"] = f"{extra_operations:,} operations"
    if clean_operations := report.cost.clean_edge_operations:
        facts["The encoder's cost"] += f", {percent(extra_operations / clean_operations)} more for the edge"
    return facts


def fairness_facts(report: Report) -> dict[str, str]:
    """Describe the gaps between the private label's groups, with the defence and without it."""
    gaps = report.fairness
    return {
        title: f"{100 * defended:.1f} points (undefended {100 * clean:.1f})"
        for title, defended, clean in (
            ("Demographic parity gap", gaps.parity_gap, gaps.clean_parity_gap),
            ("Equal opportunity gap", gaps.opportunity_gap, gaps.clean_opportunity_gap),
        )
        if defended is not None and clean is not None
    }


def _geometry_facts(report: Report) -> dict[str, str]:
    geometry = report.geometry
    return {
        title: f"{defended:.3g} (undefended {clean:.3g})"
        for title, defended, clean in (
            ("Intra-class distance", geometry.intra_class_distance, geometry.clean_intra_class_distance),
            ("Distance correlation", geometry.distance_correlation, geometry.clean_distance_correlation),
        )
        if defended is not None
    }


def budget_trial_facts(report: Report) -> dict[str, str]:
    """Describe each value of the knob that the run's budget tried. Empty if it had no budget."""
    if report.budget is None:
        return {}
    return {f"{report.method_info.symbol} = {trial.value:g}": _trial_outcome(trial) for trial in report.budget.trials}


def _trial_outcome(trial: Trial) -> str:
    charged = f" ({points(trial.charged)} with the margin of error)" if trial.charged is not None else ""
    margin = "" if charged else f" ± {points(trial.margin)}"
    return (
        f"{points(trial.loss)}{margin} points lost{charged}, {percent(trial.changed)} of answers changed: "
        f"{'fits' if trial.fits else 'does not fit'}"
    )


def scenario_facts(scenario: Scenario) -> dict[str, str]:
    """Describe a scenario's network, data and cuts."""
    public = scenario.public
    private = scenario.private
    outputs = short_list(scenario.output_names, _MAX_PUBLIC_CLASSES_LISTED)
    return {
        "Network": scenario.architecture,
        "Input": _describe_input(scenario),
        "Public label": outputs if outputs == public.name else f"{public.name}: {outputs}",
        "Private label": f"{private.name}: {short_list(private.classes)}" if private else "none",
        **{
            f"Private label {position}": f"{label.name}: {short_list(label.classes)}"
            for position, label in enumerate(scenario.other_private, 2)
        },
        "Splits": ", ".join(f"{count:,} {name}" for name, count in scenario.sizes.items()),
        f"Clean {scenario.task_info.noun if scenario.task_info.has_labels else 'accuracy'}": clean_accuracy(scenario),
        "Cuts": ", ".join(cut.name for cut in scenario.natural_cuts),
    }


def clean_accuracy(scenario: Scenario) -> str:
    """Give the undefended network's accuracy, or say that there are no labels to measure it by."""
    return percent(scenario.clean_accuracy) if scenario.task_info.has_labels else "no labels"


def _describe_input(scenario: Scenario) -> str:
    if scenario.kind == "signal":
        axes = "steps × channels" if scenario.preprocessing.time_first else "channels × steps"
        return f"{format_shape(scenario.input_shape)} ({axes})"
    if scenario.takes_tokens:
        return f"up to {scenario.input_shape[0]:,} tokens"
    if scenario.kind != "picture":
        return f"{format_shape(scenario.input_shape)} {'words' if scenario.kind == 'text' else 'values'}"
    steps = scenario.preprocessing
    mean = ", ".join(f"{value:g}" for value in steps.mean)
    std = ", ".join(f"{value:g}" for value in steps.std)
    return f"{format_shape(scenario.input_shape)} ({steps.resize}), values from 0 to 1, then mean {mean} and std {std}"
