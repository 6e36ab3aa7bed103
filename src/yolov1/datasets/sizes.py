"""Labels that state another size than their image has. The image was turned or resized, or the stated size is wrong."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from yolov1.datasets.labels import Box, Size
from yolov1.media.images import Header

Frame = Literal["image", "stated"]
"""The size in whose pixels the boxes were drawn."""
_ENOUGH_BOXES = 20


class Mismatch(NamedTuple):
    actual: Size
    stated: Size
    boxes: Sequence[Box]

    @property
    def same_shape(self) -> bool:
        """Whether one size is the other one scaled, to within rounding."""
        (width, height), (stated_width, stated_height) = self.actual, self.stated
        return abs(width * stated_height / (height * stated_width) - 1) < 0.02

    @property
    def evidence(self) -> Frame | None:
        """The only one of the two sizes that the boxes fit, if there is one."""
        in_image, in_stated = (_fit(self.boxes, 1.05 * w, 1.05 * h) for w, h in (self.actual, self.stated))
        return None if in_image == in_stated else "image" if in_image else "stated"


def differs(header: Header, stated: Size) -> bool:
    return abs(header.width - stated[0]) > 1 or abs(header.height - stated[1]) > 1


def choose_frames(mismatches: Sequence[Mismatch], others_agree: bool) -> list[Frame | None]:
    """For each image, the size that its boxes refer to, or None if that is not clear.

    Boxes near the top left corner fit both sizes. Such an image follows the other mismatched ones, as a dataset is
    usually resized as a whole. `others_agree` says whether the dataset also has images without a mismatch.
    """
    evidence = [mismatch.evidence for mismatch in mismatches]
    shown = [frame for frame in set(evidence) if frame and 4 * evidence.count(frame) >= len(evidence)]
    many = not any(evidence) and sum(len(mismatch.boxes) for mismatch in mismatches) >= _ENOUGH_BOXES

    def choose(mismatch: Mismatch, own: Frame | None) -> Frame | None:
        if frame := own or (shown[0] if len(shown) == 1 else None):
            # With another shape, the image may have been stretched, cropped, padded or turned.
            return frame if frame == "image" or mismatch.same_shape else None
        if not mismatch.same_shape:
            return "image"
        if many:  # so many boxes would not all keep to one corner of the larger size
            return "stated" if mismatch.stated < mismatch.actual else "image"
        return None if others_agree else "image"

    return list(map(choose, mismatches, evidence, strict=True))


def ignores_rotation(header: Header, stated: Size, boxes: Sequence[Box]) -> bool:
    """Whether the labelling tool ignored an EXIF quarter turn: it states the sideways size, and its boxes fit that."""
    sideways = header.orientation >= 5 and stated == (header.height, header.width)
    return sideways and _fit(boxes, stated[0] + 1, stated[1] + 1)


def upright(box: Box, header: Header) -> Box:
    top, left, bottom, right = box
    if header.orientation in (6, 7):
        left, right = header.width - right, header.width - left
    if header.orientation in (7, 8):
        top, bottom = header.height - bottom, header.height - top
    return left, top, right, bottom


def _fit(boxes: Sequence[Box], width: float, height: float) -> bool:
    return not any(right > width or bottom > height for _, _, right, bottom in boxes)
