"""Cutting a model between its repeated blocks. This serves the transformers library, which `torch.fx` cannot trace."""

import copy
import statistics
import time
from functools import cached_property
from itertools import accumulate
from typing import Any

import torch
from torch import Tensor, nn

from shredder_core.errors import ShredderError, short_list
from shredder_core.ml.defence import Halves
from shredder_core.ml.description import tensor_bytes
from shredder_core.networks.adapters import Adapter
from shredder_core.networks.block_halves import Cloud, Edge, Stack
from shredder_core.networks.hub_files import first_line
from shredder_core.spec.scenario import TRANSFORMER_BLOCK, Cut
from shredder_core.system.digest import digest

# The two halves' scores may differ from the whole model's by this share of the largest score.
_TOLERANCE = 1e-4
_TIMED_PASSES = 3
# These say where a model came from, and nothing about what it computes.
_IGNORED_IN_DIGEST = ("_name_or_path", "transformers_version", "architectures")


class BlockNetwork:
    """The `Splitter` of a model that is a stack of blocks. Each cut is checked against the whole model."""

    activation = None
    keeps_legacy_cuts = True

    def __init__(self, network: Adapter, example: Tensor, normalise: nn.Module | None = None) -> None:
        self._network = copy.deepcopy(network).cpu().float().eval().requires_grad_(False)
        self._example = example
        self._output_layer = nn.Sequential()
        self.normalise = normalise or nn.Identity()
        self.whole = nn.Sequential(self.normalise, self._network, self._output_layer).eval()
        self._stack = _find_stack(self._network, self.normalise(example))
        deepest = 0 if self._stack.is_shared else len(self._stack.blocks)
        self._names = ["embeddings", *(f"block{depth}" for depth in range(1, deepest + 1))]
        self._failures: dict[str, str] = {}

    def for_training(self, network: nn.Module) -> nn.Module:
        return network

    def append(self, layer: nn.Module) -> None:
        self._output_layer.append(layer)

    @cached_property
    def cuts(self) -> tuple[Cut, ...]:
        with torch.no_grad():
            expected = self.whole(self._example)
        operations = self._cumulative_operations()
        cuts = []
        for depth, name in enumerate(self._names):
            if shape := self._checked_shape(depth, expected):
                block_kind = TRANSFORMER_BLOCK if len(shape) == 2 else "block"
                cuts.append(
                    Cut(
                        name=name,
                        aliases=(f"{self._stack.path.removeprefix('model.')}.{depth - 1}",) if depth else (),
                        shape=shape,
                        layer=block_kind if depth else "embedding",
                        sends=name,
                        follows=name,
                        edge_operations=operations[depth],
                        cloud_operations=operations[-1] - operations[depth],
                        masked=self._network.masked,
                    )
                )
        return tuple(cuts)

    @property
    def notice(self) -> str | None:
        kept = {cut.name for cut in self.cuts}
        if dropped := [name for name in self._names if name not in kept]:
            return (
                f"There is no cut at {short_list(dropped)}, because the two halves did not give the model's answer. "
                f"At {dropped[0]}, {self._failures[dropped[0]]}."
            )
        if self._stack.is_shared:
            return "The model's layers share their weights, so its only cut is at embeddings."
        return None

    def at(self, cut: Cut) -> Halves:
        return self._halves(self._names.index(cut.name))

    @torch.no_grad()
    def milliseconds(self, example: Tensor) -> dict[str | None, float]:
        def median_ms(module: nn.Module) -> float:
            seconds = []
            for _ in range(_TIMED_PASSES):
                started = time.perf_counter()
                module(example)
                seconds.append(time.perf_counter() - started)
            return 1000 * statistics.median(seconds)

        modules = {cut.name: self.at(cut).edge for cut in self.cuts} | {None: self.whole}
        return dict(zip(modules, accumulate(map(median_ms, modules.values()), max), strict=True))

    def _halves(self, depth: int) -> Halves:
        return Halves(
            Edge(self._network, self._stack, depth, self.normalise).eval(),
            Cloud(self._network, self._stack, depth, self._output_layer).eval(),
        )

    @torch.no_grad()
    def _checked_shape(self, depth: int, expected: Tensor) -> tuple[int, ...] | None:
        """Return the shape of what a cut sends, or None unless its halves give the whole model's scores."""
        try:
            halves = self._halves(depth)
            sent = halves.edge(self._example)
            error = (halves.cloud(sent) - expected).abs().max()
        except Exception as failure:  # More than the hidden state passes here, and the model may fail in any way.
            self._failures[self._names[depth]] = f"they failed with this error: {first_line(failure)}"
            return None
        if error <= _TOLERANCE * expected.abs().max():
            return tuple(sent.shape[1:])
        self._failures[self._names[depth]] = f"their scores differed from it by {float(error):.2g}"
        return None

    @torch.no_grad()
    def _cumulative_operations(self) -> list[int]:
        """Count the operations before the first block, after each block, and in all."""
        from torch.utils.flop_counter import FlopCounterMode  # slow to import, and a run has no use for it

        counter = FlopCounterMode(display=False)
        totals = []

        def record(*_: Any) -> None:
            totals.append(counter.get_total_flops())

        blocks = self._stack.blocks
        hooks = [
            blocks[0].register_forward_pre_hook(record),
            *(block.register_forward_hook(record) for block in blocks),
        ]
        try:
            with counter:
                self.whole(self._network.costliest(self._example))
                record()
        finally:
            for hook in hooks:
                hook.remove()
        return totals


def _find_stack(network: Adapter, example: Tensor) -> Stack:
    """Find the list of blocks of one class that holds the most weights, and see what its blocks return."""
    lists = {
        path: list(module)
        for path, module in network.named_modules()
        if isinstance(module, nn.ModuleList) and len({type(block) for block in module}) == 1
    }
    if not lists:
        raise ShredderError("The model has no list of repeated blocks, so Shredder does not know where to cut it.")
    path = max(lists, key=lambda path: sum(weight.numel() for block in lists[path] for weight in block.parameters()))
    outputs: list[Any] = []
    hooks = [block.register_forward_hook(lambda _, __, output: outputs.append(output)) for block in lists[path]]
    try:
        with torch.no_grad():
            scores = network.scores(example)
    except Exception as error:
        raise ShredderError(f"The model cannot run on these inputs: {' '.join(str(error).split())[:300]}") from error
    finally:
        for hook in hooks:
            hook.remove()
    if scores.ndim != 2:
        raise ShredderError(
            f"The model gives scores of shape {list(scores.shape[1:])} for each input, and Shredder needs one row. "
            "Use a classifier of whole texts or pictures, a bare encoder or a causal language model."
        )
    blocks = lists[path]
    if len(outputs) < len(blocks):
        raise ShredderError(
            f"The model runs only {len(outputs)} of its {len(blocks)} blocks, so Shredder cannot cut between them."
        )
    tuple_length = None if isinstance(outputs[0], Tensor) else len(outputs[0])
    # A text's sizes depend on its length, so only a picture's can be kept from the example.
    sizes = [{} if network.masked else _sizes_in(output) for output in outputs]
    return Stack(path, blocks, tuple_length, sizes, is_shared=len(outputs) > len(blocks))


def _sizes_in(output: Any) -> dict[int, tuple[int, ...]]:
    """Return the tuples of whole numbers that a block gives beside its hidden state, by their position."""
    parts = enumerate(output if isinstance(output, tuple) else ())
    return {at: part for at, part in parts if isinstance(part, tuple) and {type(size) for size in part} == {int}}


def library_digest(network: nn.Module) -> str | None:
    """Return a digest of a model of transformers, or of its halves, from their settings and weights alone.

    Returns None for any other network, and for one with a class or a hook of the user's, whose code must be read.
    """
    layers = list(network.modules())
    adapters = [layer for layer in layers if isinstance(layer, Adapter)]
    hooks = [hook for layer in layers for hook in (*layer._forward_hooks.values(), *layer._forward_pre_hooks.values())]
    packages = {getattr(code, "__module__", "").partition(".")[0] for code in (*map(type, layers), *hooks)}
    if not adapters or not packages <= {"torch", "transformers", "shredder_core"}:
        return None
    settings = [
        sorted((name, repr(value)) for name, value in config.to_dict().items() if name not in _IGNORED_IN_DIGEST)
        for adapter in adapters
        if (config := getattr(adapter.model, "config", None))
    ]
    tensors = dict([*network.named_parameters(), *network.named_buffers()])
    structure = [type(layer).__name__ for layer in layers]
    return digest(settings, structure, list(tensors), *map(tensor_bytes, tensors.values()))
