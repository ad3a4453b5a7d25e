"""`python -m shredder_core.make_decoders` trains the decoders with which Try it redraws a visitor's photo.

They are the audit's residual decoders, one for the end of each of ResNet-18's stages. A decoder that is already in
`assets/decoders/` is kept, so the command resumes where it stopped. Delete a file to train it again.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch

from shredder_core.audit import public_photographs
from shredder_core.audit.attacker_network import AttackerNetwork
from shredder_core.audit.baseline import Baseline
from shredder_core.audit.pictures import PictureInversion
from shredder_core.audit.reconstruction import DecoderTarget
from shredder_core.audit.residual import RESIDUAL
from shredder_core.audit.second_pass import train_on_own_traffic
from shredder_core.errors import ShredderError
from shredder_core.experiment.redrawing import Redrawer, load_decoder
from shredder_core.ml.augmentation import Augmentation
from shredder_core.ml.batches import LazyRows
from shredder_core.ml.randomness import seeded
from shredder_core.scenarios.prepared_cut import PreparedCut
from shredder_core.scenarios.recorded_decoders import record_path, weights_path
from shredder_core.scenarios.registry import find_scenario
from shredder_core.scenarios.samples import sample_rows
from shredder_core.scenarios.storage import load_workload
from shredder_core.spec.leaks import Curve
from shredder_core.spec.redrawing import DecoderRecord
from shredder_core.spec.scenario import Scenario
from shredder_core.system.arrays import Arrays, save_arrays_file
from shredder_core.system.pictures import compressed_data_uri

COMMAND = "python -m shredder_core.make_decoders"
SCENARIO = "resnet18-photos"


class _Size(NamedTuple):
    """One decoder's size and training. The widths keep all the files under 4.5 MB."""

    width: int
    steps: int


_SIZES = {
    "conv1": _Size(width=32, steps=300),
    "layer1": _Size(width=32, steps=500),
    "layer2": _Size(width=64, steps=1200),
    "layer3": _Size(width=48, steps=1100),
    "layer4": _Size(width=32, steps=400),
}
_BATCH_SIZE = 8
_CROP_ROUNDS = 3
_MAX_COLOUR_GAIN = 1.3
# Fitted layers of up to this many values keep full precision. Whitening an early cut's channels magnifies rounding.
_MAX_FULL_PRECISION_VALUES = 128**2


def main() -> None:
    """Train the decoders that are missing, and then record their scores and the redrawn samples."""
    scenario = find_scenario(SCENARIO)
    workload = load_workload(scenario)
    test_ssim = {}
    for cut_name, size in _SIZES.items():
        prepared = PreparedCut(workload, scenario.cut(cut_name), torch.device("cpu"))
        path = weights_path(scenario.name, cut_name)
        if not path.exists():
            save_arrays_file(path, in_half_precision(train_decoder(prepared, size)))
        test_ssim[cut_name] = _test_ssim(prepared)
        print(f"{cut_name}: SSIM {test_ssim[cut_name]:.3f} on the test split", flush=True)

    redrawer = Redrawer(scenario, _SIZES)
    test = workload.splits.test
    samples = [redrawer.redraw(test.inputs[row], compressed_data_uri) for row in sample_rows(test)]
    record = DecoderRecord(command=COMMAND, fingerprint=scenario.fingerprint, test_ssim=test_ssim, samples=samples)
    record_path(scenario.name).write_text(record.model_dump_json(indent=1) + "\n", encoding="utf-8")


def train_decoder(prepared: PreparedCut, size: _Size) -> AttackerNetwork:
    """Train a decoder as the audit's second pass does, but for longer and on more varied public crops."""
    baseline = Baseline(prepared, "standard")
    assert isinstance(baseline.input, DecoderTarget)
    objective, setup = baseline.input.residual_training(seed=0)
    setup = replace(
        setup,
        plan=replace(setup.plan, width=size.width, steps=size.steps, batch_size=_BATCH_SIZE),
        augmentation=Augmentation(mirror=True, zoom=False),
        public_inputs=_varied_crops(prepared.scenario),
    )
    curve = Curve(network=RESIDUAL, traffic="clean")

    def show_progress() -> None:
        print(f"{prepared.cut.name}: step {curve.steps[-1]}, validation SSIM {curve.scores[-1]:.3f}", flush=True)

    with seeded(0, "recorded decoder") as random:
        decoder = baseline.input.build_residual(prepared.cut.shape, size.width)
        train_on_own_traffic(decoder, prepared, baseline.view, objective, setup, curve, random, show_progress)
    return decoder


def in_half_precision(decoder: AttackerNetwork) -> Arrays:
    """Return a decoder's weights as they are stored."""
    fitted_layers = len(decoder.front)
    stored = {}
    for name, array in decoder.arrays().items():
        is_small_fitted_layer = int(name.partition(".")[0]) < fitted_layers and array.size <= _MAX_FULL_PRECISION_VALUES
        stored[name] = array if array.dtype.kind != "f" or is_small_fitted_layer else array.astype(np.float16)
        if not np.isfinite(stored[name]).all():
            raise ShredderError(f"The decoder's {name} overflows half precision.")
    return stored


def _varied_crops(scenario: Scenario) -> np.ndarray:
    """Return public crops in many colours, since visitors' photos have colours that the few photographs lack."""
    assert scenario.photographs is not None
    random = np.random.default_rng(0)
    withheld = scenario.photographs.withheld
    rounds = [public_photographs.random_crops(scenario.input_shape, random, withheld) for _ in range(_CROP_ROUNDS)]
    for crops in rounds[1:]:  # The first keeps its true colours.
        for crop in crops:
            gains = _MAX_COLOUR_GAIN ** random.uniform(-1, 1, (3, 1, 1))
            crop[:] = (crop[random.permutation(3)] * gains).clip(0, 255)
    return np.concatenate(rounds)


def _test_ssim(prepared: PreparedCut) -> float:
    """Score a decoder as it was stored."""
    decoder = load_decoder(prepared.scenario, prepared.cut)
    redrawn = LazyRows(decoder, prepared.activations(prepared.splits.test), "cpu")
    return float(PictureInversion(prepared).score_rows(redrawn)["ssim"].mean())


if __name__ == "__main__":
    main()
