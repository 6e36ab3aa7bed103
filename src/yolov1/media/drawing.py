"""Boxes and labels on a picture."""

import colorsys
from functools import lru_cache
from pathlib import Path

from PIL import Image, ImageDraw, ImageFont

from yolov1.core.detections import Detections

Colour = tuple[int, int, int]
# Smooth fonts that a system may have. The bundled Unifont is plainer, but has every living script.
_SYSTEM_FONTS = (
    "DejaVuSans.ttf", "NotoSansCJK-Regular.ttc", "segoeui.ttf", "msyh.ttc", "malgun.ttf", "Arial Unicode.ttf",
)  # fmt: skip
_UNIFONT = Path(__file__).with_name("fonts") / "unifont.otf"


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


def draw(image: Image.Image, found: Detections, scores: bool = True) -> Image.Image:
    """A copy of an RGB image, at any scale, with the detections on it."""
    canvas = image.copy()
    pen = ImageDraw.Draw(canvas)
    unit = (image.width * image.height) ** 0.5
    line = max(1, round(unit / (200 if len(found) <= 12 else 330)))
    text_size = max(11, round(unit / (32 if len(found) <= 12 else 56)))
    boxes = (found.boxes * ([image.width / found.width, image.height / found.height] * 2)).round().astype(int).tolist()
    colours = [class_colour(label) for label in found.labels.tolist()]
    for (left, top, right, bottom), colour in zip(boxes[::-1], colours[::-1], strict=True):
        pen.rectangle((left, top, max(left, right - 1), max(top, bottom - 1)), outline=colour, width=line)

    placed: list[tuple[int, int, int, int]] = []
    named: set[str] = set()
    for (left, top, right, bottom), colour, name, score in zip(boxes, colours, found.names, found.scores, strict=True):
        parts = [_lettering(" ".join(name.split())[:40], text_size)]
        parts += [_lettering(f"{score:.2f}", text_size)] if scores else []
        margin = text_size // 4
        width, height = sum(part.width + margin for part in parts) + margin, parts[0].height
        if len(found) > 12 and name in named and width > 1.2 * (right - left):
            continue  # in a crowd, labels would hide small objects; the colour tells their class
        named.add(name)
        x = max(0, min(left, image.width - width))
        # Above the box, inside it or below it: the first place that covers no better label.
        for y in (top - height, top, bottom - height, bottom):
            free = not any(x < x2 and x1 < x + width and y < y2 and y1 < y + height for x1, y1, x2, y2 in placed)
            if free and 0 <= y <= max(0, image.height - height):
                placed.append((x, y, x + width, y + height))
                pen.rectangle((x, y, x + width - 1, y + height - 1), fill=colour)
                for part in parts:
                    canvas.paste("black", (x + margin, y), part)
                    x += part.width + margin
                break
    return canvas


@lru_cache(1024)
def _lettering(text: str, size: int) -> Image.Image:
    """Text as a mask. Cached, as FreeType takes longer than all the rest of the drawing."""
    font = _font_for(text, size)
    mask = Image.new("L", (round(font.getlength(text)) + 1, round(1.3 * size)))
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
