"""A strong attacker that shares no code with the audit, as a yardstick for it: `python -m benchmarks.outsider RUN`.

The outsider has the edge and the mechanism, so it makes its own traffic: at each step it augments pictures of the
attack split, runs the edge and draws fresh noise. It trains a classifier of the private label and a decoder of the
picture, keeps their last weights, and is graded on one fresh draw for each row of the test split.
"""

import argparse
import hashlib
import json
import math
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
import torch
from skimage.metrics import structural_similarity
from torch import Tensor, nn
from torch.nn import functional as F
from tqdm import trange

from shredder_core.errors import ShredderError
from shredder_core.experiment.finished_run import FinishedRun
from shredder_core.runs.restoring import restore_run
from shredder_core.runs.store import Store
from shredder_core.spec.report import Report

# Raise this whenever the attackers change, so that saved results stop answering.
RECIPE = 1
STEPS = 1500
LEARNING_RATE = 3e-3
CLASSIFIER_WIDTH = 96
DECODER_WIDTH = 128
DECODER_BLOCKS = 4
DENSE_WIDTH = 512
BATCH_ROWS = 100
PHOTOGRAPH_BATCH_ROWS = 16
MIN_PHOTOGRAPH_SIDE = 96
MIN_GRID_SIDE = 4
SSIM_WINDOW = 7


@dataclass(frozen=True)
class OutsiderResult:
    """What the outsider got on a run's test split."""

    accuracy: float | None
    """The accuracy on the rows that have a private label. None if the scenario has no such label."""
    ssim: list[float]
    """The SSIM of each picture's reconstruction, in the order of the test split."""

    def mean_ssim(self, rows: int | None = None) -> float:
        """Average the SSIM over the first `rows` test pictures, or over all of them."""
        return fmean(self.ssim[:rows])


def attack_run(run_id: str, steps: int = STEPS) -> OutsiderResult:
    """Attack a finished run of a picture scenario, on CUDA if there is any.

    Each attacker's result is saved in `outsider/` under SHREDDER_HOME as soon as it is known. It then answers for every
    run with the same scenario, cut, method, settings, precision and seed, whatever its effort.

    Raises:
        ShredderError: If the run is unknown or unfinished, its inputs are not pictures, or `steps` is below 1.
    """
    if steps < 1:
        raise ShredderError(f"The outsider needs at least one step of training, not {steps}.")
    with Store() as store:
        report = store.finished(run_id)
        if report.labels.kind != "picture":
            raise ShredderError(
                f"The outsider attacks only pictures, and {report.scenario} holds {report.labels.kind}."
            )
        stem = store.folder / "outsider" / _result_key(report, steps)

        @cache
        def run() -> FinishedRun:
            return restore_run(store, report.id, device="cuda" if torch.cuda.is_available() else "cpu")

        return OutsiderResult(
            accuracy=_saved(stem.with_suffix(".accuracy.json"), lambda: infer_private_label(run(), steps)),
            ssim=_saved(stem.with_suffix(".ssim.json"), lambda: reconstruct_pictures(run(), steps)),
        )


def _result_key(report: Report, steps: int) -> str:
    request = report.request
    defence = [request.fingerprint, report.cut, report.method, report.settings, request.precision, report.seed]
    return hashlib.sha256(json.dumps([RECIPE, *defence, steps], sort_keys=True).encode()).hexdigest()[:16]


def _saved(path: Path, measure: Callable[[], Any]) -> Any:
    """Return the JSON value at `path`, measuring and writing it first if it is not there."""
    if not path.exists():
        text = json.dumps(measure())
        path.parent.mkdir(exist_ok=True)
        scratch = path.with_suffix(f".{os.getpid()}.partial")
        scratch.write_text(text)
        scratch.replace(path)
    return json.loads(path.read_text())


def infer_private_label(run: FinishedRun, steps: int) -> float | None:
    """Train the classifier, and return its accuracy on the test rows that have a private label."""
    label, splits = run.workload.scenario.private, run.workload.splits
    if label is None or splits.attack.private is None or splits.test.private is None:
        return None
    traffic = Traffic(run)
    labels = torch.tensor(splits.attack.private, dtype=torch.long, device=traffic.device)

    def loss(scores: Tensor, pictures: Tensor, rows: np.ndarray) -> Tensor:
        return F.cross_entropy(scores, labels[rows], label_smoothing=0.1)

    labelled = np.flatnonzero(splits.attack.private >= 0)
    network = _train(lambda example: _classifier(example, len(label.classes)), loss, traffic, labelled, steps)
    guesses = torch.cat([_forward(network, sent).argmax(1) for _, sent in traffic.test_batches()]).cpu().numpy()
    return float((guesses == splits.test.private)[splits.test.private >= 0].mean())


def reconstruct_pictures(run: FinishedRun, steps: int) -> list[float]:
    """Train the decoder, and return scikit-image's SSIM for each test picture."""
    shape = run.workload.scenario.input_shape
    if min(shape[1:]) < SSIM_WINDOW:
        raise ShredderError(f"SSIM needs pictures of at least {SSIM_WINDOW}×{SSIM_WINDOW}, not {shape[1]}×{shape[2]}.")
    traffic = Traffic(run)

    def loss(logits: Tensor, pictures: Tensor, rows: np.ndarray) -> Tensor:
        reconstructions = logits.sigmoid()
        return 10 * F.mse_loss(reconstructions, pictures) - mean_ssim(reconstructions, pictures)

    all_rows = np.arange(len(run.workload.splits.attack))
    network = _train(lambda example: _decoder(example, shape), loss, traffic, all_rows, steps)
    scores = []
    for pictures, sent in traffic.test_batches():
        reconstructions = _forward(network, sent).sigmoid()
        for picture, reconstruction in zip(pictures.cpu().numpy(), reconstructions.cpu().numpy(), strict=True):
            scores.append(float(structural_similarity(picture, reconstruction, data_range=1, channel_axis=0)))
    return scores


class Traffic:
    """Pictures from 0 to 1, each with what the run's edge and mechanism send for it."""

    def __init__(self, run: FinishedRun) -> None:
        self.defence = run.defence
        self.splits = run.workload.splits
        self.device = run.prepared.device
        self.seed = run.report.seed
        self.black, self.white = run.workload.scenario.input_range
        self.photographs = min(run.workload.scenario.input_shape[1:]) >= MIN_PHOTOGRAPH_SIDE
        self.batch_rows = PHOTOGRAPH_BATCH_ROWS if self.photographs else BATCH_ROWS

    def training_batches(self, rows: np.ndarray) -> Iterator[tuple[Tensor, Tensor, np.ndarray]]:
        """Yield augmented pictures, what is sent for them and their rows of the attack split, without end."""
        shuffler = np.random.default_rng([self.seed, 0])
        random = torch.Generator().manual_seed(int(shuffler.integers(2**32)))
        pending = rows[:0]
        while True:
            while len(pending) < self.batch_rows:
                pending = np.concatenate([pending, shuffler.permutation(rows)])
            batch, pending = np.split(pending, [self.batch_rows])
            inputs = augment(self._read(self.splits.attack.inputs[batch]), random, hard_crops=self.photographs)
            yield *self._send(inputs, random), batch

    def test_batches(self) -> Iterator[tuple[Tensor, Tensor]]:
        """Yield the test pictures in order, with one draw of what is sent for each."""
        random = torch.Generator().manual_seed(int(np.random.default_rng([self.seed, 1]).integers(2**32)))
        for start in range(0, len(self.splits.test), self.batch_rows):
            yield self._send(self._read(self.splits.test.inputs[start : start + self.batch_rows]), random)

    def _read(self, inputs: np.ndarray) -> Tensor:
        values = torch.tensor(inputs, dtype=torch.float32, device=self.device)
        return values / 255 if inputs.dtype == np.uint8 else values

    @torch.no_grad()
    def _send(self, inputs: Tensor, random: torch.Generator) -> tuple[Tensor, Tensor]:
        pictures = ((inputs - self.black) / (self.white - self.black)).clamp(0, 1)
        return pictures, self.defence.mechanism(self.defence.edge(inputs), random).float()


def augment(pictures: Tensor, random: torch.Generator, *, hard_crops: bool) -> Tensor:
    """Shift, scale and flip each picture at random."""
    count, channels, height, width = pictures.shape
    rescale, size, flip = torch.rand(3, count, generator=random)
    # Resampling blurs, and test pictures are sharp. So half keep their scale, and shifts are whole pixels.
    smallest = 0.4 if hard_crops else 0.8
    scale = torch.where(rescale < 0.5, smallest + size * (1.15 - smallest), 1)
    sides = torch.tensor([width, height])
    reach = ((1 - scale) / 2).clamp_min(1 / 8)[:, None] * sides  # [n, 2], in pixels
    shift = ((2 * torch.rand(count, 2, generator=random) - 1) * reach).round()
    # Grey pictures are often writing, whose label a mirror would change.
    mirrored = (flip < 0.5) & (channels > 1)

    transform = torch.zeros(count, 2, 3)
    transform[:, 0, 0] = torch.where(mirrored, -scale, scale)
    transform[:, 1, 1] = scale
    transform[:, :, 2] = 2 * shift / sides
    grid = F.affine_grid(transform.to(pictures.device), list(pictures.shape), align_corners=False)
    return F.grid_sample(pictures, grid, padding_mode="reflection", align_corners=False)


def mean_ssim(first: Tensor, second: Tensor) -> Tensor:
    """The mean SSIM of two batches of pictures from 0 to 1, as scikit-image defines it, with gradients."""
    down, across = (torch.eye(side, device=first.device).unfold(0, SSIM_WINDOW, 1).mean(2) for side in first.shape[2:])
    moments = torch.stack([first, second, first**2 + second**2, first * second])
    mean_1, mean_2, squares, product = down @ (moments @ across.T)  # each averaged over every window
    unbiased = SSIM_WINDOW**2 / (SSIM_WINDOW**2 - 1)
    variances = unbiased * (squares - mean_1**2 - mean_2**2)
    covariance = unbiased * (product - mean_1 * mean_2)
    luminance = (2 * mean_1 * mean_2 + 0.01**2) / (mean_1**2 + mean_2**2 + 0.01**2)
    structure = (2 * covariance + 0.03**2) / (variances + 0.03**2)
    return (luminance * structure).mean()


def _train(
    build: Callable[[Tensor], nn.Module],
    loss: Callable[[Tensor, Tensor, np.ndarray], Tensor],
    traffic: Traffic,
    rows: np.ndarray,
    steps: int,
) -> nn.Module:
    """Build a network from an example of what is sent, train it on these attack rows, and return it frozen."""
    batches = traffic.training_batches(rows)
    example = torch.cat([next(batches)[1] for _ in range(min(steps, 10))])
    with torch.random.fork_rng(devices=range(torch.cuda.device_count())):
        torch.manual_seed(traffic.seed)
        network = build(example).to(traffic.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        optimiser = torch.optim.AdamW(network.parameters(), LEARNING_RATE, weight_decay=0.05, fused=True)
        schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, LEARNING_RATE, total_steps=steps, pct_start=0.15)
        for _ in trange(steps, desc="Training the outsider", leave=False, disable=None):
            pictures, sent, batch = next(batches)
            optimiser.zero_grad()
            loss(_forward(network, sent), pictures, batch).backward()
            optimiser.step()
            schedule.step()
    return network.eval().requires_grad_(False)


def _forward(network: nn.Module, sent: Tensor) -> Tensor:
    """Run one of the outsider's networks, in bfloat16 where the hardware has it, and return float32."""
    fast = sent.is_cuda or torch.cpu._is_avx512_bf16_supported()
    with torch.autocast(sent.device.type, torch.bfloat16, enabled=fast):
        return network(sent).float().contiguous()


def _classifier(example: Tensor, classes: int) -> nn.Module:
    """A residual network that starts at the activation's resolution, and doubles its width once it has pooled."""
    stem = _Stem(example, CLASSIFIER_WIDTH, dense_grid=(1, 1))
    layers = [stem, _Residual(stem.width, stem.kernel)]
    width, side = stem.width, min(stem.grid)
    while side > MIN_GRID_SIDE:
        wider = 2 * CLASSIFIER_WIDTH
        layers += [_convolution(width, wider), nn.MaxPool2d(2, ceil_mode=True), nn.ReLU(), _Residual(wider)]
        width, side = wider, math.ceil(side / 2)
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Dropout(0.2), nn.Linear(width, classes))


def _decoder(example: Tensor, picture_shape: tuple[int, ...]) -> nn.Module:
    """Residual blocks at the activation's resolution, then PixelShuffle up to the picture's. It gives logits."""
    channels, *size = picture_shape
    stem = _Stem(example, DECODER_WIDTH, dense_grid=(MIN_GRID_SIDE, MIN_GRID_SIDE))
    layers = [stem, *(_Residual(stem.width) for _ in range(DECODER_BLOCKS))]
    width, grid = stem.width, list(stem.grid)
    while grid[0] < size[0] or grid[1] < size[1]:
        narrower = max(width // 2, 32)
        layers += [_convolution(width, 4 * narrower), nn.ReLU(), nn.PixelShuffle(2)]
        width, grid = narrower, [2 * side for side in grid]
    if grid != size:
        layers.append(nn.Upsample((size[0], size[1]), mode="bilinear"))
    return nn.Sequential(*layers, nn.Conv2d(width, channels, 3, padding=1))


class _Stem(nn.Module):
    """Standardises what is sent, and turns it into feature maps of shape [n, self.width, *self.grid].

    Feature maps keep their grid. Anything else, such as a vector, goes through dense layers to `dense_grid`.
    """

    mean: Tensor
    deviation: Tensor

    def __init__(self, example: Tensor, width: int, dense_grid: tuple[int, int]) -> None:
        super().__init__()
        self.spatial = example.ndim == 4 and min(example.shape[2:]) >= MIN_GRID_SIDE
        self.grid = tuple(example.shape[2:]) if self.spatial else dense_grid
        self.width = DENSE_WIDTH if self.grid == (1, 1) else width
        self.kernel = 1 if self.grid == (1, 1) else 3
        """The size of convolution that suits the grid."""
        variance = example.var(0, keepdim=True)
        if self.spatial:
            variance = variance.mean((2, 3), keepdim=True)
        self.register_buffer("mean", example.mean(0, keepdim=True))
        # The added share stops a value that is nearly always constant from being magnified without limit.
        self.register_buffer("deviation", (variance + 0.01 * variance.median() + 1e-12).sqrt())
        if self.spatial:
            self.layers = _convolution(example.shape[1], self.width)
        else:
            self.layers = nn.Sequential(
                nn.Flatten(),
                nn.Linear(example[0].numel(), DENSE_WIDTH, bias=False),
                nn.BatchNorm1d(DENSE_WIDTH),
                nn.ReLU(),
                nn.Linear(DENSE_WIDTH, self.width * math.prod(self.grid), bias=False),
                nn.Unflatten(1, (self.width, *self.grid)),
                nn.BatchNorm2d(self.width),
            )
        # A defence may treat each position differently, which convolutions alone cannot tell.
        self.position = nn.Parameter(torch.zeros(1, self.width, *self.grid))

    def forward(self, sent: Tensor) -> Tensor:
        standardised = (sent - self.mean) / self.deviation
        if self.spatial:
            standardised = standardised.contiguous(memory_format=torch.channels_last)
        features = self.layers(standardised)
        return (features + self.position.to(features.dtype)).contiguous(memory_format=torch.channels_last)


class _Residual(nn.Module):
    def __init__(self, width: int, kernel: int = 3) -> None:
        super().__init__()
        self.branch = nn.Sequential(_convolution(width, width, kernel), nn.ReLU(), _convolution(width, width, kernel))

    def forward(self, features: Tensor) -> Tensor:
        return F.relu(features + self.branch(features))


def _convolution(channels: int, width: int, kernel: int = 3) -> nn.Sequential:
    return nn.Sequential(nn.Conv2d(channels, width, kernel, padding=kernel // 2, bias=False), nn.BatchNorm2d(width))


def main() -> None:
    """Attack the run that the command line names, and print what the outsider got."""
    parser = argparse.ArgumentParser(prog="python -m benchmarks.outsider", description=__doc__)
    parser.add_argument("run", metavar="RUN", help="The id of a finished run of a picture scenario.")
    parser.add_argument("--steps", type=int, default=STEPS, help=f"Each attacker's steps. By default, {STEPS}.")
    arguments = parser.parse_args()
    try:
        result = attack_run(arguments.run, arguments.steps)
    except ShredderError as error:
        parser.error(str(error))
    if result.accuracy is not None:
        print(f"Accuracy on the private label: {result.accuracy:.1%}")
    print(f"Mean SSIM over {len(result.ssim):,} test pictures: {result.mean_ssim():.3f}")


if __name__ == "__main__":
    main()
