"""Hold the clean accuracy of hub models against that of their own libraries' pipelines.

python -m benchmarks.hub_accuracy imagenette.zip
"""

import argparse
import csv
import io
import tempfile
import zipfile
from collections.abc import Callable
from pathlib import Path, PurePosixPath

import numpy as np
import timm
import torch
import transformers
from PIL import Image

import shredder_core
from benchmarks import hub_text
from benchmarks.pages import find_page, replace_table
from benchmarks.processes import empty_store
from benchmarks.tables import Row, markdown_table
from shredder_core.data.input_reader import InputReader
from shredder_core.ml.batches import as_tensor
from shredder_core.networks.pretrained import imagenet_outputs
from shredder_core.scenarios.registry import find_scenario
from shredder_core.scenarios.storage import load_workload
from shredder_core.views.wording import percent

SECTION = "hub-accuracy"
PICTURE_MODELS = ("microsoft/resnet-50", "google/vit-base-patch16-224", "timm/resnet18.a1_in1k")
PARTS = ["train"] * 80 + ["val"] * 20 + ["test"] * 80
COMPARED_INPUTS = 8

Answer = tuple[int, float]
"""The number of a class, and its probability."""
Classify = Callable[[str], Answer]


def library_pipeline(repository: str, task: str) -> Classify:
    """Return the library's own way to classify a text, or the picture in a file."""
    if repository.startswith("timm/"):
        model = timm.create_model(f"hf-hub:{repository}", pretrained=True).eval()
        transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))

        def classify_with_timm(path: str) -> Answer:
            probability, label = model(transform(Image.open(path).convert("RGB"))[None])[0].softmax(0).max(0)
            return int(label), float(probability)

        return classify_with_timm
    pipeline = transformers.pipeline(task, repository, device="cpu")  # type: ignore[call-overload]
    numbers = {name: number for number, name in pipeline.model.config.id2label.items()}

    def classify(item: str) -> Answer:
        best = pipeline(item)[0]
        return numbers[best["label"]], best["score"]

    return classify


@torch.no_grad()
def compare(repository: str, classify: Classify, table: Path, tested: dict[str, int]) -> Row:
    """Add the model with a table of inputs, and score the library on the `tested` inputs, whose classes are given."""
    answers = {item: classify(item) for item in tested}
    with empty_store():
        shredder_core.add_scenario("model", table, network=f"hf:{repository}")
        workload = load_workload(find_scenario("model"))
        reader = InputReader(workload.input_format, workload.vocabulary)
        differences = [
            abs(float(workload.network.whole(as_tensor(reader.one(item)[None]))[0].softmax(0).max()) - answers[item][1])
            for item in list(tested)[:COMPARED_INPUTS]
        ]
    row = {
        "Model": f"`{repository}`",
        "Cuts": len(workload.scenario.natural_cuts),
        "Test inputs": workload.scenario.sizes["test"],
        "Shredder": percent(workload.scenario.clean_accuracy, 2),
        "Its library": percent(float(np.mean([answers[item][0] == label for item, label in tested.items()])), 2),
        "Largest difference in probability": f"{max(differences):.4f}",
    }
    print(row, flush=True)
    return row


def write_table(path: Path, input_column: str, rows: list[tuple[str, object]]) -> Path:
    with path.open("w", newline="", encoding="utf-8") as file:
        lines = [(*row, part) for row, part in zip(rows, PARTS, strict=True)]
        csv.writer(file).writerows([(input_column, "label", "split"), *lines])
    return path


def on_text(folder: Path) -> Row:
    """The sentences have no labels, so each is given the pipeline's answer."""
    repository = hub_text.MODELS["distilbert"]
    with torch.no_grad():
        classify = library_pipeline(repository, "text-classification")
        texts = [text for text, _ in hub_text.sentences()[::5] if len(text) < 400][: len(PARTS)]
        labelled = [(text, classify(text)[0]) for text in texts]
    tested = {text: label for (text, label), part in zip(labelled, PARTS, strict=True) if part == "test"}
    return compare(repository, classify, write_table(folder / "texts.csv", "text", [*labelled]), tested)


def on_pictures(folder: Path, imagenette: Path) -> list[Row]:
    """Use photographs of Imagenette's validation part, cropped so that they are not square."""
    number_of = {names[0]: number for number, names in enumerate(imagenet_outputs())}
    rows: list[tuple[str, object]] = []
    tested = {}
    with zipfile.ZipFile(imagenette) as archive:
        names = sorted(name for name in archive.namelist() if "val/" in name and not name.endswith("/"))
        for index, name in enumerate(np.random.default_rng(0).choice(names, len(PARTS), replace=False)):
            path = folder / f"{index}.png"
            photograph = Image.open(io.BytesIO(archive.read(name)))
            photograph.crop((0, 11, 224, 200) if index % 2 else (17, 0, 212, 224)).save(path)
            rows.append((path.name, PurePosixPath(name).parent.name))
            if PARTS[index] == "test":
                tested[str(path)] = number_of[PurePosixPath(name).parent.name]
    table = write_table(folder / "labels.csv", "file", rows)
    return [compare(model, library_pipeline(model, "image-classification"), table, tested) for model in PICTURE_MODELS]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.hub_accuracy", description=__doc__)
    parser.add_argument("imagenette", type=Path, help="A zip with val/WORDNET_ID/ folders of 224×224 photographs.")
    imagenette = parser.parse_args().imagenette
    with tempfile.TemporaryDirectory() as folder:
        rows = [on_text(Path(folder)), *on_pictures(Path(folder), imagenette)]
    replace_table(find_page(SECTION), SECTION, markdown_table(rows))


if __name__ == "__main__":
    main()
