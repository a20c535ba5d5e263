"""The `predict` command. It imports what it needs, so that the others start fast."""

import time
from contextlib import nullcontext
from typing import TYPE_CHECKING, Annotated

import typer

from shardline.cli.common import err, out, progress_bar
from shardline.core import storage
from shardline.core.errors import InputError, bad_input
from shardline.core.progress import Progress
from shardline.core.text.display import counted, printable

if TYPE_CHECKING:
    from shardline.inference.runtimes.runtime import Runtime
    from shardline.tools.model.predict.inputs import ImageFile, Video
    from shardline.tools.model.predict.prelabels import Prelabels


def predict(
    model: Annotated[
        str, typer.Argument(metavar="MODEL", help="A model's folder, ROOT/serving/NAME, or an exported file.")
    ],
    images: Annotated[
        list[str], typer.Argument(metavar="INPUT...", help="Images, videos, their folders, or a camera's index.")
    ],
    draw: Annotated[str | None, typer.Option(metavar="DIR", help="Write the inputs with the answers drawn.")] = None,
    prelabel: Annotated[str | None, typer.Option(metavar="DIR", help="Write labels for unlabelled images.")] = None,
    to: Annotated[
        str | None, typer.Option(metavar="FORMAT", help="Their format: voc, coco, yolo, csv or folders.")
    ] = None,
    xml: Annotated[str | None, typer.Option(metavar="DIR", help="Short for --prelabel DIR --to voc.")] = None,
    min_score: Annotated[float | None, typer.Option(min=0, max=1, help="In place of the model's thresholds.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object or, for video, JSON lines.")] = False,
) -> None:
    """Run a model on images, videos or a camera."""
    from shardline.cli.prediction_output import print_fault, print_images
    from shardline.inference.model import check_min_score
    from shardline.inference.runtimes import open_runtime
    from shardline.tools.model.predict.drawings import drawing_paths
    from shardline.tools.model.predict.inputs import find_inputs

    check_min_score(min_score)
    label_folder, format_name = _prelabel_options(prelabel, to, xml)
    draw_folder = storage.absolute(draw) if draw else None
    inputs = find_inputs(images, exclude=[draw_folder] if draw_folder else [])
    if label_folder and inputs.videos:
        raise bad_input(inputs.videos[0].path, "only images can be pre-labelled", "Save the frames as images first.")
    drawings = drawing_paths(inputs, draw_folder) if draw_folder else {}
    runtime = open_runtime(model)
    prelabels = None
    if label_folder:
        from shardline.tools.model.predict.prelabels import Prelabels

        prelabels = Prelabels(label_folder, format_name, runtime.card.spec, inputs.images)
    for output_folder in (draw_folder, label_folder):
        if output_folder:
            storage.require_writable(output_folder, "Choose another.")

    if inputs.images:
        _run_on_images(runtime, inputs.images, min_score, drawings, prelabels)
        print_images(runtime.card.spec.task, inputs.images, as_json, in_lines=bool(inputs.videos))
    skipped = [image for image in inputs.images if image.fault]
    if draw_folder and len(skipped) < len(inputs.images):
        err.print(f"Drew {counted(len(inputs.images) - len(skipped), 'image')} in {printable(draw_folder)}")
    if prelabels:
        _report_prelabels(prelabels)
    if inputs.videos_left_out:
        err.print(f"Left out {counted(inputs.videos_left_out, 'video')} among the images. Name a video to run it.")
    for image in skipped:
        print_fault(f"{image.path}: {image.fault}. Replace it or leave it out.")
    whole = [_run_on_video(runtime, video, min_score, drawings.get(video.path), as_json) for video in inputs.videos]
    if skipped or not all(whole):
        raise typer.Exit(InputError.exit_status)


def _prelabel_options(prelabel: str | None, to: str | None, xml: str | None) -> tuple[str | None, str | None]:
    """The folder and the format's name, each None if it was not given."""
    if xml and (prelabel or to):
        raise bad_input("--xml", "it is short for --prelabel DIR --to voc", "Give one or the other.")
    if to and not prelabel:
        raise bad_input("--to", "it is the format of pre-labels", "Add --prelabel DIR.")
    typed = xml or prelabel
    if not typed:
        return None, None
    folder = storage.absolute(typed)
    if storage.is_remote(folder):
        raise bad_input(folder, "labelling tools work on local files", "Give the pre-labels a local folder.")
    return folder, "voc" if xml else to


def _run_on_images(
    runtime: "Runtime",
    images: list["ImageFile"],
    min_score: float | None,
    drawings: dict[str, str],
    prelabels: "Prelabels | None",
) -> None:
    from shardline.tools.model.predict.drawings import write_drawing
    from shardline.tools.model.predict.images import predict_images

    with progress_bar("predict") as progress, prelabels or nullcontext():
        for image, pixels in predict_images(runtime, images, min_score, progress):
            if drawings:
                write_drawing(pixels, image.answers, drawings[image.path])
            if prelabels:
                prelabels.add(image)


def _report_prelabels(prelabels: "Prelabels") -> None:
    written = counted(prelabels.written, "image")
    err.print(
        f"Pre-labelled {written} in {printable(prelabels.folder)}; {prelabels.already_labelled} had labels already"
    )
    if prelabels.backgrounds:
        err.print(
            f"Of those, {prelabels.backgrounds} have no label file, which beside a data.yaml marks a negative example. "
            "To pre-label them, move them to a folder of their own."
        )
    if prelabels.withdrawn:
        withdrawn = f"Left out {counted(prelabels.withdrawn, 'image')} whose pre-labels were moved or removed"
        err.print(printable(f"{withdrawn}. To guess them again, delete {prelabels.history}"))
    if prelabels.marks and prelabels.written:
        err.print(printable(f"Labels that you change count as checked. Once all are, delete {prelabels.marks}"))
    for image in prelabels.namesakes:
        err.print(printable(f"Warning: {image.path}: another image has its label file's name. Rename one of them."))


def _run_on_video(
    runtime: "Runtime", video: "Video", min_score: float | None, drawing: str | None, as_json: bool
) -> bool:
    """Returns whether all of it could be read."""
    from shardline.cli.prediction_output import FramePrinter
    from shardline.inference.video.frames import UnreadableVideo
    from shardline.tools.model.predict.videos import predict_video

    if video.camera is not None:
        err.print(f"Reading {video.path} until Ctrl-C")
    printer = FramePrinter(video, as_json)
    started = time.perf_counter()
    try:
        # On a terminal the frames' lines show the progress, and a bar would garble them.
        with nullcontext(Progress()) if out.is_terminal else progress_bar("predict") as progress:
            predict_video(runtime, video, min_score, drawing, printer.print_frame, progress)
    except UnreadableVideo as error:
        printer.print_error(error)
        return False
    finally:
        if printer.count:
            rate = printer.count / (time.perf_counter() - started)
            drawn = f", drawn in {drawing}" if drawing else ""
            err.print(printable(f"{video.path}: {counted(printer.count, 'frame')} at {rate:.1f} frames/s{drawn}"))
    return True
