"""Rebuilding a stored defence."""

from shredder_core.ml.defence import Defence, Implementation, Site
from shredder_core.spec.methods import METHODS, Method
from shredder_core.spec.report import Report
from shredder_core.system.arrays import Arrays


def implementation(method: Method) -> Implementation:
    return method.implementation()


def restore_defence(site: Site, report: Report, arrays: Arrays) -> Defence:
    """A finished run's defence, sending what it sent in the run."""
    method = METHODS.find(report.method)
    return implementation(method).restore(site, method.settings.model_validate(report.settings), arrays)
