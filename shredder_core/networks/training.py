"""Training a network's own weights, on the training split alone."""

import math
from collections.abc import Callable
from itertools import islice

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from shredder_core.ml.batches import LazyRows, Rows, as_tensor, map_all, shuffled_batches
from shredder_core.ml.optimiser import CosineAdam
from shredder_core.ml.statistics import moments

BATCH = 128


def jitter(pictures: Tensor, random: torch.Generator) -> Tensor:
    """Turn, scale and shift each picture a little."""
    turn, zoom, *shift = 2 * torch.rand(4, len(pictures), generator=random) - 1
    cos, sin = torch.cos(0.2 * turn) * (1 + 0.1 * zoom), torch.sin(0.2 * turn) * (1 + 0.1 * zoom)
    affine = torch.stack([cos, -sin, 0.12 * shift[0], sin, cos, 0.12 * shift[1]], 1).view(-1, 2, 3)
    grid = F.affine_grid(affine.to(pictures.device), list(pictures.shape), align_corners=False)
    return F.grid_sample(pictures, grid, padding_mode="border", align_corners=False)


def jitter_and_mirror(pictures: Tensor, random: torch.Generator) -> Tensor:
    turned = (torch.rand(len(pictures), 1, 1, 1, generator=random) < 0.5).to(pictures.device)
    return jitter(torch.where(turned, pictures.flip(-1), pictures), random)


def is_symmetric(pictures: np.ndarray, labels: np.ndarray) -> bool:
    """Do the classes look the same in a mirror, as faces and animals do but digits and letters do not?"""
    rows, classes = as_tensor(pictures[:4000]), labels[:4000]
    means = torch.stack([rows[classes == label].mean(0) for label in np.unique(classes)])
    differences = means - means.mean(0)
    return bool((differences * differences.flip(-1)).sum() > 0.7 * differences.square().sum())


def drop_words(tokens: Tensor, random: torch.Generator) -> Tensor:
    """Replace half of each text's distinct words by one that stays, so that no single word is relied on."""
    salt = torch.randint(1, 1 << 16, (len(tokens), 1), generator=random).to(tokens.device) * 2 + 1
    dropped = (tokens.long() * 40503 + salt) * salt % 65521 % 2 == 0
    stand_ins = torch.multinomial((~dropped).cpu() + 1e-6, tokens.shape[1], replacement=True, generator=random)
    return torch.where(dropped, tokens.gather(1, stand_ins.to(tokens.device)), tokens)


def start_embedding(embedding: nn.Embedding, tokens: np.ndarray) -> None:
    """Start from the TF-IDF's singular vectors: from random ones, a small corpus teaches too little."""
    from scipy import sparse
    from sklearn.feature_extraction.text import TfidfTransformer
    from sklearn.utils.extmath import randomized_svd

    words, width = embedding.weight.shape
    rows = np.repeat(np.arange(len(tokens)), tokens.shape[1])
    present = sparse.csr_matrix((np.ones(tokens.size), (rows, tokens.ravel())), (len(tokens), words)).sign()
    weighting = TfidfTransformer().fit(present)
    vectors = randomized_svd(weighting.transform(present), width, random_state=0)[2].T * weighting.idf_[:, None]
    with torch.no_grad():
        embedding.weight.mul_(0.01)[:, : vectors.shape[1]] = torch.tensor(vectors / (vectors[tokens[:500]].std() or 1))


def fit_last_layer(
    network: nn.Module,
    features: Callable[[nn.Module], Rows],
    labels: np.ndarray,
    classes: int,
    random: torch.Generator,
) -> None:
    """Give `network` a new last layer, trained on the `features` that the rest of it computes."""
    name = [name for name, layer in network.named_modules() if isinstance(layer, nn.Linear)][-1]
    network.set_submodule(name, nn.Identity())
    rows = features(network.eval())
    mean, variance = moments(rows)
    spread = (variance + 0.1 * variance.mean()).sqrt().clamp_min(1e-12) * math.sqrt(len(mean) / 128)
    layer = nn.Linear(len(mean), classes)
    standard = LazyRows(lambda batch: (batch - mean) / spread, rows, "cpu")
    train_network(layer, standard, labels, epochs=max(5, 400 * BATCH / len(labels)), random=random)
    with torch.no_grad():
        layer.bias.sub_(layer.weight.div_(spread) @ mean)
    network.set_submodule(name, layer)


def train_network(
    network: nn.Module,
    inputs: Rows,
    labels: Rows,
    *,
    epochs: float,
    random: torch.Generator,
    augment: Callable[[Tensor, torch.Generator], Tensor] | None = None,
    device: torch.device | str = "cpu",
    progress: Callable[[float], None] = lambda fraction: None,
) -> None:
    """Fit `network` in place with cross-entropy, and leave it in evaluation mode."""
    steps = max(10, math.ceil(epochs * len(labels) / BATCH))
    network.to(device).train()
    if len(inputs.shape) == 4 and isinstance(network, nn.Sequential):  # other code may rely on the usual layout
        network.to(memory_format=torch.channels_last)  # nearly twice as fast on a CPU
    optimiser = CosineAdam(network.parameters(), 4e-3, steps, warm_up=0.15, weight_decay=0.01)
    for step, rows in enumerate(islice(shuffled_batches(len(labels), BATCH, random), steps)):
        batch = as_tensor(inputs[rows], device)
        logits = network(augment(batch, random) if augment else batch)
        optimiser.minimise(F.cross_entropy(logits, as_tensor(labels[rows], device)))
        progress((step + 1) / steps)
    network.eval().to(memory_format=torch.contiguous_format)


def accuracy(network: nn.Module, inputs: Rows, labels: Rows, device: torch.device | str = "cpu") -> float:
    answers = map_all(lambda batch: network(batch).argmax(1), inputs, device)
    return float((answers == torch.as_tensor(labels)).double().mean())
