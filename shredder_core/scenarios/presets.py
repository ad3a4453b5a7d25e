"""The papers' benchmarks, as default options for `shredder add NAME`."""

from typing import Any

from shredder_core.spec.recipe import Recipe

LIVING_CLASSES = ["bird", "cat", "deer", "dog", "frog", "horse"]
PRESETS: dict[str, dict[str, Any]] = {
    "fashion-mnist": {"title": "LeNet: Fashion-MNIST", "source": "fashion-mnist", "network": "lenet"},
    "cifar10": {"title": "CIFAR-10: which class?", "source": "cifar10", "network": "convnet"},
    "cifar10-living": {
        "title": "CIFAR-10: living or not?",
        "source": "cifar10",
        "network": "convnet",
        "groups": {"living": LIVING_CLASSES},
    },
    "svhn": {"title": "SVHN: which digit?", "source": "svhn", "network": "svhn"},
    "imagenette": {"title": "ResNet-18: Imagenette", "source": "imagenette", "network": "resnet18"},
    "imagenette-alexnet": {"title": "AlexNet: Imagenette", "source": "imagenette", "network": "alexnet"},
    "imagenette-vgg16": {"title": "VGG-16: Imagenette", "source": "imagenette", "network": "vgg16"},
    "celeba": {
        "title": "CelebA: smiling?",
        "source": "celeba",
        "public": "Smiling",
        "private": "Male",
        "resize": "crop",
    },
    "fairface": {
        "title": "FairFace: gender",
        "public": "gender",
        "private": "race",
        "credit": "FairFace, by Kärkkäinen and Joo (CC BY 4.0)",
    },
    "newsgroups": {"title": "20 Newsgroups: which group?", "source": "newsgroups", "network": "text"},
}
NETWORKS_FOR_WEIGHTS = {"cifar10": "cifar", "cifar10-living": "cifar"}
"""The network of these presets in release 1. Weights that come with no `--network` are still taken to be for it."""


def describe_preset(preset: Recipe) -> dict[str, Any]:
    """Return what `shredder scenarios --json` says of a preset that is not set up yet."""
    return {
        "name": preset.name,
        "title": preset.title,
        "ready": False,
        "download_megabytes": sum(preset.downloads.values()),
        "setup": setup_instructions(preset.name),
    }


def setup_instructions(name: str) -> str:
    """Return a sentence on how to set up the preset called `name`."""
    preset = Recipe(name=name, **PRESETS[name])
    if preset.source is None:
        return f"`shredder add {name} --data PATH` reads it from a local copy."
    megabytes = sum(preset.downloads.values())
    return f"`shredder add {name}` downloads {megabytes:,} MB, or add --data PATH for a local copy."
