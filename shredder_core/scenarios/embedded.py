"""Training the embedded networks and writing their manifests, for `python -m shredder_core.make_assets`.

Weights that are already there are kept, so delete `assets/weights/` to train them again.
"""

from collections import OrderedDict
from dataclasses import dataclass

from safetensors.torch import load_file, save_file
from torch import nn

from shredder_core.data import mnist
from shredder_core.ml.batches import map_all
from shredder_core.ml.randomness import seeded
from shredder_core.networks.architectures import build
from shredder_core.networks.training import jitter, train_network
from shredder_core.scenarios.manifest import build_workload
from shredder_core.scenarios.storage import EMBEDDED_DATA, embedded_weights_path
from shredder_core.scenarios.workload import trace_network
from shredder_core.spec.scenario import Label, Published
from shredder_core.system.paths import ASSETS


@dataclass(frozen=True)
class _Model:
    """An architecture that is embedded once for each question."""

    prefix: str
    title: str
    architecture: str
    epochs: int


@dataclass(frozen=True)
class _Question:
    """What a network is asked of an MNIST picture, and what it should not reveal."""

    suffix: str
    title: str
    embedded_data: str
    public: Label
    private: Label | None = None

    def scenario_name(self, model: _Model) -> str:
        return f"{model.prefix}-{self.suffix}"


_MODELS = (
    _Model(prefix="lenet", title="LeNet", architecture="lenet", epochs=15),
    _Model(prefix="resnet", title="ResNet-14", architecture="resnet14", epochs=5),
)
_DIGIT = Label(name="digit", classes=tuple("0123456789"))
_WHICH_DIGIT = _Question(suffix="mnist-digits", title="which digit?", embedded_data="mnist-digits", public=_DIGIT)
_ABOVE_FIVE = _Question(
    suffix="mnist",
    title="digit above 5?",
    embedded_data="mnist-above-five",
    public=Label(name="digit above 5", classes=("5 or less", "above 5")),
    private=_DIGIT,
)
_HEAD_EPOCHS = 5
_PUBLISHED = {
    "lenet-mnist": [
        Published(source="self-supervised Shredder paper", cut="conv3", accuracy_loss=0.0131, information_loss=0.896)
    ],
    "lenet-mnist-digits": [
        Published(source="Shredder paper, ASPLOS 2020", cut="conv3", accuracy_loss=0.0134, information_loss=0.9374)
    ],
}


def main() -> None:
    """Train any embedded network that has no weights, and write every manifest."""
    for model in _MODELS:
        _train_if_missing(model)
        _write_manifest(model, _ABOVE_FIVE)
        _write_manifest(model, _WHICH_DIGIT)


def _train_if_missing(model: _Model) -> None:
    digits_path = embedded_weights_path(_WHICH_DIGIT.scenario_name(model))
    above_five_path = embedded_weights_path(_ABOVE_FIVE.scenario_name(model))
    if digits_path.exists() and above_five_path.exists():
        return
    digit_network = _train_digit_network(model)
    digits_path.parent.mkdir(exist_ok=True)
    save_file(digit_network.state_dict(), digits_path)
    save_file(_train_above_five_network(model, digit_network).state_dict(), above_five_path)


def _train_digit_network(model: _Model) -> nn.Module:
    train = mnist.digits().train
    with seeded(0, model.architecture) as random:
        network = build(model.architecture, len(_DIGIT.classes))
        train_network(network, train.inputs, train.public, epochs=model.epochs, random=random, augment=jitter)
    return network


def _train_above_five_network(model: _Model, digit_network: nn.Module) -> nn.Module:
    """Train a two-class head on the digit network's features, which hold more than that head needs."""
    train = mnist.above_five().train
    with seeded(0, f"{model.architecture} head") as random:
        layers = list(build(model.architecture, len(_ABOVE_FIVE.public.classes)).named_children())
        head_start = [name for name, _ in layers].index("flatten") + 1
        features = nn.Sequential(OrderedDict(list(digit_network.named_children())[:head_start])).eval()
        head = nn.Sequential(OrderedDict(layers[head_start:]))
        train_network(head, map_all(features, train.inputs), train.public, epochs=_HEAD_EPOCHS, random=random)
    return nn.Sequential(OrderedDict([*features.named_children(), *head.named_children()]))


def _write_manifest(model: _Model, question: _Question) -> None:
    name = question.scenario_name(model)
    splits = EMBEDDED_DATA[question.embedded_data]()
    network = build(model.architecture, len(question.public.classes))
    network.load_state_dict(load_file(embedded_weights_path(name)))
    scenario = build_workload(
        trace_network(network, splits.train.inputs),
        splits,
        name=name,
        title=f"{model.title}: {question.title}",
        architecture=model.architecture,
        embedded_data=question.embedded_data,
        credit=mnist.CREDIT,
        public=question.public,
        private=question.private,
        holdout_is_unseen=True,
        published=_PUBLISHED.get(name, []),
    ).scenario
    (ASSETS / "scenarios" / f"{name}.json").write_text(scenario.model_dump_json(indent=1) + "\n", encoding="utf-8")
    print(f"{name}: {scenario.clean_accuracy:.2%} on the test split")
