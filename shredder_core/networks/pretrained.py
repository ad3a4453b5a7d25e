"""Pretrained weights, from torchvision or huggingface.co, and the names of ImageNet's classes."""

import io
from pathlib import Path
from typing import Any

from shredder_core.errors import ShredderError
from shredder_core.system.download import Progress, RemoteFile, fetch

_REMEDY = "give a copy of the file with --weights"
_HUB_FILE = "model.safetensors"


def fetch_weights(origin: str, architecture: str, progress: Progress) -> Path:
    """`origin` is `torchvision`, or `hf:` and a repository."""
    if origin.startswith("hf:"):
        return _from_hub(origin.removeprefix("hf:"), progress)
    from torchvision.models import get_model_weights

    url = get_model_weights(architecture).DEFAULT.url
    name = url.rpartition("/")[2]
    # torchvision ends each file's name with the start of its SHA-256.
    return fetch(RemoteFile(name, url, Path(name).stem.rpartition("-")[2], "sha256"), progress, _REMEDY)


def _from_hub(repository: str, progress: Progress) -> Path:
    import huggingface_hub
    from tqdm import tqdm

    class Bar(tqdm):
        def __init__(self, *arguments: Any, **options: Any) -> None:
            super().__init__(total=options.get("total"), initial=options.get("initial", 0), file=io.StringIO())

        def display(self, *arguments: Any, **options: Any) -> None:
            if self.total:
                progress(f"Downloading {repository} ({self.total / 1e6:,.1f} MB)", min(1, self.n / self.total))

    try:
        return Path(huggingface_hub.hf_hub_download(repository, _HUB_FILE, tqdm_class=Bar))
    except Exception as error:  # the client raises its own errors, its HTTP library's and the system's
        cause = str(error).strip().splitlines()[0].rstrip(".") if str(error).strip() else type(error).__name__
        raise ShredderError(
            f"Could not download {_HUB_FILE} of {repository} from huggingface.co: {cause}. Try again, or {_REMEDY}."
        ) from error


def imagenet_outputs() -> list[list[str]]:
    """The 1,000 outputs' names. torchvision knows the WordNet ids of Imagenette's ten; others need --classes."""
    from torchvision.datasets import Imagenette
    from torchvision.models import ResNet18_Weights

    ids = {names[0]: wordnet for wordnet, names in Imagenette._WNID_TO_CLASS.items()}
    return [[ids[name], name] if name in ids else [name] for name in ResNet18_Weights.DEFAULT.meta["categories"]]
