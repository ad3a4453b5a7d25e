"""A network from the user's own `module:function`. Only the command line and Python lead here."""

import importlib
import sys
from contextlib import redirect_stdout
from pathlib import Path
from types import ModuleType

from torch import nn

from shredder_core.errors import ShredderError
from shredder_core.system.digest import digest


def build_from_code(reference: str, folder: str) -> nn.Module:
    """Call `module:function` or `file.py:function`, as seen from `folder`, with no arguments."""
    source, _, name = reference.rpartition(":")
    path = Path(folder, source)
    sys.path.insert(0, place := str(path.parent if source.endswith(".py") else folder))
    importlib.invalidate_caches()
    try:
        # What the user's code prints must not get into a command's JSON.
        with redirect_stdout(sys.stderr):
            network = getattr(_module(path if source.endswith(".py") else None, source, Path(place)), name)
            network = network if isinstance(network, nn.Module) else network()
    except (Exception, SystemExit) as error:
        raise ShredderError(
            f"Could not get a network from {reference} in {folder}: {type(error).__name__}: {error}. "
            "It must name a function or class that takes no arguments and returns an nn.Module."
        ) from error
    finally:
        sys.path.remove(place)
    if not isinstance(network, nn.Module):
        raise ShredderError(f"{reference} returned {type(network).__name__}. It must return an nn.Module.")
    return network


def _module(file: Path | None, name: str, folder: Path) -> ModuleType:
    """A file in the user's folder is read afresh, since Python would give any earlier module of the same name."""
    file = file or folder / f"{name}.py"
    if not name.endswith(".py") and not file.is_file():
        return importlib.import_module(name)
    module = ModuleType(f"shredder_network_{digest(str(file))[:12]}")
    module.__file__, sys.modules[module.__name__] = str(file), module
    exec(compile(file.read_bytes(), file, "exec"), vars(module))
    return module
