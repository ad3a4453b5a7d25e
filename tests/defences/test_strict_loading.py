"""A stored defence comes back whole, or is refused. One that came back in part could send with no noise."""

import hashlib
import json
import shutil

import pytest
from helpers import ROOT
from safetensors.numpy import load_file, save_file

import shredder_core
from shredder_core import ShredderError

STORED = ROOT / "tests" / "fixtures" / "v1" / "defences"
BUNDLES = sorted(path.name for path in (STORED / "bundles").iterdir())
NOWHERE = "127.0.0.1:1"


def rewrite_edge(bundle, change_arrays=lambda arrays: arrays, change_manifest=lambda manifest: manifest):
    """Change a bundle's edge and mend its checksums, as a faulty tool might."""
    edge = bundle / "edge"
    save_file(change_arrays(load_file(edge / "weights.safetensors")), edge / "weights.safetensors")
    (edge / "manifest.json").write_text(json.dumps(change_manifest(json.loads((edge / "manifest.json").read_bytes()))))
    names = "manifest.json", "weights.safetensors"
    sums = (f"{hashlib.sha256((edge / name).read_bytes()).hexdigest()}  {name}\n" for name in names)
    (edge / "SHA256SUMS").write_text("".join(sums))


def without(arrays, prefix):
    return {name: array for name, array in arrays.items() if not name.startswith(prefix)}


def copy_of(name, tmp_path):
    shutil.rmtree(tmp_path / "bundle", ignore_errors=True)
    return shutil.copytree(STORED / "bundles" / name, tmp_path / "bundle")


def mechanism_arrays(name):
    arrays = load_file(STORED / "bundles" / name / "edge" / "weights.safetensors")
    return [key for key in arrays if key.startswith("mechanism.")]


@pytest.mark.parametrize("name", [name for name in BUNDLES if mechanism_arrays(name)])
def test_a_bundle_that_lacks_any_array_of_its_mechanism_is_refused(name, tmp_path):
    for key in mechanism_arrays(name):
        bundle = copy_of(name, tmp_path)
        rewrite_edge(bundle, lambda arrays, key=key: {other: arrays[other] for other in arrays.keys() - {key}})
        with pytest.raises(ShredderError, match=f"cannot be restored: it lacks {key.removeprefix('mechanism.')}"):
            shredder_core.connect(bundle, NOWHERE)


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("shredder-self-supervised", {"change_arrays": lambda a: without(a, "mechanism.multiplier")}, "it lacks"),
        ("laplace", {"change_manifest": lambda m: m | {"method": "none", "settings": {}}}, "does not use"),
        ("dpfe", {"change_manifest": lambda m: m | {"settings": without(m["settings"], "scale")}}, "setting scale"),
        ("cloak", {"change_arrays": lambda a: a | {"mechanism.rho": a["mechanism.rho"][..., :1].copy()}}, "size"),
        (
            "shredder",
            {"change_arrays": lambda a: a | {"mechanism.additive.order": a["mechanism.additive.order"][:1]}},
            "shape of additive.order",
        ),
    ],
    ids=["no multiplier", "another method", "no setting", "short weights", "short order"],
)
def test_a_bundle_whose_parts_do_not_fit_is_refused(name, change, message, tmp_path):
    rewrite_edge(bundle := copy_of(name, tmp_path), **change)
    with pytest.raises(ShredderError, match=f"cannot be restored: .*{message}"):
        shredder_core.connect(bundle, NOWHERE)


@pytest.fixture
def stored_run(home):
    """Finds the stored run of which a fixture's bundle was made."""
    shutil.copytree(STORED / "store", home, dirs_exist_ok=True)
    return lambda name: json.loads((STORED / "bundles" / name / "edge" / "manifest.json").read_bytes())["run"]


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("laplace", {"change_arrays": lambda a: a | {"mechanism.scale": 0 * a["mechanism.scale"]}}),
        ("shredder", {"change_arrays": lambda a: a | {"mechanism.additive.scale": 0 * a["mechanism.additive.scale"]}}),
        ("dpfe", {"change_manifest": lambda m: m | {"settings": m["settings"] | {"scale": 0}}}),
        ("random-pruning", {"change_manifest": lambda m: m | {"method": "none", "settings": {}}}),
    ],
    ids=["no scale", "no learned scale", "setting of zero", "no mechanism"],
)
def test_the_probe_notices_a_mechanism_that_loads_but_sends_no_noise(name, change, stored_run, tmp_path):
    shredder_core.export_bundle(stored_run(name), tmp_path / "bundle")
    shredder_core.connect(tmp_path / "bundle", NOWHERE)
    rewrite_edge(tmp_path / "bundle", **change)
    with pytest.raises(ShredderError, match="does not send what it sent"):
        shredder_core.connect(tmp_path / "bundle", NOWHERE)


@pytest.mark.parametrize(
    ("name", "prefix"),
    [("scrunch", "edge."), ("scrunch", "cloud."), ("cloak", "kept"), ("bottleneck", "encode."), ("dpfe", "root")],
)
def test_a_run_that_lacks_part_of_its_defence_is_not_exported(name, prefix, stored_run, store, tmp_path):
    run = stored_run(name)
    arrays = without(store.artefacts(run, "defence"), prefix)
    store.save_artefacts(run, {f"defence.{key}": array for key, array in arrays.items()})
    with pytest.raises(ShredderError, match=f"run {run} cannot be restored: it lacks {prefix}"):
        shredder_core.export_bundle(run, tmp_path / "bundle")
    assert not (tmp_path / "bundle").exists()
