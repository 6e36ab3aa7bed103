"""Rendering the Jinja2 templates in `templates/`. They escape every string that is not `Markup`."""

import base64
import io
from collections.abc import Iterable
from functools import cache
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup
from PIL import Image

from yolov1.core.words import counted, percent


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("yolov1.reports"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.filters |= {"percent": percent, "counted": counted, "thousands": "{:,}".format}
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    return environment


def render(template: str, /, **values: Any) -> str:
    """A page as one file that loads nothing from the network."""
    return _environment().get_template(template).render(values)


def data_url(image: Image.Image, longest: int, quality: int = 80) -> str:
    """An image, reduced to at most `longest` pixels a side, as a JPEG inside a URL."""
    small, data = image.copy(), io.BytesIO()
    small.thumbnail((longest, longest))
    small.save(data, "JPEG", quality=quality)
    return "data:image/jpeg;base64," + base64.b64encode(data.getvalue()).decode()


def gallery(images: Iterable[tuple[Image.Image, str]]) -> Markup:
    """Images with their captions. Each enlarges on a click."""
    return Markup(render("gallery.html", images=[(data_url(image, 720), caption) for image, caption in images]))
