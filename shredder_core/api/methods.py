"""Listing and registering defences and attacks."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from shredder_core.spec.methods import METHODS

if TYPE_CHECKING:
    pass


def list_methods() -> list[dict[str, Any]]:
    return [method.describe() for method in METHODS.values()]
