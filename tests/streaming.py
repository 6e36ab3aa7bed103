"""An HTTP camera on loopback for the tests."""

import base64
import io
import threading
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer

from PIL import Image
from support import CAT

with Image.open(CAT) as _image:
    _image.resize((224, 150)).save(_data := io.BytesIO(), "JPEG")
JPEG = _data.getvalue()
PASSWORD = "hunter2"


def motion_jpeg(frames, pause=0.02, then="close", lengths=True):
    """An answer that sends frames, and then closes, stalls, or is cut in the middle of one more frame."""

    def answer(request):
        request.send_response(200)
        request.send_header("Content-Type", "multipart/x-mixed-replace;boundary=x")
        request.end_headers()
        length = b"Content-Length: %d\r\n" % len(JPEG) if lengths else b""
        part = b"--x\r\nContent-Type: image/jpeg\r\n%b\r\n%b\r\n" % (length, JPEG)
        for _ in range(frames):
            request.wfile.write(part)
            time.sleep(pause)
        if then == "cut":
            request.wfile.write(part[: len(part) // 2])
        if then == "stall":
            request.server.stopping.wait()

    return answer


def file(data, kind):
    def answer(request):
        request.send_response(200)
        request.send_header("Content-Type", kind)
        request.send_header("Content-Length", len(data))
        request.end_headers()
        request.wfile.write(data)

    return answer


def refusal(request):
    request.send_error(503)


@contextmanager
def camera(*answers, port=0):
    """Yields the address, with its password. Each request gets the next answer, and the last answer repeats."""
    waiting = list(answers)

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            if self.headers["Authorization"] != "Basic " + base64.b64encode(f"user:{PASSWORD}".encode()).decode():
                self.send_response(401)
                self.send_header("WWW-Authenticate", 'Basic realm="camera"')
                self.send_header("Content-Length", 0)
                return self.end_headers()
            with suppress(ConnectionError):
                return (waiting.pop(0) if len(waiting) > 1 else waiting[0])(self)

        def log_message(self, *_):
            pass

    class Server(ThreadingTCPServer):
        daemon_threads = allow_reuse_address = True
        stopping = threading.Event()

    with Server(("127.0.0.1", port), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield f"http://user:{PASSWORD}@127.0.0.1:{server.server_address[1]}"
        finally:
            server.stopping.set()
            server.shutdown()
