from pathlib import Path

import pytest
from PIL import Image

nbclient = pytest.importorskip("nbclient")
nbformat = pytest.importorskip("nbformat")


def test_the_example_notebook_runs_and_shows_pictures(tmp_path):
    notebook = nbformat.read(Path(__file__).parent.parent / "examples" / "tour.ipynb", 4)
    nbclient.NotebookClient(notebook, timeout=600, resources={"metadata": {"path": tmp_path}}).execute()
    shown = [output.get("data", {}) for cell in notebook.cells for output in cell.get("outputs", ())]
    assert sum("data:image/jpeg" in each.get("text/html", "") for each in shown) == 3
    assert any("dataframe" in each.get("text/html", "") for each in shown)
    assert Image.open(tmp_path / "drawn.jpg").size == (512, 600)
