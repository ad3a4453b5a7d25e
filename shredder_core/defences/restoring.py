"""Rebuilding a stored defence, strictly: one that comes back in part could send with no noise."""

from collections.abc import Mapping
from typing import Any

import torch
from pydantic import ValidationError
from torch import Tensor

from shredder_core.defences.probe import matches_probe, rows_are_close
from shredder_core.errors import ShredderError
from shredder_core.ml.defence import ArrayMismatch, Defence, Site
from shredder_core.ml.mechanism import Mechanism
from shredder_core.ml.randomness import seeded, seeded_generator
from shredder_core.spec.methods import METHODS, Method
from shredder_core.spec.report import Report
from shredder_core.system.arrays import Arrays


def build_defence(site: Site, method: Method, settings: Mapping[str, Any]) -> Defence:
    """The defence untrained, ready for stored arrays. Every one of its settings must be given."""
    if missing := [name for name in method.fields if name not in settings]:
        raise ArrayMismatch(f"it lacks the setting {missing[0]}")
    try:
        checked = method.settings.model_validate(settings)
    except ValidationError as error:
        raise ArrayMismatch(f"{method.name} does not accept its setting {error.errors()[0]['loc'][0]}") from None
    with seeded(0, "replaced weights"):
        return method.implementation().build(site, checked)


def check_probe(mechanism: Mechanism, probe: Arrays, device: torch.device) -> None:
    """Raise `ArrayMismatch` if the mechanism has changed. The first release stored no probe, so it may be empty."""
    if probe and not matches_probe(mechanism, probe, device):
        raise ArrayMismatch("its mechanism does not send what it sent when it was stored")


def restore_defence(site: Site, report: Report, arrays: Arrays, probe: Arrays) -> Defence:
    """A finished run's defence, before any rounding to the run's precision."""
    method = METHODS.find_used(report.method, report.request.origin)
    try:
        defence = build_defence(site, method, report.settings).with_arrays(arrays, site.network)
        check_probe(defence.mechanism, probe, site.device)
    except ArrayMismatch as error:
        remedy = "Use the version of the plug-in that made it" if report.request.plugin else "Delete the run"
        raise ShredderError(
            f"The defence of run {report.id} cannot be restored: {error}. {remedy}, or run it again."
        ) from error
    return defence


@torch.no_grad()
def check_round_trip(site: Site, method: Method, settings: Mapping[str, Any], learned: Defence, inputs: Tensor) -> None:
    """Check a newly learned defence on a few inputs, so that what is audited is what would be deployed."""
    activation = learned.edge(inputs)
    before = activation.clone()
    sent = learned.mechanism(activation, seeded_generator(0, "round trip"))
    if not rows_are_close(activation.cpu().numpy(), before.cpu().numpy()):
        raise ShredderError(f"The mechanism of {method.name} changes its input in place. It must return a new tensor.")
    if learned.same_representation and tuple(sent.shape[1:]) != site.cut.shape:
        raise ShredderError(
            f"{method.name} sends rows of shape {list(sent.shape[1:])} for an activation of {list(site.cut.shape)}. "
            "Give its Defence same_representation=False."
        )
    try:
        restored = build_defence(site, method, settings).with_arrays(learned.arrays(site.network), site.network)
    except ArrayMismatch as error:
        raise ShredderError(f"What {method.name} stores does not fit what its `build` makes: {error}.") from error
    again = restored.mechanism(restored.edge(inputs), seeded_generator(0, "round trip"))
    if not (
        rows_are_close(again.cpu().numpy(), sent.cpu().numpy())
        and rows_are_close(restored.cloud(sent).cpu().numpy(), learned.cloud(sent).cpu().numpy())
    ):
        raise ShredderError(
            f"{method.name} does not send and answer the same once it is stored and restored. Keep all that `fit` "
            "works out in parameters or buffers, and take every random number from the generator that is given."
        )
