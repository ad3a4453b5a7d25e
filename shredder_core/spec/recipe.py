"""A recipe says how to make a scenario from a user's files or a public data set. A preview shows what it would make."""

from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

from shredder_core.spec.architectures import find_architecture, is_code, is_hub_model
from shredder_core.spec.effort import Effort
from shredder_core.spec.input_kind import Kind
from shredder_core.spec.scenario import Sample

# What a recipe's `weights` may be, besides a file.
PRETRAINED = "pretrained"
RANDOM = "random"

ChosenTask = Literal["classes", "multi-label", "regression", "segmentation"]
"""The tasks that a user can ask for. The others follow from the network, or from the lack of labels."""
Side = Annotated[int, Field(ge=8, le=1024)]


@dataclass(frozen=True)
class Source:
    """A public data set that torchvision or scikit-learn can read."""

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
    """The options of `shredder add`, checked. Whatever is None is worked out from the data and the network."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    name: str
    data: str | None = None
    """The absolute path of the data."""
    source: str | None = None
    """One of `SOURCES`. It is downloaded, unless `data` is a local copy."""
    network: str | None = None
    """An architecture's name, `module:function`, or `hf:` and a repository or the absolute path of a model's folder."""
    weights: str | None = None
    """The absolute path of a file, PRETRAINED, RANDOM, or `hf:` and a repository."""
    input: str | None = None
    """The column or array of inputs. `public` and `private` name those of the labels."""
    public: str | None = None
    private: str | None = None
    other_private: tuple[str, ...] = ()
    """Further private labels, which the audit attacks but defences do not aim at."""
    kind: Kind | None = None
    """What an array of inputs holds, where its shape leaves that open."""
    task: ChosenTask | None = None
    """For several labels or targets, `public` may list their columns with commas between them."""
    length: int | None = Field(None, ge=4, le=4096)
    """The most tokens of a text that a transformer is given."""
    unlabelled: bool = False
    """Whether the trained network's own clean answers are the public label."""
    groups: dict[str, list[str]] = {}
    """The classes in each group, if the public label is a grouping of classes."""
    classes: list[list[str]] | None = None
    """For each of the network's outputs in order, the names that it goes by."""
    vocabulary: list[str] | None = None
    """The word of each token, for a text network that has weights."""
    encoding: str | None = None
    """The encoding of every text file."""
    list_encodings: dict[str, str] = {}
    """The encodings in which `classes` and `vocabulary` were read, by file name, if they came from files."""
    size: tuple[Side, Side] | None = None
    """Height and width."""
    channels: Literal[1, 3] | None = None
    resize: Literal["crop", "stretch"] | None = None
    mean: tuple[float, ...] | None = None
    std: tuple[Annotated[float, Field(gt=0)], ...] | None = None
    epochs: float | None = Field(None, gt=0, le=1000)
    effort: Effort = "standard"
    """How long the network trains, if `epochs` does not say."""
    code_folder: str | None = None
    """Where `module:function` is imported from."""
    replace: bool = False
    title: str | None = None
    credit: str = ""

    @property
    def private_names(self) -> tuple[str, ...]:
        """Every private label that was named, in order."""
        return self.other_private if self.private is None else (self.private, *self.other_private)

    @property
    def downloads(self) -> dict[str, int]:
        """The size in megabytes of each thing that may have to be downloaded, by its title."""
        megabytes = {}
        if self.source and not self.data:
            megabytes[SOURCES[self.source].title] = SOURCES[self.source].megabytes
        network = self.network or ""
        if network and not (is_code(network) or is_hub_model(network)) and self.weights in (None, PRETRAINED):
            architecture = find_architecture(network)
            if architecture.pretrained:
                megabytes[f"{architecture.title}'s weights"] = architecture.megabytes
        return megabytes


class Preview(BaseModel):
    """What a recipe would make. Nothing has been saved."""

    rows: int
    kind: Kind
    columns: list[str]
    """The columns that could be labels."""
    encodings: dict[str, str] = {}
    """The encoding in which each text file was read, by file name."""
    problem: str | None = None
    """Why the recipe cannot be used as it stands. The fields below are then empty."""
    public: str | None = None
    private: str | None = None
    other_private: list[str] = []
    samples: list[Sample] = []
    captions: list[list[str]] = []
    """Each sample's public class, and then its class of each private label."""
    answers: list[str] = []
    """The network's answers to the samples, if it has weights already."""
    facts: dict[str, str] = {}
    notices: list[str] = []
    seconds: float = 0
    """About how long adding the scenario would take."""
