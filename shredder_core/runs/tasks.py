"""The kinds of task, as those who submit them see them."""

import platform
import uuid
from collections.abc import Iterable

from shredder_core.analysis.job_size import slots_needed
from shredder_core.errors import ShredderError
from shredder_core.runs.queue import EXCLUSIVE_KIND, Task
from shredder_core.scenarios.registry import find_scenario
from shredder_core.spec.attacks import ATTACKS, Attack
from shredder_core.spec.extra_attacks import check_samples
from shredder_core.spec.recipe import Recipe
from shredder_core.spec.report import AttackResult, Report
from shredder_core.spec.request import Request
from shredder_core.spec.scenario import Scenario
from shredder_core.system import cores
from shredder_core.system.digest import digest

RUN, TIMING, ADD, REPEATS, LIKELIHOOD = "run", EXCLUSIVE_KIND, "add", "repeats", "likelihood"
ATTACK = "attack"


def run_task(request: Request) -> Task:
    return Task(request.id, RUN, request.model_dump(), _width(request))


def timing_task(scenario: Scenario) -> Task:
    """Finished once for each network on each machine."""
    key = digest(scenario.fingerprint, platform.node(), platform.machine(), cores.thread_count(slots_needed()))
    return Task(f"timing-{key[:16]}", TIMING, {"scenario": scenario.name}, slots_needed())


def add_task(recipe: Recipe) -> Task:
    """Never answered from the store, because the files may have changed."""
    return Task(f"add-{uuid.uuid4().hex[:16]}", ADD, recipe.model_dump(), slots_needed())


def repeats_task(report: Report) -> Task:
    return Task(f"{report.id}-{REPEATS}", REPEATS, {"run": report.id}, _width(report.request))


def likelihood_task(report: Report, samples: Iterable[int]) -> Task:
    chosen = check_samples(report, samples)
    return Task(
        f"{report.id}-{LIKELIHOOD}-{digest(chosen)[:8]}",
        LIKELIHOOD,
        {"run": report.id, "samples": chosen},
        _width(report.request),
    )


def attack_task(report: Report, attack: Attack) -> Task:
    """One plug-in attack on a finished run. Its id changes with the attack's code."""
    attack.check_suits(report.labels)
    origin = ATTACKS.origin(attack.name)
    job = f"{report.id}-{ATTACK}-{digest(attack.name, origin and origin.revision)[:8]}"
    pending = AttackResult(
        name=attack.name, title=attack.title, summary=attack.summary, target=attack.target, origin=origin, job=job
    )
    return Task(job, ATTACK, {"run": report.id, "attack": pending.model_dump()}, _width(report.request))


def attack_tasks(report: Report) -> list[Task]:
    """Every plug-in attack on hand that suits a run. None if the run has not finished."""
    if report.status != "finished":
        return []
    return [attack_task(report, attack) for attack in ATTACKS.values() if not attack.why_unsuitable(report.labels)]


def _width(request: Request) -> int:
    try:
        return slots_needed(find_scenario(request.scenario))
    except ShredderError:  # live objects, or a scenario that is gone, which the job itself will say
        return slots_needed()
