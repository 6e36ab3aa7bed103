"""A small web service that detects objects in uploaded images.

pip install fastapi python-multipart uvicorn
uvicorn --app-dir examples fastapi_service:app
curl -F image=@examples/cat.jpg "http://127.0.0.1:8000/detect?threshold=0.3"
"""

from typing import Any

from fastapi import FastAPI, HTTPException, UploadFile

from yolov1 import Detector, Yolov1Error

MAX_BYTES = 30 << 20

app = FastAPI()
detector = Detector()


@app.post("/detect")
def detect(image: UploadFile, threshold: float | None = None, classes: str | None = None) -> dict[str, Any]:
    """FastAPI runs a plain function on a pool of threads, and threads may share one Detector."""
    if (image.size or 0) > MAX_BYTES:
        raise HTTPException(413, f"the image is larger than {MAX_BYTES >> 20} MB")
    try:
        # Give the Detector the content. A string from a client would be opened as a path or a URL.
        found = detector(image.file, threshold=threshold, classes=classes)
    except Yolov1Error as error:
        raise HTTPException(422, str(error)) from None
    return found.to_dict() | {"source": image.filename}
