"""A query on the wire: a safetensors body that holds the defended activation, and a header that names the bundle."""

import math
from http import HTTPStatus

import torch
from safetensors import SafetensorError
from safetensors.torch import load, save
from torch import Tensor

from shredder_core.defences.wire import pack, unpack
from shredder_core.deploy.manifest import Manifest
from shredder_core.errors import ShredderError, counted, quoted
from shredder_core.spec.precision import Precision, bytes_sent

INFER = "/v1/infer"
"""The route that answers a query."""
ABOUT = "/v1/bundle"
"""The route that describes the bundle which is being served."""
BUNDLE_HEADER = "X-Shredder-Bundle"
"""The header in which a query gives its bundle's id."""

_MAX_ROWS = 256
_MAX_BATCH_BYTES = 16 * 2**20
_SAFETENSORS_HEADER_BYTES = 1024
_DTYPES = {"float32": torch.float32, "float16": torch.float16, "8-bit": torch.uint8}


class RefusedQuery(ShredderError):
    """The server will not answer a query. The client is sent the reason, with an HTTP status."""

    def __init__(self, status: HTTPStatus, reason: str) -> None:
        super().__init__(reason)
        self.status = status


def max_rows(manifest: Manifest) -> int:
    """Return the most inputs that one query may hold."""
    return max(1, min(_MAX_ROWS, _MAX_BATCH_BYTES // _float32_row_bytes(manifest)))


def max_body_bytes(manifest: Manifest) -> int:
    """Return the largest body that the server reads.

    It has room for a full batch of float64, so that such a batch is refused for its type and not for its size.
    """
    return max_rows(manifest) * 2 * _float32_row_bytes(manifest) + _SAFETENSORS_HEADER_BYTES


def _float32_row_bytes(manifest: Manifest) -> int:
    return bytes_sent(math.prod(manifest.sent_shape), "float32", manifest.sent_shape[-1] * manifest.masked)


def encode(sent: Tensor, precision: Precision, *, masked: bool = False) -> bytes:
    """Return the body of a query for a batch of defended activations."""
    return save({name: tensor.contiguous() for name, tensor in query_tensors(sent, precision, masked=masked).items()})


def query_tensors(sent: Tensor, precision: Precision, *, masked: bool = False) -> dict[str, Tensor]:
    """Return the tensors of a query, by name.

    Every zero is made +0. Multiplying by a mask leaves −0 where a value was negative, which would give away the signs
    of what a defence has removed.
    """
    tensors = pack(sent, precision, masked=masked)
    return {
        name: tensor.masked_fill(tensor == 0, 0) if tensor.is_floating_point() else tensor
        for name, tensor in tensors.items()
    }


def decode(body: bytes, manifest: Manifest) -> Tensor:
    """Return a query's activations as float32, [n, *sent_shape]. Raise `RefusedQuery` if they are not the bundle's."""
    try:
        tensors = load(body)
    except (SafetensorError, KeyError, ValueError, RuntimeError) as error:
        reason = f"The body is not a whole safetensors message ({quoted(str(error), 120)})."
        raise RefusedQuery(HTTPStatus.BAD_REQUEST, reason) from error
    _check_tensors(tensors, manifest)
    values = unpack(tensors)
    if not values.isfinite().all():
        raise _unprocessable("The tensor holds NaN or infinity.")
    return values


def _check_tensors(tensors: dict[str, Tensor], manifest: Manifest) -> None:
    """Check the names, types and shapes of a query's tensors."""
    expected_names = ["range", "sent"] if manifest.precision == "8-bit" else ["sent"]
    if manifest.masked:
        expected_names.insert(0, "mask")
    if sorted(tensors) != expected_names:
        raise _unprocessable(f"The body must hold the tensors {expected_names}, not {quoted(sorted(tensors))}.")
    sent = tensors["sent"]
    expected_dtype = _DTYPES[manifest.precision]
    if sent.dtype != expected_dtype:
        raise _unprocessable(
            f"Wrong type: this bundle sends {_dtype_name(expected_dtype)}, not {_dtype_name(sent.dtype)}."
        )
    if tuple(sent.shape[1:]) != manifest.sent_shape or not len(sent):
        expected_shape = ", ".join(map(str, ("n", *manifest.sent_shape)))
        raise _unprocessable(f"Wrong shape: this bundle sends [{expected_shape}], not {quoted(list(sent.shape))}.")
    if len(sent) > max_rows(manifest):
        reason = f"The body is too large: {counted(len(sent), 'input')}, and the limit is {max_rows(manifest)}."
        raise RefusedQuery(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, reason)
    ranges = tensors.get("range")  # The least and the greatest value of each row.
    if ranges is not None and (ranges.dtype != torch.float32 or ranges.shape != (len(sent), 2)):
        raise _unprocessable(f"Wrong shape or type: `range` must be float32 of shape [{len(sent)}, 2].")
    mask = tensors.get("mask")
    if mask is not None and (mask.dtype != torch.uint8 or mask.shape != (len(sent), sent.shape[-1])):
        raise _unprocessable(f"Wrong shape or type: `mask` must be uint8 of shape [{len(sent)}, {sent.shape[-1]}].")


def _unprocessable(reason: str) -> RefusedQuery:
    return RefusedQuery(HTTPStatus.UNPROCESSABLE_ENTITY, reason)


def _dtype_name(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")
