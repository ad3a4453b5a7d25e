"""How long runs and their parts take, each against a baseline on the same machine."""

import math
import statistics
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from itertools import cycle, islice, product
from typing import Any, NamedTuple

import numpy as np
import torch
from scipy.spatial import cKDTree
from torch import Tensor
from torch.nn import functional as F

from benchmarks.processes import empty_store, run_command, seconds_taken
from benchmarks.tables import markdown_grid, markdown_table
from shredder_core.analysis.job_size import slots_needed
from shredder_core.audit import information
from shredder_core.defences.shredder import additive
from shredder_core.defences.shredder.settings import ShredderSettings
from shredder_core.ml.batches import as_tensor
from shredder_core.ml.randomness import seeded_generator
from shredder_core.networks.architectures import lenet
from shredder_core.runs.dispatcher import Dispatcher
from shredder_core.runs.handlers import using_threads
from shredder_core.runs.pool import LocalPool
from shredder_core.runs.store import Store
from shredder_core.runs.tasks import run_task
from shredder_core.scenarios.prepared_cut import PreparedCut
from shredder_core.scenarios.registry import find_scenario
from shredder_core.scenarios.storage import load_workload
from shredder_core.scenarios.workload import Workload
from shredder_core.spec.report import Report
from shredder_core.spec.request import Request, make_request, sweep_requests
from shredder_core.system import cache, cores

LENET = find_scenario("lenet-mnist")
REPEATS = 5
YARDSTICK_PICTURES = 60_000
YARDSTICK_BATCH_SIZE = 128
STORE_POLL_SECONDS = 0.02
NEIGHBOURS = 3
MILESTONES: dict[str, Callable[[Report], bool]] = {
    "First live point": lambda report: bool(report.history),
    "Accuracy": lambda report: report.accuracy.defended is not None,
    "Attackers": lambda report: report.private.best is not None,
}
"""The results that appear while a run is under way, in order, each with a test of whether a report has it."""


class TimedRuns(NamedTuple):
    """The time that some runs took together, and their reports without the keys that depend on time."""

    seconds: float
    reports: list[dict[str, Any]]


class TimedEstimate(NamedTuple):
    """An estimate of mutual information, and the time that it took."""

    seconds: float
    nats: float


def default_run() -> str:
    """Time a default run in the pool and as a command, in seconds and in epochs of plain training."""
    request = make_request(LENET)
    pool = LocalPool()
    yardsticks, in_pool, as_command = [], [], []
    with empty_store(), Store() as store, Dispatcher(store, pool) as dispatcher:
        start_command = partial(run_command, "run", LENET.name)
        with_empty_cache = _time_milestones(store, request, start_command)
        pool.warm_up()
        # The three are timed in turns, because the speed of a shared machine drifts.
        for _ in range(REPEATS):
            yardsticks.append(_time_yardstick())
            in_pool.append(_time_milestones(store, request, lambda: dispatcher.complete([run_task(request)])))
            as_command.append(_time_milestones(store, request, start_command))
    yardstick = statistics.median(yardsticks)
    timings = {
        "In the dashboard's pool": np.median(in_pool, axis=0).tolist(),
        "`shredder run lenet-mnist`, start-up included": np.median(as_command, axis=0).tolist(),
        "The same with an empty cache": with_empty_cache,
    }
    rows = [["The yardstick", "", "", "", f"{yardstick:.1f} s"]]
    for title, times in timings.items():
        rows.append([title, *(f"{seconds:.1f} s ({seconds / yardstick:.2f})" for seconds in times)])
    return markdown_grid(["Seconds (yardsticks) until", *MILESTONES, "The end"], rows)


def _time_yardstick() -> float:
    """Time one epoch of plain PyTorch training of LeNet, on all cores, with the pictures held in memory."""
    pictures = torch.rand(YARDSTICK_PICTURES, 1, 32, 32)
    labels = torch.randint(10, (YARDSTICK_PICTURES,))
    network = lenet(10)
    optimiser = torch.optim.Adam(network.parameters())

    def train_one_epoch() -> None:
        for batch in torch.randperm(YARDSTICK_PICTURES).split(YARDSTICK_BATCH_SIZE):
            optimiser.zero_grad()
            F.cross_entropy(network(pictures[batch]), labels[batch]).backward()
            optimiser.step()

    with using_threads(cores.core_count()):
        return seconds_taken(train_one_epoch)


def _time_milestones(store: Store, request: Request, make_run: Callable[[], object]) -> list[float]:
    """Return the seconds until each milestone is in the store, and until the end. The run is then deleted."""
    awaited = list(MILESTONES.values())
    times = []
    thread = threading.Thread(target=make_run)
    started = time.perf_counter()
    thread.start()
    while thread.is_alive():
        if awaited and (report := store.find(request.id)) and awaited[0](report):
            times.append(time.perf_counter() - started)
            awaited.pop(0)
        thread.join(STORE_POLL_SECONDS)
    total = time.perf_counter() - started
    store.delete(store.finished(request.id).id)
    # A milestone that no poll saw came with the end.
    return [*times, *(total for _ in awaited), total]


def sweep() -> str:
    """Time a sweep against a single run, and check that each run in it has the report that it has alone."""
    requests = sweep_requests(LENET)
    with empty_store(), Store() as store, Dispatcher(store, LocalPool()) as dispatcher:
        _time_runs(store, dispatcher, requests[:1])  # This warms the cache.
        alone = [_time_runs(store, dispatcher, [request]) for request in requests]
        together = _time_runs(store, dispatcher, requests)
    one_run = statistics.median(run.seconds for run in alone)
    identical = sum(report == run.reports[0] for report, run in zip(together.reports, alone, strict=True))
    row = {
        "One run": f"{one_run:.1f} s",
        f"A sweep of {len(requests)} values of λ": f"{together.seconds:.1f} s ({together.seconds / one_run:.1f} runs)",
        "Reports identical to the run alone": f"{identical} of {len(requests)}",
    }
    return markdown_table([row])


def _time_runs(store: Store, dispatcher: Dispatcher, requests: Sequence[Request]) -> TimedRuns:
    """Make the runs together, and then delete them so that they can be timed again."""
    seconds = seconds_taken(lambda: dispatcher.complete([run_task(request) for request in requests]))
    reports = [store.finished(request.id).model_dump(exclude={"seconds", "created"}) for request in requests]
    for request in requests:
        store.delete(request.id)
    return TimedRuns(seconds, reports)


def learning() -> str:
    """Time our learning of a collection against the paper's loop, which learns one tensor at a time."""
    literal = ShredderSettings(recipe="literal", alpha=0.001)
    recipes = {"The paper's loss (`recipe=literal`)": literal, "Through the sampler (the default)": ShredderSettings()}
    schedule = literal.schedule(LENET.cut(), LENET.sizes["train"])
    papers_seconds = 0.0
    our_seconds: dict[tuple[str, str], list[float]] = defaultdict(list)
    with empty_store():
        workload = load_workload(LENET)
        # One of our cases is timed after each of the paper's tensors, because the speed of a shared machine drifts.
        for title, cache_state in islice(cycle(product(recipes, ("Cold", "Warm"))), schedule.members):
            papers_seconds += _time_papers_loop(_prepare(workload), literal)
            if cache_state == "Cold":
                cache.trim(0)
            our_seconds[title, cache_state].append(_time_our_learning(workload, recipes[title]))

    def cell(title: str, cache_state: str) -> str:
        seconds = statistics.median(our_seconds[title, cache_state])
        return f"{seconds:.2f} s ({papers_seconds / seconds:.0f} times as fast)"

    rows = [["The paper's loop", f"{papers_seconds:.1f} s", ""]]
    rows += [[title, cell(title, "Warm"), cell(title, "Cold")] for title in recipes]
    size = f"{schedule.members} tensors, {schedule.steps} steps of {schedule.batch_size}"
    return markdown_grid([size, "Warm", "Cold"], rows)


def _prepare(workload: Workload) -> PreparedCut:
    return PreparedCut(workload, LENET.cut(), torch.device("cpu"))


def _time_our_learning(workload: Workload, settings: ShredderSettings) -> float:
    """Time the learning of a whole collection, with the threads that a run would get."""
    with using_threads(cores.thread_count(slots_needed(LENET))):
        return seconds_taken(lambda: additive.fit(_prepare(workload).problem(), settings))


def _time_papers_loop(prepared: PreparedCut, settings: ShredderSettings) -> float:
    """Time the learning of one tensor on all cores, with each batch of pictures going through the frozen edge half."""
    train = prepared.splits.train
    network = prepared.network
    schedule = settings.schedule(prepared.cut, len(train))
    pictures = as_tensor(train.inputs)
    labels = as_tensor(train.public)
    noise = torch.distributions.Laplace(0, 1).sample(prepared.cut.shape).requires_grad_()
    optimiser = torch.optim.Adam([noise], settings.learning_rate)

    def learn() -> None:
        for batch in torch.randint(len(train), (schedule.steps, schedule.batch_size)):
            optimiser.zero_grad()
            with torch.no_grad():
                activation = network.edge(pictures[batch])
            cross_entropy = F.cross_entropy(network.cloud(activation + noise), labels[batch])
            noise_reward = settings.alpha * noise.abs().sum()
            (cross_entropy - noise_reward).backward()
            optimiser.step()

    with using_threads(cores.core_count()):
        return seconds_taken(learn)


def mi_estimator() -> str:
    """Time our estimator of mutual information against the same formula on SciPy's k-d tree."""
    prepared = _prepare(load_workload(LENET))
    test = prepared.splits.test
    inputs = as_tensor(test.inputs).flatten(1)
    activations = as_tensor(prepared.activations(test)).flatten(1)
    with_distances = information.InputFeatures(inputs, np.vstack(list(information.ranking_distances(inputs))))

    baseline = _time_estimate(lambda: _estimate_with_tree(inputs, activations))
    estimates = {
        "SciPy's k-d tree": baseline,
        "Ours": _time_estimate(lambda: _our_estimate(information.InputFeatures(inputs), activations)),
        "Ours, with the inputs' distances cached": _time_estimate(lambda: _our_estimate(with_distances, activations)),
    }
    rows = [
        {
            f"One estimate on {len(inputs):,} inputs, on all cores": title,
            "Seconds": f"{estimate.seconds:.2f}",
            "Times as fast": f"{baseline.seconds / estimate.seconds:.0f}",
            "Nats": f"{estimate.nats:.3f}",
        }
        for title, estimate in estimates.items()
    ]
    return markdown_table(rows)


def _time_estimate(estimate: Callable[[], float]) -> TimedEstimate:
    started = time.perf_counter()
    nats = estimate()
    return TimedEstimate(time.perf_counter() - started, nats)


def _our_estimate(inputs: information.InputFeatures, activations: Tensor) -> float:
    with using_threads(cores.core_count()):
        return information.estimate(inputs, activations, [seeded_generator(0, "reshuffle")])[0, 0]


def _estimate_with_tree(inputs: Tensor, activations: Tensor) -> float:
    """Evaluate the papers' formula with a k-d tree, on the same reshuffle as `_our_estimate`."""
    half = len(inputs) // 2
    generator = seeded_generator(0, "reshuffle")
    order = torch.randperm(len(inputs), generator=generator)
    pairing = torch.randperm(half, generator=generator)
    first_half, second_half = order[:half], order[half:]
    joint = np.hstack([inputs[first_half], activations[first_half]])
    shuffled = np.hstack([inputs[second_half], activations[second_half[pairing]]])
    # Within the joint sample, each row's nearest neighbour is itself, so one more is needed.
    rho = cKDTree(joint).query(joint, NEIGHBOURS + 1, workers=-1)[0][:, -1]
    nu = cKDTree(shuffled).query(joint, NEIGHBOURS, workers=-1)[0][:, -1]
    return joint.shape[1] * np.log(nu / rho).mean() + math.log(half / (half - 1))
