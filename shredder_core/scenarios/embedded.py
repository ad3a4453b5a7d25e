"""Train the embedded networks and write their manifests: `python -m shredder_core.make_assets`.

Weights that are already there are kept, so delete `assets/weights/` to train them again.
"""

from collections import OrderedDict
from pathlib import Path

from safetensors.torch import load_file, save_file
from torch import nn

from shredder_core.data import mnist
from shredder_core.ml.batches import map_all
from shredder_core.ml.randomness import seeded
from shredder_core.networks.architectures import build
from shredder_core.networks.training import jitter, train_network
from shredder_core.scenarios.manifest import build_workload
from shredder_core.scenarios.workload import trace_network
from shredder_core.spec.scenario import Label, Published
from shredder_core.system.paths import ASSETS

DIGIT = Label(name="digit", classes=tuple("0123456789"))
ABOVE_FIVE = Label(name="digit above 5", classes=("5 or less", "above 5"))
# Scenario stem: title, architecture, epochs.
NETWORKS = {"lenet": ("LeNet", "lenet", 15), "resnet": ("ResNet-14", "resnet14", 5)}
PUBLISHED = {
    "lenet-mnist": [
        Published(source="self-supervised Shredder paper", cut="conv3", accuracy_loss=0.0131, information_loss=0.896)
    ],
    "lenet-mnist-digits": [
        Published(source="Shredder paper, ASPLOS 2020", cut="conv3", accuracy_loss=0.0134, information_loss=0.9374)
    ],
}


def _digit_network(architecture: str, epochs: int) -> nn.Module:
    train = mnist.digits().train
    with seeded(0, architecture) as random:
        network = build(architecture, len(DIGIT.classes))
        train_network(network, train.inputs, train.public, epochs=epochs, random=random, augment=jitter)
    return network


def _above_five_network(architecture: str, digits: nn.Module) -> nn.Module:
    """A two-class head on the digit network's features, which know more than that head needs."""
    train = mnist.above_five().train
    with seeded(0, f"{architecture} head") as random:
        layers = list(build(architecture, len(ABOVE_FIVE.classes)).named_children())
        depth = [name for name, _ in layers].index("flatten") + 1
        features = nn.Sequential(OrderedDict(list(digits.named_children())[:depth])).eval()
        head = nn.Sequential(OrderedDict(layers[depth:]))
        train_network(head, map_all(features, train.inputs), train.public, epochs=5, random=random)
    return nn.Sequential(OrderedDict([*features.named_children(), *head.named_children()]))


def _weights(name: str) -> Path:
    return ASSETS / "weights" / f"{name}.safetensors"


def main() -> None:
    for stem, (title, architecture, epochs) in NETWORKS.items():
        digits_name, binary_name = f"{stem}-mnist-digits", f"{stem}-mnist"
        if not (_weights(digits_name).exists() and _weights(binary_name).exists()):
            digits = _digit_network(architecture, epochs)
            _weights(digits_name).parent.mkdir(exist_ok=True)
            save_file(digits.state_dict(), _weights(digits_name))
            save_file(_above_five_network(architecture, digits).state_dict(), _weights(binary_name))
        for name, data, splits, question, public, private in (
            (binary_name, "mnist-above-five", mnist.above_five(), "digit above 5?", ABOVE_FIVE, DIGIT),
            (digits_name, "mnist-digits", mnist.digits(), "which digit?", DIGIT, None),
        ):
            network = build(architecture, len(public.classes))
            network.load_state_dict(load_file(_weights(name)))
            scenario = build_workload(
                trace_network(network, splits.train.inputs),
                splits,
                name=name,
                title=f"{title}: {question}",
                architecture=architecture,
                embedded_data=data,
                credit=mnist.CREDIT,
                public=public,
                private=private,
                published=PUBLISHED.get(name, []),
            ).scenario
            manifest = scenario.model_dump_json(indent=1) + "\n"
            (ASSETS / "scenarios" / f"{name}.json").write_text(manifest, encoding="utf-8")
            print(f"{name}: {scenario.clean_accuracy:.2%} on the test split")


if __name__ == "__main__":
    main()
