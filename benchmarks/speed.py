"""How long runs and their parts take, each against a baseline on the same machine."""

import math
import statistics
import threading
import time
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from itertools import cycle, islice, product

import numpy as np
import torch
from scipy.spatial import cKDTree
from torch.nn import functional as F

from benchmarks.processes import fresh_home, shredder
from benchmarks.tables import table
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
from shredder_core.spec.report import Report
from shredder_core.spec.request import Request, make_request, sweep_requests
from shredder_core.system import cache, cores

REPEATS = 5
LENET = find_scenario("lenet-mnist")


def seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def yardstick() -> float:
    """Seconds for one epoch of LeNet on 60,000 pictures held in memory, in batches of 128, on all cores."""
    pictures, labels, network = torch.rand(60_000, 1, 32, 32), torch.randint(10, (60_000,)), lenet(10)
    optimiser = torch.optim.Adam(network.parameters())

    def epoch() -> None:
        for rows in torch.randperm(60_000).split(128):
            optimiser.zero_grad()
            F.cross_entropy(network(pictures[rows]), labels[rows]).backward()
            optimiser.step()

    with using_threads(cores.core_count()):
        return seconds(epoch)


def _milestones(store: Store, request: Request, work: Callable[[], object]) -> list[float]:
    """Seconds until the first live point, the accuracy and the attackers are in the store, and until the end."""
    signs: list[Callable[[Report], object]] = [
        lambda report: report.history,
        lambda report: report.accuracy.defended,
        lambda report: report.private.best,
    ]
    times: list[float] = []
    thread, started = threading.Thread(target=work), time.perf_counter()
    thread.start()
    while thread.is_alive():
        if signs[len(times) :] and (report := store.find(request.id)) and signs[len(times)](report):
            times.append(time.perf_counter() - started)
        thread.join(0.02)
    total = time.perf_counter() - started
    store.delete(store.finished(request.id).id)
    return times + [total] * (len(signs) + 1 - len(times))


def default_run() -> str:
    request = make_request(LENET)
    with fresh_home(), Store() as store, Dispatcher(store, pool := LocalPool()) as dispatcher:
        command = partial(_milestones, store, request, partial(shredder, "run", LENET.name))
        cold = command()
        pool.warm_up()
        # In turns, because the speed of a shared machine drifts.
        rounds = [
            (yardstick(), _milestones(store, request, lambda: dispatcher.complete([run_task(request)])), command())
            for _ in range(REPEATS)
        ]
    units, in_pool, as_command = (np.median(column, 0) for column in zip(*rounds, strict=True))
    rows = [["The yardstick", "", "", "", f"{units:.1f} s"]]
    for title, times in (
        ("In the dashboard's pool", in_pool),
        ("`shredder run lenet-mnist`, start-up included", as_command),
        ("The same with an empty cache", cold),
    ):
        rows.append([title, *(f"{time:.1f} s ({time / units:.2f})" for time in times)])
    return table(["Seconds (yardsticks) until", "First live point", "Accuracy", "Attackers", "The end"], rows)


def sweep() -> str:
    requests = sweep_requests(LENET)
    with fresh_home(), Store() as store, Dispatcher(store, LocalPool()) as dispatcher:

        def run(chosen: list[Request]) -> tuple[float, list[dict]]:
            taken = seconds(lambda: dispatcher.complete([run_task(request) for request in chosen]))
            reports = [store.finished(request.id).model_dump(exclude={"seconds", "created"}) for request in chosen]
            for request in chosen:
                store.delete(request.id)
            return taken, reports

        run(requests[:1])  # warms the cache
        alone, (together, reports) = [run([request]) for request in requests], run(requests)
    single = statistics.median(taken for taken, _ in alone)
    same = sum(report == own for report, (_, (own,)) in zip(reports, alone, strict=True))
    return table(
        ["One run", f"A sweep of {len(requests)} values of λ", "Reports identical to the run alone"],
        [[f"{single:.1f} s", f"{together:.1f} s ({together / single:.1f} runs)", f"{same} of {len(requests)}"]],
    )


def _papers_loop(prepared: PreparedCut, settings: ShredderSettings) -> float:
    """Seconds for one tensor, with each batch of pictures going through the frozen edge half."""
    train, network = prepared.splits.train, prepared.network
    schedule, pictures, labels = (
        settings.schedule(prepared.cut, len(train)),
        as_tensor(train.inputs),
        as_tensor(train.public),
    )
    noise = torch.distributions.Laplace(0, 1).sample(prepared.cut.shape).requires_grad_()
    optimiser = torch.optim.Adam([noise], settings.learning_rate)

    def learn() -> None:
        for rows in torch.randint(len(train), (schedule.steps, schedule.batch_size)):
            optimiser.zero_grad()
            with torch.no_grad():
                activation = network.edge(pictures[rows])
            loss = F.cross_entropy(network.cloud(activation + noise), labels[rows]) - settings.alpha * noise.abs().sum()
            loss.backward()
            optimiser.step()

    with using_threads(cores.core_count()):
        return seconds(learn)


def learning() -> str:
    literal = ShredderSettings(recipe="literal", alpha=0.001)
    recipes = {"The paper's loss (`recipe=literal`)": literal, "Through the sampler (the default)": ShredderSettings()}
    schedule, baseline = literal.schedule(LENET.cut(), LENET.sizes["train"]), 0.0
    times: dict[tuple[str, bool], list[float]] = defaultdict(list)
    with fresh_home():
        prepared = partial(PreparedCut, load_workload(LENET), LENET.cut(), torch.device("cpu"))

        def ours(settings: ShredderSettings) -> float:
            with using_threads(cores.thread_count(slots_needed(LENET))):
                return seconds(lambda: additive.fit(prepared().problem(), settings))

        # Ours is timed between the loop's tensors, because the speed of a shared machine drifts.
        for title, cold in islice(cycle(product(recipes, (True, False))), schedule.members):
            baseline += _papers_loop(prepared(), literal)
            if cold:
                cache.trim(0)
            times[title, cold].append(ours(recipes[title]))
    rows = [["The paper's loop", f"{baseline:.1f} s", ""]]
    for title in recipes:
        medians = (statistics.median(times[title, cold]) for cold in (False, True))
        rows.append([title, *(f"{taken:.2f} s ({baseline / taken:.0f} times as fast)" for taken in medians)])
    return table([f"{schedule.members} tensors, {schedule.steps} steps of {schedule.batch_size}", "Warm", "Cold"], rows)


def estimator() -> str:
    prepared = PreparedCut(load_workload(LENET), LENET.cut(), torch.device("cpu"))
    test = prepared.splits.test
    x, z = (as_tensor(rows).flatten(1) for rows in (test.inputs, prepared.activations(test)))
    half, values = len(x) // 2, []

    def on_a_tree() -> None:
        random = seeded_generator(0, "reshuffle")
        order, again = torch.randperm(len(x), generator=random), torch.randperm(half, generator=random)
        joint = np.hstack([x[order[:half]], z[order[:half]]])
        shuffled = np.hstack([x[order[half:]], z[order[half:][again]]])
        rho, nu = (cKDTree(rows).query(joint, k, workers=-1)[0][:, -1] for rows, k in ((joint, 4), (shuffled, 3)))
        values.append(joint.shape[1] * np.log(nu / rho).mean() + math.log(half / (half - 1)))

    def ours(inputs: information.Inputs) -> None:
        with using_threads(cores.core_count()):
            values.append(information.estimate(inputs, z, [seeded_generator(0, "reshuffle")])[0, 0])

    kept = information.Inputs(x, np.vstack(list(information.products(x))))
    times = {
        "SciPy's k-d tree": seconds(on_a_tree),
        "Ours": seconds(lambda: ours(information.Inputs(x))),
        "Ours, with the inputs' distances cached": seconds(lambda: ours(kept)),
    }
    slowest = times["SciPy's k-d tree"]
    return table(
        [f"One estimate on {len(x):,} inputs, on all cores", "Seconds", "Times as fast", "Nats"],
        (
            [title, f"{taken:.2f}", f"{slowest / taken:.0f}", f"{value:.3f}"]
            for (title, taken), value in zip(times.items(), values, strict=True)
        ),
    )
