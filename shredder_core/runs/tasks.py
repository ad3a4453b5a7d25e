"""Making a task of each kind. handlers.py has the functions that carry them out."""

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

# The kinds of job, as the database stores them.
RUN = "run"
TIMING = EXCLUSIVE_KIND
ADD = "add"
REPEATS = "repeats"
LIKELIHOOD = "likelihood"
ATTACK = "attack"


def run_task(request: Request) -> Task:
    """Return the task that learns a defence and attacks it. Its id is the run's id."""
    return Task(request.id, RUN, request.model_dump(), _width(request))


def timing_task(scenario: Scenario) -> Task:
    """Return the task that times a network's layers. Its id is the same for one network on one machine."""
    key = digest(scenario.fingerprint, platform.node(), platform.machine(), cores.thread_count(slots_needed()))
    return Task(f"timing-{key[:16]}", TIMING, {"scenario": scenario.name}, slots_needed())


def add_task(recipe: Recipe) -> Task:
    """Return the task that adds a scenario. Its id is random, since the recipe's files may change between tries."""
    return Task(f"add-{uuid.uuid4().hex[:16]}", ADD, recipe.model_dump(), slots_needed())


def repeats_task(report: Report) -> Task:
    """Return the task that attacks a finished run by averaging repeated queries."""
    return Task(f"{report.id}-{REPEATS}", REPEATS, {"run": report.id}, _width(report.request))


def likelihood_task(report: Report, samples: Iterable[int]) -> Task:
    """Return the task that reconstructs some of a finished run's samples by likelihood maximisation."""
    sample_numbers = check_samples(report, samples)
    return Task(
        f"{report.id}-{LIKELIHOOD}-{digest(sample_numbers)[:8]}",
        LIKELIHOOD,
        {"run": report.id, "samples": sample_numbers},
        _width(report.request),
    )


def attack_task(report: Report, attack: Attack) -> Task:
    """Return the task of one plug-in attack on a finished run. Its id changes with the attack's code."""
    attack.check_suits(report.labels)
    origin = ATTACKS.origin(attack.name)
    job_id = f"{report.id}-{ATTACK}-{digest(attack.name, origin and origin.revision)[:8]}"
    pending = AttackResult(
        name=attack.name, title=attack.title, summary=attack.summary, target=attack.target, origin=origin, job=job_id
    )
    return Task(job_id, ATTACK, {"run": report.id, "attack": pending.model_dump()}, _width(report.request))


def attack_tasks(report: Report) -> list[Task]:
    """Return a task for each plug-in attack that suits a run. There are none unless the run has finished."""
    if report.status != "finished":
        return []
    return [attack_task(report, attack) for attack in ATTACKS.values() if not attack.why_unsuitable(report.labels)]


def _width(request: Request) -> int:
    """Return how many slots a job on the request's scenario takes."""
    try:
        return slots_needed(find_scenario(request.scenario))
    except ShredderError:  # The scenario is made of live objects, or is gone, which the job itself will report.
        return slots_needed()
