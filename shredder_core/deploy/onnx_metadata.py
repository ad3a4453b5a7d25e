"""What an ONNX file says of itself: how to prepare an input, and how to send the outputs to the cloud."""

import json
from typing import Any

from shredder_core.data.images import LUMA_WEIGHTS
from shredder_core.deploy import messages
from shredder_core.deploy.manifest import Manifest
from shredder_core.spec.input_format import InputFormat
from shredder_core.spec.scenario import PADDING

FORMAT = 1
DESCRIPTION = (
    "The edge of a split network, with the mechanism that defends what it sends. Prepare `input` as the metadata's "
    "`preprocessing` says. For every query, fill `random` with new float32 numbers that are uniform on [0, 1), from "
    "the operating system's cryptographic generator. Whoever knows or can guess those numbers can remove the noise. "
    "Send every output to `shredder serve` as the metadata's `wire` says."
)
_RUN_KEYS = {"run", "scenario", "method", "settings", "task", "classes", "accuracy", "verdict"}


def metadata(manifest: Manifest) -> dict[str, str]:
    """Return the file's metadata, given the manifest of the same run's edge. Every value is JSON."""
    entries = {
        "format": FORMAT,
        "run": manifest.model_dump(mode="json", include=_RUN_KEYS) | {"cut": manifest.cut.name},
        "preprocessing": _preprocessing(manifest),
        "wire": _wire(manifest),
    }
    if manifest.vocabulary:
        entries["vocabulary"] = manifest.vocabulary
    tokenizer = {"tokenizer": manifest.tokenizer} if manifest.tokenizer else {}
    return {key: json.dumps(value) for key, value in entries.items()} | tokenizer


def _wire(manifest: Manifest) -> dict[str, Any]:
    return {
        "method": "POST",
        "path": messages.INFER,
        "headers": {messages.BUNDLE_HEADER: manifest.id, "Content-Type": "application/octet-stream"},
        "body": "A safetensors file that holds every output of this model, unchanged and under its own name.",
        "answer": "A JSON array with an object for each row, which has `label`, `name` and `probability`.",
        "precision": manifest.precision,
        "most_rows": messages.max_rows(manifest),
    }


def _preprocessing(manifest: Manifest) -> dict[str, Any]:
    form = manifest.input
    is_raw_picture = form.kind == "picture" and form.range == (0, 1)
    description = {
        "kind": form.kind,
        "shape": form.shape,
        "dtype": form.dtype,
        "takes_picture_files": is_raw_picture,
        "divisor": 255 if is_raw_picture or form.from_bytes else 1,
    }
    if form.kind == "text":
        return description | {"steps": _text_steps(manifest)}
    description |= form.preprocessing.model_dump(mode="json")
    return description | {"steps": _picture_steps(form) if is_raw_picture else _array_steps(form)}


def _picture_steps(form: InputFormat) -> list[str]:
    channels, height, width = form.shape
    preprocessing = form.preprocessing
    steps = ["Turn the picture upright as its EXIF data says, and blend any transparency onto white."]
    if form.handwritten_digit or form.article_of_clothing:
        subject = "digit" if form.handwritten_digit else "article of clothing"
        steps.append(f"Make sure that it shows one light {subject}, centred on black, as the network's data does.")
    if preprocessing.resize_to is not None:
        scaled = "its shorter side" if isinstance(preprocessing.resize_to, int) else "its height and width"
        steps.append(f"Scale {scaled} to `resize_to`, with {preprocessing.interpolation} interpolation.")
        steps.append(f"Crop the central {height} by {width} pixels. `centring` says how an offset is made whole.")
    weights = ", ".join(f"{weight:.3f}" for weight in LUMA_WEIGHTS)
    steps.append(f"Make it grey, weighing red, green and blue by {weights}." if channels == 1 else "Make it RGB.")
    fitting = "Keep its proportions and crop the overhang" if preprocessing.resize == "crop" else "Stretch it"
    steps.append(f"{fitting}, with bilinear interpolation, to a height of {height} and a width of {width}.")
    steps.append("Divide by 255, subtract each channel's `mean`, divide by its `std`, and put the channels first.")
    return steps


def _text_steps(manifest: Manifest) -> list[str]:
    length = manifest.input.shape[-1]
    if manifest.tokenizer:
        return [
            "Encode the text with the metadata's `tokenizer`, which is in the format of the tokenizers library.",
            f"Append {PADDING} until the length is {length}.",
        ]
    if not manifest.vocabulary:
        return ["Turn the text into tokens as the network's data was."]
    return [
        "Fold the text's case, bring it to Unicode's form NFC, and split it into words.",
        "Replace each word by its index in the metadata's `vocabulary`, and leave out those that are not there.",
        f"If none is left, take the one token 0. Then repeat or truncate the tokens to a length of {length}.",
    ]


def _array_steps(form: InputFormat) -> list[str]:
    steps = [f"Arrange the numbers as {list(form.shape)}, in the order and the units of the network's data."]
    if form.from_bytes:
        steps.append("Divide by 255.")
    if form.kind == "picture":
        steps.append("Subtract each channel's `mean`, and divide by its `std`.")
    return steps
