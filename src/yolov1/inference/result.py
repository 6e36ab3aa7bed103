"""What the Detector returns for a picture."""

import io
import os
from dataclasses import dataclass, field
from pathlib import Path

from PIL import Image

from yolov1.core.detections import Detections
from yolov1.core.errors import FileError, require
from yolov1.core.files import AnyPath, replacing
from yolov1.media.drawing import draw
from yolov1.media.pictures import Source, read_picture


@dataclass(frozen=True, eq=False)
class Result(Detections):
    """Detections that remember their picture, and so can draw themselves."""

    picture: Source | None = field(default=None, repr=False)
    """As it was given. A file is read again for drawing, so results stay small."""

    def draw(self) -> Image.Image:
        """The upright picture with the detections on it."""
        assert self.picture is not None
        return draw(read_picture(self.picture).image, self)

    def save(self, path: AnyPath) -> None:
        """Write the drawn picture, in the format that the name's ending says."""
        path = Path(path)
        if path.exists() and isinstance(self.picture, str | os.PathLike) and path.samefile(self.picture):
            raise FileError(path, "is the picture itself, and would be lost")
        kind = Image.registered_extensions().get(path.suffix.lower())
        require(kind, f"{path} does not end in a picture format's name, such as .jpg or .png")
        with replacing(path) as temporary:
            self.write(temporary, kind)

    def write(self, path: Path, kind: str | None) -> None:
        """Draw straight into a file. A JPEG keeps the picture's colour profile."""
        assert self.picture is not None
        picture = read_picture(self.picture, own_colours=kind == "JPEG")
        draw(picture.image, self).save(path, kind, quality=90, icc_profile=picture.profile)

    def _repr_jpeg_(self) -> bytes:
        image, data = self.draw(), io.BytesIO()
        image.thumbnail((1280, 1280))
        image.save(data, "JPEG", quality=90)
        return data.getvalue()
