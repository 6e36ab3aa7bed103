"""The former home of `evaluation.evaluator`."""

from yolov1.evaluation.evaluator import detect_samples as detect_samples
from yolov1.evaluation.evaluator import evaluate as evaluate
