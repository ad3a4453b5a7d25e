"""Small data sets in the forms that users bring."""

import io
import zipfile

import numpy as np
from PIL import ExifTags, Image
from scipy import ndimage
from skimage.morphology import skeletonize

SHADES = {"dark": 40, "light": 210}
TOPICS = {"sea": "wave boat sail fish tide salt", "sky": "cloud bird wing storm star moon"}


def encoded(image, file_format="PNG", **options):
    """Return the bytes of a picture file."""
    buffer = io.BytesIO()
    image.save(buffer, file_format, **options)
    return buffer.getvalue()


def pixels(shade, index=0, side=12):
    """Return a noisy picture that is dark or light."""
    return np.random.default_rng(index).integers(
        SHADES[shade] - 30, SHADES[shade] + 30, (side, side, 3), dtype=np.uint8
    )


def pictures(count=120, path_pattern="{shade}/{index}.png"):
    """Return PNG files by path, dark and light in turn."""
    shades = [list(SHADES)[index % 2] for index in range(count)]
    return {
        path_pattern.format(shade=shade, index=index): encoded(Image.fromarray(pixels(shade, index)))
        for index, shade in enumerate(shades)
    }


def label_rows(count=120):
    """Return the file, shade and owner of each of `pictures(count, "img/{index}.png")`."""
    return [[f"img/{i}.png", list(SHADES)[i % 2], "ab"[i // 2 % 2]] for i in range(count)]


def posts(count=240):
    """Yield rows of topic, author and text. Every third author writes only once."""
    random = np.random.default_rng(0)
    for index in range(count):
        topic = list(TOPICS)[index % 2]
        author = ("ann", "bob", f"once{index}")[index % 3]
        words = random.choice([*TOPICS[topic].split() * 6, *(f"word{n}" for n in range(40))], 12)
        yield [topic, author, " ".join([*words, author[:3] + "ish"])]


def sheet(header, rows, delimiter=","):
    """Return the text of a table, with no quoting."""
    return "\n".join(delimiter.join(row) for row in [header, *rows]) + "\n"


def folder(root, files):
    """Write files, given as text or bytes by path. A path that ends in a slash is an empty folder."""
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        if name.endswith("/"):
            (root / name).mkdir()
        else:
            (root / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return root


def zipped(path, files):
    """Write the same files as `folder`, into a zip archive."""
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return path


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
    reflectance = 0.25 + 0.75 * ink if chalk else 1 - ink * [0.8, 0.75, 0.45]
    shades = light * reflectance + random.normal(0, 0.015, light.shape)
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6  # a quarter turn
    return encoded(
        Image.fromarray((255 * shades.clip(0, 1)).astype(np.uint8)).rotate(90, expand=True), "JPEG", exif=exif
    )
