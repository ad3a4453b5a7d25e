"""Pretrained weights, from torchvision or huggingface.co, and the names of ImageNet's classes."""

import io
from pathlib import Path
from typing import Any

from shredder_core.errors import ShredderError
from shredder_core.spec.architectures import HUB_PREFIX
from shredder_core.system.download import Progress, RemoteFile, describe_status, fetch

REMEDY = "give a copy of the file with --weights"
HUB_FILE = "model.safetensors"


def fetch_weights(origin: str, architecture: str, progress: Progress) -> Path:
    """Return the path of downloaded weights. `origin` is `torchvision` or `hf:REPOSITORY`."""
    if origin.startswith(HUB_PREFIX):
        return _fetch_file_from_hub(origin.removeprefix(HUB_PREFIX), progress)
    from torchvision.models import get_model_weights

    url = get_model_weights(architecture).DEFAULT.url
    name = url.rpartition("/")[2]
    # torchvision ends each file's name with the start of its SHA-256.
    checksum = Path(name).stem.rpartition("-")[2]
    return fetch(RemoteFile(name, url, checksum, "sha256"), progress, REMEDY)


def fetch_from_hub(repository: str, patterns: list[str], progress: Progress) -> Path:
    """Download those of a repository's files that match the patterns, and return the folder that holds them."""
    import huggingface_hub

    try:
        bar = _progress_bar(repository, progress)
        return Path(huggingface_hub.snapshot_download(repository, allow_patterns=patterns, tqdm_class=bar))
    except Exception as error:  # The client raises its own errors, its HTTP library's and the system's.
        raise ShredderError(
            f"Could not download {repository} from huggingface.co: {_describe_hub_failure(error)}. "
            "Check its name and try again, or give the folder of a copy."
        ) from error


def _fetch_file_from_hub(repository: str, progress: Progress) -> Path:
    """Download with the hub's own client, which has the user's token, a cache and retries."""
    import huggingface_hub

    try:
        bar = _progress_bar(repository, progress)
        return Path(huggingface_hub.hf_hub_download(repository, HUB_FILE, tqdm_class=bar))
    except Exception as error:
        raise ShredderError(
            f"Could not download {HUB_FILE} of {repository} from huggingface.co: {_describe_hub_failure(error)}. "
            f"Try again, or {REMEDY}."
        ) from error


def _progress_bar(repository: str, progress: Progress) -> type:
    """Return a class for the hub's client, which reports to `progress` and draws nothing."""
    from tqdm import tqdm

    class ProgressBar(tqdm):
        def __init__(self, *arguments: Any, **options: Any) -> None:
            self._counts_bytes = options.get("unit") == "B"
            super().__init__(
                *arguments, total=options.get("total"), initial=options.get("initial", 0), file=io.StringIO()
            )

        def display(self, *arguments: Any, **options: Any) -> None:
            if self.total and self._counts_bytes:
                progress(f"Downloading {repository} ({self.total / 1e6:,.1f} MB)", min(1, self.n / self.total))

    return ProgressBar


def _describe_hub_failure(error: Exception) -> str:
    """Say why a download failed. The client wraps a 403 or a 500 in an error about the connection."""
    for reported in (error, error.__cause__):
        response = getattr(reported, "response", None)
        if response is not None and response.is_error:
            return describe_status(response.status_code)
    lines = str(error).strip().splitlines()
    return lines[0].rstrip(".") if lines else type(error).__name__


def imagenet_outputs() -> list[list[str]]:
    """Return the names of each of ImageNet's 1,000 outputs.

    Imagenette's ten classes also go by their WordNet ids. torchvision knows no others, so those need --classes.
    """
    from torchvision.datasets import Imagenette
    from torchvision.models import ResNet18_Weights

    wordnet_ids = {names[0]: wordnet_id for wordnet_id, names in Imagenette._WNID_TO_CLASS.items()}
    categories = ResNet18_Weights.DEFAULT.meta["categories"]
    return [[wordnet_ids[name], name] if name in wordnet_ids else [name] for name in categories]
