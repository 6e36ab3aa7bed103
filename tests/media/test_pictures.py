import io
import struct
import zlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from support import CAT, detections, exif, shared, write

from yolov1.core.boxes import iou
from yolov1.core.errors import FileError
from yolov1.media import drawing
from yolov1.media.pictures import SUFFIXES, read_header, read_picture


def pixels(source):
    return np.asarray(read_picture(source).image).astype(int)


def test_every_sample_format_reads_at_the_size_that_its_header_gives():
    files = [path for path in shared("data/formats").rglob("*") if path.suffix in SUFFIXES]
    assert len(files) > 185
    for path in files:
        picture = read_picture(path)
        assert (picture.image.mode, picture.image.size) == ("RGB", read_header(path)[:2]), path


def test_all_eight_orientations_of_a_real_photo_read_alike():
    folder = shared("data/formats/exif")
    first = pixels(folder / "Landscape_1.jpg")[::16, ::16]
    for number in range(2, 9):
        with Image.open(path := folder / f"Landscape_{number}.jpg") as image:
            assert np.abs(pixels(path)[::16, ::16] - first).mean() < 4
            assert np.array_equal(pixels(image), pixels(path))


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "TIFF"])
def test_a_turned_photo_gives_the_upright_boxes(detector, orientation, kind):
    undo = {2: 0, 3: 3, 4: 1, 5: 5, 6: 2, 7: 6, 8: 4}  # Pillow's transpositions
    with Image.open(CAT) as cat:
        (cat.transpose(undo[orientation]) if orientation > 1 else cat).save("turned.jpg", kind, exif=exif(orientation))
    with Image.open("turned.jpg") as image:
        for found in (detector("turned.jpg"), detector(image)):
            assert (found.width, found.height) == (451, 300)
            assert iou(found.boxes[0], detector(CAT).boxes[0]) > 0.9


def test_deep_grey_alpha_and_cmyk_look_as_in_a_viewer():
    Image.fromarray(np.full((4, 4), 0x8000, np.uint16)).save("deep.png")
    Image.new("RGBA", (4, 4), (0, 0, 0, 0)).save("clear.png")
    Image.new("CMYK", (8, 8), (255, 0, 0, 0)).save("cyan.jpg")
    assert [pixels(name)[0, 0].tolist() for name in ("deep.png", "clear.png", "cyan.jpg")] == [
        [128] * 3,
        [255] * 3,
        [0, 255, 255],
    ]


def png_header(side):
    def chunk(body):
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    return b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR" + struct.pack(">IIBBBBB", side, side, 8, 0, 0, 0, 0)) + chunk(b"IDAT")


def test_the_size_limit_is_above_200_megapixels_and_needs_no_decoding():
    assert read_header(write("big.png", png_header(14_500))).width == 14_500
    for side in (17_000, 100_000):
        with pytest.raises(FileError, match=r"huge\.png.*256 megapixels"):
            read_picture(write("huge.png", png_header(side)))


@pytest.mark.parametrize(
    "source",
    [
        b"",
        CAT.read_bytes()[:9000],
        np.zeros((4, 4, 3)),
        np.zeros((3, 8, 8), np.uint8),
        np.zeros((0, 4, 3), np.uint8),
        7,
    ],
    ids=range(6),
)
def test_what_is_no_picture_is_an_error(source):
    with pytest.raises(FileError):
        read_picture(source)


@pytest.mark.filterwarnings("ignore")
@given(st.sampled_from(["JPEG", "PNG", "GIF", "BMP", "WEBP"]), st.integers(0, 200), st.integers(0, 255))
def test_a_damaged_picture_reads_or_is_named(kind, place, value):
    Image.new("RGB", (20, 10), "red").save(data := io.BytesIO(), kind)
    damaged = bytearray(data.getvalue())
    damaged[place % len(damaged)] = value
    try:
        assert read_picture(bytes(damaged)).image.mode == "RGB"
    except FileError as error:
        assert error.file == "<bytes>"


def test_labels_in_any_script_are_drawn_without_system_fonts(monkeypatch):
    monkeypatch.setattr(drawing, "_SYSTEM_FONTS", ())
    names = ["缺", "陷", "데", "ж", "ش", "\U0010ffff"]
    blank = Image.new("RGB", (500, 500))
    drawn = {drawing.draw(blank, detections([[50, 50, 300, 300]], [0.5], [0], [name])).tobytes() for name in names}
    assert len(drawn) == len(names)
    assert blank.getbbox() is None


@pytest.mark.parametrize("size", [(1, 1), (9, 2000), (3000, 7)])
def test_drawing_fits_any_shape(size):
    assert drawing.draw(Image.new("RGB", size), detections([[0, 0, 500, 500]], [1], [0], ["a\nb"])).getbbox()
