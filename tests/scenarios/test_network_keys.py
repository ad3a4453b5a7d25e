"""Networks that compute different things share no cache key and no fingerprint, and equal ones share both."""

import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from torch import nn
from torch.utils.data import TensorDataset

from shredder_core.ml.description import Describer
from shredder_core.ml.modules import behaviour_digest, module_digest
from shredder_core.ml.randomness import seeded
from shredder_core.scenarios.live import live_workload
from shredder_core.scenarios.prepared_cut import PreparedCut
from shredder_core.scenarios.storage import workload_for
from shredder_core.spec.request import make_request

LIMIT = 1e6
SETTINGS = {"gain": 1.0}
RECORDED = []
RELEASE_1_FINGERPRINT = "5870cf6f8725b92fd9f164d69adf4bcfc95a57f9c13823864c11de50e2f306d1"


class Apply(nn.Module):
    """Calls a function. With `traceable` false, torch.fx cannot see inside."""

    def __init__(self, function, *, traceable=False, options=None):
        super().__init__()
        self.function = function
        self.traceable = traceable
        self.options = options

    def forward(self, x):
        if not self.traceable and x.sum().isnan():
            return x
        return self.function(x)


def clip_at_limit(x):
    return x.clamp(max=LIMIT)


def with_hook(gain):
    layer = nn.ReLU()
    layer.register_forward_hook(lambda module, inputs, output: output * gain)
    return layer


def workload_with(middle):
    with seeded(0, "keys"):
        layers = nn.Conv2d(1, 2, 3), middle, nn.Conv2d(2, 2, 1), nn.AdaptiveMaxPool2d(1), nn.Flatten(), nn.Linear(2, 2)
        data = TensorDataset(torch.rand(100, 1, 6, 6), torch.arange(100) % 2)
    return live_workload(nn.Sequential(*layers), data, None)


def keys(middle):
    workload = workload_with(middle)
    prepared = PreparedCut(workload, workload.scenario.cuts[-1], torch.device("cpu"))
    return workload.scenario.fingerprint, prepared.key, prepared._edge_key


VARIANTS = {
    "align_corners": lambda flag: nn.Upsample(scale_factor=2, mode="bilinear", align_corners=flag),
    "count_include_pad": lambda flag: nn.AvgPool2d(3, 1, 1, count_include_pad=flag),
    "divisor_override": lambda flag: nn.AvgPool2d(2, divisor_override=1 + flag),
    "a constant in the graph": lambda flag: Apply(lambda x: x * (1 + 1e-7 * flag), traceable=True),
    "a tensor in the graph": lambda flag: Apply(lambda x: x + torch.full((1,), float(flag)), traceable=True),
    "a function": lambda flag: Apply(torch.sin if flag else torch.cos),
    "a closure that no input shows": lambda flag: Apply(lambda x: x.clamp(max=1e6 + flag)),
    "an object of settings": lambda flag: Apply(torch.sin, options=SimpleNamespace(sizes={"a": flag})),
    "a hook": lambda flag: with_hook(1 + flag),
}


@pytest.mark.parametrize("name", VARIANTS)
def test_one_difference_changes_every_key(name):
    first, again, other = (keys(VARIANTS[name](flag)) for flag in (False, False, True))
    assert first == again
    assert set(first).isdisjoint(other)


def test_a_global_that_no_input_shows_changes_every_key(monkeypatch):
    before = keys(Apply(clip_at_limit))
    monkeypatch.setitem(globals(), "LIMIT", 1e7)
    assert set(before).isdisjoint(keys(Apply(clip_at_limit)))


@pytest.mark.parametrize("convert", [lambda x: x, lambda x: x.float()], ids=["any type", "float32 alone"])
def test_state_that_only_the_outputs_show_changes_every_key(convert, monkeypatch):
    layer = Apply(lambda x: convert(x) * SETTINGS["gain"])
    before = keys(layer)
    monkeypatch.setitem(SETTINGS, "gain", 2.0)
    assert set(before).isdisjoint(keys(layer))


def test_what_a_hook_records_is_no_part_of_a_key():
    layer = nn.ReLU()
    layer.register_forward_hook(lambda module, inputs, output: RECORDED.append(len(output)))
    assert keys(layer) == keys(layer)


def test_a_layer_that_kept_an_activation_with_a_gradient_has_a_key():
    kept = torch.ones(2, requires_grad=True) * 2
    digests = [behaviour_digest(Apply(torch.sin, options=each), torch.ones(1, 2)) for each in (kept, kept.detach())]
    assert digests[0] == digests[1]


def test_keys_are_the_same_in_another_process_with_other_threads():
    code = "import torch, test_network_keys as t; torch.set_num_threads(3); print(*t.keys(t.Apply(t.clip_at_limit)))"
    path = f"import sys; sys.path.insert(0, {str(Path(__file__).parent)!r}); "
    printed = subprocess.run([sys.executable, "-c", path + code], capture_output=True, text=True, check=True).stdout
    assert tuple(printed.split()) == keys(Apply(clip_at_limit))


def test_a_key_does_not_depend_on_how_torch_prints_a_layer(monkeypatch):
    before = keys(nn.BatchNorm2d(2))
    monkeypatch.setattr(nn.BatchNorm2d, "extra_repr", lambda self: "in another way")
    assert keys(nn.BatchNorm2d(2)) == before


def test_each_type_of_device_has_its_own_keys():
    workload = workload_with(nn.ReLU())
    on_cpu, on_other = (PreparedCut(workload, workload.scenario.cut(), torch.device(name)) for name in ("cpu", "meta"))
    assert on_cpu.key != on_other.key
    assert on_cpu._edge_key != on_other._edge_key


def test_a_network_of_torchs_own_layers_is_not_run_for_its_key(lenet):
    describer = Describer()
    describer.describe(lenet.network.whole)
    assert describer.is_complete
    assert behaviour_digest(lenet.network.whole, torch.zeros(0)) == module_digest(lenet.network.whole)


def test_a_wrapped_model_of_transformers_has_one_key_in_every_process_which_follows_its_settings(monkeypatch):
    transformers = pytest.importorskip("transformers")
    config = transformers.ResNetConfig(depths=[1], hidden_sizes=[8], embedding_size=8)
    wrapped = nn.Sequential(transformers.ResNetForImageClassification(config))
    before = module_digest(wrapped)
    monkeypatch.setattr("transformers.utils.hub.SESSION_ID", "that of another process")
    assert module_digest(wrapped) == before
    config.downsample_in_first_stage = True
    assert module_digest(wrapped) != before


def test_live_objects_match_the_fingerprint_that_release_1_gave_them():
    network = nn.Sequential(nn.Linear(2, 2), nn.ReLU(), nn.Linear(2, 2))
    for parameter in network.parameters():
        parameter.data.fill_(0.5)
    rows = torch.arange(300)
    columns = torch.stack([rows, -rows], 1) / 4, rows % 2, rows % 3
    data, test_data = (TensorDataset(*(column[part] for column in columns)) for part in (slice(200), slice(200, 300)))
    live = live_workload(network, data, test_data)
    stored = make_request(live.scenario, method="none").model_copy(update={"fingerprint": RELEASE_1_FINGERPRINT})
    assert len(workload_for(stored, live).splits.test) == 100
