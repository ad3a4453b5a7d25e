"""Importing a library that only one of Shredder's extras installs."""

import importlib
from types import ModuleType

from shredder_core.errors import ShredderError


def import_extra(module: str, extra: str) -> ModuleType:
    """Import a module, or say how to install the extra that has it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise ShredderError(
            f"This needs the package {module}, which is not installed. In Shredder's folder, run: "
            f'pip install ".[{extra}]"'
        ) from error
