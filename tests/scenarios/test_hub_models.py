"""Models of transformers and timm, from their files to a served bundle."""

import json

import numpy as np
import pytest
import timm
import tiny_hub_models as tiny
import torch
import transformers
from in_process import Served, added, finished
from safetensors.torch import load

import shredder_core
from shredder_core import ShredderError
from shredder_core.audit.attacks import Attacks
from shredder_core.audit.auditor import Auditor
from shredder_core.audit.baseline import Baseline
from shredder_core.data.input_reader import InputReader
from shredder_core.experiment.single_query import QueryTracer
from shredder_core.experiment.timing import measure_timing
from shredder_core.ml.batches import as_tensor
from shredder_core.ml.padding import token_mask
from shredder_core.ml.randomness import seeded_generator
from shredder_core.networks.hub_models import adapt
from shredder_core.scenarios.importing.preview import preview
from shredder_core.scenarios.live import live_workload
from shredder_core.scenarios.prepared_cut import PreparedCut
from shredder_core.scenarios.recipes import make_recipe
from shredder_core.scenarios.workload import trace_network
from shredder_core.spec.request import make_request
from shredder_core.spec.scenario import PADDING
from shredder_core.views.sample_grids import sample_stages

TEXTS = ["the thing1 was dull", "the thing2 thing30 thing7 thing9 was quiet"]
Classifier = transformers.AutoModelForSequenceClassification


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("hub")
    tiny.save_reviews(folder / "reviews.csv")
    tiny.save_text_model(folder / "classifier", tiny.trained_classifier())
    return folder


@pytest.fixture(scope="module")
def moods(files):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SHREDDER_HOME", str(files / "home"))
        return added(files / "reviews.csv", network=files / "classifier", private="author")


@pytest.fixture(scope="module")
def undefended(moods):
    return finished(moods, method="none", cut="block1")


def scores_of(workload, item):
    row = InputReader(workload.input_format, workload.vocabulary).one(item)
    return workload.network.whole(as_tensor(row[None]))[0]


def test_a_classifier_brings_its_own_labels_and_tokenizer(moods, files):
    assert moods.scenario.public.classes == ("GOOD", "BAD")
    assert moods.scenario.clean_accuracy > 0.9
    assert [cut.name for cut in moods.scenario.cuts] == ["embeddings", "block1", "block2"]
    pipeline = transformers.pipeline("text-classification", files / "classifier", device="cpu")
    for text, expected in zip(TEXTS, pipeline(TEXTS), strict=True):
        assert scores_of(moods, text).softmax(0).max() == pytest.approx(expected["score"], abs=1e-5)


@pytest.mark.parametrize(
    ("model_type", "auto_class"),
    [
        ("bert", Classifier),
        ("roberta", Classifier),
        ("gpt2", Classifier),
        ("gpt2", transformers.AutoModelForCausalLM),
        ("llama", transformers.AutoModelForCausalLM),
        ("cohere", transformers.AutoModelForCausalLM),  # It scales its scores after the last layer.
    ],
)
def test_each_cut_of_padded_texts_gives_what_the_model_gives_for_each_text_alone(model_type, auto_class):
    model = tiny.text_model(model_type, auto_class)
    texts = [[2, 7, 9, 3], [2, 11, 12, 13, 14, 3], [2, 8, 3]]
    tokens = np.array([text + [PADDING] * (8 - len(text)) for text in texts])
    with torch.no_grad():
        alone = [model(torch.tensor([text])).logits[0] for text in texts]
    expected = torch.stack([logits[-1] if logits.ndim == 2 else logits for logits in alone])
    network = trace_network(adapt(model, (8,)), tokens)
    assert len(network.cuts) == 3
    for cut in network.cuts:
        halves = network.at(cut)
        sent = halves.edge(as_tensor(tokens))
        assert token_mask(sent).sum((1, 2)).tolist() == [4, 6, 3]
        assert torch.allclose(halves.cloud(sent), expected, atol=1e-4)


def test_with_no_defence_the_text_is_read_back_and_marked(undefended):
    report = undefended.report
    assert report.reconstruction.tokens > 0.95
    assert report.reconstruction.floor_tokens < 0.2
    assert report.reconstruction.status == "exposed"
    assert report.private.best > 0.7
    assert "reads back" in report.verdict
    assert "gives away each text's length" in report.verdict
    assert "<mark>was</mark>" in sample_stages(report, undefended.artefacts("sample"))


def test_a_typed_text_is_read_back(undefended):
    (trace,) = QueryTracer(undefended).trace([TEXTS[0]])
    assert trace.defended.recovered.pieces == [(f" {word}", True) for word in TEXTS[0].split()]
    assert trace.defended.answer.name == "BAD"


def test_the_mask_counts_as_bytes(moods, undefended):
    assert undefended.report.cost.mask_bytes == moods.scenario.input_shape[0] == 14
    assert measure_timing(moods).input_bytes < 60


def test_token_noise_has_the_length_that_eta_gives_and_hides_the_text(moods):
    run = finished(moods, method="token-noise", cut="embeddings", settings={"eta": 0.2})
    activation = as_tensor(run.prepared.activations(moods.splits.train))
    noise = run.defence.mechanism(activation, seeded_generator(0, "test")) - activation
    lengths = noise.norm(dim=1)[token_mask(activation)[:, 0]]
    assert lengths.mean() == pytest.approx(32 / 0.2, rel=0.02)  # Gamma(d, 1/η)
    assert lengths.std() == pytest.approx(32**0.5 / 0.2, rel=0.1)
    assert run.report.reconstruction.tokens < 0.35


def test_shredders_noise_leaves_the_padding_alone_and_is_undone(moods, tmp_path):
    run = finished(moods, method="shredder", cut="block1", precision="8-bit", settings={"members": 3, "epochs": 2})
    assert run.report.reconstruction.tokens > 0.9
    served = Served(run, tmp_path)
    assert load(served.message(TEXTS[0]))["mask"].tolist() == [[1] * 6 + [0] * 8]
    assert served.answer(TEXTS[0])["name"] in ("GOOD", "BAD")
    assert str(tmp_path.parent) not in (tmp_path / "edge" / "manifest.json").read_text()


def test_the_bottleneck_hides_the_tokens_and_the_length(moods, tmp_path):
    run = finished(moods, method="bottleneck", cut="block1", settings={"epochs": 20})
    assert run.report.accuracy.defended > 0.8
    scores = run.report.reconstruction
    assert scores.tokens < 0.3
    assert scores.floor_unordered_tokens - 0.05 < scores.unordered_tokens < 0.7 < scores.clean_unordered_tokens
    assert list(load(Served(run, tmp_path).message(TEXTS[0]))) == ["sent"]


@pytest.mark.parametrize("method", ["scrunch", "disco", "dpfe", "shredder-private", "random-pruning"])
def test_other_defences_take_texts_of_any_length(moods, method):
    settings = {} if method == "random-pruning" else {"epochs": 0.5}
    assert finished(moods, method=method, cut="block1", settings=settings).report.reconstruction.status


def test_a_served_bundle_answers_as_the_model_does(undefended, tmp_path):
    served = Served(undefended, tmp_path)
    assert [served.answer(text)["name"] for text in TEXTS] == ["BAD", "GOOD"]
    with pytest.raises(ShredderError, match="has 22 tokens, and the scenario was made for at most 14"):
        served.answer("the " * 20)


def test_a_language_model_is_scored_on_its_next_token_and_searched(home, files, tmp_path):
    model = tiny.text_model("gpt2", transformers.AutoModelForCausalLM)
    tiny.save_text_model(tmp_path / "lm", model, marks_ends=False)
    workload = added(files / "reviews.csv", network=tmp_path / "lm", unlabelled=True)
    assert workload.scenario.task_info.metric == "next-token agreement"
    baseline = Baseline(PreparedCut(workload, workload.scenario.cut("block2"), torch.device("cpu")), "standard")
    assert baseline.first_pass(baseline.input).grades["scores.tokens"].mean() < 0.98
    searched = baseline.second_pass(baseline.input, lambda outcome, done: None)
    assert searched.network == "search"
    assert searched.grades["scores.tokens"].mean() == 1


def test_rounding_to_8_bits_does_not_defeat_the_search(home, files, tmp_path):
    tiny.save_text_model(tmp_path / "lm", tiny.text_model("gpt2", transformers.AutoModelForCausalLM), marks_ends=False)
    workload = added(files / "reviews.csv", network=tmp_path / "lm", unlabelled=True)
    run = finished(workload, method="none", cut="block2", precision="8-bit")
    baseline = Baseline(run.prepared, "standard")
    attacks = Attacks(run.prepared, baseline, run.defence, Auditor(run.prepared, baseline, run.defence, seed=0), seed=0)
    results = attacks.first_pass_on_input(baseline.input)
    results = attacks.second_pass_on_sent(baseline.input, results, lambda results, done: None)
    scores = attacks.reconstruction(baseline.input, results)
    assert (scores.decoder, scores.tokens) == ("search", 1)


def test_eta_is_refused_where_it_would_override_the_knob(moods):
    with pytest.raises(ShredderError, match="A budget turns scale, which eta overrides"):
        make_request(moods.scenario, method="token-noise", settings={"eta": 1}, budget=2)


@pytest.mark.parametrize("problem_type", ["regression", "multi_label_classification"])
def test_plain_classes_get_a_new_head_whatever_task_the_model_had(home, files, tmp_path, problem_type):
    tiny.save_text_model(
        tmp_path / "model", tiny.text_model("bert", Classifier, problem_type=problem_type, num_labels=3)
    )
    scenario = added(files / "reviews.csv", network=tmp_path / "model", public="author").scenario
    assert (scenario.task, scenario.public.classes) == ("classes", ("ann", "bob"))


def test_a_processor_with_a_step_that_shredder_lacks_is_refused(home, tmp_path):
    folder = tiny.save_picture_model(tmp_path / "model", "vit")
    swaps_channels = transformers.MobileViTImageProcessor(size={"shortest_edge": 32}, crop_size=32)
    swaps_channels.save_pretrained(folder)
    with pytest.raises(ShredderError, match="a step that Shredder lacks"):
        added(tiny.save_pictures(tmp_path / "pictures"), network=folder)


def test_a_bare_encoder_gets_a_trained_head(home, files, tmp_path):
    tiny.save_text_model(tmp_path / "bert", tiny.text_model("bert", transformers.AutoModel))
    scenario = added(files / "reviews.csv", network=tmp_path / "bert", public="author", length=8).scenario
    assert scenario.clean_accuracy > 0.7
    assert scenario.input_shape == (8,)
    assert any("Truncated to their first 8 tokens" in notice for notice in scenario.notices)
    assert any("last layer was trained" in notice for notice in scenario.notices)


def test_a_preview_shows_the_texts_and_the_cuts(files):
    shown = preview(make_recipe("mine", data=files / "reviews.csv", network=files / "classifier"))
    assert shown.problem is None
    assert shown.samples[0].text.startswith("the thing")
    assert shown.facts["Network"].endswith("with 3 cuts")


@pytest.mark.parametrize("model_type", ["resnet", "vit"])
def test_pictures_are_prepared_as_transformers_prepares_them(home, tmp_path, model_type):
    folder = tiny.save_picture_model(tmp_path / "model", model_type)
    workload = added(tiny.save_pictures(tmp_path / "pictures"), network=folder)
    assert workload.scenario.public.classes == ("light", "dark")
    assert len(workload.scenario.cuts) == 3
    row = InputReader(workload.input_format).one(tiny.picture(7))
    expected = transformers.AutoImageProcessor.from_pretrained(folder)(tiny.picture(7), return_tensors="pt")
    difference = (workload.network.normalise(as_tensor(row)) - expected["pixel_values"][0]).abs()
    assert difference.max() < 0.02  # two levels of 255


def test_a_timm_model_gives_what_timm_gives_through_a_bundle(home, tmp_path):
    model, inputs = tiny.save_timm_model(tmp_path / "model")
    workload = added(tiny.save_pictures(tmp_path / "pictures"), network=f"hf:{tmp_path / 'model'}")
    with torch.no_grad():
        expected = model(timm.data.create_transform(**inputs)(tiny.picture(7))[None])[0]
    assert torch.allclose(scores_of(workload, tiny.picture(7)), expected, atol=1e-5)
    answer = Served(finished(workload, method="none"), tmp_path / "bundle").answer(tiny.picture(7))
    assert answer["probability"] == pytest.approx(float(expected.softmax(0).max()), abs=1e-5)


def test_a_repositorys_code_is_never_run(home, files, tmp_path):
    folder = tiny.save_text_model(tmp_path / "model", tiny.text_model("bert", Classifier))
    (folder / "custom.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    config = json.loads((folder / "config.json").read_text())
    config["auto_map"] = {"AutoConfig": "custom.Config", "AutoModelForSequenceClassification": "custom.Model"}
    (folder / "config.json").write_text(json.dumps(config))
    assert "auto_map" not in added(files / "reviews.csv", network=folder).scenario.hub.config
    (folder / "config.json").write_text(json.dumps(config | {"model_type": "custom"}))
    with pytest.raises(ShredderError, match="needs code from its own repository"):
        added(files / "reviews.csv", network=folder)
    assert not (tmp_path / "ran").exists()


def test_a_live_model_takes_dictionaries_of_any_length(home, files):
    model = Classifier.from_pretrained(files / "classifier")
    encode = tiny.tokenizer()
    data = [{**encode(text), "label": int(mood == "bad"), "sentence": text} for text, mood, _ in tiny.reviews()]
    report = shredder_core.run(model, data, method="none", cut="block1")
    assert report.accuracy.clean > 0.9
    assert report.reconstruction.tokens > 0.95


def test_a_plain_network_of_tokens_is_attacked_too(home):
    torch.manual_seed(0)
    layers = [torch.nn.Embedding(50, 16), torch.nn.Linear(16, 16), torch.nn.Flatten(), torch.nn.Linear(128, 2)]
    tokens = torch.randint(1, 50, (300, 8)) * (torch.arange(8) < torch.randint(3, 9, (300, 1)))
    workload = live_workload(torch.nn.Sequential(*layers), [(row, int(row[0] % 2)) for row in tokens], None)
    scores = finished(workload, method="none", cut="fc1").report.reconstruction
    assert scores.tokens == 1
    assert scores.floor_tokens < 0.1  # The padding is not counted.
