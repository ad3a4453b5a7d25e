"""What Apple's MPS lacks is never asked of it. The CPU stands in for it, and refuses the same operations."""

import re
from contextlib import contextmanager

import pytest
import torch
from helpers import ROOT
from tiny_workloads import tiny_cut, tiny_workload
from torch.nn import functional as F
from torch.overrides import TorchFunctionMode

from shredder_core.audit.device_only.small_networks import AsGrid
from shredder_core.audit.tokens.readers import TokenVectors
from shredder_core.ml import portable
from shredder_core.ml.augmentation import Augmentation
from shredder_core.ml.layers import PooledFlatten
from shredder_core.networks.training import jitter
from shredder_core.scenarios.prepared_cut import PreparedCut
from shredder_core.spec.methods import METHODS


class LikeMps(TorchFunctionMode):
    def __torch_function__(self, function, types, arguments=(), options=None):
        options = options or {}
        name = getattr(function, "__name__", "")
        if name == "take" or (name == "grid_sample" and options.get("padding_mode") == "border"):
            raise NotImplementedError(name)
        if options.get("generator") and torch.device(options.get("device", "cpu")) != options["generator"].device:
            raise RuntimeError("The generator is on another device.")
        result = function(*arguments, **options)
        is_pooling = name.startswith("adaptive_")
        if is_pooling and any(old % new for old, new in zip(arguments[0].shape, result.shape, strict=True)):
            raise NotImplementedError(name)
        return result


@contextmanager
def as_on_mps():
    with pytest.MonkeyPatch.context() as patch, LikeMps():
        patch.setattr(portable, "is_on_mps", lambda values: True)
        yield


@pytest.mark.parametrize(
    "operation",
    [
        lambda values: values.take(torch.tensor([0])),
        lambda values: torch.nn.AdaptiveAvgPool2d(2)(values),
        lambda values: F.adaptive_avg_pool1d(values[0], 2),
        lambda values: F.grid_sample(values, torch.zeros(1, 1, 1, 2), padding_mode="border", align_corners=False),
    ],
)
def test_the_stand_in_refuses_what_mps_does(operation):
    with as_on_mps(), pytest.raises(NotImplementedError):
        operation(torch.zeros(1, 1, 5, 5))


@pytest.mark.parametrize(
    ("function", "shape"),
    [
        (PooledFlatten((40, 13, 17)), (40, 13, 17)),
        (PooledFlatten((96, 199)), (96, 199)),
        (AsGrid((5, 4)), (3, 14, 18)),
        (portable.AdaptiveAverage((16, 16)), (3, 14, 40)),
        (portable.AdaptiveAverage((2, 2)), (3, 1, 1)),
        (TokenVectors((10_007,), 3, masked=False), (10_007,)),
        (lambda pictures: jitter(pictures, torch.Generator().manual_seed(0)), (3, 14, 18)),
    ],
)
def test_values_and_gradients_are_those_of_torchs_own_operation(function, shape):
    values = torch.randn(4, *shape, generator=torch.Generator().manual_seed(0), requires_grad=True)
    expected = function(values)
    with as_on_mps():
        found = function(values)
    torch.testing.assert_close(found, expected)
    gradients = [torch.autograd.grad(result.square().sum(), values)[0] for result in (found, expected)]
    torch.testing.assert_close(*gradients, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize(
    ("name", "settings"), [("shredder", {}), ("disco", {"mode": "input"}), ("bottleneck", {"encoder": "strided"})]
)
def test_a_defence_learns_on_pictures_whose_sides_do_not_divide(name, settings):
    prepared = PreparedCut(tiny_workload("odd sides"), tiny_cut("odd sides"), torch.device("cpu"))
    method = METHODS[name]
    problem = prepared.problem()
    with as_on_mps():
        fit = method.implementation().fit(problem, method.settings.model_validate(settings | {"epochs": 0.3}))
        sent = fit.defence.mechanism(fit.defence.edge(torch.rand(2, 3, 14, 18)), torch.Generator())
    assert sent.isfinite().all()


def test_pictures_on_an_accelerator_are_augmented_with_the_cpus_generator():
    with as_on_mps():
        changed = Augmentation(mirror=True, zoom=True)(torch.zeros(2, 3, 16, 16, device="meta"), torch.Generator())
    assert changed.device.type == "meta"


def test_no_other_module_pools_adaptively_to_more_than_one_value_or_pads_with_the_border():
    unportable = re.compile(r"F\.adaptive_\w+\(|nn\.Adaptive\w+\((?!1\))|padding_mode=\"border\"")
    found = [path.name for path in ROOT.glob("shredder_core/**/*.py") if unportable.search(path.read_text("utf-8"))]
    assert found == ["portable.py"]
