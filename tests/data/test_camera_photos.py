"""Photographs as cameras save them, through `shredder add`, Try it and `shredder infer`.

A camera stores its sensor's pixels, and says in an EXIF tag how to turn them upright. Each picture here has one bright
corner, which is its class, and a bar along one side, so a wrong turn or a wrong mirroring changes it.
"""

import base64
import io
import json
from types import SimpleNamespace

import numpy as np
import pytest
from helpers import cloud, shredder_in_process, shredder_json
from PIL import ExifTags, Image
from samples import encoded, folder

import shredder_core
from shredder_core import ShredderError
from shredder_core.data import images
from shredder_core.runs.side_tasks import trace_queries
from shredder_core.scenarios.registry import find_scenario
from shredder_core.scenarios.storage import load_workload

CORNERS = {"top left": (1, 1), "top right": (1, -1), "bottom left": (-1, 1), "bottom right": (-1, -1)}
CAMERA_SIZE = (3024, 4032)
# What the sensor holds of an upright scene, for each value of the orientation tag.
AS_STORED = {
    1: lambda scene: scene,
    2: np.fliplr,
    3: lambda scene: np.rot90(scene, 2),
    4: np.flipud,
    5: lambda scene: scene.swapaxes(0, 1),
    6: np.rot90,
    7: lambda scene: np.rot90(scene, 2).swapaxes(0, 1),
    8: lambda scene: np.rot90(scene, -1),
}


def scene(corner):
    pixels = np.full((32, 32, 3), (30, 50, 70), np.uint8)
    pixels[:12, :12] = (250, 220, 190)
    pixels[:4, 16:28] = 140
    down, across = CORNERS[corner]
    return pixels[::down, ::across]


def camera_file(orientation, file_format, size=CAMERA_SIZE, **options):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    stored = Image.fromarray(AS_STORED[orientation](scene("top left")))
    stored = stored.resize(size[::-1] if orientation > 4 else size, Image.Resampling.NEAREST)
    return encoded(stored, file_format, exif=exif.tobytes(), **options)


def is_upright(pixels):
    """Say whether [32, 32, 3] bytes show the scene of the camera's files."""
    return np.abs(pixels.astype(int) - scene("top left")).mean() < 5


@pytest.fixture(scope="module")
def photos():
    files = {f"IMG_{orientation}.JPG": camera_file(orientation, "JPEG") for orientation in AS_STORED}
    # HEIC is slow to write, so this one is smaller.
    return files | {"IMG_9.HEIC": camera_file(6, "HEIF", (768, 1024), enc_params={"preset": "ultrafast"})}


@pytest.fixture(scope="module")
def added(photos, tmp_path_factory):
    """A scenario whose test split holds the camera's files, with a run of it."""
    root = tmp_path_factory.mktemp("camera")
    files = {f"test/top left/{name}": content for name, content in photos.items()}
    for index in range(160):
        corner = list(CORNERS)[index % 4]
        part = "train" if index < 140 else "test"
        if part == "train" or corner != "top left":
            noise = np.random.default_rng(index).integers(0, 5, (32, 32, 3), np.uint8)
            files[f"{part}/{corner}/{index}.png"] = encoded(Image.fromarray(scene(corner) + noise))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SHREDDER_HOME", str(root / "home"))
        flags = ["--network", "lenet", "--epochs", 40, "--resize", "stretch"]
        shredder_json("add", "corners", "--data", folder(root / "data", files), *flags)
        yield SimpleNamespace(root=root, report=shredder_core.run("corners", method="none"))


def test_add_stores_every_photo_upright(added, photos):
    scenario = find_scenario("corners")
    test = load_workload(scenario).splits.test
    stored = test.inputs[test.public == scenario.public.classes.index("top left")]
    assert [is_upright(np.moveaxis(picture, 0, -1)) for picture in stored] == [True] * len(photos)


def test_try_it_shows_and_answers_every_photo_upright(added, photos):
    traces = trace_queries(added.report.id, added.report.revision, list(photos.values()))
    for name, trace in zip(photos, traces, strict=True):
        shown = Image.open(io.BytesIO(base64.b64decode(trace.input.picture.partition(",")[2])))
        assert is_upright(np.asarray(shown)), name
        assert trace.clean.answer.name == "top left", name


def test_infer_answers_every_photo_of_a_folder_upright(added, photos):
    bundle = added.root / "bundle"
    shredder_in_process("export", added.report.id, "--bundle", bundle)
    with cloud(bundle) as server:
        done = shredder_in_process("infer", bundle, added.root / "data/test/top left", "--cloud", server.url, "--json")
    assert [answer["name"] for answer in json.loads(done.stdout)] == ["top left"] * len(photos)


@pytest.mark.parametrize("orientation", AS_STORED)
def test_heic_is_turned_exactly_once(orientation):
    assert is_upright(images.decode(camera_file(orientation, "HEIF", (32, 32), quality=95), "photo"))


@pytest.mark.parametrize("name", ["IMG_6.JPG", "IMG_9.HEIC"])
def test_half_of_a_photo_is_refused(added, photos, name):
    with pytest.raises(ShredderError, match=r"not a whole picture.*HEIC"):
        trace_queries(added.report.id, added.report.revision, [photos[name][: len(photos[name]) // 2]])
