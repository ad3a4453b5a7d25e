"""Small data sets in the forms that users bring."""

import io
import zipfile

import numpy as np
from PIL import Image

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
