"""The notebook in a real kernel which, like Colab's, has no Shardline of its own."""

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
RUNNER = CHECKOUT / ".venv-notebook/bin/jupyter-execute"

pytestmark = pytest.mark.heavy


def outputs_of_notebook(folder, **choices):
    """Each cell's outputs, by its id. The notebook is given this environment, so it installs nothing."""
    assert RUNNER.exists(), "run `make install-notebook`"
    notebook = json.loads((CHECKOUT / "notebooks/train.ipynb").read_text(encoding="utf-8"))
    [cell] = [cell for cell in notebook["cells"] if cell["id"] == "choices"]
    choices = {"ENVIRONMENT": sys.prefix, "SOURCE": str(folder / "absent")} | choices
    cell["source"] += [f"\n{name} = {value!r}" for name, value in choices.items()]
    copy = folder / "train.ipynb"
    copy.write_text(json.dumps(notebook))
    jupyter = dict.fromkeys(("JUPYTER_DATA_DIR", "IPYTHONDIR"), str(folder / "jupyter"))  # not the user's own kernels
    subprocess.run([RUNNER, "--inplace", "--allow-errors", copy], env=os.environ | jupyter, check=True, timeout=600)
    executed = json.loads(copy.read_text(encoding="utf-8"))
    return {cell["id"]: cell.get("outputs", []) for cell in executed["cells"]}


def printed(outputs):
    return "".join(part for output in outputs for part in output.get("text", []))


def errors(outputs):
    return [output["evalue"] for output in outputs if output["output_type"] == "error"]


def test_it_trains_on_the_demo_data_and_shows_the_report_and_predictions(tmp_path):
    quick = {"train.steps": 20, "model.image_size": 64, "gate.min_score": 1}
    cells = outputs_of_notebook(tmp_path, ROOT="my 'runs' $HOME", SETTINGS=quick)

    for outputs in cells.values():
        assert errors(outputs) == []
    [report] = tmp_path.glob("my 'runs' $HOME/evaluator/*/report.html")
    assert f"not published: {report.with_name('Format-Serving')}" in printed(cells["train"])
    assert "\x1b" not in printed(cells["train"]), "a cell cannot redraw a terminal's progress bars"
    assert html.escape(report.read_text(encoding="utf-8")) in "".join(cells["report"][0]["data"]["text/html"])
    shown = [base64.b64decode(output["data"]["image/jpeg"]) for output in cells["predictions"] if "data" in output]
    assert len(set(shown)) == 6
    assert {Image.open(io.BytesIO(image)).size for image in shown} == {(320, 240)}


def test_bad_data_stops_it_with_shardlines_message(tmp_path):
    outputs = outputs_of_notebook(tmp_path, DATA="-no; such")["train"]
    assert "-no; such: there is no such folder" in printed(outputs)
    assert errors(outputs) == ["shardline failed. The cause is printed above."]


def test_it_says_where_it_looked_for_the_source(tmp_path):
    [error] = errors(outputs_of_notebook(tmp_path, ENVIRONMENT="new")["install"])
    assert error.startswith(f"{tmp_path}/absent: Shardline's source is not here")
