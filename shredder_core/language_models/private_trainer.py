"""DP-SGD (Abadi et al., 2016), through Opacus. The unit of privacy is one passage."""

import math
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from opacus.accountants import RDPAccountant
from opacus.accountants.utils import get_noise_multiplier
from opacus.grad_sample import GradSampleModuleFastGradientClipping
from opacus.layers import DPLSTM
from opacus.optimizers import DPOptimizerFastGradientClipping
from opacus.utils.fast_gradient_clipping_utils import DPTensorFastGradientClipping
from torch.nn import functional as F

from shredder_core.language_models.dataset import PADDING, Passages
from shredder_core.language_models.methods import PrivateSettings
from shredder_core.language_models.model import LanguageModel
from shredder_core.language_models.trainers import Trainer

DELTA = 1e-5
_MAX_GRADIENT_NORM = 1.0
_LEARNING_RATE = 0.01
# The noise of a step does not grow with its batch, so large batches learn more. They are computed in small parts.
_BATCH_SIZE = 256
_MAX_SAMPLE_RATE = 0.25
_PART_SIZE = 32
# The accountant says this when its ε, which is still a true bound, might be made smaller.
_LOOSE_BOUND_WARNING = "Optimal order is the"


class PrivateTrainer(Trainer):
    """Samples each batch by Poisson sampling, clips each passage's gradient, and adds Gaussian noise to their sum."""

    def __init__(
        self,
        rows: Passages,
        vocabulary_size: int,
        settings: PrivateSettings,
        random: torch.Generator,
        device: torch.device,
    ) -> None:
        self.model = LanguageModel(vocabulary_size, lstm_class=DPLSTM).to(device).eval()
        # The rows are in order of length, so that the parts of a batch have little padding.
        self._tokens = torch.from_numpy(rows.tokens[rows.lengths.argsort(kind="stable")]).to(device)
        self._random = random
        self._sample_rate = min(_MAX_SAMPLE_RATE, _BATCH_SIZE / len(rows))
        self.steps_per_epoch = 1 / self._sample_rate
        steps = math.ceil(settings.epochs * self.steps_per_epoch)
        # Ghost clipping finds the norm of each passage's gradient without ever holding that gradient.
        self._clipped = GradSampleModuleFastGradientClipping(self.model, max_grad_norm=_MAX_GRADIENT_NORM)
        self._optimiser = DPOptimizerFastGradientClipping(
            torch.optim.Adam(self.model.parameters(), _LEARNING_RATE),
            noise_multiplier=_noise_multiplier(settings.epsilon, self._sample_rate, steps),
            max_grad_norm=_MAX_GRADIENT_NORM,
            expected_batch_size=round(self._sample_rate * len(rows)),
        )
        self._accountant = RDPAccountant()

    def step(self) -> None:
        is_sampled = torch.rand(len(self._tokens), generator=self._random) < self._sample_rate
        parts = self._tokens[is_sampled].split(_PART_SIZE)
        self.model.train()
        for number, part in enumerate(parts, 1):
            tokens = part[:, (part != PADDING).any(0)]
            losses = F.cross_entropy(self._clipped(tokens).flatten(0, 1), tokens.flatten(), reduction="none")
            passage_losses = losses.view_as(tokens).sum(1)
            with _without_warning("Full backward hook is firing"):  # Tokens have no gradient.
                DPTensorFastGradientClipping(self._clipped, self._optimiser, passage_losses).backward()
            self._optimiser.signal_skip_step(do_skip=number < len(parts))
            self._optimiser.step()
            self._optimiser.zero_grad()
        self.model.eval()
        self._accountant.step(noise_multiplier=self._optimiser.noise_multiplier, sample_rate=self._sample_rate)

    def epsilon(self) -> float:
        with _without_warning(_LOOSE_BOUND_WARNING):
            return float(self._accountant.get_epsilon(DELTA))


def _noise_multiplier(epsilon: float, sample_rate: float, steps: int) -> float:
    """Return the noise's deviation, in units of the clipping norm, with which so many steps spend ε."""
    with _without_warning(_LOOSE_BOUND_WARNING):
        return float(
            get_noise_multiplier(
                target_epsilon=epsilon,
                target_delta=DELTA,
                sample_rate=sample_rate,
                steps=steps,
                accountant=RDPAccountant.mechanism(),
            )
        )


@contextmanager
def _without_warning(start: str) -> Iterator[None]:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", start)
        yield
