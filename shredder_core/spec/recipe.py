"""How to make a scenario from a user's files or a public data set, and the preview that comes before."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from shredder_core.errors import ShredderError, quoted
from shredder_core.spec.architectures import Kind, find_architecture, is_code
from shredder_core.spec.scenario import Sample

# What `weights` may be, besides a file or `hf:REPOSITORY`.
PRETRAINED, RANDOM = "pretrained", "random"
Side = Annotated[int, Field(ge=8, le=1024)]


@dataclass(frozen=True)
class Source:
    """A public data set that the ecosystem has a loader for."""

    title: str
    megabytes: int
    credit: str


SOURCES = {
    "fashion-mnist": Source("Fashion-MNIST", 31, "Fashion-MNIST, by Xiao, Rasul and Vollgraf"),
    "cifar10": Source("CIFAR-10", 171, "CIFAR-10, by Krizhevsky, Nair and Hinton"),
    "svhn": Source("SVHN", 246, "SVHN, by Netzer et al. (non-commercial use)"),
    "imagenette": Source("Imagenette", 342, "ImageNet, by Deng et al., as selected by Howard (non-commercial use)"),
    "celeba": Source("CelebA", 1500, "CelebA, by Liu, Luo, Wang and Tang (non-commercial research)"),
    "newsgroups": Source("20 Newsgroups", 14, "20 Newsgroups, collected by Lang and split by Rennie"),
}


class Recipe(BaseModel):
    """Whatever is None is worked out from the data and the network."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    name: str
    data: str | None = None
    source: str | None = None
    """One of `SOURCES`. It is downloaded, unless `data` is a local copy."""
    network: str | None = None
    weights: str | None = None
    input: str | None = None
    public: str | None = None
    private: str | None = None
    groups: dict[str, list[str]] = {}
    classes: list[list[str]] | None = None
    """For each of the network's outputs in order, the names that it goes by."""
    vocabulary: list[str] | None = None
    size: tuple[Side, Side] | None = None
    channels: Literal[1, 3] | None = None
    resize: Literal["crop", "stretch"] | None = None
    mean: tuple[float, ...] | None = None
    std: tuple[Annotated[float, Field(gt=0)], ...] | None = None
    epochs: float | None = Field(None, gt=0, le=1000)
    code_folder: str | None = None
    """Where `module:function` is imported from."""
    replace: bool = False
    title: str | None = None
    credit: str = ""

    @property
    def downloads(self) -> dict[str, int]:
        """What may have to be fetched, in megabytes."""
        wanted = {}
        if self.source and not self.data:
            wanted[SOURCES[self.source].title] = SOURCES[self.source].megabytes
        if self.network and not is_code(self.network) and self.weights in (None, PRETRAINED):
            architecture = find_architecture(self.network)
            if architecture.pretrained:
                wanted[f"{architecture.title}'s weights"] = architecture.megabytes
        return wanted


_LIVING = ["bird", "cat", "deer", "dog", "frog", "horse"]
PRESETS: dict[str, dict[str, Any]] = {
    "fashion-mnist": {"title": "LeNet: Fashion-MNIST", "source": "fashion-mnist", "network": "lenet"},
    "cifar10": {"title": "CIFAR-10: which class?", "source": "cifar10", "network": "cifar"},
    "cifar10-living": {
        "title": "CIFAR-10: living or not?",
        "source": "cifar10",
        "network": "cifar",
        "groups": {"living": _LIVING},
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


class Preview(BaseModel):
    """What a recipe would make. Nothing has been saved."""

    rows: int
    kind: Kind
    columns: list[str]
    problem: str | None = None
    """Why the recipe cannot be used as it stands. The fields below are then empty."""
    public: str | None = None
    private: str | None = None
    samples: list[Sample] = []
    captions: list[list[str]] = []
    answers: list[str] = []
    """The network's answers to the samples, where it has weights already."""
    facts: dict[str, str] = {}
    notices: list[str] = []
    seconds: float = 0


def check_name(name: str) -> str:
    reserved = re.fullmatch(r"(con|prn|aux|nul|com\d|lpt\d)(\..*)?", name, re.IGNORECASE)
    if reserved or not re.fullmatch(r"[A-Za-z0-9]([A-Za-z0-9._-]{0,58}[A-Za-z0-9])?", name):
        raise ShredderError(
            f"{quoted(name)} cannot be a scenario's name. Use up to 60 letters, digits, dots, hyphens and "
            "underscores, with a letter or digit at each end."
        )
    return name


def make_recipe(name: str, *, use_preset: bool = True, **given: Any) -> Recipe:
    """Check what was given, with a preset of the same name filling the gaps. Paths become absolute."""
    chosen = {key: value for key, value in given.items() if value not in (None, "", {})}
    check_name(name)
    preset = dict(PRESETS.get(name, {})) if use_preset else {}
    if chosen.keys() & {"network", "public", "groups"}:
        preset.pop("title", None)
    if "public" in chosen:
        preset.pop("private", None)
    values = preset | chosen
    if (data := values.get("data")) in SOURCES and not Path(data).exists():
        values |= {"source": data, "data": None}
    elif data is not None:
        values["data"] = _existing(data, "data")
    elif "source" not in values:
        raise ShredderError(
            f"Say where the data of {name} is, with --data PATH. These need no path, and are downloaded: "
            f"{', '.join(key for key, entry in PRESETS.items() if 'source' in entry)}."
        )
    if (weights := str(values.get("weights", RANDOM))) not in (PRETRAINED, RANDOM) and not weights.startswith("hf:"):
        values["weights"] = _existing(weights, "weights file")
    if network := values.get("network"):
        if not isinstance(network, str):
            raise ShredderError("A stored scenario needs its network as a name or as 'module:function', not live.")
        values |= {"code_folder": str(Path.cwd())} if is_code(network) else {"network": find_architecture(network).name}
    elif "weights" in values:
        raise ShredderError("Weights need their architecture. Name it with --network.")
    if isinstance(size := values.get("size"), int | str):
        sides = re.split(r"\s*[x×,]\s*", str(size).strip().lower())
        values["size"] = sides * 2 if len(sides) == 1 else sides
    for key in ("mean", "std"):
        if isinstance(values.get(key), int | float | str):
            values[key] = re.split(r"[,;\s]+", str(values[key]).strip(" []()"))
    try:
        return Recipe(name=name, **values)
    except ValidationError as error:
        problem = error.errors()[0]
        key = str(problem["loc"][0])
        raise ShredderError(f"{key} cannot be {quoted(given.get(key))}: {problem['msg'].lower()}.") from None


def parse_groups(assignments: list[str]) -> dict[str, list[str]]:
    groups: dict[str, list[str]] = {}
    for assignment in filter(str.strip, assignments):
        name, _, members = (part.strip() for part in assignment.partition("="))
        if not (name and members):
            raise ShredderError(f"A group is NAME=CLASS,CLASS, such as living=cat,dog, not {quoted(assignment)}.")
        groups.setdefault(name, []).extend(member.strip() for member in members.split(",") if member.strip())
    return groups


def _existing(path: str | Path, what: str) -> str:
    try:
        return str(Path(path).expanduser().resolve(strict=True))
    except (OSError, ValueError, RuntimeError):
        raise ShredderError(f"There is no {what} at {quoted(str(path), 200)}. Check the path.") from None
