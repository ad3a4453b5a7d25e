"""Adding, listing and removing scenarios."""

import logging
import os
from collections.abc import Mapping, Sequence
from typing import Any

from shredder_core.api.jobs import run_tasks
from shredder_core.runs import planning
from shredder_core.runs.results import result_of
from shredder_core.runs.store import Store
from shredder_core.runs.tasks import add_task
from shredder_core.scenarios.recipes import make_recipe
from shredder_core.scenarios.registry import all_scenarios, unusable_scenarios
from shredder_core.spec.scenario import Scenario


def add_scenario(
    name: str,
    data: str | os.PathLike[str] | None = None,
    *,
    network: str | os.PathLike[str] | None = None,
    weights: str | os.PathLike[str] | None = None,
    public: str | Sequence[str] | None = None,
    private: str | Sequence[str] | None = None,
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
    effort: str | None = None,
    replace: bool = False,
    device: str = "auto",
    encoding: str | None = None,
    unlabelled: bool = False,
    task: str | None = None,
    kind: str | None = None,
    length: int | None = None,
) -> dict[str, Any]:
    """Make a scenario from your own model and data, or from a public data set, as `shredder add` does.

    The scenario keeps its own copy of the prepared data and the weights. Whatever is left out is worked out from
    the data and the network.

    Args:
        name: A new name, or the name of a benchmark such as "cifar10", which needs no other argument.
        data: Class folders of pictures, pictures with a table of labels, an .npz, a table of text or numbers, or a
            zip or tar archive of any of these. It may also be the name of a public data set.
        network: An architecture such as "resnet18", "hf:REPOSITORY" or a folder for a model of transformers or timm,
            or "module:function" for a function that builds your own.
        weights: A safetensors or PyTorch file, "pretrained", "random" or "hf:REPOSITORY".
        public: The column of the label that the cloud should answer, or a list of columns for several labels or
            targets.
        private: The column of the label that it should not learn, or a list of columns. The audit attacks every one,
            and defences aim at the first.
        groups: The classes in each group. The groups become the public label, and the classes the private one.
        input: The column or array of inputs.
        classes: The names of the network's outputs in order: a list, text with commas, or a file.
        size: The side, or the height and width, that pictures are brought to.
        channels: 1 for grey pictures, or 3 for colour.
        resize: "crop" or "stretch", for pictures of other proportions.
        mean: Is subtracted from pixels in [0, 1]. Give one value, or one for each channel.
        std: Pixels are then divided by this.
        vocabulary: For a text network with weights, the word of each token: a list, or a file with one per line.
        epochs: Train for this long, even if there are weights.
        effort: "quick", "standard" or "thorough": how long to train if `epochs` does not say. The default is as for
            `run`.
        replace: Whether to replace an added scenario of this name.
        device: Where to train, such as "cpu" or "cuda".
        encoding: The encoding of the tables, the class list and the vocabulary, such as "cp1251". By default it is
            guessed for each file, and a notice names any guess other than UTF-8 or ASCII.
        unlabelled: Whether the data has no public label. The network must then be trained already. Its own clean
            answers are the public label, so accuracy is agreement with the clean network.
        task: "classes", "multi-label", "regression" or "segmentation". By default it is what the labels suggest.
        kind: "picture", "signal" or "values": what arrays of inputs hold, if their shape misleads.
        length: The most tokens of a text that a transformer is given. By default it is that of the longest text.

    Returns:
        The scenario's description, as `list_scenarios` gives it. Read its "notices", which say what was skipped,
        assumed or trained.

    Raises:
        ShredderError: If the name is taken, a file cannot be read or downloaded, or the data does not suit the
            network. Nothing is saved then.

    Example:
        >>> scenario = shredder_core.add_scenario("faces", "faces.zip", public="smiling", private="gender")
        >>> report = shredder_core.run("faces")
    """
    recipe = make_recipe(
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
        effort=effort,
        replace=replace,
        encoding=encoding,
        unlabelled=unlabelled,
        task=task,
        kind=kind,
        length=length,
    )
    (job,) = run_tasks([add_task(recipe)], None, device)
    with Store() as store:
        store.queue.remove(job.id)
    return Scenario.model_validate_json(result_of(job)).describe()


def remove_scenario(name: str) -> None:
    """Remove an added scenario's copy of the data and its weights. Its runs and cached activations are kept.

    Args:
        name: A scenario that `add_scenario` or `shredder add` made.

    Raises:
        ShredderError: If no added scenario has this name, or it has jobs under way.

    Example:
        >>> shredder_core.remove_scenario("faces")
    """
    with Store() as store:
        planning.remove_scenario(store, name)


def list_scenarios(*, include_damaged: bool = False) -> list[dict[str, Any]]:
    """Describe the scenarios that are ready to run, both built in and added.

    Args:
        include_damaged: Whether to list the damaged ones too, after the others. Each has "ready" as False, "damaged" as
            True, and the cause and the remedy in "setup". Without this, a warning that names each one is logged.

    Returns:
        A dictionary for each, with its "name", "title", "classes", "cuts", "clean_accuracy" and more.

    Example:
        >>> "lenet-mnist" in [scenario["name"] for scenario in shredder_core.list_scenarios()]
        True
    """
    ready = [scenario.describe() for scenario in all_scenarios()]
    if include_damaged:
        return ready + describe_damaged()
    for error in unusable_scenarios().values():
        logging.getLogger("shredder").warning("%s", error)
    return ready


def describe_damaged() -> list[dict[str, Any]]:
    """Describe the added scenarios that cannot be read, with the keys of a preset that is not set up."""
    return [
        {"name": name, "title": name, "ready": False, "download_megabytes": 0, "setup": str(error), "damaged": True}
        for name, error in unusable_scenarios().items()
    ]
