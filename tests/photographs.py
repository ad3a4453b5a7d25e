"""Photographs that a phone might take, made from MNIST's digits and Fashion-MNIST's articles."""

import numpy as np
from PIL import Image, ImageDraw, ImageFilter
from skimage.morphology import skeletonize

FRAME = (480, 640)
SCENES = (
    *("close", "dark desk", "small paper", "shadow", "wood", "checks", "pale desk"),
    *("chalk", "black card", "marker", "ruled"),
)


def digit_photo(digit, scene, seed):
    """A digit on a sheet that is tilted, off centre and unevenly lit. The `scene` is one of SCENES."""
    random = np.random.default_rng([seed, SCENES.index(scene)])
    shares = {"close": (1.6, 2), "chalk": (1.6, 2), "small paper": (0.25, 0.4)}.get(scene, (0.5, 0.85))
    width = int(FRAME[0] * random.uniform(*shares))
    sheet_size = (width, int(width * random.uniform(1, 1.4)))
    side = int(min(width, FRAME[0]) * random.uniform(0.5, 0.9))
    stroke = _stroke(digit, side, None if scene == "marker" else random.uniform(0.012, 0.035))
    ink = Image.new("L", sheet_size)
    ink.paste(stroke, [int((length - side) / 2 + side * random.uniform(-0.08, 0.08)) for length in sheet_size])
    if scene == "ruled":
        lines = np.arange(sheet_size[1]) % int(side * random.uniform(0.15, 0.4)) < 2
        ink = Image.fromarray(np.maximum(np.asarray(ink), np.uint8(70) * lines[:, None]))
    turn, shift = random.uniform(-12, 12), random.uniform(-0.1, 0.1, 2)
    on_sheet, inked = (_placed(layer, turn, shift) for layer in (Image.new("L", sheet_size, 255), ink))

    if scene in ("chalk", "black card"):
        paper, pen = np.full(3, random.uniform(0.08, 0.25)), np.full(3, 0.9)
    else:
        paper, pen = np.array([0.95, 0.93, 0.87]), np.array([0.15, 0.18, random.uniform(0.2, 0.55)])
    colours = _desk(scene, random) * (1 - on_sheet) + on_sheet * (paper * (1 - inked) + pen * inked)
    return _exposed(colours * _light(random, has_shadow=scene == "shadow"), random)


def article_photo(article, seed):
    """A dark article on a pale background for an even `seed`, and a pale one on a dark background for an odd one."""
    random = np.random.default_rng(seed)
    side = int(FRAME[0] * random.uniform(0.4, 0.75))
    enlarged = Image.fromarray(article).resize((side, side), Image.Resampling.BICUBIC)
    cloth = _placed(enlarged, random.uniform(-3, 3), random.uniform(-0.08, 0.08, 2))
    pale, dark = random.uniform(0.75, 0.95, 3), random.uniform(0.05, 0.3, 3)
    background, colour = (dark, pale) if seed % 2 else (pale, dark)
    return _exposed((background * (1 - cloth) + colour * cloth) * _light(random, has_shadow=False), random)


def _stroke(digit, side, pen_share):
    """Draw a digit with a pen that is this share of `side` wide, or with MNIST's own thick strokes."""
    if pen_share is not None:
        line = skeletonize(np.asarray(Image.fromarray(digit).resize((112, 112), Image.Resampling.BICUBIC)) > 110)
        canvas = Image.new("L", (336, 336))
        for y, x in 3 * np.argwhere(line):
            ImageDraw.Draw(canvas).circle((x, y), max(2, 168 * pen_share), fill=255)
        digit = np.asarray(canvas)
    return Image.fromarray(digit).resize((side, side), Image.Resampling.BICUBIC)


def _placed(layer, turn, shift):
    """Turn a layer and move it from the frame's middle. Returns [height, width, 1] from 0 to 1."""
    turned = layer.rotate(turn, Image.Resampling.BILINEAR, expand=True)
    frame = Image.new("L", FRAME)
    frame.paste(turned, [int((FRAME[axis] - turned.size[axis]) / 2 + FRAME[axis] * shift[axis]) for axis in (0, 1)])
    return np.asarray(frame, np.float32)[..., None] / 255


def _along(random):
    """Return [height, width, 1]: each pixel's distance from the middle in a random direction, in pixels."""
    y, x = np.ogrid[-FRAME[1] // 2 : FRAME[1] // 2, -FRAME[0] // 2 : FRAME[0] // 2]
    angle = random.uniform(0, 2 * np.pi)
    return (x * np.cos(angle) + y * np.sin(angle)).astype(np.float32)[..., None]


def _desk(scene, random):
    if scene == "wood":
        grain = Image.fromarray(random.integers(0, 256, (120, 6), dtype=np.uint8)).resize((800, 800))
        grain = grain.rotate(random.uniform(0, 180)).crop((160, 80, 640, 720))
        return np.array([0.6, 0.4, 0.22]) * (0.3 + np.asarray(grain)[..., None] / 300)
    if scene == "checks":
        period = random.uniform(4, 14)
        return np.where(np.sin(_along(random) / period) * np.sin(_along(random) / period) > 0, 0.8, 0.15)
    if scene in ("pale desk", "black card"):
        return random.uniform(0.6, 0.8)
    return random.uniform(0.03, 0.25)


def _light(random, *, has_shadow):
    light = random.uniform(0.65, 0.9) + _along(random) / 3500
    if has_shadow:  # Its edge crosses the sheet.
        distance = (_along(random) - random.uniform(-60, 60)) / random.uniform(3, 20)
        light *= 0.75 + 0.25 * np.tanh(distance)
    return light


def _exposed(colours, random):
    noisy = colours + 0.02 * random.standard_normal((FRAME[1], FRAME[0], 1), np.float32)
    return Image.fromarray((255 * noisy.clip(0, 1)).astype(np.uint8)).filter(ImageFilter.BoxBlur(0.6))
