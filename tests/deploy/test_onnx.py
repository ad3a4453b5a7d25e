"""The ONNX file. A conversion takes seconds, so tests share as few as they can."""

import importlib.util
import json
import os
import random as python_random
import subprocess
import sys
from dataclasses import dataclass, replace
from types import SimpleNamespace

import numpy as np
import pytest
import tiny_hub_models as tiny
import tokenizers
import torch
import transformers
from helpers import ROOT, cloud, shredder_in_process
from in_process import Served, added
from onnx_files import OnnxEdge, unaudited_run
from PIL import Image
from safetensors.numpy import load
from scipy import stats
from tiny_workloads import tiny_cut, tiny_workload
from torch import nn

import shredder_core
from shredder_core import ShredderError
from shredder_core.api import exports
from shredder_core.data.input_reader import InputReader
from shredder_core.defences import BUILT_IN_METHODS
from shredder_core.defences.shredder.collection import NoiseCollection
from shredder_core.deploy import messages, onnx_metadata, server
from shredder_core.deploy.export import edge_manifest
from shredder_core.deploy.onnx_check import check_file
from shredder_core.deploy.onnx_export import onnx_file
from shredder_core.deploy.onnx_graph import batched_model
from shredder_core.deploy.pure_edge import PureEdge, count_numbers
from shredder_core.ml.batches import as_tensor
from shredder_core.ml.defence import Defence
from shredder_core.ml.randomness import SecureGenerator
from shredder_core.plugin import Mechanism, Unchanged, exponential, normal, uniform
from shredder_core.scenarios.workload import normaliser
from shredder_core.spec.request import suitable_methods
from shredder_core.spec.scenario import PADDING, Preprocessing

CLIENT = ROOT / "examples" / "edge" / "client.py"
TOKEN = "open sesame"
# Runs the client where nothing can be imported but the standard library and the client's own three packages.
AS_ON_A_DEVICE = """
import runpy, sys

class OnlyTheClientsPackages:
    def find_spec(self, name, path=None, target=None):
        if name.partition(".")[0] not in {*sys.stdlib_module_names, "numpy", "onnxruntime", "PIL"}:
            raise ModuleNotFoundError(name)

assert "torch" not in sys.modules
sys.meta_path.insert(0, OnlyTheClientsPackages())
del sys.argv[0]
runpy.run_path(sys.argv[0], run_name="__main__")
"""


@dataclass(frozen=True)
class Formula(Mechanism):
    function: object

    def __call__(self, activation, random):
        return self.function(activation, random)


def with_mechanism(function):
    """A run on rows of numbers, whose mechanism is this function."""
    run = unaudited_run(tiny_workload("values"), tiny_cut("values"), "none")
    run.unrounded_defence = replace(run.unrounded_defence, mechanism=Formula(function))
    return run


@pytest.fixture(scope="module")
def client():
    """The example client, as a module."""
    specification = importlib.util.spec_from_file_location("edge_client", CLIENT)
    module = importlib.util.module_from_spec(specification)
    specification.loader.exec_module(module)
    return module


@pytest.fixture(scope="module")
def deployed(lenet, tmp_path_factory):
    """Shredder's noise on LeNet, in float16, with its ONNX file and a real server of its bundle."""
    folder = tmp_path_factory.mktemp("onnx")
    run = unaudited_run(lenet, lenet.scenario.cut("conv3"), "shredder-self-supervised", "float16")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(exports, "_restore", lambda *arguments: run)
        shredder_core.export_onnx(run.report, folder / "edge.onnx")
        shredder_core.export_bundle(run.report, folder / "bundle")
    with cloud(folder / "bundle", "--token", TOKEN) as process:
        yield SimpleNamespace(run=run, path=folder / "edge.onnx", url=process.url)


def run_client(deployed, *inputs, token=TOKEN):
    command = [sys.executable, "-c", AS_ON_A_DEVICE, CLIENT, deployed.path, deployed.url, *inputs]
    return subprocess.run(command, capture_output=True, text=True, env=os.environ | {"SHREDDER_TOKEN": token})


def test_the_client_is_served_the_runs_accuracy_without_torch(deployed, lenet, tmp_path):
    test = lenet.splits.test
    pictures = [tmp_path / f"{number}.png" for number in range(40)]
    for path, pixels in zip(pictures, test.inputs, strict=False):
        Image.fromarray(pixels[0]).save(path)
    np.save(tmp_path / "rest.npy", lenet.network.normalise(as_tensor(test.inputs[40:])).numpy())

    done = run_client(deployed, *pictures, tmp_path / "rest.npy")

    assert done.returncode == 0, done.stderr
    labels = np.array([json.loads(line)["label"] for line in done.stdout.splitlines()])
    defence = deployed.run.defence
    activation = defence.edge(as_tensor(test.inputs))
    answers = [defence.cloud(defence.mechanism(activation, SecureGenerator())).argmax(1) for _ in range(5)]
    accuracy = (torch.stack(answers).numpy() == test.public).mean()
    low, high = stats.binom.interval(1 - 1e-6, len(labels), accuracy)
    assert accuracy > 0.8
    assert low <= (labels == test.public).sum() <= high


def test_the_client_explains_a_refusal_and_an_unprepared_array(deployed, lenet, tmp_path):
    np.save(tmp_path / "prepared.npy", np.zeros((1, 32, 32)))
    assert "The token is missing or wrong" in run_client(deployed, tmp_path / "prepared.npy", token="wrong").stderr
    np.save(tmp_path / "bytes.npy", lenet.splits.test.inputs[:2])
    assert "Divide by 255" in run_client(deployed, tmp_path / "bytes.npy").stderr


def test_the_client_draws_new_numbers_for_each_query(deployed, client, monkeypatch):
    edge = OnnxEdge(deployed.path.read_bytes())
    drawn = []

    def record(names, feed):
        drawn.append(feed["random"])
        return edge.session.run(names, feed)

    session = SimpleNamespace(run=record, get_inputs=edge.session.get_inputs, get_outputs=edge.session.get_outputs)
    monkeypatch.setenv("SHREDDER_TOKEN", TOKEN)
    for _ in range(2):
        np.random.seed(0)
        client.ask(session, edge.metadata["wire"], deployed.url, np.zeros((20, 1, 32, 32), np.float32))
    assert not np.array_equal(*drawn)
    assert stats.kstest(drawn[0].ravel(), "uniform").pvalue > 1e-7


def test_the_file_is_a_pure_function_whose_noise_is_distributed_as_the_runs(deployed, lenet):
    edge = OnnxEdge(deployed.path.read_bytes())
    assert [(given.name, given.shape) for given in edge.session.get_inputs()] == [
        ("input", ["rows", 1, 32, 32]),
        ("random", ["rows", edge.count]),
    ]
    picture = as_tensor(lenet.splits.test.inputs[:1]).repeat(400, 1, 1, 1)
    inputs = lenet.network.normalise(picture)
    sent = edge(inputs, edge.numbers(400))["sent"]
    assert sent.dtype == np.float16
    assert np.array_equal(sent, edge(inputs, edge.numbers(400))["sent"])
    assert len(np.unique(sent.reshape(400, -1), axis=0)) == 400

    defence = deployed.run.defence
    expected = defence.mechanism(defence.edge(picture), torch.Generator().manual_seed(0)).numpy()
    assert stats.ks_2samp(sent[:, :, 0, 0].astype(float), expected[:, :, 0, 0], method="asymp").pvalue.min() > 1e-6


@pytest.mark.parametrize("extreme", [0, 1])
def test_the_most_extreme_numbers_give_finite_noise(deployed, extreme):
    edge = OnnxEdge(deployed.path.read_bytes())
    sent = edge(np.zeros((1, 1, 32, 32), np.float32), np.full((1, edge.count), extreme, np.float32))["sent"]
    assert np.isfinite(sent).all()


def test_the_file_names_no_path_of_this_machine(deployed):
    content = deployed.path.read_bytes()
    assert str(ROOT).encode() not in content
    assert b'.py"' not in content


@pytest.mark.parametrize(
    ("shape", "preprocessing"),
    [
        ((1, 32, 32), Preprocessing(mean=(0.1,), std=(0.3,))),
        ((3, 20, 32), Preprocessing(resize="crop", mean=(0.4, 0.5, 0.6), std=(0.2, 0.3, 0.4))),
        ((3, 32, 32), Preprocessing(resize_to=37, interpolation="bicubic", centring="round")),
        ((3, 32, 32), Preprocessing(resize_to=(40, 35))),
    ],
)
def test_the_client_prepares_pictures_as_shredder_does(deployed, client, tmp_path, shape, preprocessing):
    manifest = edge_manifest(deployed.run)
    form = manifest.input.model_copy(
        update={"shape": shape, "preprocessing": preprocessing, "handwritten_digit": False}
    )
    described = json.loads(onnx_metadata.metadata(manifest.model_copy(update={"input": form}))["preprocessing"])
    turned = Image.Exif()
    turned[0x0112] = 6
    Image.fromarray(np.random.default_rng(0).integers(0, 256, (45, 61, 4), np.uint8)).save(
        tmp_path / "a.png", exif=turned
    )

    expected = (normaliser(preprocessing) or nn.Identity())(as_tensor(InputReader(form).one(tmp_path / "a.png")))

    one_level = 1 / 255 / min(preprocessing.std)
    assert np.abs(client.read_picture(tmp_path / "a.png", described) - expected.numpy()).max() < 1.01 * one_level


class SideBySide(nn.Module):
    """Several edges as one, each with its own columns of the numbers."""

    def __init__(self, edges, counts):
        super().__init__()
        self.edges = edges
        self.counts = counts

    def forward(self, inputs, random):
        shares = zip(self.edges.items(), random.split(self.counts, 1), strict=True)
        return {name: edge(inputs, numbers)["sent"] for (name, edge), numbers in shares}


def test_every_built_in_defence_converts_to_a_graph_that_sends_what_it_does():
    workload, cut = tiny_workload("odd sides"), tiny_cut("odd sides")
    built_in = {method.name for method in BUILT_IN_METHODS}
    names = [method.name for method in suitable_methods(workload.scenario) if method.name in built_in]
    defences = {name: unaudited_run(workload, cut, name).unrounded_defence for name in names}
    # Defences that differ only in how they are trained have the same graph, so one of each is converted.
    by_form = {(type(defence.mechanism), str(defence.edge)): name for name, defence in defences.items()}
    # Shredder's collection is the slowest to convert, and `deployed` has it already.
    chosen = [name for (mechanism, _), name in by_form.items() if mechanism is not NoiseCollection]
    edges = {name: PureEdge(defences[name], workload.network.normalise, "float32") for name in chosen}
    assert len(edges) >= 8
    stored = as_tensor(workload.splits.test.inputs[:5])
    inputs = workload.network.normalise(stored)
    counts = [count_numbers(edge, inputs) for edge in edges.values()]
    together = SideBySide(edges, counts).eval()

    file = OnnxEdge(batched_model(together, inputs, torch.rand(5, sum(counts))).SerializeToString())

    first, second = (file(inputs, file.numbers(5, seed)) for seed in (0, 1))
    for name, expected in together(inputs, torch.from_numpy(file.numbers(5))).items():
        assert np.allclose(first[name], expected, atol=1e-3 * float(expected.abs().max())), name
        assert np.array_equal(first[name], second[name]) != defences[name].mechanism.random, name
        assert torch.allclose(edges[name].activation(inputs), defences[name].edge(stored), atol=1e-5), name


def test_a_transformers_file_carries_its_tokenizer_and_sends_a_mask_in_8_bits(home, client, tmp_path):
    model = tiny.text_model(
        "distilbert", transformers.AutoModelForSequenceClassification, id2label={0: "good", 1: "bad"}
    )
    workload = added(
        tiny.save_reviews(tmp_path / "reviews.csv"), network=tiny.save_text_model(tmp_path / "bert", model)
    )
    run = unaudited_run(workload, workload.scenario.cut("block1"), "token-noise", "8-bit")
    edge = OnnxEdge(onnx_file(run))

    tokenizer = tokenizers.Tokenizer.from_str(json.dumps(edge.metadata["tokenizer"]))
    form = edge.metadata["preprocessing"]
    tokens = np.full((2, *form["shape"]), PADDING, form["dtype"])
    for row, text in zip(tokens, ["the thing1 was dull", "the thing2 thing30 thing7 was quiet"], strict=True):
        ids = tokenizer.encode(text).ids
        row[: len(ids)] = ids
    query = edge(tokens, edge.numbers(2))

    assert list(query) == ["sent", "range", "mask"]
    assert query["mask"].sum(1).tolist() == [6, 8]
    served = Served(run, tmp_path / "bundle")
    assert edge.metadata["wire"]["headers"][messages.BUNDLE_HEADER] == served.cloud.manifest.id
    assert len(server._predict(served.cloud, client.safetensors_body(query))) == 2


def test_a_plug_in_that_fixes_the_number_of_rows_still_takes_any_number():
    def noisy(activation, random):
        flat = normal((activation.numel(),), random).view(len(activation), -1)
        return (activation + flat + exponential((1,), random)) * (uniform(activation.shape, random) > 0.5)

    run = with_mechanism(noisy)
    edge = OnnxEdge(onnx_file(run))
    sent = edge(np.zeros((3, 7), np.float32), edge.numbers(3))["sent"]
    assert edge.count == 3 * sent.shape[1] + 1
    assert len(np.unique(sent, axis=0)) == 3
    assert (sent == 0).any()
    assert not np.signbit(sent[sent == 0]).any()


@pytest.mark.parametrize(
    "function",
    [
        lambda activation, random: activation + torch.randn(activation.shape, generator=random),
        lambda activation, random: activation + torch.randn_like(activation),
        lambda activation, random: activation + normal(activation.shape, random) + python_random.random(),
        lambda activation, random: activation * (torch.rand((), generator=random) > 1e-9),
    ],
    ids=["torch with the generator", "torch's global stream", "Python's", "a rare event"],
)
def test_a_mechanism_that_draws_in_another_way_is_refused(function):
    with pytest.raises(ShredderError, match=r"would freeze\. Take every one from `uniform`"):
        onnx_file(with_mechanism(function))


def test_code_that_cannot_be_converted_is_refused_in_one_line(capfd):
    run = with_mechanism(lambda activation, random: activation if activation.sum() > 0 else -activation)
    with pytest.raises(ShredderError, match=r"^Run \w+ \(none\) cannot be exported to ONNX: .*converted.*torch\.$"):
        onnx_file(run)
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize(
    ("in_the_file", "message"),
    [
        (lambda inputs, random: inputs + 1e-3 * random[:1, :1] * 0, "the same noise for other random numbers"),
        (lambda inputs, random: 2 * inputs + 1e-3 * random, "does not send what torch sends"),
        (lambda inputs, random: inputs + 5e-4 * random, "noise is not the noise that torch makes"),
        (lambda inputs, random: (inputs + 1e-3 * random).astype(np.float16), "shapes and types"),
    ],
    ids=["frozen", "another edge", "too little noise", "another type"],
)
def test_the_check_refuses_a_file_that_differs_from_torch(monkeypatch, in_the_file, message):
    def session_of(function):
        session = SimpleNamespace(
            run=lambda names, feed: [function(feed["input"], feed["random"])],
            get_outputs=lambda: [SimpleNamespace(name="sent")],
        )
        return lambda *arguments, **options: session

    faint = Formula(lambda activation, random: activation + 1e-3 * uniform(activation.shape, random))
    edge = PureEdge(Defence(nn.Identity(), faint, nn.Identity()), nn.Identity(), "float32")
    inputs, random, other_random = torch.rand(3, 4, 50, generator=torch.Generator().manual_seed(0))
    monkeypatch.setattr("onnxruntime.InferenceSession", session_of(lambda inputs, random: inputs + 1e-3 * random))
    check_file(b"", edge, inputs, random, other_random)
    monkeypatch.setattr("onnxruntime.InferenceSession", session_of(in_the_file))
    with pytest.raises(ShredderError, match=message):
        check_file(b"", edge, inputs, random, other_random)


def test_the_command_exports_a_signals_edge_that_takes_the_traffic_files_inputs(home, tmp_path, monkeypatch):
    signals = np.random.default_rng(0).normal(size=(200, 2, 24)).astype(np.float32)
    np.savez(tmp_path / "signals.npz", x=signals, y=signals[:, 0].mean(1) > 0)
    workload = added(tmp_path / "signals.npz", epochs=0.1)
    run = unaudited_run(workload, workload.scenario.cut("conv1"), "none")
    assert isinstance(run.defence.mechanism, Unchanged)
    monkeypatch.setattr("shredder_core.runs.store.Store.finished", lambda store, run_id: run.report)
    monkeypatch.setattr(exports, "_restore", lambda *arguments: run)
    path = tmp_path / "edge.onnx"

    done = shredder_in_process("export", "a-run", "--onnx", path, "--traffic", tmp_path / "traffic.npz", "--json")

    assert json.loads(done.stdout)["onnx"] == str(path)
    edge = OnnxEdge(path.read_bytes())
    assert edge.metadata["preprocessing"]["kind"] == "signal"
    with np.load(tmp_path / "traffic.npz") as traffic:
        sent = edge(traffic["x_test"], edge.numbers(len(traffic["x_test"])))["sent"]
        assert np.allclose(sent, traffic["z_test"], atol=1e-5)


def test_without_the_extra_the_message_gives_the_install_command(monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "onnxscript", None)
    with pytest.raises(
        ShredderError, match=r"onnxscript, which is not installed.*pip install onnx onnxruntime onnxscript"
    ):
        shredder_core.export_onnx("a-run", tmp_path / "edge.onnx")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("precision", ["float32", "float16"])
def test_a_query_does_not_show_the_signs_of_values_that_were_zeroed(precision):
    sent = load(messages.encode(torch.tensor([[-1.0, 2.0, -3.0]]) * torch.tensor([0, 0, 1]), precision))["sent"]
    assert np.signbit(sent).tolist() == [[False, False, True]]
