"""Once round the loop, by the commands of the manual: serve, capture, suggest, correct, retrain and publish."""

from pathlib import Path

import pytest
from command import as_json, assignments
from model_server import as_command
from networks import write_squares
from processes import eventually

SETTINGS = assignments({"model.name": "resnet18", "model.image_size": 64, "train.steps": 60, "train.batch_size": 16})


@pytest.mark.heavy
def test_a_server_learns_a_class_that_it_was_first_unfamiliar_with(tmp_path):
    def command(*arguments):
        return as_json(*arguments, cwd=tmp_path)

    def answer(image):
        [entry] = client.post("/predict", image.read_bytes(), {"Content-Type": "image/jpeg"}).json()["images"]
        return entry["predictions"][0]["label"], entry["unfamiliar"]

    write_squares(tmp_path / "squares", "classification", 80)
    traffic = write_squares(tmp_path / "traffic", "classification", 60, names=("red", "green"), seed=1)
    *green, unseen = sorted(traffic.glob("green/*"))
    labels = {image.read_bytes(): image.parent.name for image in traffic.glob("*/*")}
    assert command("run", "squares", *SETTINGS)["version"] == 1

    model = tmp_path / "shardline-runs/serving/squares"
    with as_command(model, "--capture", tmp_path / "captured") as (client, _):
        for image in traffic.glob("red/*"):
            answer(image)
        assert all(answer(image)[1] for image in green)
        eventually(lambda: len(list(tmp_path.glob("captured/capture-*"))) >= 25)

        suggestions = command("suggest", model, "captured", "--count", 20, "--out", "next")["suggestions"]
        assert len(suggestions) == 20
        assert "unlike the training images" in suggestions[0]["reason"]

        (tmp_path / "next/green").mkdir()
        for guess in (Path(one["written"]) for one in suggestions):
            guess.rename(tmp_path / "next" / labels[guess.read_bytes()] / guess.name)
        [marks] = tmp_path.glob("next/*.prelabels")
        marks.unlink()

        retrained = command("run", "squares", "next", *SETTINGS)
        assert (retrained["version"], sum(retrained["splits"].values())) == (2, 100)
        eventually(lambda: answer(unseen) == ("green", False))

    left = command("suggest", model, "captured", "--out", "next")["suggestions"]
    assert left
    assert not {one["file"] for one in left} & {one["file"] for one in suggestions}
