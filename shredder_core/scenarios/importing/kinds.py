"""Deciding what kind of input arrays of numbers hold, where their shape leaves that open."""

from dataclasses import replace

import numpy as np
import torch
from torch import nn

from shredder_core.data.arrays import ArrayData
from shredder_core.data.raw import RawData
from shredder_core.errors import ShredderError, counted
from shredder_core.networks.outputs import find_scores
from shredder_core.spec.input_kind import INPUT_KINDS, Kind, looks_time_first

# A picture that was made from bytes has at most this many values, however it was normalised.
_GREY_LEVELS = 256
# The values of this many inputs show whether they are pixels.
_JUDGED_INPUTS = 16
_TRIAL_INPUTS = 2


def kind_taken_by(network: nn.Module) -> Kind | None:
    """Return "picture" or "signal" if the network's first convolution or recurrent layer tells."""
    layer = _first_layer(network)
    if isinstance(layer, nn.Conv2d):
        return "picture"
    return "signal" if isinstance(layer, nn.Conv1d | nn.RNNBase) else None


def is_time_first(shape: tuple[int, ...], network: nn.Module | None) -> bool:
    """Say whether signals are [time, channels]. The user's own network tells by the channels of its first layer."""
    layer = _first_layer(network) if network else None
    if isinstance(layer, nn.Conv1d) and layer.in_channels in shape:
        return layer.in_channels != shape[0]
    if isinstance(layer, nn.RNNBase) and layer.input_size in shape:
        return layer.input_size == shape[1]
    return looks_time_first(shape)


def read_as_kind(raw: RawData, chosen: Kind | None, wanted_by_network: Kind | None) -> RawData:
    """Return the data as the kind that the user chose, or else as the network's if its arrays could be either."""
    kind = chosen or raw.kind
    if not chosen and isinstance(raw, ArrayData) and wanted_by_network in ("picture", "signal"):
        rows = raw.stored[0]
        # Bytes are pictures even for a recurrent network, which reads them row by row.
        if rows.ndim == 3 and rows.dtype != np.uint8:
            kind = wanted_by_network
    if kind == raw.kind:
        return raw
    if isinstance(raw, ArrayData) and raw.kind != "text":
        return raw.read_as(kind)
    if (raw.kind, kind) == ("values", "signal"):
        return replace(raw, kind=kind, load_input=lambda row: raw.load_input(row)[None], value_names=())
    raise ShredderError(
        f"The data holds {INPUT_KINDS[raw.kind].plural}, which cannot be read as {INPUT_KINDS[kind].plural}. "
        "Leave --kind out."
    )


def holds_grids(raw: RawData) -> bool:
    """Say whether the data is arrays of two axes that are being read as pictures, and have no masks."""
    return isinstance(raw, ArrayData) and raw.kind == "picture" and raw.stored[0].ndim == 3 and not raw.load_mask


def runs_only_on_signals(network: nn.Module, raw: ArrayData, picture_shape: tuple[int, ...]) -> bool:
    """Say whether a network fails on pictures and runs on the arrays as they are stored, as EEGNet does."""

    def runs_on(shape: tuple[int, ...]) -> bool:
        try:
            find_scores(network, torch.rand(_TRIAL_INPUTS, *shape))
        except ShredderError:
            return False
        return True

    network.eval().requires_grad_(False)
    return not runs_on(picture_shape) and runs_on(raw.stored[0].shape[1:])


def assumptions(raw: RawData, shape: tuple[int, ...], *, time_first: bool, is_chosen: bool) -> list[str]:
    """Say how arrays were read, where they could have been read otherwise. `is_chosen` if the user gave the kind."""
    if raw.kind == "signal":
        channels, steps = shape[::-1] if time_first else shape
        layout = "[time, channels]" if time_first else "[channels, time]"
        size = f"{counted(channels, 'channel')} of {counted(steps, 'step')}"
        return [f"Each input was read as a signal of {layout}: {size}. --kind changes that."]
    if not isinstance(raw, ArrayData) or raw.kind != "picture":
        return []
    notices = []
    if not (is_chosen or raw.load_mask) and _may_be_signals(raw.stored[0]):
        height, width = raw.load_input(0).shape[:2]
        resized = "" if shape[1:] == (height, width) else f", and resized to {shape[1]}×{shape[2]}"
        notices.append(
            f"Each input was read as a grey picture of {height}×{width}{resized}. If the inputs are signals, such as "
            "channels over time, give --kind signal."
        )
    if raw.divisor != 1:
        notices.append(
            f"The pictures are floats that go above 16, so they were divided by {raw.divisor:g}. If the network takes "
            f"them as they were, give --std {1 / raw.divisor:.8f}."
        )
    return notices


def _may_be_signals(rows: np.ndarray) -> bool:
    """Say whether arrays lack two of a picture's three marks: a square, the values of pixels, and a channel's axis."""
    sides = [side for side in rows.shape[1:] if side != 1]
    has_channel_axis = rows.ndim == 4
    if rows.dtype == np.uint8 or len(sides) > 2 or (has_channel_axis and 1 not in (rows.shape[1], rows.shape[3])):
        return False
    is_square = len(sides) == 2 and sides[0] == sides[1]
    some = rows[:: 1 + len(rows) // _JUDGED_INPUTS]
    has_pixel_values = bool(some.min() >= 0) or all(
        len(np.unique(row)) <= min(_GREY_LEVELS, row.size / 2) for row in some
    )
    return is_square + has_pixel_values + has_channel_axis < 2


def _first_layer(network: nn.Module) -> nn.Module | None:
    shaped = nn.Conv1d | nn.Conv2d | nn.Conv3d | nn.RNNBase | nn.Embedding
    return next((layer for layer in network.modules() if isinstance(layer, shaped)), None)
