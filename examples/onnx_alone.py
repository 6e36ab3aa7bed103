"""python examples/onnx_alone.py MODEL.onnx IMAGE, for a model from `yolov1 export --nms`. Needs no yolov1."""

import json
import sys

import numpy as np
import onnxruntime
from PIL import Image, ImageOps

session = onnxruntime.InferenceSession(sys.argv[1])
names = json.loads(session.get_modelmeta().custom_metadata_map["yolov1"])["names"]
image = np.asarray(ImageOps.exif_transpose(Image.open(sys.argv[2])).convert("RGB"))
for x1, y1, x2, y2, score, label, _ in session.run(["detections"], {"pictures": image[None]})[0]:
    print(f"{names[int(label)]} {score:.2f} at {x1:.0f} {y1:.0f} {x2:.0f} {y2:.0f}")
