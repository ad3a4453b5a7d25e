"""The built-in defences, each in its own folder.

A folder's `__init__.py` declares the defence and its settings, and does not import torch. The dashboard reads only
that. The PyTorch code beside it is imported when a worker first needs it. That code provides `build` and
`fit`, as `shredder_core.ml.defence.DefenceImplementation` describes.
"""

from shredder_core.defences import (
    adversarial,
    bottleneck,
    cloak,
    cloak_black_box,
    disco,
    dpfe,
    gaussian,
    laplace,
    max_entropy,
    none,
    nopeek,
    random_pruning,
    scrunch,
    shredder,
    token_noise,
    u_noise,
)

# In the order that pages list them. Their colours are Okabe and Ito's, then Tol's, which colour-blind readers can
# tell apart.
BUILT_IN_METHODS = (
    shredder.SELF_SUPERVISED,
    shredder.ADDITIVE,
    shredder.PRIVATE,
    bottleneck.METHOD,
    cloak.METHOD,
    cloak_black_box.METHOD,
    u_noise.METHOD,
    scrunch.METHOD,
    disco.METHOD,
    dpfe.METHOD,
    adversarial.METHOD,
    max_entropy.METHOD,
    nopeek.METHOD,
    laplace.METHOD,
    gaussian.METHOD,
    token_noise.METHOD,
    random_pruning.METHOD,
    none.METHOD,
)
