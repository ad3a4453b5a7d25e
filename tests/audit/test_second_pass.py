"""The residual attackers, and the traffic that they make themselves."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import torch
from made_up_audits import allow_steps, audit, transparent_workload
from tiny_workloads import FORMS, tiny_cut, tiny_workload

from shredder_core.audit import public_photographs, residual
from shredder_core.audit.augmentation import augmentation_for
from shredder_core.audit.baseline import Baseline
from shredder_core.experiment import pipeline
from shredder_core.experiment.finished_run import FinishedRun
from shredder_core.experiment.single_query import QueryTracer
from shredder_core.ml.augmentation import Augmentation
from shredder_core.ml.mechanism import Mechanism
from shredder_core.ml.randomness import seeded_generator, uniform
from shredder_core.scenarios.prepared_cut import PreparedCut
from shredder_core.spec.request import make_request
from shredder_core.system.arrays import select_prefix

CPU = torch.device("cpu")


@pytest.fixture(scope="module")
def noisy_pictures(tmp_path_factory):
    """A run on 100 crops of photographs, with its workload and every report that it published on the way."""
    crops = public_photographs.random_crops((1, 16, 16), np.random.default_rng(1))[:280]
    workload = transparent_workload(crops, np.arange(280) % 3, kind="picture", test_rows=100)
    updates = []
    with pytest.MonkeyPatch.context() as patch:
        allow_steps(patch, tmp_path_factory.mktemp("home"), 80)
        result = audit(
            workload,
            lambda report: updates.append(report.model_copy(deep=True)),
            method="gaussian",
            settings={"scale": 0.1},
            audit_effort="thorough",
        )
    return result, workload, updates


def test_the_residual_decoder_beats_the_first_pass_while_the_user_watches(noisy_pictures):
    result, _, updates = noisy_pictures
    shown = list(dict.fromkeys(update.reconstruction.ssim for update in updates if update.reconstruction.ssim))
    assert result.report.reconstruction.decoder == "residual"
    assert len(shown) >= 2
    assert result.report.reconstruction.ssim > shown[0] + 0.05
    assert result.report.reconstruction.public_photographs == public_photographs.count()


def test_no_status_is_given_before_the_end_and_progress_never_goes_back(noisy_pictures):
    _, _, updates = noisy_pictures
    progress = [update.progress for update in updates]
    assert {update.reconstruction.status for update in updates} == {None}
    assert progress == sorted(progress)
    assert updates[-1].seconds_left == pytest.approx(0, abs=1e-6)


def test_defended_and_undefended_attackers_are_allowed_the_same_steps(noisy_pictures):
    report = noisy_pictures[0].report
    for curves in (report.private.curves, report.reconstruction.curves):
        clean = {curve.network: curve.max_steps for curve in curves if curve.traffic == "clean"}
        assert {curve.network: curve.max_steps for curve in curves if curve.traffic == "sent"} == clean


def test_a_stored_residual_decoder_redraws_single_queries(noisy_pictures, home):
    result, workload, _ = noisy_pictures
    run = FinishedRun(result.report, workload, partial(select_prefix, arrays=result.artefacts))
    ssims = [trace.clean.ssim for trace in QueryTracer(run).trace(range(10))]
    assert np.mean(ssims) == pytest.approx(result.report.reconstruction.clean_ssim, abs=0.1)


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_input_gets_residual_attackers(form, tmp_path, monkeypatch):
    allow_steps(monkeypatch, tmp_path, 20)
    workload = tiny_workload(form)
    request = make_request(workload.scenario, cut=tiny_cut(form).name, method="none", audit_effort="thorough")
    report = pipeline.run(request, workload, device="cpu").report
    assert report.private.curves[-1].network == "residual"
    assert report.reconstruction.curves[-1].network == "residual"


def test_every_step_has_fresh_noise_and_augmented_inputs_and_a_seed_repeats_them(noisy_pictures, tmp_path, monkeypatch):
    allow_steps(monkeypatch, tmp_path, 20)
    workload = noisy_pictures[1]
    prepared = PreparedCut(workload, workload.scenario.cuts[0], CPU)
    baseline = Baseline(prepared, "thorough")

    class Recorder(Mechanism):
        def __init__(self):
            self.pictures = []
            self.draws = []

        def __call__(self, activation, random):
            self.pictures += [picture.numpy().tobytes() for picture in activation]
            self.draws.append(uniform((4,), random).numpy().tobytes())
            return activation

    def record():
        view = replace(baseline.view, defence=prepared.site.defended_by(Recorder()))
        baseline.input.second_pass(view, 0, baseline.first_pass(baseline.input), lambda outcome, done: None)
        return view.defence.mechanism

    first = record()
    assert len(set(first.draws)) == len(first.draws) > 5
    assert len(set(first.pictures)) > len(workload.splits.attack)
    assert record().pictures == first.pictures


def test_a_quick_audit_of_plain_values_says_which_attacks_it_left_out(home):
    values = np.random.default_rng(0).normal(size=(200, 3)).astype(np.float32)
    report = audit(transparent_workload(values, np.arange(200) % 3, test_rows=50), audit_effort="quick").report
    assert [attack.name for attack in report.skipped_attacks] == ["Residual attackers"]


SENT_SHAPES = [
    (7,),
    (120, 1, 1),
    (1500,),
    (5, 40),
    (17, 12),
    (6, 14, 14),
    (16, 5, 5),
    (3, 30, 45),
    (4, 1, 9),
    (2, 70, 70),
]


@pytest.mark.parametrize("sent_shape", SENT_SHAPES, ids=str)
@pytest.mark.parametrize("picture_shape", [(1, 32, 32), (3, 30, 45), (1, 6, 50)], ids=str)
def test_the_networks_fit_any_shape(sent_shape, picture_shape):
    sent = torch.zeros(2, *sent_shape)
    assert residual.decoder(sent_shape, picture_shape, 8)(sent).shape == (2, *picture_shape)
    assert residual.classifier(sent_shape, 5, 8)(sent).shape == (2, 5)


def test_a_decoders_pictures_are_shifted_and_mirrored_but_never_blurred():
    pictures = torch.randint(0, 2, (20, 1, 32, 32), generator=seeded_generator(0, "pictures")).float()
    augmented = Augmentation(mirror=True, zoom=False)(pictures, seeded_generator(0, "augment"))
    assert augmented.unique().tolist() == [0, 1]
    assert not torch.equal(augmented, pictures)


def test_digits_are_not_mirrored(prepared):
    assert not augmentation_for(prepared, zoom=True).mirror
