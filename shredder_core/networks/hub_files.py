"""The files of a model on huggingface.co or in a folder, and what they say of its inputs and outputs.

Only JSON, vocabularies and weights are read. A repository's code is never downloaded or run.
"""

import json
import math
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, get_args

import numpy as np
from PIL.Image import Image
from torch import Tensor

from shredder_core.errors import ShredderError
from shredder_core.networks.pretrained import fetch_from_hub, imagenet_outputs
from shredder_core.spec.architectures import HUB_PREFIX
from shredder_core.spec.scenario import Interpolation, Preprocessing
from shredder_core.system.download import Progress, no_progress
from shredder_core.system.extras import import_extra

_CONFIG = "config.json"
_PROCESSOR = "preprocessor_config.json"
_TOKENIZER_FILES = (
    *("tokenizer.json", "tokenizer_config.json", "special_tokens_map.json", "added_tokens.json"),
    *("vocab.txt", "vocab.json", "merges.txt", "*.model"),
)
_SAFETENSORS_FILES = ("model.safetensors", "model-*.safetensors", "model.safetensors.index.json")
_TORCH_FILE = "pytorch_model.bin"
_IMAGENET_CLASSES = 1000
# ConvNeXt's processor, which ResNets use too, stretches pictures of this side or more instead of cropping them.
_CONVNEXT_STRETCH_SIDE = 384


class PictureInput(NamedTuple):
    """The pictures that a model was trained on."""

    shape: tuple[int, ...]
    preprocessing: Preprocessing


@dataclass(frozen=True)
class HubFiles:
    """A model's small files. Its weights are fetched only when they are asked for."""

    reference: str
    """A repository's name, or a folder's absolute path."""
    folder: Path

    @classmethod
    def open(cls, name: str, progress: Progress = no_progress) -> "HubFiles":
        """Find the files of `hf:REPOSITORY` or `hf:FOLDER`."""
        reference = name.removeprefix(HUB_PREFIX)
        if Path(reference).is_absolute():
            return cls(reference, Path(reference))
        return cls(reference, fetch_from_hub(reference, [_CONFIG, _PROCESSOR, *_TOKENIZER_FILES], progress))

    @classmethod
    def from_cache_or_folder(cls, reference: str) -> "HubFiles | None":
        """Find the files of a folder, or of a repository that is in the hub's cache. Nothing is downloaded."""
        import huggingface_hub

        if reference and Path(reference).is_dir():
            return cls(reference, Path(reference))
        with suppress(ValueError):  # It is not a repository's name.
            if isinstance(config := huggingface_hub.try_to_load_from_cache(reference, _CONFIG), str):
                return cls(reference, Path(config).parent)
        return None

    @property
    def has_config(self) -> bool:
        return (self.folder / _CONFIG).is_file()

    @cached_property
    def config(self) -> dict[str, Any]:
        if not self.has_config:
            raise ShredderError(
                f"{self.reference} has no {_CONFIG}. Give a model that transformers' save_pretrained or timm's "
                "save_for_hf wrote."
            )
        return self._read_json(_CONFIG)

    @property
    def is_timm(self) -> bool:
        return "architecture" in self.config and self.config.get("model_type") in (None, "timm_wrapper")

    @property
    def takes_pictures(self) -> bool:
        return self.is_timm or (self.folder / _PROCESSOR).is_file() or "num_channels" in self.config

    def fetch_weights(self, progress: Progress) -> Path:
        """Make sure that the folder holds the weights, and return their file, or the first of several."""
        for patterns in (_SAFETENSORS_FILES, (_TORCH_FILE,)):
            if not Path(self.reference).is_absolute():
                fetch_from_hub(self.reference, list(patterns), progress)
            if found := [path for pattern in patterns for path in sorted(self.folder.glob(pattern))]:
                return found[0]
        raise ShredderError(f"{self.reference} has no weights. It needs {_SAFETENSORS_FILES[0]} or {_TORCH_FILE}.")

    @cached_property
    def output_names(self) -> list[list[str]] | None:
        """The names that each output goes by, with the one to show last. None if the model does not name them."""
        config = self.config
        names = config.get("label_names") or config.get("id2label") or []
        if isinstance(names, dict):
            names = [names[number] for number in sorted(names, key=int)]
        is_imagenet = str(names[0]).startswith("tench") if names else config.get("num_classes") == _IMAGENET_CLASSES
        if is_imagenet and len(names) in (0, _IMAGENET_CLASSES):
            return [[*names[index : index + 1], *usual] for index, usual in enumerate(imagenet_outputs())]
        if not names or names[0] == "LABEL_0":
            return None
        return [[str(name)] for name in names]

    @cached_property
    def picture_input(self) -> PictureInput | None:
        """How the model's own library prepares a picture. None if the files do not say."""
        try:
            if self.has_config and self.is_timm:
                return _timm_input(self._timm_settings) if "input_size" in self._timm_settings else None
            if not (self.folder / _PROCESSOR).is_file():
                return None
            return _transformers_input(self._processor.to_dict(), self.config.get("num_channels", 3))
        except ShredderError:
            raise
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise ShredderError(
                f"The files of {self.reference} do not say usably how its pictures are prepared: {first_line(error)}."
            ) from error

    def prepare_with_library(self, picture: Image) -> Tensor:
        """Return the network's input for a picture, as the model's own library makes it."""
        if self.is_timm:
            timm = import_extra("timm", "hub")
            settings = timm.data.resolve_data_config(pretrained_cfg={"interpolation": "bilinear"} | self._timm_settings)
            return timm.data.create_transform(**settings)(picture)
        return self._processor(picture, return_tensors="pt")["pixel_values"][0]

    @property
    def _timm_settings(self) -> dict[str, Any]:
        return self.config.get("pretrained_cfg", self.config)

    @cached_property
    def _processor(self) -> Any:
        self._read_json(_PROCESSOR)  # A damaged file is named here more plainly than by the library.
        transformers = import_extra("transformers", "hub")
        return transformers.AutoImageProcessor.from_pretrained(self.folder, trust_remote_code=False)

    def tokenizer_json(self) -> str:
        """Return the model's tokenizer, in the format of the tokenizers library."""
        transformers = import_extra("transformers", "hub")
        if not any(path for pattern in _TOKENIZER_FILES for path in self.folder.glob(pattern)):
            raise ShredderError(f"{self.reference} has no tokenizer. Save it beside the model, with save_pretrained.")
        try:
            tokenizer = transformers.AutoTokenizer.from_pretrained(self.folder, trust_remote_code=False)
            return tokenizer.backend_tokenizer.to_str()
        except Exception as error:  # The tokenizers library raises plain Exceptions.
            raise ShredderError(f"The tokenizer of {self.reference} cannot be used: {first_line(error)}.") from error

    def _read_json(self, name: str) -> dict[str, Any]:
        try:
            return dict(json.loads((self.folder / name).read_bytes()))
        except (OSError, ValueError, TypeError) as error:
            raise ShredderError(f"The {name} of {self.reference} cannot be read: {error}.") from error


def first_line(error: Exception) -> str:
    """Return the start of a library's error, to quote in a sentence."""
    return (str(error).strip().splitlines() or [type(error).__name__])[0][:300].rstrip(".")


def _timm_input(settings: dict[str, Any]) -> PictureInput:
    channels, height, width = settings["input_size"]
    scaled = tuple(math.floor(side / settings.get("crop_pct", 0.875)) for side in (height, width))
    keeps_proportions = settings.get("crop_mode", "center") == "center" and height == width
    preprocessing = Preprocessing(
        resize="crop",
        mean=settings["mean"],
        std=settings["std"],
        interpolation=settings.get("interpolation", "bilinear"),
        resize_to=scaled[0] if keeps_proportions else (scaled[0], scaled[1]),
        centring="round",
    )
    return PictureInput((channels, height, width), preprocessing)


def _transformers_input(settings: dict[str, Any], channels: int) -> PictureInput:
    size = settings["size"]
    resize_to = size.get("shortest_edge") or (size["height"], size["width"])
    final = resize_to if isinstance(resize_to, tuple) else (resize_to, resize_to)
    if settings.get("do_center_crop"):
        final = (settings["crop_size"]["height"], settings["crop_size"]["width"])
    if settings.get("crop_pct") and isinstance(resize_to, int):
        resize_to = int(resize_to / settings["crop_pct"]) if resize_to < _CONVNEXT_STRETCH_SIDE else final
    mean, std = _transformers_normalisation(settings)
    preprocessing = Preprocessing(
        resize="stretch" if resize_to == final else "crop",
        mean=mean,
        std=std,
        interpolation=get_args(Interpolation)[int(settings.get("resample", 2))],
        resize_to=resize_to,
    )
    return PictureInput((channels, *final), preprocessing)


def _transformers_normalisation(settings: dict[str, Any]) -> tuple[tuple[float, ...], tuple[float, ...]]:
    """Fold every step that scales or shifts the values into one mean and deviation, for pictures from 0 to 1."""
    rescales = settings.get("do_rescale", True)
    scale = 255 * settings.get("rescale_factor", 1 / 255) if rescales else 255
    offset = 1 if rescales and settings.get("rescale_offset") else 0  # It is subtracted after the rescaling.
    mean, std = (settings["image_mean"], settings["image_std"]) if settings.get("do_normalize") else (0, 1)
    second_std = settings["image_std"] if settings.get("include_top") else 1  # It divides the result once more.
    mean, std = np.broadcast_arrays(np.atleast_1d(mean), np.multiply(std, second_std))
    return tuple(((mean + offset) / scale).tolist()), tuple((std / scale).tolist())
