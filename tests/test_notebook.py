"""The notebook in a real kernel."""

import base64
import html
import io
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from PIL import Image

CHECKOUT = Path(__file__).parents[1]
JUPYTER = CHECKOUT / ".venv-notebook" / Path(sys.prefix).name  # its packages, for this environment's Python
EXECUTE = [sys.executable, "-c", "from nbclient.cli import main; main()", "--inplace", "--allow-errors"]

pytestmark = pytest.mark.heavy


def outputs_of_notebook(folder, first="", **choices):
    """Each cell's outputs, by its id. The kernel is this Python, so the notebook installs nothing."""
    assert JUPYTER.exists(), "run `make install-notebook`"
    notebook = json.loads((CHECKOUT / "notebooks/train.ipynb").read_text(encoding="utf-8"))
    [cell] = [cell for cell in notebook["cells"] if cell["id"] == "choices"]
    choices = {"SOURCE": str(folder / "absent")} | choices
    cell["source"] += [f"\n{first}", *(f"\n{name} = {value!r}" for name, value in choices.items())]
    copy = folder / "train.ipynb"
    copy.write_text(json.dumps(notebook))
    jupyter = dict.fromkeys(("JUPYTER_DATA_DIR", "IPYTHONDIR"), str(folder / "jupyter"))  # not the user's own kernels
    subprocess.run([*EXECUTE, copy], env=os.environ | jupyter | {"PYTHONPATH": str(JUPYTER)}, check=True, timeout=900)
    executed = json.loads(copy.read_text(encoding="utf-8"))
    return {cell["id"]: cell.get("outputs", []) for cell in executed["cells"]}


def shown(outputs, kind="text/plain"):
    return ["".join(output["data"][kind]) for output in outputs if kind in output.get("data", {})]


def errors(outputs):
    return [output["evalue"] for output in outputs if output["output_type"] == "error"]


def test_it_checks_trains_evaluates_predicts_and_exports(tmp_path):
    quick = {"model.name": "resnet18", "train.steps": 20, "model.image_size": 64, "gate.min_score": 1}
    cells = outputs_of_notebook(tmp_path, ROOT="my 'runs' $HOME", SETTINGS=quick)

    for outputs in cells.values():
        assert errors(outputs) == []
        assert "\\u001b[2K" not in json.dumps(outputs), "a cell cannot redraw a terminal's progress bars"
    assert shown(cells["check"])[-1].startswith("Detection, read as voc: 120 images")
    assert shown(cells["train"])[-1].startswith("Not published")
    assert "the model trained on them" in shown(cells["evaluate"])[-1]
    report = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert html.escape(report) in shown(cells["report"], "text/html")[0]
    drawings = [base64.b64decode(drawing) for drawing in shown(cells["predictions"], "image/png")]
    assert len(set(drawings)) == 6
    assert {Image.open(io.BytesIO(drawing)).size for drawing in drawings} == {(320, 240)}
    assert "Wrote model.tflite" in shown(cells["export"])[-1]
    assert (tmp_path / "model.tflite").is_file()


def test_bad_data_stops_it_with_shardlines_message(tmp_path):
    [error] = errors(outputs_of_notebook(tmp_path, DATA="-no; such")["check"])
    assert "-no; such: there is no such file or folder" in error


def test_without_shardline_it_says_where_it_looked_for_the_source(tmp_path):
    [error] = errors(outputs_of_notebook(tmp_path, first="import sys; sys.modules['shardline'] = None")["install"])
    assert error.startswith(f"{tmp_path}/absent: Shardline's source is not here")
