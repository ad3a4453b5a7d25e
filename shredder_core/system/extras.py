"""Importing a library that only one of Shredder's extras installs."""

import importlib
import os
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


def require_onnx() -> None:
    """Import the packages of the extra `onnx`, or say how to install them."""
    # ONNX Runtime reports its use to Microsoft unless this is set before it is imported.
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    for module in ("onnx", "onnxruntime", "onnxscript"):
        import_extra(module, "onnx")
