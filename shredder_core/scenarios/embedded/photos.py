"""`resnet18-photos`: a pretrained ResNet-18 on crops of sample photographs, which have no labels."""

from collections.abc import Iterator, Sequence
from importlib.util import find_spec
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.torch import load_file
from torch import nn

from shredder_core.data import photographs
from shredder_core.data.photographs import AnsweredCrop, Crop
from shredder_core.data.splits import Splits
from shredder_core.ml.batches import map_all
from shredder_core.ml.randomness import seeded
from shredder_core.networks.architectures import build
from shredder_core.networks.cutting import Normalise
from shredder_core.networks.pretrained import imagenet_outputs
from shredder_core.scenarios.downloaded_weights import RESNET18, fetch_resnet18
from shredder_core.scenarios.embedded.interface import EmbeddedScenario
from shredder_core.scenarios.importing.answers import answer_label
from shredder_core.scenarios.samples import InputDisplay, describe_samples, sample_rows
from shredder_core.scenarios.workload import trace_network
from shredder_core.spec.architectures import IMAGENET_MEAN, IMAGENET_STD, find_architecture
from shredder_core.spec.scenario import Photographs, Preprocessing, Scenario
from shredder_core.system.digest import digest
from shredder_core.system.download import Progress, no_progress

_ARCHITECTURE = "resnet18"
_CLASSES = 1000
_DEFAULT_CUT = "layer2"
# How many crops each photograph gives. Attackers validate on the last 15% of the attack split, so those rows come
# from a photograph of their own.
_CROP_COUNTS = {
    "train": {"china": 240, "hubble_deep_field": 48, "brick": 48, "cell": 24, "clock_motion": 24},
    "holdout": {"rocket": 160, "flower": 80},
    "attack": {"ihc": 112, "retina": 64, "gravel": 32, "grass": 32, "text": 32},
    "validation": {"coins": 48},
    "test": {"astronaut": 60, "chelsea": 60, "coffee": 60, "camera": 60},
}
_RECOLOURED = ("train", "attack")
# Of this many random crops, the one that the network is surest of is kept. Its answer to the others is often a toss-up.
_CANDIDATES_PER_CROP = 2
# The crops that pages show. They were framed by eye, before any attack.
_SHOWN = (
    Crop("chelsea", 75, 0, 300),
    Crop("coffee", 100, 0, 400),
    Crop("astronaut", 105, 10, 250),
    Crop("camera", 30, 40, 440),
    Crop("astronaut", 300, 50, 212),
    Crop("chelsea", 95, 35, 160),
    Crop("astronaut", 0, 0, 512),
    Crop("coffee", 170, 150, 250),
    Crop("camera", 130, 50, 220),
    Crop("astronaut", 20, 210, 300),
)
_SAMPLE_FOLDERS = {"skimage": "data", "sklearn": "datasets/images"}


class PhotosScenario(EmbeddedScenario):
    """Its weights are downloaded on first use. Its labels, which are the network's answers, are embedded."""

    name = "resnet18-photos"

    def splits(self) -> Splits:
        return photographs.splits()

    def download(self, progress: Progress) -> None:
        fetch_resnet18(progress)

    def network(self) -> nn.Module:
        network = untrained_network()
        network.load_state_dict(load_file(fetch_resnet18(no_progress)))
        return network.eval()

    def manifest_fields(self) -> dict[str, Any]:
        return {
            "title": "ResNet-18: what is in this photo?",
            "architecture": _ARCHITECTURE,
            "embedded_data": "photos",
            "credit": f"{photographs.CREDIT}. Weights by Wightman, Touvron and Jégou (Apache 2.0)",
            "task": "unlabelled",
            "preprocessing": Preprocessing(resize="crop", mean=IMAGENET_MEAN, std=IMAGENET_STD),
            "public": answer_label(imagenet_outputs(), _CLASSES),
            "holdout_is_unseen": True,
            "photographs": Photographs(**{part: tuple(counts) for part, counts in _CROP_COUNTS.items()}),
            "download_megabytes": find_architecture(_ARCHITECTURE).megabytes,
        }

    def measure(self) -> Scenario:
        """Return the manifest. Nothing in it needs the weights, which are known by their checksum."""
        splits = self.splits()
        fields = self.manifest_fields()
        shown = splits.test.take(sample_rows(splits.test))
        # A field that is added to Preprocessing later must not change the fingerprint.
        preprocessing = fields["preprocessing"].model_dump(include={"resize", "mean", "std"})
        return Scenario(
            **fields,
            name=self.name,
            fingerprint=digest(RESNET18.checksum, preprocessing, splits.key),
            input_shape=splits.test.inputs.shape[1:],
            sizes={name: len(split) for name, split in splits.named().items()},
            clean_accuracy=1,  # The labels are its own answers.
            cuts=trace_network(untrained_network(), splits.train.inputs, fields["preprocessing"]).cuts,
            default_cut=_DEFAULT_CUT,
            samples=tuple(describe_samples(shown, InputDisplay("picture"))),
        )

    def write_assets(self) -> Scenario:
        """Write whatever is missing, and the manifest. The weights are downloaded only if the list of crops is gone."""
        for counts in _CROP_COUNTS.values():
            for photograph in counts:
                if not photographs.path_of(photograph).exists():
                    photographs.write_photograph(_original(photograph))
        if not photographs.CROPS_FILE.exists():
            network = nn.Sequential(Normalise(IMAGENET_MEAN, IMAGENET_STD), self.network())
            photographs.write_crops(list(_choose_crops(network)))
        return super().write_assets()


def untrained_network() -> nn.Module:
    """Return the architecture with random weights."""
    with seeded(0, "architecture"):
        return build(_ARCHITECTURE, _CLASSES)


def _original(photograph: str) -> Path:
    """Find a sample photograph in the package that installs it."""
    for package, folder in _SAMPLE_FOLDERS.items():
        spec = find_spec(package)
        assert spec is not None
        for path in (Path(spec.origin or "").parent / folder).glob(f"{photograph}.*"):
            return path
    raise FileNotFoundError(photograph)


def _choose_crops(network: nn.Module) -> Iterator[AnsweredCrop]:
    """Yield every row of the scenario, split by split."""
    random = np.random.default_rng(0)
    for part, counts in _CROP_COUNTS.items():
        split = "attack" if part == "validation" else part
        shown = _SHOWN if part == "test" else ()
        yield from _surest(network, split, shown, among=1)
        rows = []
        for photograph, count in counts.items():
            wanted = count - sum(crop.photograph == photograph for crop in shown)
            crops = photographs.random_crops(photograph, random, recolour=part in _RECOLOURED)
            rows += _surest(network, split, list(islice(crops, wanted * _CANDIDATES_PER_CROP)), _CANDIDATES_PER_CROP)
        yield from (rows[index] for index in random.permutation(len(rows)))


def _surest(network: nn.Module, split: str, crops: Sequence[Crop], among: int) -> list[AnsweredCrop]:
    """Keep one crop `among` every so many: the one whose answer the network is surest of."""
    if not crops:
        return []
    probabilities, answers = map_all(network, np.stack([crop.pixels() for crop in crops])).softmax(1).max(1)
    kept = np.arange(0, len(crops), among) + probabilities.view(-1, among).argmax(1).numpy()
    return [AnsweredCrop(split, crops[index], int(answers[index])) for index in kept]
