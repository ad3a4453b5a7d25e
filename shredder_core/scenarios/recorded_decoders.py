"""Finding the decoders that come with a scenario. `python -m shredder_core.make_decoders` records them."""

from functools import cache
from pathlib import Path

from shredder_core.spec.redrawing import DecoderRecord
from shredder_core.spec.scenario import Scenario
from shredder_core.system.paths import ASSETS


def record_path(scenario_name: str) -> Path:
    return ASSETS / "decoders" / scenario_name / "record.json"


def weights_path(scenario_name: str, cut_name: str) -> Path:
    return record_path(scenario_name).with_name(f"{cut_name}.safetensors")


def decoders_of(scenario: Scenario) -> DecoderRecord | None:
    """Return the record of a scenario's decoders. None if it has none, or if it has changed since."""
    record = _read_record(scenario.name)
    return record if record and record.fingerprint == scenario.fingerprint else None


@cache
def _read_record(scenario_name: str) -> DecoderRecord | None:
    path = record_path(scenario_name)
    return DecoderRecord.model_validate_json(path.read_bytes()) if path.is_file() else None
