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
from shredder_core.ml.defence import Defence, RestoreMismatch, Site, load_mechanism
from shredder_core.ml.mechanism import Mechanism, Unchanged
from shredder_core.ml.modules import load_arrays
from shredder_core.ml.randomness import seeded
from shredder_core.networks.architectures import build
from shredder_core.networks.cutting import CutNetwork
from shredder_core.networks.user_code import build_from_code
from shredder_core.scenarios.workload import normaliser
from shredder_core.spec.architectures import is_code
from shredder_core.spec.methods import METHODS
from shredder_core.system.arrays import select_prefix

PROBE = "probe"
"""The name of the array that holds a half's output for `probe_input`. The rebuilt half must give the same."""
Network = nn.Module | str | None
"""A user's own architecture, as a module or as `module:function`. None if Shredder knows the bundle's by name."""
# How far a rebuilt half's output may be from the stored one, as a share of the stored output's largest value.
_PROBE_TOLERANCE = 1e-3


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
    form = manifest.input
    example = probe_input(form.shape, form.dtype)
    with seeded(0, "replaced weights"):
        whole_network = CutNetwork(_architecture(path, manifest, network), example, normaliser(form.preprocessing))
        try:
            site = Site(whole_network.at(manifest.cut), manifest.cut, manifest.as_scenario(), torch.device("cpu"))
            defence = _build_defence(site, manifest)
            if side == "cloud":
                _load_weights(defence.cloud, part, probe_input(manifest.sent_shape))
                return Half(manifest, defence.cloud, Unchanged())
            _load_weights(defence.edge, part, example)
            return Half(manifest, defence.edge, _load_mechanism(defence.frozen(), part))
        except RestoreMismatch as error:
            raise ShredderError(
                f"The defence in the bundle {path} cannot be restored: {error}. Export it again."
            ) from error
        except (RuntimeError, ValueError, KeyError, StopIteration) as error:
            reason = " ".join(str(error).split())[:200] or f"it has no cut named {manifest.cut.name}"
            remedy = "Export it again." if network is None else "Check --network."
            raise ShredderError(
                f"This is not the network that the bundle {path} was made from: {reason}. {remedy}"
            ) from error


def _load_weights(module: nn.Module, part: files.Part, probe: Tensor) -> None:
    """Freeze a half and give it the part's weights. Raise ValueError unless it then gives the stored output."""
    module.eval().requires_grad_(False)
    load_arrays(module, select_prefix("half", part.arrays))
    output = module(probe).numpy()
    expected = part.arrays[PROBE]
    tolerance = _PROBE_TOLERANCE * np.abs(expected).max()
    # `not <=` also catches NaN.
    if output.shape != expected.shape or not np.abs(output - expected).max() <= tolerance:
        raise ValueError("with the bundle's weights, it gives another output")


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
    """Build the defence's modules, still without their stored weights."""
    if manifest.part == "cloud" and not manifest.changes_cloud:
        return site.defended_by(Unchanged())  # The cloud then needs nothing of the defence, not even its plug-in.
    return build_defence(site, METHODS.find_for_stored_run(manifest.method, manifest.plugin), manifest.settings)
