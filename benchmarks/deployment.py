"""Deployed split inference: whether a bundle answers as its run did, and what the noise costs the edge."""

import json
import math
import statistics
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from PIL import Image
from scipy import stats
from torch import Tensor, nn

import shredder_core
from benchmarks.processes import empty_store, run_command, running_server
from benchmarks.tables import Row, markdown_table
from shredder_core.defences.shared.laplace_distribution import standard_laplace
from shredder_core.defences.shredder.collection import NoiseCollection, NoiseDistributions
from shredder_core.ml.randomness import SecureGenerator, seeded_generator
from shredder_core.networks.architectures import build
from shredder_core.networks.cutting import CutNetwork
from shredder_core.runs.handlers import using_threads
from shredder_core.system import cores
from shredder_core.system.paths import ASSETS
from shredder_core.views.wording import percent

SERVED_PICTURES = 1000
TIMED_QUERIES = 300
COLLECTION_SIZE = 20
IMAGENET_CLASSES = 1000


class QueryTime(NamedTuple):
    """The median time of each part of a query on the edge."""

    edge_ms: float
    noise_ms: float


def split_inference() -> str:
    """Serve a bundle of each of three defences, and send it MNIST's test pictures as PNG files."""
    with empty_store() as home:
        pictures = home / "pictures"
        digits = _save_test_pictures(pictures)
        rows = [
            _served_row(method, home / method, pictures, labels=digits > 5)
            for method in ("shredder-self-supervised", "shredder", "bottleneck")
        ]
    return markdown_table(rows)


@torch.no_grad()
def sampling_cost() -> str:
    """Time Shredder's sampling against ResNet-18's edge half. No time depends on the values, so all are random."""
    picture = torch.rand(1, 3, 224, 224)
    network = CutNetwork(build("resnet18", IMAGENET_CLASSES), picture.repeat(2, 1, 1, 1))
    cut = next(cut for cut in network.cuts if "layer2" in (cut.name, *cut.aliases))
    edge = network.at(cut).edge
    additive = _random_distributions(cut.size, seed=0)
    multiplicative = _random_distributions(cut.size, seed=1)
    collections = {
        "shredder": NoiseCollection(additive),
        "shredder-self-supervised": NoiseCollection(additive, multiplicative),
    }
    papers_bits = math.ceil(math.log2(cut.size))

    rows = []
    for method, collection in collections.items():
        stored_bits = 8 * collection.arrays()["additive.order"].nbytes / (len(collection) * cut.size)
        for threads in sorted({1, cores.core_count()}):
            with using_threads(threads):
                query = _time_queries(edge, collection, picture)
            rows.append(
                {
                    "Method": f"`{method}`",
                    "Threads": threads,
                    "Edge half": f"{query.edge_ms:.1f} ms",
                    "Sampling and applying": f"{query.noise_ms:.2f} ms ({query.noise_ms / query.edge_ms:.1%})",
                    "Bits an element (the paper's)": f"{stored_bits:.2f} ({papers_bits})",
                }
            )
    return markdown_table(rows)


def _save_test_pictures(folder: Path) -> np.ndarray:
    """Save a random choice of MNIST's test pictures, and return their digits in the order of the files' names."""
    folder.mkdir()
    with np.load(ASSETS / "mnist" / "mnist.npz") as mnist:
        indices = np.random.default_rng(0).permutation(len(mnist["y_test"]))[:SERVED_PICTURES]
        for number, pixels in enumerate(mnist["x_test"][indices]):
            Image.fromarray(pixels).save(folder / f"{number:04}.png")
        return mnist["y_test"][indices]


def _served_row(method: str, bundle: Path, pictures: Path, labels: np.ndarray) -> Row:
    """Make a default run of the method, serve its bundle, and query it with the pictures."""
    report = shredder_core.run("lenet-mnist", method=method)
    shredder_core.export_bundle(report, bundle)
    with running_server("serve", bundle) as server:
        url = f"http://127.0.0.1:{server.port}"
        answers = json.loads(run_command("infer", bundle, pictures, "--cloud", url, "--json"))
        with shredder_core.connect(bundle, url) as client:
            distinct_messages = {client.message(pictures / "0000.png") for _ in range(SERVED_PICTURES)}
    served_accuracy = float(np.mean([answer["label"] for answer in answers] == labels))
    run_accuracy = report.accuracy.defended
    low, high = np.array(stats.binom.interval(0.99, SERVED_PICTURES, run_accuracy)) / SERVED_PICTURES
    return {
        "Method": f"`{method}`",
        "The run's accuracy (99% interval)": f"{percent(run_accuracy)} ({percent(low)} to {percent(high)})",
        "Served": percent(served_accuracy),
        f"Distinct among {SERVED_PICTURES:,} queries of one image": f"{len(distinct_messages):,}",
        "Bytes a query": len(next(iter(distinct_messages))),
    }


def _random_distributions(size: int, seed: int) -> NoiseDistributions:
    return NoiseDistributions.fitted_to(standard_laplace((COLLECTION_SIZE, size), seeded_generator(seed, "noise")))


def _time_queries(edge: nn.Module, collection: NoiseCollection, picture: Tensor) -> QueryTime:
    """Send one picture many times, with noise from the generator that a deployed edge uses."""
    edge_seconds = []
    noise_seconds = []
    for _ in range(TIMED_QUERIES):
        started = time.perf_counter()
        activation = edge(picture)
        edge_finished = time.perf_counter()
        collection(activation, SecureGenerator())
        noise_seconds.append(time.perf_counter() - edge_finished)
        edge_seconds.append(edge_finished - started)
    return QueryTime(1e3 * statistics.median(edge_seconds), 1e3 * statistics.median(noise_seconds))
