"""Fine-tune DETR from its COCO weights with `transformers`, at the paper's learning rates, with flips."""

import random
from pathlib import Path
from typing import Any

import numpy as np
import torch
import yaml
from PIL import Image
from torch.utils.data import DataLoader
from torchvision.transforms import v2
from transformers import DetrForObjectDetection

from benchmarks.peers.job import Job, train_for

SIZE = (288, 384)  # height and width
BATCH = 4
LEARNING_RATE = 1e-4
BACKBONE_LEARNING_RATE = 1e-5
TO_PIXELS = v2.Compose(
    [
        v2.Resize(SIZE),
        v2.ToImage(),
        v2.ToDtype(torch.float32, scale=True),
        v2.Normalize(mean=(0.485, 0.456, 0.406), std=(0.229, 0.224, 0.225)),
    ]
)


def _pixels(file: Path) -> Any:
    with Image.open(file) as image:
        return TO_PIXELS(image.convert("RGB"))


def _augmented_batch(files: list[Path]) -> dict[str, Any]:
    """YOLO's rows hold boxes as DETR takes them: centre and sides, in 0–1."""
    images = []
    labels = []
    for file in files:
        label_file = file.parents[1] / "labels" / f"{file.stem}.txt"
        rows = torch.from_numpy(np.array(label_file.read_text().split(), np.float32).reshape(-1, 5))
        pixels = _pixels(file)
        if random.random() < 0.5:
            pixels = pixels.flip(-1)
            rows[:, 1] = 1 - rows[:, 1]
        images.append(pixels)
        labels.append({"class_labels": rows[:, 0].long(), "boxes": rows[:, 1:]})
    return {"pixel_values": torch.stack(images), "labels": labels}


def _train(job: Job, classes: list[str]) -> Any:
    model: Any = DetrForObjectDetection.from_pretrained(
        job.weights, id2label=dict(enumerate(classes)), ignore_mismatched_sizes=True
    )
    backbone = [parameter for name, parameter in model.named_parameters() if "backbone" in name]
    others = [parameter for name, parameter in model.named_parameters() if "backbone" not in name]
    groups = [{"params": backbone, "lr": BACKBONE_LEARNING_RATE}, {"params": others, "lr": LEARNING_RATE}]
    optimizer = torch.optim.AdamW(groups, weight_decay=1e-4)
    files = sorted((job.data / "train/images").iterdir())
    batches = DataLoader(files, BATCH, shuffle=True, collate_fn=_augmented_batch)
    model.train()
    train_for(job, batches, optimizer, lambda batch: model(**batch).loss, clip=0.1)
    return model.eval()


def _predict(job: Job, model: Any, classes: list[str]) -> dict[str, Any]:
    predictions = {}
    for files in DataLoader(sorted((job.data / "valid/images").iterdir()), BATCH, collate_fn=list):
        with torch.inference_mode(), job.autocast():
            outputs = model(pixel_values=torch.stack([_pixels(file) for file in files]))
        for file, logits, boxes in zip(files, outputs.logits.float(), outputs.pred_boxes.float(), strict=True):
            scores, class_ids = logits.softmax(dim=1)[:, :-1].max(dim=1)  # the last class is "no object"
            centres, sides = boxes.chunk(2, dim=1)
            predictions[file.relative_to(job.data).as_posix()] = {
                "labels": [classes[class_id] for class_id in class_ids],
                "scores": scores.tolist(),
                "boxes": torch.cat([centres - sides / 2, centres + sides / 2], dim=1).tolist(),
            }
    return predictions


def train_and_predict(job: Job) -> dict[str, Any]:
    random.seed(0)
    classes = yaml.safe_load((job.data / "data.yaml").read_text())["names"]
    model = _train(job, classes)
    torch.save(model.state_dict(), job.out / "model.pt")
    return _predict(job, model, classes)
