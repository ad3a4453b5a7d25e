"""Loading one part of a bundle. A bundle can choose among installed defences, but never brings or imports code."""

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
from shredder_core.ml.defence import ArrayMismatch, Defence, Site, load_mechanism
from shredder_core.ml.mechanism import Mechanism, Unchanged
from shredder_core.ml.modules import load_arrays
from shredder_core.ml.randomness import seeded
from shredder_core.networks.architectures import build
from shredder_core.networks.cutting import CutNetwork
from shredder_core.networks.own_code import build_from_code
from shredder_core.scenarios.workload import normaliser
from shredder_core.spec.architectures import is_code
from shredder_core.spec.methods import METHODS
from shredder_core.system.arrays import select_prefix

PROBE = "probe"
"""Names a half's output for `probe_input`, by which the loader knows that it has rebuilt the same function."""
Network = nn.Module | str | None


@dataclass(frozen=True)
class Half:
    manifest: Manifest
    module: nn.Module
    mechanism: Mechanism
    """`Unchanged` in the cloud's half, which has no use for one."""


@torch.no_grad()
def load_half(path: Path, side: Side, network: Network = None) -> Half:
    """`network` is a user's own architecture: a module, which is not changed, or `module:function`."""
    part = files.read(path, side)
    manifest, form = part.manifest, part.manifest.input
    example = probe_input(form.shape, form.dtype)
    with seeded(0, "replaced weights"):
        whole = CutNetwork(_architecture(path, manifest, network), example, normaliser(form.preprocessing))
        try:
            site = Site(whole.at(manifest.cut), manifest.cut, manifest.as_scenario(), torch.device("cpu"))
            defence = _build_defence(site, manifest)
            module = (defence.edge if side == "edge" else defence.cloud).eval().requires_grad_(False)
            load_arrays(module, select_prefix("half", part.arrays))
            _check_output(module(example if side == "edge" else probe_input(manifest.sent_shape)), part.arrays[PROBE])
            mechanism = _load_mechanism(defence.frozen(), part) if side == "edge" else Unchanged()
        except ArrayMismatch as error:
            raise ShredderError(
                f"The defence in the bundle {path} cannot be restored: {error}. Export it again."
            ) from error
        except (RuntimeError, ValueError, KeyError, StopIteration) as error:
            reason = " ".join(str(error).split())[:200] or f"it has no cut named {manifest.cut.name}"
            raise ShredderError(
                f"This is not the network that the bundle {path} was made from: {reason}. "
                + ("Check --network." if network is not None else "Export it again.")
            ) from error
    return Half(manifest, module, mechanism)


def _check_output(output: Tensor, expected: np.ndarray) -> None:
    if output.shape != expected.shape or not np.abs(output.numpy() - expected).max() <= 1e-3 * np.abs(expected).max():
        raise ValueError("with the bundle's weights, it gives another output")


def _load_mechanism(defence: Defence, part: files.Part) -> Mechanism:
    mechanism = load_mechanism(defence.mechanism, select_prefix("mechanism", part.arrays))
    check_probe(mechanism, select_prefix(MECHANISM_PROBE, part.arrays), torch.device("cpu"))
    return mechanism


def _architecture(path: Path, manifest: Manifest, network: Network) -> nn.Module:
    if isinstance(network, nn.Module):
        return network
    if network is not None and is_code(network):
        return build_from_code(network, str(Path.cwd()))
    if name := network or manifest.architecture:
        return build(name, len(manifest.classes), manifest.input.shape, manifest.input.words)
    raise ShredderError(
        f"The bundle {path} holds the weights of an architecture of your own, and a bundle never runs code. "
        "Name the architecture with --network module:function, or pass `network` in Python."
    )


def _build_defence(site: Site, manifest: Manifest) -> Defence:
    if manifest.part == "cloud" and not manifest.changes_cloud:
        return site.defended_by(Unchanged())  # The cloud then needs nothing of the defence, not even its plug-in.
    return build_defence(site, METHODS.find_used(manifest.method, manifest.plugin), manifest.settings)
