"""Network streams and cameras: receiving on a thread, skipping to the newest frame, and reconnecting."""

import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import ExitStack

from yolov1.core.errors import FileError
from yolov1.media import video
from yolov1.media.frames import Frame
from yolov1.media.sources import redacted
from yolov1.media.video import Video

RETRY_SECONDS = 1.0
_READ_AHEAD = 4


class Stream(ExitStack):
    """Like a Video, for an address. Only a thread of its own waits in FFmpeg, so Ctrl-C works at once.

    A live source gives only its newest frame each time, so a slow reader skips frames and does not fall behind. One
    that drops is tried again for `reconnect` seconds, and `notify` is told. Frame numbers and times then continue.
    """

    def __init__(self, source: str, sound: bool, reconnect: float, notify: Callable[[str], object]) -> None:
        super().__init__()
        self._source, self._sound, self._reconnect, self._notify = source, sound, reconnect, notify
        self._connection = _Connection(source, sound)
        self.callback(lambda: self._connection.close())
        try:
            first = self._connection.opened()
        except BaseException:
            self.close()
            raise
        self.info, self.sounds, self._clock = first.info, first.sounds, first.clock

    def __iter__(self) -> Iterator[Frame | FileError]:
        first_fault, deadline, working = None, 0.0, False
        while True:
            fault = None
            for item in self._connection:
                if isinstance(item, FileError):
                    fault = item
                    continue
                if first_fault:
                    self._notify(f"{self.info.name}: connected again")
                first_fault, working = None, True
                yield item
            if not self.info.live or not working or not self._reconnect:
                yield from [fault] if fault else []
                return
            if not first_fault:
                if not fault and self._ended_on_purpose():
                    self._notify(f"{self.info.name}: its server ended the stream")
                    return
                first_fault = fault or FileError(self.info.name, "was closed by its server")
                deadline = time.monotonic() + self._reconnect
                self._notify(f"{first_fault}; trying to reconnect for {self._reconnect:g} s")
            last_fault = self._connect_again(deadline)
            if last_fault:
                tried = f"after {self._reconnect:g} s of trying to reconnect, it {last_fault.cause}"
                yield FileError(self.info.name, f"{first_fault.cause}; {tried}")
                return

    def _ended_on_purpose(self) -> bool:
        """An HTTP server that closes a stream cleanly has finished it, unless the server itself has gone away."""
        return self._source.lower().startswith("http") and self._connect() is None

    def _connect_again(self, deadline: float) -> FileError | None:
        """Try until the deadline. Return the last fault, or None on success."""
        fault: FileError | None = FileError(self.info.name, "still sends no frames")
        while fault and (left := deadline - time.monotonic()) > 0:
            time.sleep(min(RETRY_SECONDS, left))
            fault = self._connect()
        return fault

    def _connect(self) -> FileError | None:
        self._connection.close()
        self._connection = _Connection(self._source, self._sound)
        try:
            again = self._connection.opened()
        except FileError as error:
            return error
        self._clock.forget_timestamps()
        again.sounds, again.clock = self.sounds, self._clock
        return None


class _Connection:
    """One Video, opened and decoded on a thread. A thread that hangs in FFmpeg is left to its timeout."""

    def __init__(self, source: str, sound: bool) -> None:
        self._name, self._patience = redacted(source), video.TIMEOUT_SECONDS
        self._items: deque[Video | Frame | BaseException | None] = deque()
        self._changed, self._wanted, self._closed = threading.Condition(), False, False
        self._thread = threading.Thread(target=self._receive, args=(source, sound), name=self._name, daemon=True)
        self._thread.start()

    def opened(self) -> Video:
        item = self._take(f"cannot be opened: it did not answer for {video.TIMEOUT_SECONDS:g} s")
        if isinstance(item, BaseException):
            raise item
        assert isinstance(item, Video)
        self._patience *= 3 if item.info.segmented else 1
        return item

    def __iter__(self) -> Iterator[Frame | FileError]:
        with self._changed:
            self._wanted = True
            self._changed.notify_all()
        while isinstance(item := self._take(video.stalled(self._patience)), Frame):
            yield item
        if isinstance(item, FileError):
            yield item
        elif isinstance(item, BaseException):
            raise item

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify_all()
        self._thread.join(0.3)  # long enough for a working camera to be freed for its next user

    def _take(self, silence: str) -> Video | Frame | BaseException | None:
        deadline = time.monotonic() + self._patience
        with self._changed:
            while not self._items:
                if time.monotonic() > deadline:
                    return FileError(self._name, silence)
                self._changed.wait(0.1)  # on Windows, Ctrl-C does not end a wait
            self._changed.notify_all()
            return self._items.popleft()

    def _receive(self, source: str, sound: bool) -> None:
        try:
            with Video(source, sound) as opened:
                self._put(opened)
                with self._changed:
                    self._changed.wait_for(lambda: self._wanted or self._closed)
                skips = opened.info.live and not opened.info.segmented
                for item in () if self._closed else opened:
                    self._put(item, replace=skips and isinstance(item, Frame))
                    if self._closed:
                        break
            self._put(None)
        except Exception as error:  # the reader's thread raises it
            self._put(error)

    def _put(self, item: Video | Frame | BaseException | None, replace: bool = False) -> None:
        with self._changed:
            if replace:
                self._items.clear()
            self._changed.wait_for(lambda: len(self._items) < _READ_AHEAD or self._closed)
            self._items.append(item)
            self._changed.notify_all()
