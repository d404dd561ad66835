"""The notebooks run, and are stored with their outputs."""

from pathlib import Path

import nbclient
import nbformat
import pytest

NOTEBOOKS = sorted((Path(__file__).parents[1] / "notebooks").glob("*.ipynb"))


def kinds_of_output(notebook):
    outputs = (output for cell in notebook.cells for output in cell.get("outputs", []))
    return {kind for output in outputs for kind in output.get("data", ())}


@pytest.mark.parametrize("file", NOTEBOOKS, ids=lambda file: file.stem)
def test_notebook(file, monkeypatch):
    monkeypatch.delenv("MPLBACKEND")
    notebook = nbformat.read(file, as_version=4)
    stored = kinds_of_output(notebook)
    nbclient.execute(notebook, cwd=file.parents[1], timeout=600)
    assert "image/png" in stored
    assert kinds_of_output(notebook) == stored
