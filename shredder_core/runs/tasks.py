"""Making a task of each kind. handlers.py has the functions that carry them out."""

import platform
import uuid
from collections.abc import Iterable

from shredder_core.analysis.job_size import slots_needed
from shredder_core.errors import ShredderError
from shredder_core.language_models.request import MemorisationRequest
from shredder_core.runs.queue import EXCLUSIVE_KIND, Task
from shredder_core.scenarios.registry import find_scenario
from shredder_core.spec.attacks import ATTACKS, Attack
from shredder_core.spec.effort import Effort, harder_efforts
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
AUDIT = "audit"
MEMORISATION = "memorisation"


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


def memorisation_task(request: MemorisationRequest) -> Task:
    """Return the task that trains and measures one language model. It is small enough to take one slot."""
    return Task(request.id, MEMORISATION, request.model_dump())


def audit_task(report: Report, effort: Effort) -> Task:
    """Return the task that audits a finished run again at a higher effort. Its result is a whole report."""
    if effort not in harder_efforts(report.effort):
        raise ShredderError(already_audited(report))
    payload = {"run": report.id, "effort": effort}
    return Task(audit_job_id(report.id, effort), AUDIT, payload, _width(report.request))


def audit_job_id(run_id: str, effort: Effort | None) -> str:
    """Return the id of the job that audits a run again at this effort."""
    return _with_effort(f"{run_id}-{AUDIT}", effort)


def already_audited(report: Report) -> str:
    """Say why a run is not audited again at its own effort, or at a lower one."""
    harder = " or ".join(harder_efforts(report.effort))
    advice = f"To attack it harder, ask for {harder}." if harder else "There is no higher effort."
    return f"Run {report.id} already has a {report.effort} audit, so it is not audited again. {advice}"


def repeats_task(report: Report) -> Task:
    """Return the task that attacks a finished run by averaging repeated queries, at the effort of its audit."""
    job_id = _with_effort(f"{report.id}-{REPEATS}", report.effort)
    return Task(job_id, REPEATS, {"run": report.id}, _width(report.request))


def likelihood_task(report: Report, samples: Iterable[int], effort: Effort | None = None) -> Task:
    """Return the task that reconstructs some of a finished run's samples by likelihood maximisation.

    By default its effort is that of the run's audit.
    """
    sample_numbers = check_samples(report, samples)
    effort = effort or report.effort
    return Task(
        _with_effort(f"{report.id}-{LIKELIHOOD}-{digest(sample_numbers)[:8]}", effort),
        LIKELIHOOD,
        {"run": report.id, "samples": sample_numbers, "effort": effort},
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


def _with_effort(job_id: str, effort: Effort | None) -> str:
    """Add the effort to a follow-up job's id. With none, it stays the id under which release 1 stored the job."""
    return f"{job_id}-{effort}" if effort else job_id


def _width(request: Request) -> int:
    """Return how many slots a job on the request's scenario takes."""
    try:
        return slots_needed(find_scenario(request.scenario))
    except ShredderError:  # The scenario is made of live objects, or is gone, which the job itself will report.
        return slots_needed()
