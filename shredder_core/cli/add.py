"""`shredder add` and `shredder remove`."""

import sys
from typing import Annotated

import typer

from shredder_core.analysis.time_estimate import describe_duration
from shredder_core.api.scenarios import remove_scenario
from shredder_core.cli.jobs import wait_for
from shredder_core.cli.options import Device, EffortName, Json
from shredder_core.cli.output import console, print_json, print_table
from shredder_core.errors import ShredderError
from shredder_core.runs.results import result_of
from shredder_core.runs.side_tasks import preview_scenario
from shredder_core.runs.store import Store
from shredder_core.runs.tasks import add_task
from shredder_core.scenarios import registry
from shredder_core.scenarios.recipes import make_recipe, parse_groups
from shredder_core.spec.recipe import Recipe
from shredder_core.spec.scenario import Scenario
from shredder_core.views.facts import scenario_facts


def _option(metavar: str, help_text: str) -> typer.models.OptionInfo:
    return typer.Option(metavar=metavar, help=help_text)


def add(
    name: Annotated[str, typer.Argument(help="A new name, or one that `shredder scenarios` lists as not set up.")],
    data: Annotated[
        str | None, _option("PATH", "A folder, an .npz, a table or an archive; or a public set's name.")
    ] = None,
    network: Annotated[
        str | None, _option("ARCH|hf:REPOSITORY|FOLDER|module:function", "By default, one that suits the data.")
    ] = None,
    weights: Annotated[
        str | None, _option("FILE", "safetensors or .pt; or pretrained, hf:REPOSITORY or random.")
    ] = None,
    public: Annotated[
        str | None, _option("COLUMN", "The label that the cloud should answer, or several with commas.")
    ] = None,
    private: Annotated[
        list[str] | None, _option("COLUMN", "A label that it should not learn. Repeatable; defences aim at the first.")
    ] = None,
    group: Annotated[
        list[str] | None, _option("NAME=CLASS,…", "Group classes into a public label. Repeatable.")
    ] = None,
    unlabelled: Annotated[
        bool, typer.Option("--unlabelled", help="Use the trained network's own answers as the public label.")
    ] = False,
    input: Annotated[str | None, _option("COLUMN", "The array, or the columns, of inputs, if not found.")] = None,
    task: Annotated[
        str | None, _option("classes|multi-label|regression|segmentation", "By default, what the labels suggest.")
    ] = None,
    kind: Annotated[str | None, _option("picture|signal|values", "What arrays hold, if they are misread.")] = None,
    length: Annotated[int | None, _option("N", "The most tokens of a text that a transformer is given.")] = None,
    classes: Annotated[str | None, _option("FILE|A,B,…", "The names of the network's outputs, in order.")] = None,
    size: Annotated[str | None, _option("N|HxW", "The size that pictures are brought to.")] = None,
    channels: Annotated[int | None, _option("1|3", "Grey or colour.")] = None,
    resize: Annotated[str | None, _option("crop|stretch", "How other proportions are made to fit.")] = None,
    mean: Annotated[str | None, _option("M[,M,M]", "Subtracted from values in [0, 1].")] = None,
    std: Annotated[str | None, _option("S[,S,S]", "What they are then divided by.")] = None,
    vocabulary: Annotated[str | None, _option("FILE", "For text weights: each token's word, one per line.")] = None,
    encoding: Annotated[
        str | None, _option("NAME", "The encoding of every text file, such as utf-8 or cp1251. By default, a guess.")
    ] = None,
    epochs: Annotated[float | None, _option("N", "Train for this many epochs, even if there are weights.")] = None,
    effort: EffortName = None,
    replace: Annotated[bool, typer.Option("--replace", help="Replace an added scenario of this name.")] = False,
    preview: Annotated[bool, typer.Option("--preview", help="Show what would be made, and save nothing.")] = False,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Download without asking.")] = False,
    device: Device = "auto",
    as_json: Json = False,
) -> None:
    """Make a scenario from your own model and data, or from a public data set."""
    recipe = make_recipe(
        name,
        data=data,
        network=network,
        weights=weights,
        public=public,
        private=list(dict.fromkeys(private or [])),
        groups=parse_groups(group or []),
        unlabelled=unlabelled,
        input=input,
        task=task,
        kind=kind,
        length=length,
        classes=classes,
        size=size,
        channels=channels,
        resize=resize,
        mean=mean,
        std=std,
        vocabulary=vocabulary,
        encoding=encoding,
        epochs=epochs,
        effort=effort,
        replace=replace,
    )
    if preview:
        _print_preview(recipe, as_json)
        return
    registry.check_name_is_free(name, replace=replace)
    if recipe.downloads:
        _announce_downloads(recipe, ask=sys.stdin.isatty() and not yes)
    with Store() as store:
        (job,) = wait_for(store, [add_task(recipe)], device)
        store.queue.remove(job.id)
    _print_added(Scenario.model_validate_json(result_of(job)), as_json)


def remove(name: Annotated[str, typer.Argument(help="An added scenario.")], as_json: Json = False) -> None:
    """Remove a scenario that was added. Its runs are kept."""
    remove_scenario(name)
    if as_json:
        print_json({"name": name, "removed": True})
    else:
        console().print(f"Removed {name}.")


def _print_preview(recipe: Recipe, as_json: bool) -> None:
    preview = preview_scenario(recipe)
    if preview.problem:
        raise ShredderError(preview.problem)
    if as_json:
        print_json(preview)
        return
    facts = {
        "Public label": preview.public or "",
        "Private label": preview.private or "none",
        **({"Further private labels": ", ".join(preview.other_private)} if preview.other_private else {}),
        **preview.facts,
        "Adding it takes": describe_duration(preview.seconds),
    }
    print_table(["", ""], facts.items())
    for notice in preview.notices:
        console().print(notice)


def _announce_downloads(recipe: Recipe, *, ask: bool) -> None:
    """Say how much may be downloaded and, if `ask` is set, let the user stop."""
    sizes = " and ".join(f"{title} ({megabytes:,} MB)" for title, megabytes in recipe.downloads.items())
    print(f"This downloads {sizes}, unless already here.", file=sys.stderr)
    if ask:
        typer.confirm("Go on?", default=True, abort=True, err=True)


def _print_added(scenario: Scenario, as_json: bool) -> None:
    if as_json:
        print_json(scenario.describe())
    else:
        name = scenario.name
        print_table(["", ""], scenario_facts(scenario).items())
        console().print(f"\nAdded {name}. Next: shredder cuts {name}, or shredder run {name}")
    for notice in scenario.notices:
        print(notice, file=sys.stderr)
