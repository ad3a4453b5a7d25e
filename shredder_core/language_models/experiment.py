"""One language model, from request to result: plant the canaries, train, and measure what was memorised."""

import copy
import math
import time
from collections.abc import Callable

import torch

from shredder_core.errors import ShredderError
from shredder_core.language_models import methods
from shredder_core.language_models.author_attack import attack_authors
from shredder_core.language_models.corpus import Corpus
from shredder_core.language_models.dataset import Dataset, make_dataset
from shredder_core.language_models.measuring import Measurer
from shredder_core.language_models.model import LanguageModel
from shredder_core.language_models.request import MemorisationRequest
from shredder_core.language_models.result import Canary, MemorisationResult
from shredder_core.language_models.stored_model import model_arrays
from shredder_core.language_models.trainers import AdversarialTrainer, PlainTrainer, Trainer, TripletTrainer
from shredder_core.ml.devices import choose_device
from shredder_core.ml.randomness import seeded
from shredder_core.spec.effort import Effort
from shredder_core.system.arrays import Arrays

OnResult = Callable[[MemorisationResult, str, float], None]
"""Is given the result so far, the stage, and the share of the work that is done."""

_REFERENCES: dict[Effort, int] = {"quick": 600, "standard": 1200, "thorough": 6000}
# Perplexity falls fastest at first, so the first epoch has these checkpoints. Each later one has one at its end.
_EARLY_CHECKPOINTS = (0.02, 0.1, 0.25, 0.5)
_CHECKPOINTS_WITHOUT_GAIN = 2
_TRAINING_SHARE_OF_WORK = 0.95
_SECONDS_BETWEEN_UPDATES = 1.0


def _private_trainer_class() -> type[Trainer]:
    from shredder_core.language_models.private_trainer import PrivateTrainer  # Opacus takes seconds to import.

    return PrivateTrainer


_TRAINER_CLASSES: dict[str, Callable[[], type[Trainer]]] = {
    methods.PLAIN.name: lambda: PlainTrainer,
    methods.ADVERSARIAL.name: lambda: AdversarialTrainer,
    methods.TRIPLET.name: lambda: TripletTrainer,
    methods.DP_SGD.name: _private_trainer_class,
}


def train_and_measure(
    request: MemorisationRequest,
    corpus: Corpus,
    on_result: OnResult = lambda result, stage, progress: None,
    device: str = "auto",
) -> tuple[MemorisationResult, Arrays]:
    """Train the model that a request names on a corpus. Returns its figures, and the model as arrays to store."""
    corpus = corpus.at_effort(request.effort)
    dataset = make_dataset(corpus, request.seed)
    measurer = Measurer(dataset, _REFERENCES[request.effort], request.seed)
    result = _pending_result(request, corpus, dataset)
    settings = methods.find_method(request.method).settings.model_validate(request.settings)
    trainer_class = _TRAINER_CLASSES[request.method]()
    with seeded(request.seed, "language model") as random:
        rows = dataset.train_with_canaries()
        trainer = trainer_class(rows, len(dataset.vocabulary), settings, random, choose_device(device))
        model = _train(trainer, settings.epochs, measurer, result, on_result)

    on_result(result, "Guessing the authors", _TRAINING_SHARE_OF_WORK)
    result.perplexity = result.history[-1].perplexity
    result.exposure = measurer.median_exposure(result.history[-1])
    result.tab_attack = measurer.tab_attack(model)
    result.subgroups = measurer.subgroups(model, corpus)
    scores = attack_authors(model, dataset, request.seed)
    result.author_accuracy = scores.from_last_state
    result.author_accuracy_all_states = scores.from_all_states
    result.author_floor = scores.floor
    result.epsilon = trainer.epsilon()
    return result, model_arrays(model, dataset.vocabulary)


def _pending_result(request: MemorisationRequest, corpus: Corpus, dataset: Dataset) -> MemorisationResult:
    canaries = dataset.canaries
    return MemorisationResult(
        id=request.id,
        method=request.method,
        settings=request.settings,
        seed=request.seed,
        effort=request.effort,
        corpus=corpus.name,
        words=int((dataset.train.lengths - 1).sum()),
        notices=corpus.notices,
        canaries=[
            Canary(
                author=corpus.authors[author].name,
                text=" ".join(dataset.vocabulary[token] for token in tokens),
                repeats=repeats,
            )
            for tokens, author, repeats in zip(canaries.tokens, canaries.authors, canaries.repeats, strict=True)
        ],
    )


def _train(
    trainer: Trainer, epochs: float, measurer: Measurer, result: MemorisationResult, on_result: OnResult
) -> LanguageModel:
    """Train until validation perplexity stops falling, and return the best model. This fills in `result.history`."""
    total_steps = math.ceil(epochs * trainer.steps_per_epoch)
    checkpoint_epochs = (*_EARLY_CHECKPOINTS, *range(1, math.ceil(epochs)), epochs)
    checkpoint_steps = {math.ceil(epoch * trainer.steps_per_epoch) for epoch in checkpoint_epochs}
    best_index = 0
    best_weights: dict[str, torch.Tensor] = {}
    started = last_update = time.perf_counter()
    for step in range(1, total_steps + 1):
        step_started = time.perf_counter()
        trainer.step()
        result.seconds += time.perf_counter() - step_started
        result.epochs = round(step / trainer.steps_per_epoch, 3)

        if step in checkpoint_steps:
            _check_is_finite(trainer.model)
            result.history.append(measurer.checkpoint(trainer.model, result.epochs))
            if result.history[-1].validation_perplexity <= result.history[best_index].validation_perplexity:
                best_index = len(result.history) - 1
                best_weights = copy.deepcopy(trainer.model.state_dict())
            elif result.epochs > 1 and len(result.history) > best_index + _CHECKPOINTS_WITHOUT_GAIN:
                break
        if (now := time.perf_counter()) - last_update > _SECONDS_BETWEEN_UPDATES:
            last_update = now
            result.seconds_left = (now - started) / step * (total_steps - step) if result.epochs > 1 else None
            stage = f"Training, in epoch {math.ceil(result.epochs)} of at most {math.ceil(epochs)}"
            on_result(result, stage, _TRAINING_SHARE_OF_WORK * step / total_steps)

    del result.history[best_index + 1 :]
    result.seconds_left = None
    best = LanguageModel(trainer.model.embedding.num_embeddings).to(trainer.model.device).eval()
    # Opacus's LSTM lists each of its weights twice, once under torch's name.
    best.load_state_dict({name: best_weights[name] for name in best.state_dict()})
    return best


def _check_is_finite(model: LanguageModel) -> None:
    if not all(parameter.isfinite().all() for parameter in model.parameters()):
        raise ShredderError("Training diverged. Lower λ.")
