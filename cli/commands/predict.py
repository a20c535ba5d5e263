"""The `predict` command."""

from typing import TYPE_CHECKING, Annotated, Any

import typer

from shardline.cli.common import Json, ModelPath, err, out, print_json, progress_bar
from shardline.core import storage
from shardline.core.errors import InputError, bad_input
from shardline.core.text.display import counted, printable

if TYPE_CHECKING:
    from shardline.tools.model.predict import ImageFile
    from shardline.vision.tasks.prediction import Answer


def predict(
    model: ModelPath,
    images: Annotated[list[str], typer.Argument(metavar="IMAGE...", help="Image files or folders.")],
    draw: Annotated[str | None, typer.Option(metavar="DIR", help="Write the images with the answers drawn.")] = None,
    xml: Annotated[str | None, typer.Option(metavar="DIR", help="Write LabelImg XML for unlabelled images.")] = None,
    min_score: Annotated[float | None, typer.Option(min=0, max=1, help="In place of the model's thresholds.")] = None,
    as_json: Json = False,
) -> None:
    """Run a model on images."""
    from shardline.tools.model.predict import find_images, predict_images
    from shardline.tools.model.predict_outputs import drawing_paths, write_drawing, write_prelabels
    from shardline.vision.models.card import find_saved_model, read_card
    from shardline.vision.tasks import TASKS

    folder = find_saved_model(model)
    card = read_card(folder)
    draw_folder = storage.absolute(draw) if draw else None
    xml_folder = storage.absolute(xml) if xml else None
    if xml_folder and not TASKS[card.spec.task].has_boxes:
        raise bad_input(model, "a classifier has no boxes to write", "Leave out --xml.")
    if xml_folder and storage.is_remote(xml_folder):
        raise bad_input(xml_folder, "LabelImg works on local files", "Give --xml a local folder.")
    files = find_images(images, exclude=[draw_folder] if draw_folder else [])
    drawings = drawing_paths(files, draw_folder) if draw_folder else {}
    for output_folder in (draw_folder, xml_folder):
        if output_folder:
            storage.require_writable(output_folder, "Choose another.")

    prelabelled = 0
    already_labelled = 0
    with progress_bar("predict") as progress:
        for image, encoded in predict_images(folder, card, files, min_score, progress):
            if draw_folder:
                write_drawing(image, encoded, drawings[image.path])
            if xml_folder and image.answers:  # an empty annotation would pass for a checked negative
                if write_prelabels(image, xml_folder):
                    prelabelled += 1
                else:
                    already_labelled += 1

    answered = [image for image in files if not image.fault]
    skipped = [image for image in files if image.fault]
    if as_json:
        print_json(_predictions_json(card.spec.task, answered, skipped))
    else:
        for image in answered:
            out.print(printable(f"{image.path}: {_summarise(image.answers)}"))
    if draw_folder and answered:
        err.print(f"Drew {counted(len(answered), 'image')} in {printable(draw_folder)}")
    if xml_folder:
        written = counted(prelabelled, "pre-label file")
        err.print(f"Wrote {written} in {printable(xml_folder)}; {already_labelled} had labels already")
    for image in skipped:
        err.print(printable(f"Error: {image.path}: {image.fault}. Replace it or leave it out."), style="red")
    if skipped:
        raise typer.Exit(InputError.exit_status)


def _predictions_json(task: str, answered: list["ImageFile"], skipped: list["ImageFile"]) -> dict[str, Any]:
    rows = []
    for image in answered:
        height, width = image.size
        predictions = [answer.as_json() for answer in image.answers]
        rows.append({"file": image.path, "height": height, "width": width, "predictions": predictions})
    faults = [{"file": image.path, "message": image.fault} for image in skipped]
    return {"task": task, "images": rows, "skipped": faults}


def _summarise(answers: list["Answer"]) -> str:
    """For example "2 × cat (best 0.91), dog 0.75". The answers come best first."""
    by_label: dict[str, list[Answer]] = {}
    for answer in answers:
        by_label.setdefault(answer.label, []).append(answer)
    parts = []
    for label, group in by_label.items():
        best = group[0]
        if len(group) == 1:
            parts.append(best.caption)
        else:
            parts.append(f"{len(group)} × {label} (best {best.score:.2f})")
    return ", ".join(parts) or "nothing found"
