"""Loading one part of a bundle. A bundle can choose among installed defences, but never brings or imports code."""

import copy
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from shredder_core.defences.probe import MECHANISM_PROBE, probe_input
from shredder_core.defences.restoring import build_defence, check_probe
from shredder_core.deploy import files
from shredder_core.deploy.manifest import Manifest, Side
from shredder_core.errors import ShredderError
from shredder_core.ml.defence import Defence, RestoreMismatch, Site, load_mechanism
from shredder_core.ml.mechanism import Mechanism, Unchanged
from shredder_core.ml.modules import load_arrays
from shredder_core.ml.randomness import seeded
from shredder_core.ml.task import scoring_of
from shredder_core.networks.hub_models import adapt, is_transformers_model
from shredder_core.networks.logits import Activation, probabilities
from shredder_core.networks.splitter import split_network
from shredder_core.networks.user_code import build_from_code
from shredder_core.scenarios.workload import normaliser, untrained_network
from shredder_core.spec.architectures import is_code
from shredder_core.spec.methods import METHODS
from shredder_core.system.arrays import select_prefix

PROBE = "probe"
"""The name of the array that holds a half's output for `probe_input`. The rebuilt half must give the same."""
Network = nn.Module | str | None
"""A user's own architecture, as a module or as `module:function`. None if Shredder knows the bundle's by name."""
# How far a rebuilt half's output may be from the stored one, as a share of the stored output's largest value.
_PROBE_TOLERANCE = 1e-3
_WRONG_NETWORK_ERRORS = (RuntimeError, ValueError, KeyError, StopIteration)


@dataclass(frozen=True)
class Half:
    """The edge or the cloud of a bundle, ready to run."""

    manifest: Manifest
    module: nn.Module
    mechanism: Mechanism
    """`Unchanged` in the cloud's half, which has no use for one."""


@torch.no_grad()
def load_half(path: Path, side: Side, network: Network = None) -> Half:
    """Rebuild one half of a bundle, and check it against the bundle's probes. `network` itself is not changed."""
    part = files.read_part(path, side)
    manifest = part.manifest
    with seeded(0, "replaced weights"):
        architecture = _architecture(path, manifest, network)
        try:
            return _rebuild_any_version(architecture, part)
        except RestoreMismatch as error:
            raise ShredderError(
                f"The defence in the bundle {path} cannot be restored: {error}. Export it again."
            ) from error
        except _WRONG_NETWORK_ERRORS as error:
            reason = " ".join(str(error).split())[:200] or f"it has no cut named {manifest.cut.name}"
            remedy = "Export it again." if network is None else "Check --network."
            raise ShredderError(
                f"This is not the network that the bundle {path} was made from: {reason}. {remedy}"
            ) from error


def _rebuild_any_version(architecture: nn.Module, part: files.Part) -> Half:
    """Rebuild a half from the network as it is traced now, or else as release 1 traced it. The probe tells which."""
    try:
        return _rebuild(architecture, part, legacy=False)
    except _WRONG_NETWORK_ERRORS:
        with suppress(ShredderError, *_WRONG_NETWORK_ERRORS):
            return _rebuild(architecture, part, legacy=True)
        raise


def _rebuild(architecture: nn.Module, part: files.Part, *, legacy: bool) -> Half:
    manifest = part.manifest
    form = manifest.input
    scenario = manifest.as_scenario()
    example = probe_input(form.shape, form.dtype)
    traced = split_network(architecture, example, normaliser(form.preprocessing), scoring_of(scenario), legacy=legacy)
    site = Site(traced.at(manifest.cut), manifest.cut, scenario, torch.device("cpu"))
    defence = _build_defence(site, manifest)
    if manifest.part == "cloud":
        _load_weights(defence.cloud, part, probe_input(manifest.sent_shape), traced.activation)
        return Half(manifest, defence.cloud, Unchanged())
    _load_weights(defence.edge, part, example)
    return Half(manifest, defence.edge, _load_mechanism(defence.frozen(), part))


def _load_weights(module: nn.Module, part: files.Part, probe: Tensor, activation: Activation | None = None) -> None:
    """Freeze a half and give it the part's weights. Raise ValueError unless it then gives the stored output.

    Release 1 stored a cloud's output after any final `activation`. Such a cloud passes, and gives logits from now on.
    """
    module.eval().requires_grad_(False)
    load_arrays(module, select_prefix("half", part.arrays))
    output = module(probe)
    forms = [output, probabilities(output, activation)] if activation else [output]
    if not any(_is_close(form.numpy(), part.arrays[PROBE]) for form in forms):
        raise ValueError("with the bundle's weights, it gives another output")


def _is_close(output: np.ndarray, expected: np.ndarray) -> bool:
    tolerance = _PROBE_TOLERANCE * np.abs(expected).max()
    return output.shape == expected.shape and bool(np.abs(output - expected).max() <= tolerance)


def _load_mechanism(defence: Defence, part: files.Part) -> Mechanism:
    """Give the mechanism its stored arrays, and check it against its probe."""
    mechanism = load_mechanism(defence.mechanism, select_prefix("mechanism", part.arrays))
    check_probe(
        mechanism,
        select_prefix(MECHANISM_PROBE, part.arrays),
        torch.device("cpu"),
        required=part.manifest.plugin is not None,
    )
    return mechanism


def _architecture(path: Path, manifest: Manifest, network: Network) -> nn.Module:
    """Return the whole network, whose weights the bundle's will replace. Only `network` may name code to import."""
    if isinstance(network, nn.Module):
        return _as_exported(network, manifest)
    if network is not None and is_code(network):
        return _as_exported(build_from_code(network, str(Path.cwd())), manifest)
    if network or manifest.architecture or manifest.hub:
        named = {"architecture": network, "hub": None} if network else {}
        return untrained_network(manifest.as_scenario().model_copy(update=named), manifest.input.words)
    raise ShredderError(
        f"The bundle {path} holds the weights of an architecture of your own, and a bundle never runs code. "
        "Name the architecture with --network module:function, or pass `network` in Python."
    )


def _as_exported(network: nn.Module, manifest: Manifest) -> nn.Module:
    """Wrap a model of transformers as it was wrapped for its run."""
    if manifest.cut.masked or is_transformers_model(network):
        return adapt(copy.deepcopy(network).cpu().eval(), manifest.input.shape)
    return network


def _build_defence(site: Site, manifest: Manifest) -> Defence:
    """Build the defence's modules, still without their stored weights."""
    if manifest.part == "cloud" and not manifest.changes_cloud:
        return site.defended_by(Unchanged())  # The cloud then needs nothing of the defence, not even its plug-in.
    return build_defence(site, METHODS.find_for_stored_run(manifest.method, manifest.plugin), manifest.settings)
