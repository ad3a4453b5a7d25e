"""Checking an ONNX file against torch before it is written."""

from typing import NamedTuple

import onnxruntime
import torch
from torch import Tensor

from shredder_core.defences.shared.grid import SendsOnGrid
from shredder_core.defences.wire import unpack
from shredder_core.deploy.onnx_graph import INPUT, RANDOM
from shredder_core.deploy.pure_edge import PureEdge
from shredder_core.errors import ShredderError
from shredder_core.ml.mechanism import unwrapped

# How far a value may be from torch's, as a share of its row's largest, beyond one step of any rounding.
_TOLERANCE = 1e-3
# The same for float32's own rounding, which is all that is left of the activation in a difference of two queries.
_FLOAT32_TOLERANCE = 1e-5
# A mechanism may round or choose, and a value that is on the boundary then goes either way.
_MAX_WRONG_SHARE = 1e-3
_ONLY_FATAL_MESSAGES = 4

_Query = dict[str, Tensor]


class _Received(NamedTuple):
    """What the cloud receives for the same inputs, [rows, values], from the file and from torch."""

    from_file: Tensor
    from_torch: Tensor


def check_file(content: bytes, edge: PureEdge, inputs: Tensor, random: Tensor, other_random: Tensor) -> None:
    """Raise `ShredderError` unless the file sends what torch does, and its noise changes with the numbers as torch's.

    torch is given one row at a time, so a file whose rows depend on each other fails too.
    """
    options = onnxruntime.SessionOptions()
    options.log_severity_level = _ONLY_FATAL_MESSAGES
    options.intra_op_num_threads = torch.get_num_threads()
    session = onnxruntime.InferenceSession(content, options, providers=["CPUExecutionProvider"])

    first = _send_both_ways(session, edge, inputs, random)
    second = _send_both_ways(session, edge, inputs, other_random)
    alone = _send_both_ways(session, edge, inputs[-1:], random[-1:])

    noise = first.from_torch - second.from_torch
    file_noise = first.from_file - second.from_file
    if noise.any() and not file_noise.any():
        raise ShredderError("the file gives the same noise for other random numbers")
    for found, expected in (first, second, alone):
        if not _are_close(found, expected, _rounding_step(edge, expected) + _TOLERANCE * _largest(expected)):
            raise ShredderError("the file does not send what torch sends for the same random numbers")
    # Noise that is small beside the activation would pass the comparison above whatever it was.
    rounding = sum(_rounding_step(edge, sent) for sent in (first.from_torch, second.from_torch))
    slack = rounding + _TOLERANCE * _largest(noise) + _FLOAT32_TOLERANCE * _largest(first.from_torch)
    if not _are_close(file_noise, noise, slack):
        raise ShredderError("the file's noise is not the noise that torch makes of the same random numbers")


def _send_both_ways(session: onnxruntime.InferenceSession, edge: PureEdge, inputs: Tensor, random: Tensor) -> _Received:
    outputs = session.run(None, {INPUT: inputs.numpy(), RANDOM: random.numpy()})
    found = {output.name: torch.from_numpy(array) for output, array in zip(session.get_outputs(), outputs, strict=True)}
    rows = [edge(row, numbers) for row, numbers in zip(inputs.split(1), random.split(1), strict=True)]
    expected = {name: torch.cat([row[name] for row in rows]) for name in rows[0]}
    if _layout(found) != _layout(expected):
        raise ShredderError("the file's outputs do not have the shapes and types that the server takes")
    return _Received(unpack(found).flatten(1), unpack(expected).flatten(1))


def _layout(query: _Query) -> dict[str, tuple[torch.Size, torch.dtype]]:
    return {name: (tensor.shape, tensor.dtype) for name, tensor in query.items()}


def _rounding_step(edge: PureEdge, sent: Tensor) -> Tensor:
    """How far each value moves if it is rounded the other way, to the mechanism's grid and then to the precision."""
    mechanism = unwrapped(edge.defence.mechanism)
    grid_step = mechanism.grid_step if isinstance(mechanism, SendsOnGrid) else 0
    if edge.precision == "8-bit":
        return grid_step + (sent.amax(1, keepdim=True) - sent.amin(1, keepdim=True)) / 255
    return grid_step + torch.finfo(getattr(torch, edge.precision)).eps * sent.abs()


def _largest(rows: Tensor) -> Tensor:
    return rows.abs().amax(1, keepdim=True)


def _are_close(found: Tensor, expected: Tensor, slack: Tensor) -> bool:
    is_close = (found - expected).abs() <= slack
    return bool(found.isfinite().all()) and float((~is_close).double().mean()) <= _MAX_WRONG_SHARE
