"""Labelled pictures in the VOC, YOLO, COCO and Darknet layouts."""
