"""Run a file from `shardline export --out model.onnx`, with nothing of Shardline installed.

pip install onnxruntime pillow
python predict.py model.onnx image.jpg
"""

import json
import os
import sys

import numpy as np
from PIL import Image, ImageOps

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # it is read on import
import onnxruntime

model_file, image_file = sys.argv[1:]
session = onnxruntime.InferenceSession(model_file)
metadata = session.get_modelmeta().custom_metadata_map
labels = json.loads(metadata["labels"])  # by class id
thresholds = json.loads(metadata["thresholds"])

# The file resizes the image itself. It takes a batch, here of one.
image = ImageOps.exif_transpose(Image.open(image_file)).convert("RGB")
batches = session.run(None, {"image": np.asarray(image)[np.newaxis]})
outputs = {output.name: batch[0] for output, batch in zip(session.get_outputs(), batches, strict=True)}

if "probabilities" in outputs:
    scores = outputs["probabilities"]
    # Only a model that gives an image several labels has thresholds for them.
    found = [int(key) for key in thresholds if scores[int(key)] >= thresholds[key]] if thresholds else [scores.argmax()]
    for class_id in found:
        print(labels[str(class_id)], f"{scores[class_id]:.3f}")
else:
    for row in range(outputs["num_detections"]):
        class_id = str(outputs["detection_classes"][row])
        score = outputs["detection_scores"][row]
        if score >= thresholds[class_id]:
            top, left, bottom, right = outputs["detection_boxes"][row] * ([image.height, image.width] * 2)
            print(labels[class_id], f"{score:.3f} {left:.1f} {top:.1f} {right:.1f} {bottom:.1f}")
