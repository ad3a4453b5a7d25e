"""Deciding what kind of input arrays of numbers hold, where their shape leaves that open."""

from dataclasses import replace

import numpy as np
from torch import nn

from shredder_core.data.arrays import ArrayData
from shredder_core.data.raw import RawData
from shredder_core.errors import ShredderError, counted
from shredder_core.spec.input_kind import INPUT_KINDS, Kind, looks_time_first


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


def assumptions(raw: RawData, shape: tuple[int, ...], *, time_first: bool) -> list[str]:
    """Say how arrays were read, where they could have been read otherwise."""
    if raw.kind == "signal":
        channels, steps = shape[::-1] if time_first else shape
        layout = "[time, channels]" if time_first else "[channels, time]"
        size = f"{counted(channels, 'channel')} of {counted(steps, 'step')}"
        return [f"Each input was read as a signal of {layout}: {size}. --kind changes that."]
    if isinstance(raw, ArrayData) and raw.divisor != 1:
        return [
            f"The pictures are floats that go above 16, so they were divided by {raw.divisor:g}. If the network takes "
            f"them as they were, give --std {1 / raw.divisor:.8f}."
        ]
    return []


def _first_layer(network: nn.Module) -> nn.Module | None:
    shaped = nn.Conv1d | nn.Conv2d | nn.Conv3d | nn.RNNBase | nn.Embedding
    return next((layer for layer in network.modules() if isinstance(layer, shaped)), None)
