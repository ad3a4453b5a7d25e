"""A scenario's manifest: all that can be known of a network and its data without loading either."""

import math
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict

from shredder_core.errors import unknown_name
from shredder_core.spec.input_kind import INPUT_KINDS, InputKind, Kind
from shredder_core.spec.measures import INPUT_MEASURES, InputMeasure
from shredder_core.spec.task import TASKS, Task, TaskName

FORMAT = 1
"""The version of the manifest's layout."""
DEFAULT_SCENARIO = "lenet-mnist"
LIVE = "live:"
"""Starts the name of a scenario that is made of live Python objects."""
UNLABELLED = -1
"""The private label of a row that has none, or whose class is too rare to attack."""
PADDING = -1
"""Fills a transformer's row of tokens after the text's end."""
TRANSFORMER_BLOCK = "transformer block"
"""The `Cut.layer` of a cut that follows one."""
INPUT_CUT = "input"
"""The name and the `Cut.layer` of the cut before a segmentation network's first layer."""
Interpolation = Literal["nearest", "lanczos", "bilinear", "bicubic", "box", "hamming"]
"""Pillow's filters, in the order of their numbers."""
_DESCRIBED_FIELDS = {
    "name",
    "title",
    "architecture",
    "credit",
    "kind",
    "task",
    "preprocessing",
    "input_shape",
    "sizes",
    "clean_accuracy",
    "default_cut",
    "notices",
    "skipped",
}
TRAINED_HERE_NOTICE = "The network was trained for"
"""A manifest tells that Shredder trained its network by a notice that starts so. This is part of the format."""


class _FrozenModel(BaseModel):
    model_config = ConfigDict(frozen=True)


class Cut(_FrozenModel):
    """A place in the network where one tensor passes from the edge to the cloud, and perhaps a mask."""

    name: str
    aliases: tuple[str, ...] = ()
    """Other names by which the cut can be asked for."""
    shape: tuple[int, ...]
    """The shape of one input's activation."""
    layer: str
    """What runs just before the cut, in words."""
    natural: bool = True
    """False between a layer and the activation function or pooling that follows it."""
    sends: str
    """The name of the graph's node whose value is sent."""
    follows: str
    """The name of the last node that the edge runs."""
    edge_operations: int
    """The operations before the cut, for one input."""
    cloud_operations: int
    """The operations after the cut, for one input."""
    masked: bool = False
    """True if the activation is a text's [width, tokens], and a mask that marks the padding crosses with it."""

    @property
    def mask_bytes(self) -> int:
        """The size of one input's mask on the wire."""
        return self.shape[-1] if self.masked else 0

    @property
    def is_input(self) -> bool:
        """Whether the edge has no layers, so that its activation is the input itself."""
        return self.layer == INPUT_CUT

    @property
    def size(self) -> int:
        """The number of values in one input's activation."""
        return math.prod(self.shape)

    @property
    def edge_share(self) -> float:
        """The share of the network's operations that the edge does."""
        return self.edge_operations / max(1, self.edge_operations + self.cloud_operations)


class Label(_FrozenModel):
    """A public or private label: its name, and its classes' names in the order of their numbers."""

    name: str
    classes: tuple[str, ...]


class Sample(_FrozenModel):
    """One test input that pages show, as a picture or a text, with the numbers of its classes."""

    picture: str | None = None
    """A data URI: a PNG, or the plot of a signal."""
    text: str | None = None
    public: int
    answer: str | None = None
    """The right answer in words, if that is more than the name of the public class."""
    mask: str | None = None
    """For segmentation, a data URI of the picture with its true mask drawn over it."""
    private: int | None = None


class Published(_FrozenModel):
    """A paper's own result for this scenario, which charts show for comparison. Both losses are fractions."""

    source: str
    cut: str
    accuracy_loss: float
    information_loss: float


class Preprocessing(_FrozenModel):
    """How a picture is brought to the network's input shape, and how its values from 0 to 1 are then normalised."""

    resize: Literal["crop", "stretch"] = "stretch"
    mean: tuple[float, ...] = (0,)
    std: tuple[float, ...] = (1,)
    interpolation: Interpolation = "bilinear"
    resize_to: int | tuple[int, int] | None = None
    """The shorter side, or the height and width, that a picture is brought to before its centre is cropped."""
    centring: Literal["floor", "round"] = "floor"
    """How that crop's offset is made a whole number. transformers and timm differ in this."""
    time_first: bool = False
    """True for signals of [time, channels]. Others are [channels, time]."""


class Outputs(_FrozenModel):
    """What a network's outputs stand for, if they are several labels, numbers or a mask, and not one class."""

    names: tuple[str, ...]
    mean: tuple[float, ...] = ()
    deviation: tuple[float, ...] = ()
    """With `mean`, what the targets of a regression are standardised by."""
    in_target_units: bool = False
    """True if the network gives a regression's targets in their own units. One that Shredder trains does not."""
    mask_size: tuple[int, int] | None = None
    """For segmentation, the height and width of a mask. `names` are then its classes, with the background first."""


class HubModel(_FrozenModel):
    """All that is needed to build a model of transformers or timm again, without its repository."""

    library: Literal["transformers", "timm"]
    role: Literal["classifier", "encoder", "language model"]
    """An encoder has a head that Shredder trained. A language model gives the scores of the next token."""
    config: dict[str, Any]


class Photographs(_FrozenModel):
    """The names of the photographs that each split's rows are crops of. None is in two splits."""

    train: tuple[str, ...]
    holdout: tuple[str, ...]
    attack: tuple[str, ...]
    validation: tuple[str, ...]
    """Those of the attack split's last rows, on which attackers are validated."""
    test: tuple[str, ...]

    @property
    def withheld(self) -> tuple[str, ...]:
        """Those that no attacker may train on, even if it finds them in public."""
        return (*self.validation, *self.test)


class Scenario(_FrozenModel):
    """A trained network, its data and its cuts."""

    format: int = FORMAT
    name: str
    title: str
    architecture: str = ""
    """A known architecture's name, the user's `module:function`, or `hf:` and where a hub model came from."""
    hub: HubModel | None = None
    code_folder: str | None = None
    """The folder from which the user's `module:function` is imported."""
    embedded_data: str | None = None
    """The name of a built-in scenario's data. An added scenario has its data in its own folder."""
    credit: str = ""
    """Whose data it is."""
    fingerprint: str
    """A digest of the network, its weights and the data."""
    kind: Kind = "picture"
    task: TaskName = "classes"
    preprocessing: Preprocessing = Preprocessing()
    input_shape: tuple[int, ...]
    input_range: tuple[float, float] = (0, 1)
    """The values that stand for black and white."""
    takes_tokens: bool = False
    """True if an input is a text's tokens in their order. Shredder's own text networks take only its rarer words."""
    value_names: tuple[str, ...] = ()
    """The name of each column of a row of numbers, if the data gave any."""
    public: Label
    """With `outputs`, its classes are groups of similar answers, for the measures and defences that need classes."""
    outputs: Outputs | None = None
    private: Label | None = None
    other_private: tuple[Label, ...] = ()
    """Further private labels. The audit attacks them too, but defences aim only at `private`."""
    sizes: dict[str, int]
    """The number of rows in each split: train, holdout, attack and test."""
    photographs: Photographs | None = None
    """Where the rows come from, if they are crops of a few photographs and so far from independent."""
    download_megabytes: int = 0
    """The size of a built-in scenario's pretrained weights, which are downloaded on first use."""
    holdout_is_unseen: bool | None = None
    """Whether the network is known not to have been trained on the hold-out split. None in manifests of release 1."""
    clean_accuracy: float
    """The network's score on the test split with no defence, by the task's metric."""
    cuts: tuple[Cut, ...]
    default_cut: str
    samples: tuple[Sample, ...] = ()
    published: tuple[Published, ...] = ()
    notices: tuple[str, ...] = ()
    """What the user should know of how the files were read."""
    skipped: tuple[str, ...] = ()
    """Each file or row that was left out, with the reason."""

    def cut(self, name: str | None = None) -> Cut:
        """Find a cut by its name or an alias. None gives the default cut."""
        wanted = self.default_cut if name is None else name
        for cut in self.cuts:
            if wanted == cut.name or wanted in cut.aliases:
                return cut
        raise unknown_name("cut", name, (cut.name for cut in self.natural_cuts), where=f"in {self.name}")

    def describe(self) -> dict[str, Any]:
        """Describe the scenario as `shredder scenarios --json` lists it."""
        return self.model_dump(mode="json", include=_DESCRIBED_FIELDS) | {
            "ready": True,
            "classes": list(self.public.classes),
            "outputs": list(self.output_names),
            "public": self.public.name,
            "private": self.private.name if self.private else None,
            "other_private": [label.name for label in self.other_private],
            "cuts": [cut.name for cut in self.natural_cuts],
        }

    def caption(self, sample: Sample) -> list[str]:
        """Name a sample's public class, and its private one if it has any."""
        names = [sample.answer or self.public.classes[sample.public]]
        if self.private and sample.private is not None:
            names.append(self.private.classes[sample.private])
        return names

    @property
    def task_info(self) -> Task:
        """How the network's answers are scored, and the words for that."""
        return TASKS[self.task]

    @property
    def output_names(self) -> tuple[str, ...]:
        """What each of the cloud's scores stands for."""
        return self.outputs.names if self.outputs else self.public.classes

    @property
    def mask_size(self) -> tuple[int, int] | None:
        """The height and width of an answer, if that is a segmentation mask."""
        return self.outputs.mask_size if self.outputs else None

    @property
    def input_kind(self) -> InputKind:
        return INPUT_KINDS[self.kind]

    @property
    def sends_tokens(self) -> bool:
        """Whether the network is a transformer of text, whose activations hold a vector for each token."""
        return self.cuts[0].masked

    @property
    def measure(self) -> InputMeasure:
        """What reconstructions of the input are scored by."""
        return INPUT_MEASURES["tokens" if self.takes_tokens else self.input_kind.measure]

    @property
    def has_mnist_digits(self) -> bool:
        """Whether the inputs are MNIST's handwritten digits."""
        return (self.embedded_data or "").startswith("mnist")

    @property
    def trained_here(self) -> bool:
        """Whether Shredder trained the network, which has then seen the training split alone."""
        if self.embedded_data:
            return bool(self.holdout_is_unseen) and not self.download_megabytes
        return any(notice.startswith(TRAINED_HERE_NOTICE) for notice in self.notices)

    @property
    def natural_cuts(self) -> tuple[Cut, ...]:
        """The cuts that pages and commands offer. The others can still be asked for by name."""
        return tuple(cut for cut in self.cuts if cut.natural)
