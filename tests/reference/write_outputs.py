"""Run the original networks in PyTorch. It runs in .venv-reference, and reads only what is already downloaded.

Usage: write_outputs.py FOLDER. The folder holds pixels.npy, with images in 0-255, and models.json, with each model's
family and folder by its name. NAME.npz is written beside them, with channels on the last axis.
"""

import json
import sys
from pathlib import Path

import numpy as np
import timm
import torch
import transformers
from timm.data import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD


def resnet(folder, images):
    model = timm.create_model(f"local-dir:{folder}", pretrained=True).eval()
    maps = model.forward_intermediates(images, indices=3, intermediates_only=True)
    return {level: values.permute(0, 2, 3, 1) for level, values in zip("345", maps, strict=True)}


def inverted_residual(folder, images):
    """Level 5 is what a classifier reads, and "5 for detection" what timm gives detectors."""
    model = timm.create_model(f"local-dir:{folder}", pretrained=True).eval()
    last, maps = model.forward_intermediates(images, indices=3)
    levels = ("3", "4", "5 for detection", "5")
    return {level: values.permute(0, 2, 3, 1) for level, values in zip(levels, [*maps, last], strict=True)}


def dinov2(folder, images):
    tokens = transformers.Dinov2Model.from_pretrained(folder).eval()(images).last_hidden_state
    return {"class_token": tokens[:, 0], "patch_tokens": tokens[:, 1:]}


def detr(folder, images):
    outputs = transformers.DetrForObjectDetection.from_pretrained(folder).eval()(images)
    return {"queries": outputs.last_hidden_state, "logits": outputs.logits, "boxes": outputs.pred_boxes}


FAMILIES = {"ResNet": resnet, "InvertedResidualNetwork": inverted_residual, "DinoV2": dinov2, "DetrBackbone": detr}


@torch.no_grad()
def main(folder):
    pixels = np.load(folder / "pixels.npy") / 255
    for name, (family, files) in json.loads((folder / "models.json").read_text()).items():
        stated = json.loads(Path(files, "config.json").read_text()).get("pretrained_cfg", {})
        scaled = (pixels - stated.get("mean", IMAGENET_DEFAULT_MEAN)) / stated.get("std", IMAGENET_DEFAULT_STD)
        outputs = FAMILIES[family](files, torch.from_numpy(scaled).float().permute(0, 3, 1, 2))
        np.savez(folder / f"{name}.npz", **{key: values.numpy() for key, values in outputs.items()})


if __name__ == "__main__":
    main(Path(sys.argv[1]))
