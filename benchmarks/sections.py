"""Every table in the results pages, with the function that measures it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from benchmarks import (
    attackers,
    black_box,
    bottleneck,
    classroom,
    defences,
    deployment,
    device_only,
    first_charts,
    hub_text,
    limits,
    many_runs,
    memorisation,
    mnist,
    onnx_edge,
    own_data,
    rivals,
    scale,
    shredder_papers,
    signals,
    speed,
    u_noise,
)


@dataclass(frozen=True)
class Section:
    """One table of results."""

    measure: Callable[[], str]
    """Returns the table as Markdown."""
    scenarios: tuple[str, ...] = ()
    """The scenarios that must have been added first."""
    tables: tuple[str, ...] = ()
    """The names of the tables of texts that `shredder memorisation` must have been given first."""


SECTIONS = {
    "networks": Section(mnist.clean_accuracies),
    "published": Section(shredder_papers.summary, ("cifar10", "newsgroups")),
    "budgets": Section(shredder_papers.by_run, ("cifar10",)),
    "text-estimates": Section(shredder_papers.text_estimates, ("newsgroups",)),
    "slider": Section(mnist.knob_sweep),
    "laplace": Section(mnist.learned_against_laplace),
    "recipes": Section(mnist.recipes),
    "outsider": Section(attackers.outside_attacker),
    "sets": Section(own_data.default_cuts, own_data.SCENARIOS),
    "scans": Section(own_data.cut_scans, own_data.SCENARIOS),
    "unseen": Section(own_data.unseen_classes, ("imagenette",)),
    "large": Section(own_data.large_networks, tuple(own_data.LARGE_NETWORK_CUTS)),
    "limits": Section(limits.refusals),
    "tokens": Section(hub_text.under_noise),
    "tokens-causal": Section(hub_text.language_model),
    "tokens-defences": Section(hub_text.defences),
    "tokens-cost": Section(hub_text.run_cost),
    "signals": Section(signals.defences, (signals.SCENARIO,)),
    "bottleneck": Section(bottleneck.at_a_deep_cut),
    "compare-mnist": Section(partial(defences.comparison, "lenet-mnist")),
    "aims": Section(defences.own_aims),
    "compare-speeches": Section(partial(defences.comparison, "speeches")),
    "compare-fairface": Section(partial(defences.comparison, "fairface"), ("fairface",)),
    "compare-cifar": Section(partial(defences.comparison, "cifar10-living"), ("cifar10-living",)),
    "scrunch": Section(rivals.scrunch),
    "disco": Section(rivals.disco, ("fairface",)),
    "cloak": Section(rivals.cloak_ablation, ("fairface",)),
    "cloak-budget": Section(rivals.cloak_within_budget, ("fairface",)),
    "black-box": Section(black_box.within_budget, ("fairface",)),
    "u-noise": Section(u_noise.against_rivals, ("hippocampus",)),
    "memorisation": Section(memorisation.defaults),
    "regularisers": Section(memorisation.attempts, tables=(memorisation.NEWSGROUPS,)),
    "device-only": Section(device_only.by_effort, ("cifar10",)),
    "early": Section(bottleneck.on_cifar, ("cifar10",)),
    "early-photographs": Section(bottleneck.on_photographs, ("imagenette",)),
    "served": Section(deployment.split_inference),
    "onnx": Section(onnx_edge.beside_infer),
    "sampling": Section(deployment.sampling_cost),
    "speed": Section(speed.default_run),
    "effort": Section(attackers.efforts_on_mnist),
    "strong": Section(attackers.against_the_outsider, ("cifar10-living",)),
    "photographs": Section(attackers.photographs, ("imagenette",)),
    "learning": Section(speed.learning),
    "sweep": Section(speed.sweep),
    "estimator": Section(speed.mi_estimator),
    "scale": Section(scale.growing_data),
    "first-charts": Section(first_charts.first_charts),
    "many-runs": Section(many_runs.reading_costs),
    "classroom": Section(classroom.many_visitors),
}
