"""A network from the user's own `module:function`. Only the command line and Python lead here."""

import importlib
import importlib.util
import sys
from contextlib import redirect_stdout
from pathlib import Path

from torch import nn

from shredder_core.errors import ShredderError


def build_from_code(reference: str, folder: str) -> nn.Module:
    """Call `module:function` or `file.py:function`, as seen from `folder`, with no arguments."""
    source, _, name = reference.rpartition(":")
    path = Path(folder, source)
    sys.path.insert(0, place := str(path.parent if source.endswith(".py") else folder))
    importlib.invalidate_caches()
    try:
        # What the user's code prints must not get into a command's JSON.
        with redirect_stdout(sys.stderr):
            network = getattr(importlib.import_module(path.stem if source.endswith(".py") else source), name)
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
