"""The two halves of a model that is cut between its repeated blocks.

Both halves call the model's own `forward`, so that it makes its masks and positions as it always does. The edge
interrupts that call at the cut. The cloud calls it on dummy inputs, with the earlier blocks replaced by a module
that returns the hidden state which was sent.
"""

import copy
from collections.abc import Mapping
from contextvars import ContextVar
from typing import Any, NamedTuple, TypeVar

import torch
from torch import Tensor, nn

from shredder_core.networks.adapters import Adapter

_RECEIVED: ContextVar[Tensor | None] = ContextVar("the hidden state that the cloud is resuming from")
_PLAIN_TYPES = (bool, int, float, str, type(None))

SomeModule = TypeVar("SomeModule", bound=nn.Module)


class Stack(NamedTuple):
    """A model's list of repeated blocks."""

    path: str
    blocks: list[nn.Module]
    tuple_length: int | None
    """The length of the tuple that a block returns. None if it returns the hidden state alone."""
    sizes: list[dict[int, tuple[int, ...]]]
    """For each block, the sizes in its tuple by their position, such as those of the next block's grid of patches."""
    is_shared: bool
    """Whether blocks run more than once, with the same weights. Such a stack is cut only before its first block."""


class Edge(nn.Module):
    """Runs the model through the first `depth` blocks of its stack."""

    def __init__(self, network: Adapter, stack: Stack, depth: int, normalise: nn.Module) -> None:
        super().__init__()
        self.normalise = normalise
        if depth == 0:
            kept = [_SkippedBlock(stack, 0)]
            kept[0].register_forward_pre_hook(_stop_before, with_kwargs=True)
        else:
            kept = [*stack.blocks[: depth - 1], _shallow_copy(stack.blocks[depth - 1])]  # type: ignore[list-item]
            kept[-1].register_forward_hook(_stop_after)
        self.network = with_submodule(network, stack.path, nn.ModuleList(kept))
        self.network.head = None

    def forward(self, inputs: Tensor) -> Tensor:
        return self.network.send(self.normalise(inputs), self._hidden_state)

    def _hidden_state(self, inputs: Tensor) -> Tensor:
        try:
            self.network.scores(inputs)
        except _ReachedCut as reached:
            return reached.hidden
        raise ValueError("the model did not call the block before the cut")


class Cloud(nn.Module):
    """Runs the model from after the first `depth` blocks of its stack."""

    def __init__(self, network: Adapter, stack: Stack, depth: int, output_layer: nn.Module) -> None:
        super().__init__()
        blocks: list[nn.Module] = [_SkippedBlock(stack, index) for index in range(depth)]
        blocks += stack.blocks[depth:]
        if depth == 0:
            blocks[0] = _shallow_copy(blocks[0])
            blocks[0].register_forward_pre_hook(_resume_before, with_kwargs=True)
        self.network = with_submodule(network, stack.path, nn.ModuleList(blocks))
        if network.masked:
            path, table = token_embedding(network)
            self.network = with_submodule(self.network, path, _BlankEmbedding(table.embedding_dim))
        self.output_layer = output_layer

    def forward(self, sent: Tensor) -> Tensor:
        return self.output_layer(self.network.receive(sent, self._resume))

    def _resume(self, dummy_inputs: Tensor, hidden: Tensor) -> Tensor:
        before = _RECEIVED.set(hidden)
        try:
            return self.network.scores(dummy_inputs)
        finally:
            _RECEIVED.reset(before)


def token_embedding(network: nn.Module) -> tuple[str, nn.Embedding]:
    """Return the path of the table that holds each token's vector, and the table."""
    tables = {path: layer for path, layer in network.named_modules() if isinstance(layer, nn.Embedding)}
    for module in network.modules():
        if hasattr(module, "get_input_embeddings"):
            own_table = module.get_input_embeddings()  # type: ignore[operator]
            tables = {path: layer for path, layer in tables.items() if layer is own_table} or tables
            break
    return max(tables.items(), key=lambda item: item[1].num_embeddings)


def with_submodule(module: SomeModule, path: str, replacement: nn.Module) -> SomeModule:
    """Return a module that differs from this one only at `path`, and shares all of its other layers."""
    name, _, rest = path.partition(".")
    duplicate = _shallow_copy(module)
    duplicate.add_module(name, with_submodule(module.get_submodule(name), rest, replacement) if rest else replacement)
    return duplicate


class _ReachedCut(Exception):
    def __init__(self, hidden: Tensor) -> None:
        self.hidden = hidden


class _SkippedBlock(nn.Module):
    """Takes a block's place, with what the model's loop may read of it: its plain attributes and its sizes."""

    _sizes: Mapping[int, tuple[int, ...]] = {}

    def __init__(self, stack: Stack, index: int) -> None:
        super().__init__()
        block = stack.blocks[index]
        vars(self).update({name: value for name, value in vars(block).items() if isinstance(value, _PLAIN_TYPES)})
        # The loop may ask whether a block has a layer that others lack, such as one that halves the grid.
        for name, _ in block.named_children():
            if any(getattr(other, name, True) is None for other in stack.blocks):
                vars(self)[name] = True
        self._tuple_length = stack.tuple_length
        if stack.sizes[index]:  # Every attribute of an instance counts in its digest, even an empty one.
            self._sizes = stack.sizes[index]

    def forward(self, *arguments: Any, **options: Any) -> Any:
        hidden = _RECEIVED.get()
        return hidden if self._tuple_length is None else (hidden, *map(self._sizes.get, range(1, self._tuple_length)))


class _BlankEmbedding(nn.Embedding):
    """Takes the place of the table of tokens, which is often a third of a model and of no use to the cloud."""

    def __init__(self, width: int) -> None:
        super().__init__(1, width, _weight=torch.zeros(1, width), _freeze=True)

    def forward(self, tokens: Tensor) -> Tensor:
        return super().forward(torch.zeros_like(tokens))


def _stop_before(block: nn.Module, arguments: tuple, options: dict[str, Any]) -> None:
    raise _ReachedCut(arguments[0] if arguments else options["hidden_states"])


def _stop_after(block: nn.Module, arguments: tuple, output: Any) -> None:
    raise _ReachedCut(output if isinstance(output, Tensor) else output[0])


def _resume_before(block: nn.Module, arguments: tuple, options: dict[str, Any]) -> tuple[tuple, dict[str, Any]]:
    hidden = _RECEIVED.get()
    _RECEIVED.set(None)  # A shared block runs again, and must then take its own last output.
    if hidden is None:
        return arguments, options
    if arguments:
        return (hidden, *arguments[1:]), options
    return arguments, options | {"hidden_states": hidden}


def _shallow_copy(module: SomeModule) -> SomeModule:
    """Copy a module, sharing its weights and children but not its own lists of children and hooks."""
    duplicate = copy.copy(module)
    vars(duplicate).update({name: value.copy() for name, value in vars(module).items() if isinstance(value, dict)})
    return duplicate
