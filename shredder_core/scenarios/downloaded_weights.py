"""The weights that `resnet18-photos` downloads on first use. Pages fetch them too, so this does not import torch."""

from pathlib import Path

from shredder_core.system.download import Progress, RemoteFile, downloads_folder, fetch

RESNET18 = RemoteFile(
    name="resnet18.a1_in1k.safetensors",
    url=(
        "https://huggingface.co/timm/resnet18.a1_in1k/resolve/491b427b45c94c7fb0e78b5474cc919aff584bbf/"
        "model.safetensors"
    ),
    checksum="80c49dee3da4822c009c5a7fe591e9223c5a2cfcf95a4067ca4dfb5a7b89c612",
    algorithm="sha256",
)


def fetch_resnet18(progress: Progress) -> Path:
    """Return the path of the weights, which are downloaded unless a true copy is there already."""
    return fetch(RESNET18, progress, "set SHREDDER_MIRROR to a server that has it")


def has_resnet18() -> bool:
    """Say whether they have been downloaded."""
    return (downloads_folder() / RESNET18.name).is_file()
