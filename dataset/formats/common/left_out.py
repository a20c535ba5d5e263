"""Say why each image that no annotation describes is left out, and which files were not read."""

from shardline.dataset.annotations import Findings
from shardline.dataset.files.data_files import UNSUPPORTED_IMAGES, DataFiles
from shardline.dataset.formats.common.choice import LABEL_SUFFIXES
from shardline.dataset.formats.common.mixing import FoundLabels
from shardline.dataset.formats.common.partial_readings import refuse_partial_reading

_SIDECAR_SUFFIXES = (".xml", ".json", ".txt", ".csv", ".mat")


def note_images_left_out(files: DataFiles, labels: FoundLabels, findings: Findings) -> None:
    accounted_for = {image.name for image in labels.reading.images} | findings.explained
    left_out = [name for name in files.images if name not in accounted_for]
    sidecars = _unread_sidecars(files, labels) if left_out else {}
    unlabelled = "is in no class folder" if labels.format.labels_are_folders else "has no annotation"
    chosen = files.settings.format
    why_unread = "is in no known layout" if chosen == "auto" else f"data.format is {chosen}"
    photos = [name for name in left_out if name not in files.masks]
    refuse_partial_reading(files, labels.reading, labels.format.name, photos, sidecars)
    for name in left_out:
        if name in files.masks:
            findings.leave_out("mask", name, "is the segmentation mask of another image")
        elif sidecar := sidecars.get(name):
            findings.leave_out("unread_labels", name, f"{sidecar} may hold its labels, but {why_unread}")
        else:
            findings.leave_out("unlabelled", name, unlabelled)
    for name in files.ending_in(*UNSUPPORTED_IMAGES):
        findings.leave_out("unsupported_image", name, "this kind of picture is not read; convert it to JPEG or PNG")


def note_unread_files(files: DataFiles, labels: FoundLabels, findings: Findings) -> None:
    """Where folders give the classes only because nothing else did."""
    if not labels.format.labels_are_folders or (files.settings.format, files.settings.task) != ("auto", "auto"):
        return
    if unread := [name for name in files.ending_in(*LABEL_SUFFIXES) if name not in labels.files]:
        findings.warn("unread_labels", unread[0], "holds no boxes in a known format, so folders give the classes")


def _unread_sidecars(files: DataFiles, labels: FoundLabels) -> dict[str, str]:
    """The files that are named after an image and that no format found, by image."""
    unread = (name for name in files.annotations(*_SIDECAR_SUFFIXES) if name not in labels.files)
    return {image: name for name in unread if (image := files.index.surely_beside(name))}
