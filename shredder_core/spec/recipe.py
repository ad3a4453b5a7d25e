"""How to make a scenario from a user's files or a public data set, and the preview that comes before."""

from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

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
