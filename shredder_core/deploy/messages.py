"""A query on the wire: a safetensors body that holds the defended tensor, and a header that names the bundle."""

import math

import torch
from safetensors import SafetensorError
from safetensors.torch import load, save
from torch import Tensor

from shredder_core.defences.wire import pack, unpack
from shredder_core.deploy.manifest import Manifest
from shredder_core.errors import ShredderError, quoted
from shredder_core.spec.precision import Precision, bytes_sent

INFER, ABOUT, BUNDLE_HEADER = "/v1/infer", "/v1/bundle", "X-Shredder-Bundle"
_MAX_ROWS, _MAX_BYTES, _HEADER_BYTES = 256, 16 << 20, 1024
_TYPES = {"float32": torch.float32, "float16": torch.float16, "8-bit": torch.uint8}


class Refusal(ShredderError):
    def __init__(self, status: int, reason: str) -> None:
        super().__init__(reason)
        self.status = status


def most_rows(manifest: Manifest) -> int:
    return max(1, min(_MAX_ROWS, _MAX_BYTES // (4 * math.prod(manifest.sent_shape))))


def most_bytes(manifest: Manifest) -> int:
    """Generous enough for a batch of the wrong type to be told so, rather than that it is too large."""
    return most_rows(manifest) * 2 * bytes_sent(math.prod(manifest.sent_shape), "float32") + _HEADER_BYTES


def encode(sent: Tensor, precision: Precision) -> bytes:
    return save({name: part.contiguous() for name, part in pack(sent, precision).items()})


def decode(body: bytes, manifest: Manifest) -> Tensor:
    try:
        parts = load(body)
    except (SafetensorError, KeyError, ValueError, RuntimeError) as error:
        raise Refusal(400, f"The body is not a whole safetensors message ({quoted(str(error), 120)}).") from error
    names = ["range", "sent"] if manifest.precision == "8-bit" else ["sent"]
    if sorted(parts) != names:
        raise Refusal(422, f"The body must hold the tensors {names}, not {quoted(sorted(parts))}.")
    sent = parts["sent"]
    if sent.dtype != _TYPES[manifest.precision]:
        raise Refusal(
            422, f"Wrong type: this bundle sends {_name(_TYPES[manifest.precision])}, not {_name(sent.dtype)}."
        )
    if tuple(sent.shape[1:]) != manifest.sent_shape or not len(sent):
        expected = ", ".join(map(str, ("n", *manifest.sent_shape)))
        raise Refusal(422, f"Wrong shape: this bundle sends [{expected}], not {quoted(list(sent.shape))}.")
    if len(sent) > most_rows(manifest):
        raise Refusal(413, f"The body is too large: {len(sent):,} inputs, and the limit is {most_rows(manifest)}.")
    if "range" in parts and (parts["range"].dtype, parts["range"].shape) != (torch.float32, (len(sent), 2)):
        raise Refusal(422, f"Wrong shape or type: `range` must be float32 of shape [{len(sent)}, 2].")
    values = unpack(parts)
    if not values.isfinite().all():
        raise Refusal(422, "The tensor holds NaN or infinity.")
    return values


def _name(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")
