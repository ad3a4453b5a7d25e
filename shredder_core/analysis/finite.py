"""Keeping NaN and infinity out of a report. JSON cannot hold them, and a sentence must not."""

import math
from typing import get_args

from pydantic import BaseModel

from shredder_core.spec.report import Report

# The request and the settings were checked when they were made.
_NOT_MEASURED = ("request", "settings")


def drop_non_finite(report: Report) -> list[str]:
    """Set each figure that is NaN or infinite to None, and return their paths, such as `noise.inverse_snr`.

    Where the figure may not be None, whatever holds it is dropped instead: a point of a history, or a whole bound.
    """
    dropped: list[str] = []
    _clean_model(report, "", dropped)
    return list(dict.fromkeys(dropped))


def _clean_model(model: BaseModel, prefix: str, dropped: list[str]) -> bool:
    """Clean a model in place. Return False if it cannot be kept, since a figure that it needs is not finite."""
    for name, field in type(model).model_fields.items():
        if name in _NOT_MEASURED or _clean_value(getattr(model, name), prefix + name, dropped):
            continue
        if type(None) not in get_args(field.annotation):
            return False
        setattr(model, name, None)
        dropped.append(prefix + name)
    return True


def _clean_value(value: object, path: str, dropped: list[str]) -> bool:
    if isinstance(value, float):
        return math.isfinite(value)
    if isinstance(value, BaseModel):
        return _clean_model(value, f"{path}.", dropped)
    if isinstance(value, dict):
        return all(_clean_value(item, f"{path}.{key}", dropped) for key, item in value.items())
    if isinstance(value, list) and value and isinstance(value[0], BaseModel):
        kept = [item for item in value if _clean_value(item, path, dropped)]
        if len(kept) < len(value):
            value[:] = kept
            dropped.append(path)
        return True
    if isinstance(value, list | tuple):
        return all(_clean_value(item, path, dropped) for item in value)
    return True
