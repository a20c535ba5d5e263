"""Ultralytics' trainer, with YOLOv8's neck and head on the ImageNet ResNet-18 that Shardline uses."""

from typing import Any

import torch
from safetensors.torch import load_file
from torchvision.models import resnet18
from ultralytics.engine import trainer as trainer_module
from ultralytics.models.yolo.detect import DetectionPredictor, DetectionTrainer
from ultralytics.nn.tasks import DetectionModel

from benchmarks.peers.job import Job

SIDE = 320
BATCH = 8
IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_STD = (0.229, 0.224, 0.225)
# Each row: its inputs, repeats, module and arguments. The widths are those of YOLOv8n.
LAYERS = {
    "backbone": [
        [-1, 1, "TorchVision", [512, "resnet18", None, True, 2, True]],
        [0, 1, "Index", [128, 6]],  # 1: stride 8
        [0, 1, "Index", [256, 7]],  # 2: stride 16
        [0, 1, "Index", [512, 8]],
        [-1, 1, "SPPF", [256, 5]],  # 4: stride 32
    ],
    "head": [
        [-1, 1, "nn.Upsample", [None, 2, "nearest"]],
        [[-1, 2], 1, "Concat", [1]],
        [-1, 1, "C2f", [128]],  # 7
        [-1, 1, "nn.Upsample", [None, 2, "nearest"]],
        [[-1, 1], 1, "Concat", [1]],
        [-1, 1, "C2f", [64]],  # 10
        [-1, 1, "Conv", [64, 3, 2]],
        [[-1, 7], 1, "Concat", [1]],
        [-1, 1, "C2f", [128]],  # 13
        [-1, 1, "Conv", [128, 3, 2]],
        [[-1, 4], 1, "Concat", [1]],
        [-1, 1, "C2f", [256]],  # 16
        [[10, 13, 16], 1, "Detect", ["nc"]],
    ],
}
# Its defaults suit long schedules: they add up 64 images for each update, and warm up for three epochs.
RECIPE = {
    "imgsz": SIDE,
    "batch": BATCH,
    "nbs": BATCH,
    "optimizer": "AdamW",
    "lr0": 1e-3,
    "momentum": 0.9,
    "warmup_epochs": 1,
    "warmup_bias_lr": 0,
    "close_mosaic": 3,
    "cache": "ram",
}


class TrainerWithoutValidation(DetectionTrainer):
    """The benchmark scores the predictions, so the peer is spared its own two passes over the eval split."""

    def validate(self) -> tuple[dict[str, float], float]:
        return {}, 0.0

    def final_eval(self) -> None:
        pass


def _imagenet_layers(job: Job) -> dict[str, Any]:
    """Ultralytics feeds pixels in 0–1, so ImageNet's normalisation is folded into the first layers."""
    resnet = resnet18()
    resnet.load_state_dict(load_file(job.weights / "model.safetensors"))
    with torch.no_grad():
        resnet.conv1.weight /= torch.tensor(IMAGENET_STD).view(1, 3, 1, 1)
        offsets = resnet.conv1.weight * torch.tensor(IMAGENET_MEAN).view(1, 3, 1, 1)
        resnet.bn1.running_mean += offsets.sum(dim=(1, 2, 3))
    return torch.nn.Sequential(*list(resnet.children())[:-2]).state_dict()


def _train(job: Job) -> Any:
    options = {
        "model": "yolov8n.yaml",  # it has to name one, which is replaced below
        "data": str(job.data / "data.yaml"),
        "project": str(job.out),
        "time": job.training_seconds / 3600,
        "amp": False,
        "device": "cpu",
        "val": False,
        "plots": False,
        "save": False,
        "patience": 0,
    }
    trainer = TrainerWithoutValidation(overrides=RECIPE | options)
    model = DetectionModel(dict(LAYERS, nc=trainer.data["nc"]), verbose=False)
    model.model[0].m.load_state_dict(_imagenet_layers(job))
    trainer.model = model.to(memory_format=torch.channels_last)
    torch.set_num_threads(job.cores)  # Ultralytics has just left one core idle
    # Its own autocast refuses bfloat16 on a CPU, and every side is to have the same precision.
    trainer_module.autocast = lambda *arguments, **options: job.autocast()
    trainer.train()
    return trainer.ema.ema


def _predict(job: Job, model: Any) -> dict[str, Any]:
    options = {"imgsz": SIDE, "batch": BATCH, "conf": 0.001, "iou": 0.7, "rect": True, "device": "cpu"}
    predictor = DetectionPredictor(overrides=options | {"save": False, "verbose": False})
    predictor.setup_model(model, verbose=False)
    torch.set_num_threads(job.cores)
    predictions = {}
    for found in predictor(str(job.data / "valid/images"), stream=True):
        predictions[found.path.removeprefix(f"{job.data}/")] = {
            "labels": [found.names[int(class_id)] for class_id in found.boxes.cls],
            "scores": found.boxes.conf.tolist(),
            "boxes": found.boxes.xyxyn.tolist(),
        }
    return predictions


def train_and_predict(job: Job) -> dict[str, Any]:
    model = _train(job)
    torch.save(model.state_dict(), job.out / "model.pt")
    return _predict(job, model)
