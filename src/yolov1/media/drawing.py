"""Boxes and labels on an image."""

import colorsys
from functools import lru_cache
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from yolov1.core.boxes import area, intersection
from yolov1.core.detections import Detections
from yolov1.core.errors import require

Colour = tuple[int, int, int]
# Smooth fonts that a system may have. The bundled Unifont is plainer, but has every living script.
_SYSTEM_FONTS = (
    "DejaVuSans.ttf", "NotoSansCJK-Regular.ttc", "segoeui.ttf", "msyh.ttc", "malgun.ttf", "Arial Unicode.ttf",
)  # fmt: skip
_UNIFONT = Path(__file__).with_name("fonts") / "unifont.otf"
_CROWD = 12  # with more detections than this, lines are thinner and text is smaller
_SMALLEST_TEXT = 11
_LINE_HEIGHT = 1.3
_MOST_COVERED = 0.25  # the share of an object's box that a label may hide

# Twenty colours that are told apart easily, ordered so that VOC's commonest classes differ most.
_PALETTE = bytes.fromhex(
    "22d3ee facc15 f472b6 4ade80 fb923c a78bfa ef4444 2dd4bf c084fc d9f99d"
    "fda4af f59e0b 84cc16 e879f9 4f9dff 10b981 fde68a d6a37a 93c5fd cbd5e1"
)


def class_colour(label: int) -> Colour:
    """A class's colour. Past the palette, neighbouring classes are a golden angle apart."""
    hue = (round(255 * value) for value in colorsys.hls_to_rgb(label * 0.381966 % 1, 0.64, 0.85))
    red, green, blue = _PALETTE[3 * label : 3 * label + 3] or hue
    return red, green, blue


def track_colour(track_id: int) -> Colour:
    """A track's colour, which is the same in every frame."""
    return class_colour((track_id - 1) % (len(_PALETTE) // 3))


def draw(
    image: Image.Image, found: Detections, scores: bool = True, *, labels: bool = True, line_width: int | None = None
) -> Image.Image:
    """A copy of an RGB image, at any scale, with the detections on it. A track's number takes its score's place."""
    require(line_width is None or line_width >= 1, "line_width must be at least 1")
    canvas = image.copy()
    pen = ImageDraw.Draw(canvas)
    unit, crowded = (image.width * image.height) ** 0.5, len(found) > _CROWD
    boxes = (found.boxes * ([image.width / found.width, image.height / found.height] * 2)).round().astype(int)
    if found.track_id is None:
        colours = [class_colour(label) for label in found.labels.tolist()]
        details = [f"{score:.2f}" if scores else "" for score in found.scores.tolist()]
    else:
        colours = [track_colour(track) for track in found.track_id.tolist()]
        details = [f"#{track}" for track in found.track_id.tolist()]
    for (left, top, right, bottom), colour in zip(boxes[::-1].tolist(), colours[::-1], strict=True):
        fitting = max(1, min(round(unit / (330 if crowded else 200)), min(right - left, bottom - top) // 10))
        corners = (left, top, max(left, right - 1), max(top, bottom - 1))
        pen.rectangle(corners, outline=colour, width=line_width or fitting)
    if labels:
        text_size = max(_SMALLEST_TEXT, round(unit / (56 if crowded else 32)))
        _draw_labels(canvas, boxes, list(zip(found.names, details, strict=True)), colours, text_size)
    return canvas


def _draw_labels(
    canvas: Image.Image, boxes: np.ndarray, texts: list[tuple[str, str]], colours: list[Colour], largest_text: int
) -> None:
    """Put each label, best first, where it covers no other label and no more than a little of any object."""
    obstacles = np.zeros((2 * len(boxes), 4), int)  # the objects, and then their labels as these are placed
    obstacles[: len(boxes)] = boxes
    allowed = np.concatenate([_MOST_COVERED * area(boxes), np.zeros(len(boxes))])
    named: set[str] = set()
    for number, (left, top, right, bottom) in enumerate(boxes.tolist()):
        name, detail = texts[number]
        # Small objects get small text. The sizes go in steps, so that a video's labels do not flicker.
        size = largest_text if right - left >= 3 * largest_text else max(_SMALLEST_TEXT, largest_text // 2)
        parts, margin = [lettering(text, size) for text in (" ".join(name.split())[:40], detail) if text], size // 4
        if len(boxes) > _CROWD and name in named and sum(part.width + margin for part in parts) > 1.2 * (right - left):
            if not detail.startswith("#"):
                continue  # in a crowd the colour tells the class
            parts = parts[-1:]
        width, height = sum(part.width + margin for part in parts) + margin, round(_LINE_HEIGHT * size)
        x = max(0, min(left, canvas.width - width))
        rows = [y for y in (top - height, top, bottom - height, bottom) if 0 <= y <= max(0, canvas.height - height)]
        places = np.array([(x, y, x + width, y + height) for y in rows], int).reshape(-1, 4)
        free = places[(intersection(places[:, None], obstacles) <= allowed).all(1)]
        if len(free):
            named.add(name)
            obstacles[len(boxes) + number] = place = tuple(free[0].tolist())
            canvas.paste(colours[number], place)
            for part in parts:
                canvas.paste("black", (x + margin, place[1]), part)
                x += part.width + margin


@lru_cache(1024)
def lettering(text: str, size: int) -> Image.Image:
    """Text as a mask. Cached, as FreeType takes longer than all the rest of the drawing."""
    font = _font_for(text, size)
    mask = Image.new("L", (round(font.getlength(text)) + 1, round(_LINE_HEIGHT * size)))
    ImageDraw.Draw(mask).text((0, round(0.98 * size)), text, fill=255, font=font, anchor="ls")
    return mask


def _font_for(text: str, size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    if text.isascii():
        return ImageFont.load_default(size)
    for name in _SYSTEM_FONTS:
        try:
            font = ImageFont.truetype(name, size)
        except OSError:
            continue
        missing = bytes(font.getmask("\U0010ffff"))
        if all(bytes(font.getmask(character)) != missing for character in set(text) - {" "}):
            return font
    return ImageFont.truetype(_UNIFONT, size)
