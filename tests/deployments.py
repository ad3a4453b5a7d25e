"""A bundle of LeNet that is quick to make, a real server of it, and a query to send."""

import os
import shutil

import numpy as np
import pytest
from helpers import cloud
from onnx_files import unaudited_run

import shredder_core
from shredder_core.deploy.export import bundle_files
from shredder_core.deploy.files import write_bundle

# For clients that send nothing.
UNUSED_URL = "http://127.0.0.1:1"
TOKEN = "open sesame"
# A batch of one activation, of the shape and type that the bundle sends.
VALID = np.zeros((1, 120, 1, 1), np.float32)
BLANK_DIGIT = np.zeros((1, 28, 28), np.float32)


@pytest.fixture(scope="module", name="bundle_template")
def bundle_template_fixture(lenet, tmp_path_factory):
    """The bundle of a run that is learned briefly and never audited. Tests must not change it."""
    folder = tmp_path_factory.mktemp("template") / "bundle"
    write_bundle(bundle_files(unaudited_run(lenet, lenet.scenario.cut("conv3"), "shredder-self-supervised")), folder)
    return folder


@pytest.fixture(name="bundle")
def bundle_fixture(bundle_template, tmp_path):
    """A copy of the bundle, which a test may change."""
    return shutil.copytree(bundle_template, tmp_path / "bundle")


@pytest.fixture(scope="module", name="server")
def server_fixture(bundle_template, tmp_path_factory):
    """A real server that has a token, only the cloud's part, and no store. Its SHREDDER_HOME is `home`."""
    folder = tmp_path_factory.mktemp("cloud")
    cloud_part = shutil.copytree(bundle_template / "cloud", folder / "elsewhere")
    environment = os.environ | {"SHREDDER_HOME": str(folder / "home"), "SHREDDER_TOKEN": TOKEN}
    with cloud(cloud_part, env=environment) as process:
        process.home = folder / "home"
        yield process


def ask(bundle, url, **options):
    """Send one query."""
    with shredder_core.connect(bundle, url, **options) as client:
        return client.infer(BLANK_DIGIT)
