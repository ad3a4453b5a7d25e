"""Bringing one part of a bundle to life. Nothing that a bundle names is ever imported."""

import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from shredder_core.defences.restoring import implementation
from shredder_core.deploy import files
from shredder_core.deploy.manifest import Manifest, Side
from shredder_core.errors import ShredderError
from shredder_core.ml.defence import Defence, Mechanism, Site, Unchanged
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
"""Names a half's output for `probe`, by which the loader knows that it has rebuilt the same function."""
Network = nn.Module | str | None


@dataclass(frozen=True)
class Half:
    manifest: Manifest
    module: nn.Module
    mechanism: Mechanism
    """Of use on the edge only."""


def probe(shape: tuple[int, ...], dtype: str = "float32") -> Tensor:
    """Two made-up inputs. Stored bundles depend on these values."""
    values = (np.arange(2 * math.prod(shape)) * 37 % 101 / 100).reshape(2, *shape)
    return torch.from_numpy((values if dtype == "float32" else values.round()).astype(dtype))


@torch.no_grad()
def load_half(path: Path, side: Side, network: Network = None) -> Half:
    """`network` is a user's own architecture: a module, which is not changed, or `module:function`."""
    part = files.read(path, side)
    manifest, form = part.manifest, part.manifest.input
    example = probe(form.shape, form.dtype)
    with seeded(0, "replaced weights"):
        whole = CutNetwork(_architecture(path, manifest, network), example, normaliser(form.preprocessing))
        try:
            site = Site(whole.at(manifest.cut), manifest.cut, manifest.as_scenario(), torch.device("cpu"))
            defence = _defence(site, part)
            module = defence.edge if side == "edge" else defence.cloud
            load_arrays(module, select_prefix("half", part.arrays))
            output = module(example if side == "edge" else probe(manifest.sent_shape)).numpy()
            expected = part.arrays[PROBE]
            if output.shape != expected.shape or not np.abs(output - expected).max() <= 1e-3 * np.abs(expected).max():
                raise ValueError("with the bundle's weights, it gives another output")
        except (RuntimeError, ValueError, KeyError, StopIteration) as error:
            reason = " ".join(str(error).split())[:200] or f"it has no cut named {manifest.cut.name}"
            raise ShredderError(
                f"This is not the network that the bundle {path} was made from: {reason}. "
                + ("Check --network." if network is not None else "Export it again.")
            ) from error
    return Half(manifest, module.eval().requires_grad_(False), defence.mechanism)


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


def _defence(site: Site, part: files.Part) -> Defence:
    manifest = part.manifest
    if manifest.part == "cloud" and not manifest.changes_cloud:
        return site.defended_by(Unchanged())  # the cloud's part lacks the mechanism, and has no use for it
    method = METHODS.find(manifest.method)
    settings = method.settings.model_validate(manifest.settings)
    return implementation(method).restore(site, settings, select_prefix("mechanism", part.arrays))
