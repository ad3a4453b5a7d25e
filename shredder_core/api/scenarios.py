"""Adding, listing and removing scenarios."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from shredder_core.api.jobs import run_tasks
from shredder_core.runs import planning
from shredder_core.runs.planning import result_of
from shredder_core.runs.store import Store
from shredder_core.runs.tasks import add_task
from shredder_core.scenarios.recipes import recipe_from
from shredder_core.scenarios.registry import scenarios
from shredder_core.spec.scenario import Scenario

if TYPE_CHECKING:
    pass


def add_scenario(
    name: str,
    data: str | os.PathLike[str] | None = None,
    *,
    network: str | None = None,
    weights: str | os.PathLike[str] | None = None,
    public: str | None = None,
    private: str | None = None,
    groups: Mapping[str, Sequence[str]] | None = None,
    input: str | None = None,
    classes: Sequence[str] | str | os.PathLike[str] | None = None,
    size: int | tuple[int, int] | None = None,
    channels: int | None = None,
    resize: str | None = None,
    mean: float | Sequence[float] | None = None,
    std: float | Sequence[float] | None = None,
    vocabulary: Sequence[str] | str | os.PathLike[str] | None = None,
    epochs: float | None = None,
    replace: bool = False,
    device: str = "auto",
) -> dict[str, Any]:
    """Make a scenario from files, as `shredder add` does, and describe it. See its `notices`."""
    recipe = recipe_from(
        name,
        data=data,
        network=network,
        weights=weights,
        public=public,
        private=private,
        groups=groups,
        input=input,
        classes=classes,
        size=size,
        channels=channels,
        resize=resize,
        mean=mean,
        std=std,
        vocabulary=vocabulary,
        epochs=epochs,
        replace=replace,
    )
    (job,) = run_tasks([add_task(recipe)], None, device)
    with Store() as store:
        store.queue.remove(job.id)
    return Scenario.model_validate_json(result_of(job)).describe()


def remove_scenario(name: str) -> None:
    """Remove an added scenario's data and weights. Its runs are kept."""
    with Store() as store:
        planning.remove_scenario(store, name)


def list_scenarios() -> list[dict[str, Any]]:
    """Those that can be run."""
    return [scenario.describe() for scenario in scenarios()]
