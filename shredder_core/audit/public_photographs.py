"""Crops of public photographs, for a decoder whose attacker has few pictures of its own.

Inverting an edge needs none of the victim's data: any picture can be sent through it. These are the sample
photographs that scikit-image and scikit-learn install with themselves, so nothing is downloaded.
"""

from collections.abc import Collection
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from PIL import Image

_FILES = {
    ("skimage", "data"): (
        "astronaut.png",
        "brick.png",
        "camera.png",
        "chelsea.png",
        "coffee.png",
        "coins.png",
        "grass.png",
        "gravel.png",
        "ihc.png",
        "motorcycle_left.png",
        "rocket.jpg",
    ),
    ("sklearn", "datasets/images"): ("china.jpg", "flower.jpg"),
}
# The crops hold about this many values together, within the limit on their number.
_VALUES = 2e7
_MAX_CROPS = 2000
_MODES = {1: "L", 3: "RGB"}


def can_stand_in_for(picture_shape: tuple[int, ...]) -> bool:
    """Say whether photographs can be given this shape, as they can for grey and for colour pictures."""
    return picture_shape[0] in _MODES


def count(withheld: Collection[str] = ()) -> int:
    """Return how many photographs there are, without those of these names."""
    return len(_paths(withheld))


def random_crops(
    picture_shape: tuple[int, ...], random: np.random.Generator, withheld: Collection[str] = ()
) -> np.ndarray:
    """Return crops of every scale and position, as bytes of shape [crops, channels, height, width].

    `withheld` names the photographs to leave out, because the scenario tests its attackers on them.
    """
    channels, height, width = picture_shape
    photographs = [_read(path, _MODES[channels]) for path in _paths(withheld)]
    crops = []
    for index in range(max(len(photographs), min(_MAX_CROPS, int(_VALUES / (channels * height * width))))):
        photograph = photographs[index % len(photographs)]
        # A crop is never enlarged if that can be avoided, since it would teach the decoder to blur.
        largest = min(photograph.width / width, photograph.height / height)
        scale = random.uniform(min(largest, max(1, largest / 4)), largest)
        left = random.uniform(0, max(0, photograph.width - scale * width))
        top = random.uniform(0, max(0, photograph.height - scale * height))
        box = (left, top, min(photograph.width, left + scale * width), min(photograph.height, top + scale * height))
        crops.append(np.atleast_3d(np.asarray(photograph.resize((width, height), box=box))).transpose(2, 0, 1))
    return np.stack(crops)


def _paths(withheld: Collection[str]) -> list[Path]:
    """Find the files without importing their packages, which would take a second."""
    paths = []
    for (package, folder), names in _FILES.items():
        spec = find_spec(package)
        assert spec is not None
        paths += [Path(spec.origin or "").parent / folder / name for name in names]
    return [path for path in paths if path.stem not in withheld]


def _read(path: Path, mode: str) -> Image.Image:
    with Image.open(path) as photograph:
        return photograph.convert(mode)
