"""Each way of training, compared with itself without its privacy term."""

from functools import cache

import pytest
import torch
from authored_texts import authored_rows

from shredder_core.audit.geometry import intra_class_spread
from shredder_core.language_models import private_trainer
from shredder_core.language_models.author_attack import attack_authors
from shredder_core.language_models.corpus import make_corpus
from shredder_core.language_models.dataset import Passages, make_dataset
from shredder_core.language_models.measuring import Measurer
from shredder_core.language_models.methods import PrivateSettings, RegulariserSettings
from shredder_core.language_models.model import LanguageModel, last_states
from shredder_core.language_models.trainers import AdversarialTrainer, TripletTrainer, triplet_term
from shredder_core.ml.randomness import seeded

DATASET = make_dataset(make_corpus("made up", authored_rows()), seed=0)


def train(trainer_class, settings, steps, rows=None):
    with seeded(0, "training") as random:
        rows = rows or DATASET.train_with_canaries()
        trainer = trainer_class(rows, len(DATASET.vocabulary), settings, random, torch.device("cpu"))
        for _ in range(steps):
            trainer.step()
    return trainer


@cache
def regularised(trainer_class, weight, authors="true"):
    settings = RegulariserSettings.model_validate({"lambda": weight, "authors": authors})
    return train(trainer_class, settings, 150).model


@torch.no_grad()
def share_of_authors(model):
    """The share of the last states' variance that lies between authors, which shrinking them does not change."""
    tokens = torch.from_numpy(DATASET.train.tokens)
    _, within_authors = intra_class_spread(last_states(model.states(tokens), tokens), DATASET.train.authors)
    return 1 - within_authors


def test_the_triplet_term_of_known_states():
    states = torch.tensor([[0.0, 0.0], [0.2, 0.2], [1.0, 1.0], [-1.0, -1.0]])
    between = (1 + 1 + 0.8 + 1.2) / 4
    within = (0.2 + 0.5) / 2  # The second author's distance of 2 is capped.
    assert triplet_term(states, torch.tensor([0, 0, 1, 1])) == pytest.approx(between - within)


def test_the_triplet_term_has_a_finite_gradient_for_copies_of_one_canary():
    states = torch.ones(40, 8, requires_grad=True)
    triplet_term(states, torch.zeros(40, dtype=torch.long)).backward()
    assert states.grad.isfinite().all()


@pytest.mark.parametrize("trainer_class", [AdversarialTrainer, TripletTrainer])
def test_a_regulariser_mixes_the_authors_states_unless_the_authors_are_shuffled(trainer_class):
    mixed = share_of_authors(regularised(trainer_class, 10))
    assert mixed < share_of_authors(regularised(TripletTrainer, 0)) / 3
    assert mixed < share_of_authors(regularised(trainer_class, 10, "shuffled")) / 2


def test_an_attacker_that_is_trained_anew_reads_the_author_unless_that_is_hidden():
    plain, hidden = (attack_authors(regularised(TripletTrainer, weight), DATASET, seed=0) for weight in (0, 10))
    assert plain.from_last_state > 0.85
    assert hidden.from_last_state < plain.from_last_state - 0.1


def test_dp_sgd_spends_its_epsilon_and_hides_what_it_would_learn_without_noise(monkeypatch):
    def most_repeated_exposure(trainer):
        measurer = Measurer(DATASET, 600, seed=0)
        return measurer.median_exposure(measurer.checkpoint(trainer.model, 0))[-1].value

    settings = PrivateSettings(epochs=4, epsilon=1)
    private = train(private_trainer.PrivateTrainer, settings, 16)
    monkeypatch.setattr(private_trainer, "_noise_multiplier", lambda *_: 0.0)
    noiseless = train(private_trainer.PrivateTrainer, settings, 16)
    assert 0.98 < private.epsilon() <= 1
    assert most_repeated_exposure(private) < most_repeated_exposure(noiseless) - 5


def test_a_step_of_dp_sgd_is_the_sum_of_each_passages_clipped_gradient(monkeypatch):
    monkeypatch.setattr(private_trainer, "_noise_multiplier", lambda *_: 0.0)
    monkeypatch.setattr(private_trainer, "_MAX_SAMPLE_RATE", 1.0)
    monkeypatch.setattr(private_trainer, "_PART_SIZE", 2)
    rows = Passages.from_tokens([[5, 6, 7], [8, 9], [5, 5, 5, 5], [10], [11, 12]], [0] * 5)
    model = LanguageModel(len(DATASET.vocabulary))
    model.load_state_dict(train(private_trainer.PrivateTrainer, PrivateSettings(), 0, rows).model.state_dict(), False)
    expected = torch.zeros_like(model.output.weight)
    for tokens in torch.from_numpy(rows.tokens):
        loss = torch.nn.functional.cross_entropy(model(tokens[None])[0], tokens, reduction="sum")
        gradients = dict(zip(model.parameters(), torch.autograd.grad(loss, list(model.parameters())), strict=True))
        norm = torch.cat([gradient.flatten() for gradient in gradients.values()]).norm()
        assert norm > 1
        expected += gradients[model.output.weight] / norm

    stepped = []
    monkeypatch.setattr(
        torch.optim.Adam, "step", lambda adam, *_: stepped.append(adam.param_groups[0]["params"][-2].grad.clone())
    )
    train(private_trainer.PrivateTrainer, PrivateSettings(), 1, rows)
    (gradient,) = stepped
    assert torch.allclose(gradient, expected / len(rows), atol=1e-5)
