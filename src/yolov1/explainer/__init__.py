"""What happens inside a model: its layers, and the page of `yolov1 explain`."""
