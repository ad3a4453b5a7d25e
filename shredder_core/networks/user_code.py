"""Building a network from the user's own `module:function`.

This runs the user's code, so only the command line and the Python API may name such a function, never the dashboard.
"""

import importlib
import sys
from contextlib import redirect_stdout
from pathlib import Path
from types import ModuleType

from torch import nn

from shredder_core.errors import ShredderError
from shredder_core.system.digest import digest


def build_from_code(reference: str, folder: str) -> nn.Module:
    """Return the network that `module:name` or `file.py:name` gives, as seen from `folder`.

    `name` is a function or a class that takes no arguments, or a network that is already built.
    """
    source, _, name = reference.rpartition(":")
    import_folder = str(Path(folder, source).parent) if source.endswith(".py") else folder
    sys.path.insert(0, import_folder)
    importlib.invalidate_caches()
    try:
        # What the user's code prints must not get into a command's JSON.
        with redirect_stdout(sys.stderr):
            target = getattr(_import_source(source, Path(folder)), name)
            network = target if isinstance(target, nn.Module) else target()
    except (Exception, SystemExit) as error:
        raise ShredderError(
            f"Could not get a network from {reference} in {folder}: {type(error).__name__}: {error}. "
            "It must name a function or class that takes no arguments and returns an nn.Module."
        ) from error
    finally:
        sys.path.remove(import_folder)
    if not isinstance(network, nn.Module):
        raise ShredderError(f"{reference} returned {type(network).__name__}. It must return an nn.Module.")
    return network


def _import_source(source: str, folder: Path) -> ModuleType:
    """Import a file or a module's name, preferring a file in `folder` to an installed module."""
    if source.endswith(".py"):
        return _execute_file(folder / source)
    file = folder / f"{source}.py"
    return _execute_file(file) if file.is_file() else importlib.import_module(source)


def _execute_file(file: Path) -> ModuleType:
    """Run a file as a fresh module. An ordinary import would return any earlier module of the same name."""
    module = ModuleType(f"shredder_network_{digest(str(file))[:12]}")
    module.__file__ = str(file)
    sys.modules[module.__name__] = module
    exec(compile(file.read_bytes(), file, "exec"), vars(module))
    return module
