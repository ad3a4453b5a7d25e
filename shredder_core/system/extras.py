"""Importing a library that only one of Shredder's extras installs."""

import importlib
import os
from types import ModuleType

from shredder_core.errors import ShredderError

EXTRAS = {
    "dask": ("dask[distributed]",),
    "hub": ("timm", "tokenizers", "transformers"),
    "onnx": ("onnx", "onnxruntime", "onnxscript"),
}
"""The packages of each extra."""


def install_command(extra: str) -> str:
    """Return the command that installs an extra's packages. It works however Shredder itself was installed."""
    packages = (f'"{package}"' if "[" in package else package for package in EXTRAS[extra])
    return f"pip install {' '.join(packages)}"


def import_extra(module: str, extra: str) -> ModuleType:
    """Import a module, or say how to install the extra that has it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise ShredderError(
            f"This needs the package {module}, which is not installed. Install it with: {install_command(extra)}"
        ) from error


def require_onnx() -> None:
    """Import the packages of the extra `onnx`, or say how to install them."""
    # ONNX Runtime reports its use to Microsoft unless this is set before it is imported.
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    for module in EXTRAS["onnx"]:
        import_extra(module, "onnx")
