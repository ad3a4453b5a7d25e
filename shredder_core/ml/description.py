"""Describing all that decides a module's output as plain values, which are the same in every process.

No description holds an address, a path or torch's way of printing a layer.
"""

import dis
import sys
from argparse import Namespace
from collections.abc import Mapping
from enum import Enum
from functools import partial
from types import BuiltinFunctionType, CodeType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np
import torch
from torch import Tensor, fx, nn

from shredder_core.system.digest import digest

# Code from these packages is known by its name. Any other code is the user's, and is read.
_LIBRARIES = {"torch", "torchvision", "numpy", "shredder_core", *sys.stdlib_module_names}
# The functions of these packages are known by their names too, since some refer to a value that each process draws
# anew. Their objects hold a model's settings, so those are read like a user's.
_HUB_LIBRARIES = {"transformers", "huggingface_hub"}
_SCALARS = (type(None), bool, int, float, complex, str, bytes, np.generic, range, torch.dtype, type(...))
_MODULE_CONTENTS = ("_parameters", "_buffers", "_modules")
_HOOKS = ("_forward_pre_hooks", "_forward_hooks")
_BOOKKEEPING = {*vars(nn.Module()), "_compiled_call_impl"}
# Objects other than modules are followed no deeper than this, since one may lead to a whole program's state.
_MAX_OBJECT_DEPTH = 3


def tensor_bytes(tensor: Tensor) -> memoryview:
    """Return a tensor's values, in the same order whatever its device and its memory format."""
    return tensor.detach().cpu().contiguous().flatten().view(torch.uint8).numpy().data


class Describer:
    """Turns a module, or any value that one holds, into values that `digest` takes.

    Attributes:
        is_complete: False once it has met a user's code, or an object that it cannot see into. Either may depend on
            more than is described.
    """

    def __init__(self) -> None:
        self.is_complete = True
        # By id, with the object itself, so that no id is used again.
        self._seen: dict[int, tuple[int, object]] = {}
        self._object_depth = 0

    @property
    def tensors(self) -> list[Tensor]:
        """Every tensor that has been described."""
        return [value for _, value in self._seen.values() if isinstance(value, Tensor)]

    def describe(self, value: Any) -> Any:
        """Describe a value. One that was described before is referred to by its number."""
        if isinstance(value, _SCALARS):
            return repr(value.item() if isinstance(value, np.generic) else value)
        if isinstance(value, Enum | torch.device | torch.memory_format | torch.layout):
            return str(value)
        if isinstance(value, fx.Node):
            return ["node", value.name]
        if isinstance(value, tuple):
            return [self.describe(item) for item in value]
        if isinstance(value, set | frozenset):
            return sorted(digest(self.describe(item)) for item in value)
        if isinstance(value, slice):
            return ["slice", self.describe((value.start, value.stop, value.step))]
        if id(value) in self._seen:
            return ["again", self._seen[id(value)][0]]
        self._seen[id(value)] = (len(self._seen), value)
        return self._describe_once(value)

    def _describe_once(self, value: Any) -> Any:
        if isinstance(value, Tensor):
            return [str(value.dtype), list(value.shape), digest(tensor_bytes(value.to_dense()))]
        if isinstance(value, np.ndarray) and not value.dtype.hasobject:
            return [value.dtype.str, value.shape, digest(value.tobytes())]
        if isinstance(value, nn.Module):
            return self._module(value)
        if isinstance(value, list):
            return self.describe(tuple(value))
        if isinstance(value, Mapping):
            return self.describe(tuple(value.items()))
        if isinstance(value, partial):
            return ["partial", self.describe((value.func, value.args, value.keywords))]
        if isinstance(value, MethodType):
            return ["method", self.describe((value.__func__, value.__self__))]
        if isinstance(value, FunctionType) and _is_user_code(value):
            return self._user_function(value)
        if isinstance(value, CodeType):
            return [value.co_code.hex(), value.co_names, self.describe(value.co_consts)]
        if isinstance(value, type):
            return self._class(value)
        if callable(value) and hasattr(value, "__name__"):
            package = _package(getattr(value, "__module__", None))
            self.is_complete &= package in _LIBRARIES
            return [package, value.__name__, self.describe(getattr(value, "__wrapped__", None))]
        return self._object(value)

    def _module(self, module: nn.Module) -> Any:
        state = vars(module)
        contents = [list(state.get(name, {}).items()) for name in _MODULE_CONTENTS]
        hooks = [list(state.get(name, {}).values()) for name in _HOOKS]  # Their keys count up through a process.
        if isinstance(module, fx.GraphModule):
            return ["graph", self._graph(module), self.describe((contents, hooks))]
        if isinstance(module, torch.jit.ScriptModule):
            self.is_complete = False
            return ["script", self.describe(module.state_dict())]
        attributes = [(name, state[name]) for name in sorted(state.keys() - _BOOKKEEPING)]
        return self.describe((type(module), attributes, contents, hooks))

    def _graph(self, module: fx.GraphModule) -> Any:
        steps = []
        for node in module.graph.nodes:
            # A constant that is not a tensor is a plain attribute of the graph's module.
            constant = vars(module).get(node.target) if node.op == "get_attr" else None
            steps.append([node.name, node.op, self.describe((node.target, node.args, node.kwargs, constant))])
        return steps

    def _class(self, kind: type) -> Any:
        """Describe a library's class by its name, and a user's by its methods and constants too."""
        members = [
            (name, getattr(member, "__func__", None) or getattr(member, "fget", member))
            for base in kind.__mro__
            if not _is_library(base.__module__)
            for name, member in sorted(vars(base).items())
            if name == "__call__" or not name.startswith("__")
        ]
        self.is_complete &= _is_library(kind.__module__)
        return [kind.__name__, self.describe(tuple(member for member in members if _is_constant(member[1])))]

    def _user_function(self, function: FunctionType) -> Any:
        """Describe a function by its bytecode and by the constants and functions that it refers to."""
        self.is_complete = False
        names = _names_read(function.__code__)
        outer = [function.__globals__.get(name) for name in names]
        for cell in function.__closure__ or ():
            try:
                outer.append(cell.cell_contents)
            except ValueError:  # The variable has not been given a value.
                continue
        user_modules = [value for value in outer if isinstance(value, ModuleType) and not _is_library(value.__name__)]
        outer += [vars(module).get(name) for module in user_modules for name in names]
        outer += [*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()]
        return self.describe((function.__code__, tuple(value if _is_constant(value) else None for value in outer)))

    def _object(self, value: object) -> Any:
        """Describe any other object by its class and, unless it is a library's machinery, by its attributes."""
        self.is_complete = False
        is_settings = isinstance(value, SimpleNamespace | Namespace) or not _is_library(type(value).__module__)
        if not is_settings or self._object_depth == _MAX_OBJECT_DEPTH:
            return type(value).__name__
        self._object_depth += 1
        description = self.describe((type(value), sorted(getattr(value, "__dict__", {}).items())))
        self._object_depth -= 1
        return description


def _package(module_name: str | None) -> str:
    """Return the top-level package of a module. C modules such as `_operator` count as their Python twins."""
    top_level = (module_name or "builtins").partition(".")[0]
    return top_level if top_level == "__main__" else top_level.lstrip("_")


def _is_library(module_name: str | None) -> bool:
    return module_name is not None and _package(module_name) in _LIBRARIES


def _is_user_code(function: FunctionType) -> bool:
    module_name = function.__globals__.get("__name__")
    return not _is_library(module_name) and _package(module_name) not in _HUB_LIBRARIES


def _is_constant(value: object) -> bool:
    """Say whether a value cannot change in place. A list or a dictionary may be where a hook records what it saw."""
    if isinstance(value, tuple):
        return all(map(_is_constant, value))
    return isinstance(value, (*_SCALARS, Enum, FunctionType, BuiltinFunctionType, type))


def _names_read(code: CodeType) -> list[str]:
    """Return the globals and attributes that a function names, apart from any that it assigns, such as a counter."""
    assigned = {step.argval for step in dis.get_instructions(code) if step.opname in ("STORE_GLOBAL", "STORE_ATTR")}
    nested = [name for constant in code.co_consts if isinstance(constant, CodeType) for name in _names_read(constant)]
    return sorted({*code.co_names, *nested} - assigned)
