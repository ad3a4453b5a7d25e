"""Small pictures of a bright square on noise, with their masks, and ways to save them."""

import numpy as np
from PIL import Image

SIDE = 16


def squares(count, seed=0):
    """Return [n, 16, 16] pictures, their masks of 0 and 1, and whether each square is the brighter kind."""
    random = np.random.default_rng(seed)
    pictures = random.integers(0, 90, (count, SIDE, SIDE), dtype=np.uint8)
    masks = np.zeros((count, SIDE, SIDE), np.uint8)
    is_bright = np.arange(count) % 2
    for row, (top, left) in enumerate(random.integers(0, SIDE - 5, (count, 2))):
        masks[row, top : top + 6, left : left + 6] = 1
    return pictures + masks * (110 + 50 * is_bright[:, None, None]).astype(np.uint8), masks, is_bright


def save(path, picture, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    (picture if isinstance(picture, Image.Image) else Image.fromarray(picture)).save(path, **options)


def save_pairs(folder, pictures, masks, picture_path="images/{}.png", mask_path="masks/{}.png"):
    for row, (picture, mask) in enumerate(zip(pictures, masks, strict=True)):
        save(folder / picture_path.format(f"{row:03}"), picture)
        save(folder / mask_path.format(f"{row:03}"), mask)
    return folder
