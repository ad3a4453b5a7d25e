"""The example plug-in, really installed, and plug-ins that are broken or missing."""

import json
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
from helpers import ROOT, cloud, shredder, shredder_json

from shredder_core import Method, ShredderError
from shredder_core.spec.registry import Registry


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """A folder into which pip has installed the example."""
    folder = tmp_path_factory.mktemp("site")
    options = ["--quiet", "--no-deps", "--no-index", "--no-build-isolation", "--target", folder]
    subprocess.run([sys.executable, "-m", "pip", "install", *options, ROOT / "examples" / "plugin"], check=True)
    return folder


def on_path(*folders):
    return os.environ | {"PYTHONPATH": os.pathsep.join([*map(str, folders), os.environ.get("PYTHONPATH", "")])}


def write_package(folder, source, name="mine", module="my_plugin"):
    """The files by which Python knows an installed package with one defence."""
    (info := folder / f"{module}-2.0.dist-info").mkdir(parents=True, exist_ok=True)
    (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {module}\nVersion: 2.0\n")
    (info / "entry_points.txt").write_text(f"[shredder.defences]\n{name} = {module}:METHOD\n")
    (folder / f"{module}.py").write_text(source)
    return folder


def declaring(name):
    return (
        f"import shredder_core\nMETHOD = shredder_core.Method(name={name!r}, title='', summary='', implementation=dict)"
    )


def test_the_example_is_listed_without_torch_beside_a_broken_plugin(installed, tmp_path):
    broken = write_package(tmp_path, "print('loading')\nimport no_such_module")
    environment = on_path(installed, broken) | {"PYTHONPROFILEIMPORTTIME": "1"}
    listed = shredder("methods", env=environment)
    assert "random-rounding" in listed.stdout
    assert "nearest-neighbours" in listed.stdout
    assert "mine (my_plugin 2.0) cannot be used: importing it raised ModuleNotFoundError" in listed.stderr
    assert " torch\n" not in listed.stderr
    assert shredder_json("methods", env=environment)[-1]["plugin"] == "shredder-example-plugin 1.0.0"


def test_the_example_runs_in_the_pool_is_served_and_is_outlived_by_its_runs(installed, tiny, home, tmp_path):
    environment = on_path(installed, write_package(tmp_path / "broken", "raise SystemExit"))
    table = tmp_path / "table.csv"
    arguments = "compare", tiny, "--cut", "fc1", "--method", "random-rounding", "--budget", 20, "--csv", table
    undefended, defended = shredder_json(*arguments, env=environment)
    assert defended["noise"]["inverse_snr"] > 0
    assert undefended["attacks"][0]["defended"] == undefended["attacks"][0]["clean"]
    assert defended["attacks"][0]["clean"] > defended["attacks"][0]["floor"] + 0.1
    assert "Nearest neighbours (%)" in table.read_text("utf-8-sig")

    bundle, rows = tmp_path / "bundle", home / "scenarios" / tiny / "test.npy"
    np.save(tmp_path / "rows.npy", np.load(rows))
    shredder("export", defended["id"], "--bundle", bundle, env=environment)
    with cloud(bundle) as server:  # The cloud has no need of the plug-in.
        answers = shredder_json("infer", bundle, tmp_path / "rows.npy", "--cloud", server.url, env=environment)
    right = np.array([answer["label"] for answer in answers]) == (np.load(rows)[:, 0] > 0)
    assert right.mean() > 0.65

    assert json.loads(shredder("show", defended["id"], "--json").stdout) == defended
    refused = shredder("infer", bundle, tmp_path / "rows.npy", "--cloud", "127.0.0.1:1", expect=2)
    assert "shredder-example-plugin 1.0.0, which is not installed here" in refused.stderr


@pytest.fixture
def registry_of(tmp_path, monkeypatch):
    """Makes a new registry that finds one package, of the given source."""

    def make(source, name="mine"):
        shutil.rmtree(tmp_path / "site", ignore_errors=True)
        monkeypatch.syspath_prepend(write_package(tmp_path / "site", source, name))
        sys.modules.pop("my_plugin", None)
        registry = Registry("method", Method, "shredder.defences")
        registry.add_built_in([Method(name="built-in", title="", summary="", implementation=dict)])
        return registry

    yield make
    sys.modules.pop("my_plugin", None)


@pytest.mark.parametrize(
    ("source", "name", "problem"),
    [
        ("def broken(:", "mine", "SyntaxError"),
        ("OTHER = 1", "mine", "AttributeError"),
        ("METHOD = 1", "mine", "must name a shredder_core.Method, not 1"),
        (declaring("Bad Name"), "mine", "cannot be a plug-in's name"),
        (declaring("other"), "mine", "it calls itself other"),
        (declaring("built-in"), "built-in", "another method has that name"),
    ],
)
def test_a_broken_plugin_is_named_with_its_fault_and_left_out(registry_of, source, name, problem):
    registry = registry_of(source, name)
    assert "mine" not in registry
    assert registry.origin("built-in") is None
    (message,) = registry.problems
    assert "(my_plugin 2.0)" in message
    assert problem in message


def test_asking_for_a_broken_plugin_gives_its_fault(registry_of):
    with pytest.raises(ShredderError, match="importing it raised ValueError: no licence"):
        registry_of("raise ValueError('no licence')").find("mine")


def test_a_built_in_entry_is_found_without_importing_any_plugin(registry_of):
    registry_of(declaring("mine")).find("built-in")
    assert "my_plugin" not in sys.modules


def test_a_job_is_refused_if_the_plugins_source_has_changed_since_it_was_asked_for(registry_of):
    asked = registry_of(declaring("mine")).origin("mine")
    assert registry_of(declaring("mine")).find_same_revision("mine", asked).name == "mine"
    with pytest.raises(ShredderError, match="mine has changed"):
        registry_of(declaring("mine") + "\nEDITED = True").find_same_revision("mine", asked)


def test_an_interrupted_search_for_plugins_is_made_again(registry_of, monkeypatch):
    registry = registry_of(f"import os\nif 'INTERRUPT' in os.environ: raise KeyboardInterrupt\n{declaring('mine')}")
    monkeypatch.setenv("INTERRUPT", "1")
    with pytest.raises(KeyboardInterrupt):
        registry.find("mine")
    monkeypatch.delenv("INTERRUPT")
    assert "mine" in registry


def test_an_installed_plugin_comes_back_when_the_object_in_its_place_is_removed(registry_of):
    registry = registry_of(declaring("mine"))
    registry.register(Method(name="mine", title="", summary="", implementation=dict))
    registry.unregister("mine")
    assert registry.source("mine") == "my_plugin 2.0"
