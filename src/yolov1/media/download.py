"""Images at HTTP addresses."""

import re
from urllib.parse import quote, unquote, urlsplit

from yolov1.core.errors import FileError
from yolov1.media.images import DecodedImage, read_image
from yolov1.media.sources import redacted

MAX_BYTES = 256 << 20
TIMEOUT_SECONDS = 10


def download_image(source: object) -> DecodedImage | None:
    """The image at an HTTP or HTTPS address. It is None for any other source, and for a video or a stream."""
    if not isinstance(source, str) or not re.match("(?i)https?://", source):
        return None
    from http.client import HTTPException, InvalidURL
    from urllib import request

    name = redacted(source)
    try:
        parts = urlsplit(source)
        parts = parts._replace(path=quote(parts.path, "%/:=&;,+@"), query=quote(parts.query, "%/:=&;,+@?"))
        url, passwords = (
            parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl(),
            request.HTTPPasswordMgrWithDefaultRealm(),
        )
        if parts.username:
            passwords.add_password(None, url, unquote(parts.username), unquote(parts.password or ""))
        opener = request.build_opener(request.HTTPDigestAuthHandler(passwords), request.HTTPBasicAuthHandler(passwords))
        with opener.open(request.Request(url, headers={"User-Agent": "yolov1"}), timeout=TIMEOUT_SECONDS) as response:
            kind = response.headers.get_content_maintype()
            if kind in ("multipart", "video") or (kind != "image" and response.length is None):
                return None
            data = b"" if (response.length or 0) > MAX_BYTES else response.read(MAX_BYTES + 1)
            if len(data) + (response.length or 0) > MAX_BYTES:
                raise FileError(name, f"is larger than the limit of {MAX_BYTES >> 20} MB for an image")
    except ValueError, InvalidURL:  # their text could quote the password
        raise FileError(name, "is not a valid address") from None
    except (OSError, HTTPException) as error:
        raise FileError(name, f"cannot be downloaded: {error}") from None
    try:
        image = read_image(data)
    except FileError as error:
        raise FileError(name, error.cause) from None
    image.name = name
    return image
