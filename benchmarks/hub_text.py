"""Reading text back from DistilBERT and DistilGPT-2. The models are downloaded, and the texts are embedded."""

import csv
import re
import shutil
import tempfile
from pathlib import Path

import numpy as np
import torch

import shredder_core
from benchmarks.processes import empty_store, measure_command, proportional_anonymous_bytes
from benchmarks.tables import markdown_table, points_lost, run_all
from shredder_core.audit.attacks import Attacks
from shredder_core.audit.auditor import Auditor
from shredder_core.audit.baseline import Baseline
from shredder_core.audit.tokens.target import NEAREST, PROBE, SEARCH
from shredder_core.data.addresses import read_addresses
from shredder_core.defences import gaussian
from shredder_core.defences.shared.settings import NoiseSettings
from shredder_core.ml.mechanism import Unchanged
from shredder_core.scenarios import registry
from shredder_core.scenarios.prepared_cut import PreparedCut
from shredder_core.scenarios.storage import load_workload
from shredder_core.spec.leaks import Reconstruction
from shredder_core.spec.request import make_request
from shredder_core.spec.scenario import Scenario
from shredder_core.views.wording import format_bytes, percent

MODELS = {
    "distilbert": "distilbert/distilbert-base-uncased-finetuned-sst-2-english",
    "distilgpt2": "distilbert/distilgpt2",
}
SPEAKERS = ("Andrew Jackson", "Franklin D Roosevelt", "Ronald Reagan", "Barack Obama")
SENTENCES_PER_SPEAKER = 250
LENGTH = 32
NOISE_SCALES = (0, 1, 2, 4)
DEFENDED_CUT = "block1"


def sentences() -> list[tuple[str, str]]:
    """Return sentences of eight words or more from the State of the Union addresses, each with its speaker."""
    random = np.random.default_rng(0)
    rows = []
    for speaker in SPEAKERS:
        texts = " ".join(address.text for address in read_addresses() if address.speaker == speaker)
        candidates = sorted({each for each in re.split(r"(?<=[a-z][.?!])\s+", texts) if len(each.split()) >= 8})
        rows += [(str(text), speaker) for text in random.choice(candidates, SENTENCES_PER_SPEAKER, replace=False)]
    return rows


def scenario_of(name: str) -> Scenario:
    """Add a model's scenario, unless it is there already. The public label is the clean model's own answer."""
    if name not in registry.added_names():
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "sentences.csv")
            with path.open("w", newline="", encoding="utf-8") as file:
                csv.writer(file).writerows([("text", "speaker"), *sentences()])
            network = f"hf:{MODELS[name]}"
            shredder_core.add_scenario(name, path, network=network, unlabelled=True, private="speaker", length=LENGTH)
    return registry.find_scenario(name)


def read_back(prepared: PreparedCut, scale: float) -> tuple[Reconstruction, float]:
    """Attack the text as a standard audit does, under Gaussian noise. Also return the cloud's agreement."""
    defence = prepared.site.defended_by(Unchanged())
    if scale:
        defence = gaussian.METHOD.implementation().fit(prepared.problem(), NoiseSettings(scale=scale)).defence
    baseline = Baseline(prepared, "standard")
    auditor = Auditor(prepared, baseline, defence, seed=0)
    attacks = Attacks(prepared, baseline, defence, auditor, seed=0)
    results = attacks.first_pass_on_input(baseline.input)
    for second_pass in (attacks.second_pass_on_clean, attacks.second_pass_on_sent):
        results = second_pass(baseline.input, results, lambda results, done: None)
    return attacks.reconstruction(baseline.input, results), auditor.accuracy().defended or 0


def under_noise() -> str:
    """Measure the tokens that are read back from DistilBERT, and the agreement, by cut and by the noise's scale."""
    workload = load_workload(scenario_of("distilbert"))
    rows = []
    for cut in ("embeddings", "block1", "block3", "block5"):
        prepared = PreparedCut(workload, workload.scenario.cut(cut), torch.device("cpu"))
        row = {"After": f"`{cut}`"}
        for scale in NOISE_SCALES:
            scores, agreement = read_back(prepared, scale)
            row[f"σ = {scale}"] = f"{100 * (scores.tokens or 0):.1f} / {100 * agreement:.0f}"
        rows.append(row | {"Floor": percent(scores.floor_tokens)})
        print(rows[-1], flush=True)
    return markdown_table(rows)


def language_model() -> str:
    """Measure the tokens that are read back from undefended DistilGPT-2 at every cut."""
    workload = load_workload(scenario_of("distilgpt2"))
    rows = []
    for cut in workload.scenario.cuts:
        scores, _ = read_back(PreparedCut(workload, cut, torch.device("cpu")), scale=0)
        validation = {curve.network: percent(curve.scores[-1]) for curve in scores.curves}
        rows.append(
            {
                "After": f"`{cut.name}`",
                "Tokens recovered": percent(scores.tokens, 2),
                **{f"{name.capitalize()}, on validation": validation[name] for name in (NEAREST, PROBE, SEARCH)},
            }
        )
        print(rows[-1], flush=True)
    return markdown_table(rows)


def defences() -> str:
    """Run each defence that suits text after DistilBERT's first block."""
    scenario = scenario_of("distilbert")
    requests = [
        make_request(scenario, cut=DEFENDED_CUT, method=method, settings=settings)
        for method, settings in (("token-noise", {"scale": 2}), ("shredder", {}), ("bottleneck", {}))
    ]
    rows = [
        {
            "Method": f"`{report.method}`",
            "Setting": report.setting,
            "Points lost": points_lost(report.accuracy),
            "Agreement": percent(report.accuracy.defended),
            "Device alone": percent(report.accuracy.device_only),
            "Tokens recovered": f"{percent(report.reconstruction.tokens)}, {report.reconstruction.status}",
            "Speaker read": f"{percent(report.private.best)}, {report.private.status}",
            "Undefended": percent(report.private.clean),
        }
        for report in run_all(requests)
    ]
    return markdown_table(rows)


def run_cost() -> str:
    """Time a standard run of Shredder on DistilBERT, as a command and with an empty cache."""
    folder = registry.added_folder() / scenario_of("distilbert").name
    with empty_store():
        shutil.copytree(folder, registry.added_folder() / folder.name)
        arguments = ("run", folder.name, "--cut", DEFENDED_CUT, "--method", "shredder")
        measured = measure_command(*arguments, memory_of=proportional_anonymous_bytes)
    return markdown_table(
        [
            {
                "Command": f"`shredder {' '.join(arguments)}`",
                "Seconds": f"{measured.seconds:.0f}",
                "Peak memory": format_bytes(measured.peak_bytes),
            }
        ]
    )
