"""Fine-tune all of timm's ResNet-18, with AdamW, mild crops, flips and label smoothing."""

from pathlib import Path
from typing import Any

import timm
import torch
from timm.data import create_transform
from timm.optim import create_optimizer_v2
from torch.utils.data import DataLoader
from torchvision.datasets import ImageFolder

from benchmarks.peers.job import Job, train_for

SIDE = 192
BATCH = 32
LEARNING_RATE = 1e-3


def _train(job: Job, images: ImageFolder) -> Any:
    model = timm.create_model(
        "resnet18.a1_in1k",
        pretrained=True,
        pretrained_cfg_overlay={"file": str(job.weights / "model.safetensors")},
        num_classes=len(images.classes),
    )
    model = model.to(memory_format=torch.channels_last).train()

    def loss_of(batch: Any) -> Any:
        pixels, labels = batch
        logits = model(pixels.contiguous(memory_format=torch.channels_last))
        return torch.nn.functional.cross_entropy(logits, labels, label_smoothing=0.1)

    batches = DataLoader(images, min(BATCH, len(images)), shuffle=True, drop_last=True)
    optimizer = create_optimizer_v2(model, "adamw", lr=LEARNING_RATE, weight_decay=0.05)
    train_for(job, batches, optimizer, loss_of, clip=5.0)
    return model.eval()


def _predict(job: Job, model: Any, classes: list[str]) -> dict[str, Any]:
    images = ImageFolder(job.data / "valid", create_transform(SIDE, crop_pct=0.95))
    rows = []
    with torch.inference_mode(), job.autocast():
        for pixels, _ in DataLoader(images, BATCH):
            logits = model(pixels.contiguous(memory_format=torch.channels_last))
            rows += logits.float().softmax(dim=1).tolist()
    names = [Path(file).relative_to(job.data).as_posix() for file, _ in images.samples]
    return {name: {"labels": classes, "scores": row} for name, row in zip(names, rows, strict=True)}


def train_and_predict(job: Job) -> dict[str, Any]:
    augmentation = create_transform(SIDE, is_training=True, scale=(0.5, 1.0), color_jitter=0.2)
    images = ImageFolder(job.data / "train", augmentation)
    model = _train(job, images)
    torch.save(model.state_dict(), job.out / "model.pt")
    return _predict(job, model, images.classes)
