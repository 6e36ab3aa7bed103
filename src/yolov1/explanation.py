"""The former home of `explainer.explain`."""

from yolov1.explainer.explain import explain as explain
