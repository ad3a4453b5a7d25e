"""examples/tour.ipynb runs from start to end in a real kernel."""

import nbformat
import pytest
from helpers import ROOT
from nbclient import NotebookClient

import shredder_core


@pytest.fixture
def tour():
    return nbformat.read(ROOT / "examples" / "tour.ipynb", as_version=4)


def test_the_tour_is_committed_without_outputs(tour):
    assert [cell.id for cell in tour.cells if cell.get("outputs") or cell.get("execution_count")] == []


def test_the_tour_runs(tour, home, tmp_path):
    NotebookClient(tour, timeout=300, resources={"metadata": {"path": tmp_path}}).execute()

    outputs = [output.get("data", {}) for cell in tour.cells for output in cell.get("outputs", [])]
    assert any("shredder-verdict" in output.get("text/html", "") for output in outputs)
    assert any("application/vnd.plotly.v1+json" in output for output in outputs)
    runs = shredder_core.to_dataframe(shredder_core.list_runs())
    assert set(runs.status) == {"finished"}
    assert set(runs.method) == {"shredder-self-supervised", "laplace", "dropout"}
    assert runs.attacks_nearest_neighbour_defended.count() == 1
