"""Storing a defence, and loading it strictly. A partly loaded defence could send with no noise."""

from collections.abc import Callable, Mapping
from typing import Any

import torch
from pydantic import ValidationError
from torch import Tensor

from shredder_core.defences.probe import (
    HALVES_PROBE,
    MECHANISM_PROBE,
    halves_match,
    mechanism_matches,
    probe_halves,
    probe_mechanism,
    rows_are_close,
)
from shredder_core.errors import ShredderError
from shredder_core.ml.defence import Defence, RestoreMismatch, Site
from shredder_core.ml.mechanism import Mechanism
from shredder_core.ml.randomness import seeded, seeded_generator
from shredder_core.spec.methods import METHODS, Method
from shredder_core.spec.report import Report
from shredder_core.system.arrays import Arrays, add_prefix


def build_defence(site: Site, method: Method, settings: Mapping[str, Any]) -> Defence:
    """The defence untrained, ready for stored arrays. Every one of its settings must be given."""
    settings = {**method.settings.added_later, **settings}
    if missing := [name for name in method.fields if name not in settings]:
        raise RestoreMismatch(f"it lacks the setting {missing[0]}")
    try:
        checked = method.settings.model_validate(settings)
    except ValidationError as error:
        raise RestoreMismatch(f"{method.name} does not accept its settings ({error.errors()[0]['msg']})") from None
    with seeded(0, "replaced weights"):
        return method.implementation().build(site, checked)


def check_probe(mechanism: Mechanism, probe: Arrays, device: torch.device, *, required: bool) -> None:
    """Raise `RestoreMismatch` if the mechanism has changed.

    The first release stored no probe, so one is `required` only of plug-ins, which it did not have.
    """
    if (probe or required) and not mechanism_matches(mechanism, probe, device):
        raise RestoreMismatch("its mechanism does not send what it sent when it was stored")


def store_defence(site: Site, report: Report, defence: Defence, inputs: Tensor) -> Arrays:
    """Return a learned defence's arrays and its probes. `inputs` are the first rows of the training split."""
    stored = add_prefix("defence", defence.arrays(site.network))
    stored |= add_prefix(
        MECHANISM_PROBE, probe_mechanism(defence.mechanism, tuple(defence.edge(inputs).shape[1:]), site.device)
    )
    if report.request.plugin:
        stored |= add_prefix(HALVES_PROBE, probe_halves(defence, inputs))
    return stored


def restore_defence(site: Site, report: Report, artefacts: Callable[[str], Arrays], inputs: Tensor) -> Defence:
    """Load what `store_defence` returned for the same `inputs`. `artefacts` returns the arrays under a prefix."""
    method = METHODS.find_for_stored_run(report.method, report.request.origin)
    is_plugin = report.request.plugin is not None
    try:
        defence = build_defence(site, method, report.settings).with_arrays(artefacts("defence"), site.network)
        check_probe(defence.mechanism, artefacts(MECHANISM_PROBE), site.device, required=is_plugin)
        if is_plugin and not halves_match(defence, artefacts(HALVES_PROBE), inputs):
            raise RestoreMismatch("its edge or its cloud does not compute what it did when it was stored")
    except RestoreMismatch as error:
        remedy = "Use the version of the plug-in that made it, or" if is_plugin else "Delete the run, and"
        raise ShredderError(
            f"The defence of run {report.id} cannot be restored: {error}. {remedy} run it again."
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
    except RestoreMismatch as error:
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
