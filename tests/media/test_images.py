import io
import struct
import sys
import zlib

import numpy as np
import pytest
from PIL import Image, ImageCms

from prtt import PrttError
from prtt.media.images import image_size, read_image, read_reduced

# Six flat patches, so that every turn and flip is a different picture and lossy codecs keep the colours.
PATCHES = np.array([[[200, 30, 30], [30, 200, 30], [30, 30, 200]], [[220, 220, 40], [20, 20, 20], [128, 128, 128]]])
UPRIGHT = PATCHES.repeat(32, 0).repeat(32, 1).astype(np.uint8)
# How a camera stores the picture under each EXIF orientation.
STORED = {
    1: UPRIGHT,
    2: UPRIGHT[:, ::-1],
    3: UPRIGHT[::-1, ::-1],
    4: UPRIGHT[::-1],
    5: UPRIGHT.transpose(1, 0, 2),
    6: np.rot90(UPRIGHT),
    7: UPRIGHT[::-1, ::-1].transpose(1, 0, 2),
    8: np.rot90(UPRIGHT, -1),
}


def patches(image):
    assert image.mode == "RGB"
    assert image.size == (96, 64)
    return np.asarray(image)[16::32, 16::32].astype(int)


def encoded(image, kind, **options):
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file


def png_header(width, height):
    def chunk(name, body):
        return struct.pack(">I", len(body)) + name + body + struct.pack(">I", zlib.crc32(name + body))

    header = chunk(b"IHDR", struct.pack(">IIBBBBB", width, height, 8, 2, 0, 0, 0))
    return b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT", b"")


@pytest.mark.parametrize("orientation", STORED)
@pytest.mark.parametrize("suffix", ["jpg", "png", "webp", "tiff", "avif", "heic"])
def test_every_orientation_of_every_format_reads_upright(tmp_path, suffix, orientation):
    path, exif = tmp_path / f"photo.{suffix}", Image.Exif()
    exif[0x0112] = orientation
    stored = Image.fromarray(STORED[orientation])
    if suffix == "heic":
        pytest.importorskip("pillow_heif").register_heif_opener()
    stored.save(path, exif=exif.tobytes())
    image = read_image(path)
    assert np.abs(patches(image) - PATCHES).max() < 12
    assert image_size(path) == (96, 64)
    assert np.array_equal(read_image(image), image), "reading twice must not turn it twice"
    with Image.open(io.BytesIO(path.read_bytes())) as opened:
        assert np.array_equal(read_image(opened), image)


@pytest.mark.parametrize(
    ("mode", "kind"), [("CMYK", "JPEG"), ("CMYK", "TIFF"), ("RGBA", "PNG"), ("RGB", "BMP"), ("LAB", "TIFF")]
)
def test_colour_modes_keep_their_colours(mode, kind):
    file = encoded(Image.fromarray(UPRIGHT).convert(mode), kind)
    assert np.abs(patches(read_image(file)) - PATCHES).max() < 15


@pytest.mark.parametrize(
    ("mode", "kind"),
    [("RGB", "PNG"), ("RGBA", "PNG"), ("RGB", "WEBP"), ("RGB", "BMP"), ("RGB", "TIFF"), ("CMYK", "TIFF")],
)
def test_a_lossless_copy_gives_the_very_same_pixels(portrait, mode, kind):
    assert np.array_equal(read_image(encoded(portrait.convert(mode), kind, lossless=True, method=0)), portrait)


def test_palette_images_keep_their_colours():
    assert np.array_equal(patches(read_image(encoded(Image.fromarray(UPRIGHT).quantize(), "GIF"))), PATCHES)


@pytest.mark.parametrize("kind", ["PNG", "TIFF", "PPM"])
def test_sixteen_bits_are_scaled_not_clipped(kind):
    deep = Image.fromarray(UPRIGHT[..., 0].astype(np.uint16) * 257)
    assert np.array_equal(patches(read_image(encoded(deep, kind)))[..., 1], PATCHES[..., 0])


def test_transparency_shows_a_white_page():
    palette = Image.new("P", (1, 1), 0)
    palette.putpalette([0, 0, 0])
    assert read_image(encoded(palette, "PNG", transparency=0)).getpixel((0, 0)) == (255, 255, 255)
    assert read_image(Image.new("RGBA", (1, 1), (0, 0, 255, 51))).getpixel((0, 0)) == (204, 204, 255)
    assert read_image(Image.new("LA", (1, 1), (0, 51))).getpixel((0, 0)) == (204, 204, 204)


def test_a_colour_profile_is_applied_and_a_damaged_one_ignored():
    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    swapped = srgb.replace(b"rXYZ", b"temp").replace(b"bXYZ", b"rXYZ").replace(b"temp", b"bXYZ")
    swapped = swapped.replace("sRGB".encode("utf-16-be"), "sBGR".encode("utf-16-be"))
    file = encoded(Image.fromarray(UPRIGHT[..., ::-1]), "PNG", icc_profile=swapped)
    assert np.abs(patches(read_image(file)) - PATCHES).max() < 3
    file = encoded(Image.fromarray(UPRIGHT), "PNG", icc_profile=b"rubbish")
    assert np.array_equal(patches(read_image(file)), PATCHES)


@pytest.mark.parametrize("array", [UPRIGHT, UPRIGHT / 255, UPRIGHT.astype(np.int64), UPRIGHT.astype(np.uint16) * 257])
def test_arrays_of_any_type(array):
    assert np.array_equal(patches(read_image(array)), PATCHES)


@pytest.mark.parametrize(("kind", "size"), [("JPEG", (150, 225)), ("PNG", (134, 200))])
def test_reduced_reading_stays_above_the_short_side_and_reports_the_original(kind, size):
    exif = Image.Exif()
    exif[0x0112] = 6
    file = encoded(Image.new("RGB", (1800, 1200)), kind, exif=exif)
    image, original = read_reduced(file, 130)
    assert (image.size, original) == (size, (1200, 1800))
    assert read_reduced(file, 5000)[0].size == (1200, 1800)


def test_the_callers_image_is_left_alone():
    with Image.open(encoded(Image.new("RGB", (800, 800)), "JPEG")) as theirs:
        assert read_reduced(theirs, 100)[0].size == (100, 100)
        assert theirs.size == (800, 800)


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (None, "no such file"),
        (b"", "empty"),
        (b"%!PS-Adobe-3.0 EPSF-3.0\n%%BoundingBox: 0 0 9 9\n", "not a JPEG"),
        (encoded(Image.effect_noise((99, 99), 50), "JPEG").getvalue()[:2000], "truncated"),
        (png_header(20_000, 13_000), "250 megapixels"),
        (png_header(90_000, 90_000), "250 megapixels"),
    ],
    ids=["missing", "empty", "postscript", "truncated", "large", "huge"],
)
def test_a_bad_file_gets_one_line_with_its_name(tmp_path, recwarn, content, reason):
    path = tmp_path / "bad.jpg"
    if content is not None:
        path.write_bytes(content)
    with pytest.raises(PrttError, match=rf"^cannot read .*bad\.jpg: .*{reason}.*$"):
        read_image(path)
    assert not recwarn


def test_a_200_megapixel_phone_photo_is_accepted_and_pillows_limit_is_kept(tmp_path):
    before = Image.MAX_IMAGE_PIXELS
    (tmp_path / "big.png").write_bytes(png_header(16384, 12288))
    assert image_size(tmp_path / "big.png") == (16384, 12288)
    assert before == Image.MAX_IMAGE_PIXELS


@pytest.mark.parametrize(
    ("source", "reason"), [(np.zeros((3, 8, 8)), "shape"), (np.zeros((0, 8, 3)), "no pixels"), (None, "give a path")]
)
def test_a_wrong_argument_is_explained(source, reason):
    with pytest.raises(PrttError, match=reason):
        read_image(source)


def test_a_url_in_place_of_a_photo_is_refused_without_its_password():
    with pytest.raises(PrttError, match=r"^cannot read http://cam/a\.jpg: "):
        read_image("http://admin:hunter2@cam/a.jpg")


def test_heic_without_its_extra_names_the_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "pillow_heif", None)
    with pytest.raises(PrttError, match=r"pip install.*\[heic\]"):
        read_image(io.BytesIO(b"\0\0\0\x18ftypheic\0\0\0\0mif1heic"))


@pytest.mark.parametrize("options", [{}, {"progressive": True}, {"restart_marker_rows": 1}])
def test_a_jpeg_without_its_end_marker_is_read_unless_pixels_are_missing_too(portrait, options):
    portrait.resize((128, 150)).save(file := io.BytesIO(), "JPEG", **options)
    whole = file.getvalue()
    assert np.array_equal(read_image(io.BytesIO(whole[:-2])), read_image(file))
    assert np.array_equal(read_reduced(io.BytesIO(whole[:-2]), 32)[0], read_reduced(file, 32)[0])
    for end in (len(whole) - 40, whole.rfind(b"\xff\xd0") if "restart_marker_rows" in options else -300):
        with pytest.raises(PrttError, match="truncated"):
            read_image(io.BytesIO(whole[:end]))
