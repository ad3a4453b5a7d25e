"""Rebuilding a stored defence."""

import importlib
from typing import cast

from shredder_core.ml.defence import Defence, Implementation, Site
from shredder_core.spec.methods import Method, find_method
from shredder_core.spec.report import Report
from shredder_core.system.arrays import Arrays


def implementation(method: Method) -> Implementation:
    return cast(Implementation, importlib.import_module(f"{__package__}.{method.module}"))


def restore_defence(site: Site, report: Report, arrays: Arrays) -> Defence:
    """A finished run's defence, sending what it sent in the run."""
    method = find_method(report.method)
    return implementation(method).restore(site, method.settings.model_validate(report.settings), arrays)
