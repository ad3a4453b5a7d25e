"""Split inference for real: what the noise costs the edge, and whether a bundle answers as its run did."""

import json
import math
import statistics

import numpy as np
import torch
from PIL import Image
from scipy import stats

import shredder_core
from benchmarks.processes import fresh_home, server, shredder
from benchmarks.speed import seconds
from benchmarks.tables import table
from shredder_core.defences.shared.laplace_distribution import standard_laplace
from shredder_core.defences.shredder.collection import Collection, Distributions
from shredder_core.ml.randomness import SecureGenerator, seeded_generator
from shredder_core.networks.architectures import build
from shredder_core.networks.cutting import CutNetwork
from shredder_core.runs.handlers import using_threads
from shredder_core.system import cores
from shredder_core.system.paths import ASSETS
from shredder_core.views.wording import percent

QUERIES, IMAGES = 300, 1000


@torch.no_grad()
def sampling() -> str:
    """No time here depends on the values of the weights or of the noise, so both are random."""
    picture = torch.rand(1, 3, 224, 224)
    whole = CutNetwork(build("resnet18", 1000), picture.repeat(2, 1, 1, 1))
    cut = next(cut for cut in whole.cuts if "layer2" in (cut.name, *cut.aliases))
    edge, noise = (
        whole.at(cut).edge,
        Distributions.fitted_to(standard_laplace((20, cut.size), seeded_generator(0, "noise"))),
    )
    other = Distributions.fitted_to(standard_laplace((20, cut.size), seeded_generator(1, "noise")))

    def query(collection: Collection) -> tuple[float, float]:
        made = []
        return seconds(lambda: made.append(edge(picture))), seconds(lambda: collection(made[0], SecureGenerator()))

    rows = []
    for name, collection in (("shredder", Collection(noise)), ("shredder-self-supervised", Collection(noise, other))):
        stored = 8 * collection.arrays()["additive.order"].nbytes / (len(collection) * cut.size)
        for threads in sorted({1, cores.core_count()}):
            with using_threads(threads):
                half, added = (
                    1e3 * statistics.median(t) for t in zip(*(query(collection) for _ in range(QUERIES)), strict=True)
                )
            bits = f"{stored:.2f} ({math.ceil(math.log2(cut.size))})"
            rows.append([f"`{name}`", threads, f"{half:.1f} ms", f"{added:.2f} ms ({added / half:.1%})", bits])
    return table(["Method", "Threads", "Edge half", "Sampling and applying", "Bits an element (the paper's)"], rows)


def split_inference() -> str:
    rows = []
    with fresh_home() as home, np.load(ASSETS / "mnist" / "mnist.npz") as mnist:
        chosen = np.random.default_rng(0).permutation(len(mnist["y_test"]))[:IMAGES]
        (home / "pictures").mkdir()
        for number, pixels in enumerate(mnist["x_test"][chosen]):
            Image.fromarray(pixels).save(home / "pictures" / f"{number:04}.png")
        for method in ("shredder-self-supervised", "shredder", "bottleneck"):
            report = shredder_core.run("lenet-mnist", method=method)
            shredder_core.export_bundle(report, bundle := home / method)
            with server("serve", bundle) as (_, port):
                url = f"http://127.0.0.1:{port}"
                answers = json.loads(shredder("infer", bundle, home / "pictures", "--cloud", url, "--json")[0])
                with shredder_core.connect(bundle, url) as client:
                    messages = {client.message(home / "pictures" / "0000.png") for _ in range(IMAGES)}
            right = np.mean([answer["label"] for answer in answers] == (mnist["y_test"][chosen] > 5))
            low, high = np.array(stats.binom.interval(0.99, IMAGES, report.accuracy.defended)) / IMAGES
            interval = f"{percent(report.accuracy.defended)} ({percent(low)} to {percent(high)})"
            rows.append([f"`{method}`", interval, percent(right), f"{len(messages):,}", len(messages.pop())])
    columns = ["The run's accuracy (99% interval)", "Served", f"Distinct among {IMAGES:,} queries of one image"]
    return table(["Method", *columns, "Bytes a query"], rows)
