"""A page on this computer alone that shows the newest drawn frame."""

import io
import secrets
import threading
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer

from PIL import Image

_PAGE = (
    b'<!doctype html><title>yolov1</title><body style="margin:0;background:#111">'
    b'<img src="frames" alt="Live detections" style="display:block;width:100vw;height:100vh;object-fit:contain">'
)


class LiveView(ExitStack):
    """Serves Motion JPEG on loopback, under a random path so that other users and web pages cannot guess it."""

    def __init__(self) -> None:
        super().__init__()
        self._image: Image.Image | None = None
        self._changed, self._closed = threading.Condition(), False
        view, path = self, f"/{secrets.token_urlsafe(12)}/"

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self) -> None:
                if self.path not in (path, f"{path}frames"):
                    return self.send_error(404)
                kind = "text/html" if self.path == path else "multipart/x-mixed-replace; boundary=frame"
                self.send_response(200)
                self.send_header("Content-Type", kind)
                self.end_headers()
                with suppress(ConnectionError):
                    self.wfile.writelines([_PAGE] if self.path == path else view._parts())
                return None

            def log_message(self, *_: object) -> None:
                pass

        # http.server's own class looks up the host's name, which can take half a minute on macOS.
        server = self.enter_context(ThreadingTCPServer(("127.0.0.1", 0), Handler))
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        self.callback(server.shutdown)
        self.callback(self.show, None)
        self.address = f"http://127.0.0.1:{server.server_address[1]}{path}"

    def show(self, image: Image.Image | None) -> None:
        """Replace the frame. None ends the view."""
        with self._changed:
            self._image, self._closed = image, image is None
            self._changed.notify_all()

    def _parts(self) -> Iterator[bytes]:
        shown = None
        while True:
            with self._changed:
                while self._image is shown and not self._closed:
                    self._changed.wait()
                shown = self._image
            if shown is None:
                return
            shown.save(data := io.BytesIO(), "JPEG", quality=80)
            jpeg = data.getvalue()
            yield b"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n%b\r\n" % (len(jpeg), jpeg)
