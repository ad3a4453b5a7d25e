"""The architectures that Shredder knows by name, and what each takes."""

import re
from dataclasses import dataclass

from shredder_core.errors import unknown_name
from shredder_core.spec.input_kind import Kind

HUB_PREFIX = "hf:"
"""Starts the name of a repository on huggingface.co. In a recipe or a manifest, a model's folder has it too."""
IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_STD = (0.229, 0.224, 0.225)


@dataclass(frozen=True)
class Architecture:
    """A network that a scenario can ask for by name."""

    name: str
    title: str
    kind: Kind = "picture"
    side: int = 32
    """The height and width of the pictures that it takes by default."""
    pretrained: str | None = None
    """Where ImageNet weights come from: `torchvision`, or `hf:` and a repository."""
    megabytes: int = 0
    """The size of the download of those weights."""
    segments: bool = False
    """True if it answers with a mask. It then takes pictures of about their own size, up to `side`."""


ARCHITECTURES = {
    entry.name: entry
    for entry in (
        Architecture("convnet", "Small ConvNet (4 conv + 3 dense)"),
        Architecture("cifar", "CIFAR-10 network (2 conv + 3 dense)"),
        Architecture("lenet", "LeNet (3 conv + 2 dense)"),
        Architecture("svhn", "SVHN network (7 conv + 1 dense)"),
        Architecture("resnet14", "ResNet-14"),
        Architecture("resnet18", "ResNet-18", side=224, pretrained="hf:timm/resnet18.a1_in1k", megabytes=47),
        Architecture("resnet50", "ResNet-50", side=224, pretrained="hf:timm/resnet50.a1_in1k", megabytes=102),
        Architecture("alexnet", "AlexNet", side=224, pretrained="torchvision", megabytes=244),
        Architecture("vgg16", "VGG-16", side=224, pretrained="torchvision", megabytes=553),
        Architecture("mobilenet_v2", "MobileNetV2", side=224, pretrained="torchvision", megabytes=14),
        Architecture("vit_b_16", "ViT-B/16", side=224, pretrained="torchvision", megabytes=346),
        Architecture("unet", "Small U-Net, for segmentation", side=128, segments=True),
        Architecture("text", "Text network (3 conv + 2 dense)", kind="text"),
        Architecture("text_small", "Small text network (3 conv + 2 dense)", kind="text"),
        Architecture("conv1d", "Signal network (3 conv + 2 dense)", kind="signal"),
        Architecture("mlp", "Three dense layers", kind="values"),
    )
}
DEFAULT_SEGMENTER = "unet"

_ALIASES = {"cifar10": "cifar", "cifarnet": "cifar", "lenet5": "lenet", "newsgroups": "text", "vit": "vit_b_16"}


def is_code(network: str) -> bool:
    """Say whether `network` names the user's own `module:function`."""
    return ":" in network and not is_hub_model(network)


def is_hub_model(network: str) -> bool:
    """Say whether `network` names a model of transformers or timm, which describes itself in its own files."""
    return network.startswith(HUB_PREFIX)


def find_architecture(name: str) -> Architecture:
    """Find an architecture by its name or an alias, whatever its case and punctuation."""
    names_by_spelling = {_normalise(key): key for key in ARCHITECTURES} | _ALIASES
    spelling = _normalise(name)
    if spelling not in names_by_spelling:
        raise unknown_name("network", name, [*ARCHITECTURES, "hf:REPOSITORY", "module:function"])
    return ARCHITECTURES[names_by_spelling[spelling]]


def _normalise(name: str) -> str:
    return re.sub(r"[-_ /]", "", name.lower())
