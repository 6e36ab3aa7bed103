"""A page, served only to this computer, that shows the newest drawn frame."""

import io
import secrets
import threading
import time
from contextlib import ExitStack, suppress
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from socketserver import ThreadingTCPServer
from urllib.parse import quote

from PIL import Image

_PAGE = Path(__file__).with_name("live_view.html")
_LONGEST_SIDE = 1920


class LiveView(ExitStack):
    """Serves on loopback, under a random path so that other users and web pages cannot guess it.

    The page asks for `frame/N`, where N is the version that it has. The answer waits until there is a newer one.
    """

    def __init__(self) -> None:
        super().__init__()
        self._image: Image.Image | None = None
        self._caption, self._version, self._finished = "", 0, False
        self._changed = threading.Condition()
        self._visited, self._end_seen = threading.Event(), threading.Event()
        view, path = self, f"/{secrets.token_urlsafe(12)}/"

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self) -> None:
                version = self.path.removeprefix(f"{path}frame/")
                if self.path == path:
                    body, headers = _PAGE.read_bytes(), {"Content-Type": "text/html; charset=utf-8"}
                elif version != self.path and version.isdecimal() and len(version) < 20:
                    body, headers = view._frame_after(int(version))
                else:
                    return self.send_error(404)
                with suppress(ConnectionError):
                    self.send_response(200)
                    for name, value in (headers | {"Content-Length": len(body), "Cache-Control": "no-store"}).items():
                        self.send_header(name, str(value))
                    self.end_headers()
                    self.wfile.write(body)
                    if headers.get("Finished") == "True":
                        view._end_seen.set()
                return None

            def log_message(self, *_: object) -> None:
                pass

        # http.server's own class looks up the host's name, which can take half a minute on macOS.
        server = self.enter_context(ThreadingTCPServer(("127.0.0.1", 0), Handler))
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        self.callback(server.shutdown)
        self.callback(self.finish, 0.5)
        self.address = f"http://127.0.0.1:{server.server_address[1]}{path}"

    def wait_for_visitor(self, seconds: float) -> bool:
        """Whether the page has been opened, after waiting for that at most so long."""
        deadline = time.monotonic() + seconds
        while not self._visited.is_set() and time.monotonic() < deadline:
            self._visited.wait(0.1)  # on Windows, Ctrl-C does not end a wait
        return self._visited.is_set()

    def show(self, image: Image.Image, caption: str) -> None:
        with self._changed:
            self._image, self._caption, self._version = image, caption, self._version + 1
            self._changed.notify_all()

    def finish(self, seconds: float = 2) -> None:
        """Tell the page that the last frame is final. If it has been opened, wait so long for it to take that news."""
        with self._changed:
            self._finished = True
            self._changed.notify_all()
        if self._visited.is_set():
            self._end_seen.wait(seconds)

    def _frame_after(self, version: int) -> tuple[bytes, dict[str, str]]:
        self._visited.set()
        with self._changed:
            self._changed.wait_for(lambda: self._version > version or self._finished)
            image, caption = self._image, quote(self._caption, errors="replace")
            headers = {"Version": str(self._version), "Caption": caption, "Finished": str(self._finished)}
        data = io.BytesIO()
        if image:
            image.reduce(-(-max(image.size) // _LONGEST_SIDE)).save(data, "JPEG", quality=80)
        return data.getvalue(), headers | {"Content-Type": "image/jpeg"}
