"""Detect in frames that OpenCV reads, and write the drawn frames as a video.

python examples/opencv_loop.py INPUT OUTPUT.mp4

INPUT is a video file or a camera's number. This needs: pip install opencv-python
"""

import sys
from pathlib import Path

import cv2

from yolov1 import Detector

source, output = sys.argv[1:]
if Path(output).exists():
    sys.exit(f"{output} already exists")
capture = cv2.VideoCapture(int(source) if source.isdecimal() else source)
if not capture.isOpened():
    sys.exit(f"OpenCV cannot open {source}")

detector = Detector(bgr=True)  # OpenCV's frames are blue, green, red
writer = cv2.VideoWriter()
try:
    while True:
        ok, frame = capture.read()
        if not ok:
            break
        found = detector(frame)
        print(found.names)
        if not writer.isOpened():
            rate = capture.get(cv2.CAP_PROP_FPS) or 25
            writer.open(output, cv2.VideoWriter.fourcc(*"mp4v"), rate, (found.width, found.height))
        writer.write(found.draw_array())  # BGR again, because of bgr=True
finally:
    capture.release()
    writer.release()
