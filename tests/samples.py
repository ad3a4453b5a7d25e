"""Small data sets in the forms that users bring."""

import io
import zipfile

import numpy as np
from PIL import Image
from scipy import ndimage
from skimage.morphology import skeletonize

SHADES = {"dark": 40, "light": 210}
TOPICS = {"sea": "wave boat sail fish tide salt", "sky": "cloud bird wing storm star moon"}


def encoded(image, form="PNG", **options):
    image.save(buffer := io.BytesIO(), form, **options)
    return buffer.getvalue()


def pixels(shade, index=0, side=12):
    return np.random.default_rng(index).integers(
        SHADES[shade] - 30, SHADES[shade] + 30, (side, side, 3), dtype=np.uint8
    )


def pictures(count=120, place="{shade}/{index}.png"):
    shades = [list(SHADES)[index % 2] for index in range(count)]
    return {place.format(shade=s, index=i): encoded(Image.fromarray(pixels(s, i))) for i, s in enumerate(shades)}


def label_rows(count=120):
    return [[f"img/{i}.png", list(SHADES)[i % 2], "ab"[i // 2 % 2]] for i in range(count)]


def posts(count=240):
    random = np.random.default_rng(0)
    for index in range(count):
        topic, author = list(TOPICS)[index % 2], ("ann", "bob", f"once{index}")[index % 3]
        words = random.choice([*TOPICS[topic].split() * 6, *(f"word{n}" for n in range(40))], 12)
        yield [topic, author, " ".join([*words, author[:3] + "ish"])]


def sheet(header, rows, delimiter=","):
    return "\n".join(delimiter.join(row) for row in [header, *rows]) + "\n"


def folder(root, files):
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).mkdir() if name.endswith("/") else (root / name).write_bytes(_bytes(content))
    return root


def zipped(path, files):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return path


def _bytes(content):
    return content.encode() if isinstance(content, str) else content


def photograph(digit, seed=0, *, chalk=False):
    """An MNIST digit as a phone would see it: a thin line, off centre, on unevenly lit paper, stored on its side."""
    random = np.random.default_rng(seed)
    side = random.integers(200, 420)
    stroke = skeletonize(np.asarray(Image.fromarray(digit).resize((side, side), Image.Resampling.BICUBIC)) > 110)
    ink = np.zeros((640, 480))
    top, left = (room // 2 + random.integers(-room // 4, room // 4) for room in (640 - side, 480 - side))
    ink[top : top + side, left : left + side] = ndimage.distance_transform_edt(~stroke) < random.uniform(2, 6)
    ink[15:19, 20:24] = 1  # a speck
    light = np.linspace(0.55, 0.9, 640)[:, None, None] * np.linspace(1, 0.85, 480)[:, None] * [1, 0.97, 0.9]
    ink = ndimage.gaussian_filter(ink, 1)[..., None]
    shades = light * (0.25 + 0.75 * ink if chalk else 1 - ink * [0.8, 0.75, 0.45]) + random.normal(
        0, 0.015, light.shape
    )
    exif = Image.Exif()
    exif[0x0112] = 6
    return encoded(
        Image.fromarray((255 * shades.clip(0, 1)).astype(np.uint8)).rotate(90, expand=True), "JPEG", exif=exif
    )
