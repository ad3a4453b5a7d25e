"""Defences: one module each, all behind `interface.Implementation`."""

import importlib
from typing import cast

from shredder_core.defences.interface import Implementation
from shredder_core.spec.catalogue import Method


def implementation(method: Method) -> Implementation:
    return cast(Implementation, importlib.import_module(f"{__name__}.{method.module}"))
