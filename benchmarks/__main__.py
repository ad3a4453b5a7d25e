"""Measure sections of docs/results.md and rewrite them in place."""

import argparse
import re
from collections.abc import Callable
from pathlib import Path

from benchmarks import classroom, defences, deployment, mnist, own_data, published, scale, speed
from shredder_core.scenarios import registry

RESULTS = Path(__file__).resolve().parent.parent / "docs" / "results.md"
SECTIONS: dict[str, Callable[[], str]] = {
    "networks": mnist.networks,
    "published": published.shredder_tables,
    "budgets": mnist.budgets,
    "slider": mnist.slider,
    "laplace": mnist.against_laplace,
    "recipes": mnist.recipes,
    "outsider": mnist.outsider,
    "sets": own_data.added_sets,
    "scans": own_data.scans,
    "unseen": own_data.unseen_classes,
    "large": own_data.large_networks,
    "bottleneck": defences.bottleneck,
    "compare-mnist": lambda: defences.comparison("lenet-mnist"),
    "aims": defences.aims,
    "compare-fairface": lambda: defences.comparison("fairface"),
    "compare-cifar": lambda: defences.comparison("cifar10-living"),
    "papers": defences.against_the_papers,
    "early": defences.early_cut,
    "served": deployment.split_inference,
    "sampling": deployment.sampling,
    "speed": speed.default_run,
    "effort": mnist.effort,
    "learning": speed.learning,
    "sweep": speed.sweep,
    "estimator": speed.estimator,
    "scale": scale.tenfold,
    "classroom": classroom.visitors,
}
NEEDS = {
    "published": ("cifar10", "newsgroups"),
    "sets": own_data.SETS,
    "scans": own_data.SETS,
    "unseen": ("imagenette",),
    "large": ("imagenette", "imagenette-alexnet", "imagenette-vgg16"),
    "compare-fairface": ("fairface",),
    "compare-cifar": ("cifar10-living",),
    "papers": ("fairface", "cifar10-living"),
    "early": ("cifar10",),
}


def rewrite(section: str, table: str) -> None:
    start, end = f"<!-- {section} -->", f"<!-- /{section} -->"
    text = RESULTS.read_text(encoding="utf-8")
    pattern = f"{re.escape(start)}.*?{re.escape(end)}"
    RESULTS.write_text(re.sub(pattern, lambda _: f"{start}\n{table}\n{end}", text, flags=re.DOTALL), encoding="utf-8")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("sections", nargs="*", metavar="SECTION", help=f"of: {', '.join(SECTIONS)}. By default, all.")
    chosen = parser.parse_args().sections or list(SECTIONS)
    if unknown := [section for section in chosen if section not in SECTIONS]:
        parser.error(f"unknown section {unknown[0]}. Choose from: {', '.join(SECTIONS)}")
    for section in chosen:
        if missing := [name for name in NEEDS.get(section, ()) if name not in registry.added()]:
            print(f"Leaving {section} as it is: it needs {', '.join(missing)}. The page says how to add them.\n")
            continue
        table = SECTIONS[section]()
        print(f"{section}\n\n{table}\n", flush=True)
        rewrite(section, table)


if __name__ == "__main__":
    main()
