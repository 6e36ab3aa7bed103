"""The named architectures, with VOC's classes. Training puts a dataset's own classes in their place."""

from yolov1.core.blocks import CLASSIC_COARSE, INT8_BACKBONE, LARGE_COARSE, SMALL_COARSE, SMALL_FINE
from yolov1.core.spec import ModelSpec

VOC_NAMES = (
    "aeroplane", "bicycle", "bird", "boat", "bottle", "bus", "car", "cat", "chair", "cow",
    "diningtable", "dog", "horse", "motorbike", "person", "pottedplant", "sheep", "sofa", "train", "tvmonitor",
)  # fmt: skip
_MOBILENET = "mobilenetv3_large_100.ra_in1k"
_DINO = "vit_small_patch14_dinov2.lvd142m"

PRESETS = {
    "nano": ModelSpec(
        "nano", VOC_NAMES, 448, 28, 1, stages=INT8_BACKBONE, coarse=SMALL_COARSE, fine=SMALL_FINE,
        activation="relu", input="grey", output="modern-exp",
    ),
    "small": ModelSpec(
        "small", VOC_NAMES, 448, 28, 1, _MOBILENET, coarse=SMALL_COARSE, fine=SMALL_FINE,
        input="imagenet", output="modern",
    ),
    "classic": ModelSpec("classic", VOC_NAMES, 448, 7, 2, _MOBILENET, coarse=CLASSIC_COARSE, input="imagenet"),
    "large": ModelSpec("large", VOC_NAMES, 392, 28, 1, _DINO, coarse=LARGE_COARSE, input="imagenet", output="modern"),
    "paper": ModelSpec("paper", VOC_NAMES),
    "fast": ModelSpec("fast", VOC_NAMES),
    "vgg16": ModelSpec("vgg16", VOC_NAMES),
}  # fmt: skip
