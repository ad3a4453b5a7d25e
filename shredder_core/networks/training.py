"""Training a network's own weights, on the training split alone."""

import math
from collections.abc import Callable
from itertools import islice

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from shredder_core.ml.batches import LazyRows, Rows, as_tensor, map_all, shuffled_batches
from shredder_core.ml.masks import one_hot
from shredder_core.ml.optimiser import CosineAdam, CosineMuon
from shredder_core.ml.portable import sample_with_border
from shredder_core.ml.statistics import moments

Loss = Callable[[Tensor, Tensor], Tensor]
"""Is given a batch's outputs and its labels."""

BATCH_SIZE = 128
_LEARNING_RATE = 4e-3
_MUON_RATE = 0.02
_MUON_WEIGHT_DECAY = 0.1
_MIN_STEPS = 10
_LAST_LAYER_MIN_EPOCHS = 5
_LAST_LAYER_MIN_STEPS = 400
_EMBEDDING_SCALE_TEXTS = 500

_MAX_TURN_RADIANS = 0.2
_MAX_ZOOM = 0.1
# In `affine_grid`'s units, in which a picture's side is 2.
_MAX_SHIFT = 0.12
_HASH_MULTIPLIER = 40503
_HASH_MODULUS = 65521


def jitter(pictures: Tensor, random: torch.Generator) -> Tensor:
    """Turn, scale and shift each picture a little."""
    turn, zoom, shift_x, shift_y = 2 * torch.rand(4, len(pictures), generator=random) - 1
    angle = _MAX_TURN_RADIANS * turn
    scale = 1 + _MAX_ZOOM * zoom
    cos = torch.cos(angle) * scale
    sin = torch.sin(angle) * scale
    affine = torch.stack([cos, -sin, _MAX_SHIFT * shift_x, sin, cos, _MAX_SHIFT * shift_y], 1).view(-1, 2, 3)
    grid = F.affine_grid(affine.to(pictures.device), list(pictures.shape), align_corners=False)
    return sample_with_border(pictures, grid)


def jitter_with_masks(
    pictures: Tensor, masks: Tensor, random: torch.Generator, *, classes: int
) -> tuple[Tensor, Tensor]:
    """Move each picture and its mask alike. The masks come back as each class's share of each pixel."""
    moved = jitter(torch.cat([pictures, one_hot(masks, classes)], 1), random)
    return moved[:, :-classes].contiguous(), moved[:, -classes:]


def drop_words(tokens: Tensor, random: torch.Generator) -> Tensor:
    """Replace half of each text's distinct words by words that stay, so that no single word is relied on."""
    # A salted hash of the token decides, so that every occurrence of a word in one text is dropped together.
    salt = torch.randint(1, 1 << 16, (len(tokens), 1), generator=random).to(tokens.device) * 2 + 1
    dropped = (tokens.long() * _HASH_MULTIPLIER + salt) * salt % _HASH_MODULUS % 2 == 0
    replacements = torch.multinomial((~dropped).cpu() + 1e-6, tokens.shape[1], replacement=True, generator=random)
    return torch.where(dropped, tokens.gather(1, replacements.to(tokens.device)), tokens)


def initialise_embedding(embedding: nn.Embedding, tokens: np.ndarray) -> None:
    """Set an embedding to the singular vectors of the texts' TF-IDF. A small corpus cannot train a random one well."""
    from scipy import sparse
    from sklearn.feature_extraction.text import TfidfTransformer
    from sklearn.utils.extmath import randomized_svd

    words, width = embedding.weight.shape
    texts, text_length = tokens.shape
    text_indices = np.repeat(np.arange(texts), text_length)
    present = sparse.csr_matrix((np.ones(tokens.size), (text_indices, tokens.ravel())), (texts, words)).sign()
    tfidf = TfidfTransformer().fit(present)
    _, _, singular_vectors = randomized_svd(tfidf.transform(present), width, random_state=0)
    vectors = singular_vectors.T * tfidf.idf_[:, None]  # [words, at most width]
    scale = vectors[tokens[:_EMBEDDING_SCALE_TEXTS]].std() or 1
    with torch.no_grad():
        # Columns beyond the corpus's rank keep small random values.
        embedding.weight.mul_(0.01)
        embedding.weight[:, : vectors.shape[1]] = torch.tensor(vectors / scale)


def fit_last_layer(
    network: nn.Module,
    compute_features: Callable[[nn.Module], Rows],
    labels: np.ndarray,
    classes: int,
    random: torch.Generator,
    loss: Loss = F.cross_entropy,
) -> None:
    """Replace a network's last dense layer with one that is trained on `labels`. The other layers do not change.

    `compute_features` is given the network without that layer, and returns its outputs for the training inputs.
    """
    last_name = [name for name, layer in network.named_modules() if isinstance(layer, nn.Linear)][-1]
    network.set_submodule(last_name, nn.Identity())
    features = compute_features(network.eval())
    mean, variance = moments(features)
    # Standardised rows have the norm of 128 unit values however wide they are, so one learning rate suits them all.
    scale = (variance + 0.1 * variance.mean()).sqrt().clamp_min(1e-12) * math.sqrt(len(mean) / 128)
    last_layer = nn.Linear(len(mean), classes)
    standardised = LazyRows(lambda batch: (batch - mean) / scale, features, "cpu")
    epochs = max(_LAST_LAYER_MIN_EPOCHS, _LAST_LAYER_MIN_STEPS * BATCH_SIZE / len(labels))
    train_network(last_layer, standardised, labels, epochs=epochs, random=random, loss=loss)
    with torch.no_grad():
        # Fold the standardisation into the layer.
        last_layer.weight.div_(scale)
        last_layer.bias.sub_(last_layer.weight @ mean)
    network.set_submodule(last_name, last_layer)


def train_network(
    network: nn.Module,
    inputs: Rows,
    labels: Rows,
    *,
    epochs: float,
    random: torch.Generator,
    augment: Callable[[Tensor, torch.Generator], Tensor] | None = None,
    augment_labelled: Callable[[Tensor, Tensor, torch.Generator], tuple[Tensor, Tensor]] | None = None,
    device: torch.device | str = "cpu",
    on_progress: Callable[[float], None] = lambda fraction: None,
    muon: bool = False,
    loss: Loss = F.cross_entropy,
) -> None:
    """Train `network` in place, and leave it in evaluation mode.

    `muon` trains the hidden layers with Muon rather than Adam. That suits a network that starts from random weights.
    Its steps are too large for weights that are trained already. `augment_labelled` changes a batch's labels too.
    """
    steps = max(_MIN_STEPS, math.ceil(epochs * len(labels) / BATCH_SIZE))
    network.to(device).train()
    # This layout is nearly twice as fast on a CPU. A network with a forward of its own may rely on the usual one.
    if len(inputs.shape) == 4 and isinstance(network, nn.Sequential):
        network.to(memory_format=torch.channels_last)
    optimiser: CosineAdam
    if muon:
        optimiser = CosineMuon(network, _LEARNING_RATE, _MUON_RATE, steps, weight_decay=_MUON_WEIGHT_DECAY)
    else:
        optimiser = CosineAdam(network.parameters(), _LEARNING_RATE, steps, warm_up=0.15, weight_decay=0.01)
    for step, rows in enumerate(islice(shuffled_batches(len(labels), BATCH_SIZE, random), steps), 1):
        batch, truth = as_tensor(inputs[rows], device), as_tensor(labels[rows], device)
        if augment:
            batch = augment(batch, random)
        if augment_labelled:
            batch, truth = augment_labelled(batch, truth, random)
        optimiser.minimise(loss(network(batch), truth))
        on_progress(step / steps)
    network.eval().to(memory_format=torch.contiguous_format)


def accuracy(network: nn.Module, inputs: Rows, labels: Rows, device: torch.device | str = "cpu") -> float:
    """Return the share of inputs whose highest score is their label's."""
    answers = map_all(lambda batch: network(batch).argmax(1), inputs, device)
    return float((answers == torch.as_tensor(labels)).double().mean())
