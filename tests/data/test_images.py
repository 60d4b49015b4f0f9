import struct
import zlib

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageOps

from layerwright.core.errors import DataError
from layerwright.data.images import check_image, check_images, decode, list_folder, relative_name, skipped_note

RAMP = np.tile(np.arange(256, dtype=np.uint8), (4, 1))


def blocks():
    """24 rows by 48 columns, with no symmetry."""
    return np.random.default_rng(0).integers(0, 256, (3, 6), np.uint8).repeat(8, 0).repeat(8, 1)


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "webp"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_every_orientation_comes_out_upright(tmp_path, orientation, suffix):
    stored = Image.fromarray(blocks())
    exif = stored.getexif()
    exif[0x0112] = orientation
    upright = np.asarray(ImageOps.exif_transpose(stored)).astype(int)
    stored.save(path := tmp_path / f"a.{suffix}", exif=exif, **({} if suffix == "tif" else {"quality": 100}))
    file = check_image(path)
    assert (file.height, file.width, file.orientation) == (*upright.shape, orientation)
    assert np.abs(decode(path, channels=1)[..., 0] - upright).max() <= 3
    small = decode(path, (file.width // 2, file.height // 2), channels=1)[..., 0]
    assert np.abs(small[1::4, 1::4] - upright[2::8, 2::8]).max() <= 3


@pytest.mark.parametrize(
    ("mode", "suffix"),
    [("L", "png"), ("P", "gif"), ("P", "png"), ("RGB", "bmp"), ("RGBA", "png"), ("LA", "png"), ("CMYK", "tif")],
)
def test_every_mode_gives_the_same_pixels(tmp_path, mode, suffix):
    Image.fromarray(RAMP).convert(mode).save(path := tmp_path / f"a.{suffix}")
    assert (decode(path) == RAMP[..., None]).all()
    assert decode(path).shape == (4, 256, 3)
    assert (decode(path, channels=1, dtype=np.uint16)[..., 0] == RAMP.astype(int) * 257).all()


@pytest.mark.parametrize("name", ["a.png", "a.tif", "a.pgm"])
def test_a_16_bit_ramp_stays_a_ramp(tmp_path, name):
    Image.fromarray(RAMP.astype(np.uint16) * 257).save(tmp_path / name)
    assert check_image(tmp_path / name).deep
    assert (decode(tmp_path / name) == RAMP[..., None]).all()
    Image.fromarray(RAMP.astype(np.uint16)).save(tmp_path / name)
    assert (decode(tmp_path / name, channels=1, dtype=np.uint16)[..., 0] == RAMP).all()


def test_big_endian_and_floating_point_files(tmp_path):
    Image.frombytes("I;16B", (256, 4), (RAMP.astype(">u2") * 256).astype(">u2").tobytes()).save(tmp_path / "a.tif")
    assert (decode(tmp_path / "a.tif", channels=1, dtype=np.uint16)[..., 0] == RAMP.astype(int) * 256).all()
    Image.fromarray(RAMP / np.float32(255)).save(tmp_path / "b.tif")
    assert (decode(tmp_path / "b.tif") == RAMP[..., None]).all()
    Image.fromarray(RAMP - np.float32(9)).save(tmp_path / "c.tif")
    with pytest.raises(DataError, match="values outside"):
        check_image(tmp_path / "c.tif")


def test_transparent_pixels_are_white(tmp_path):
    pixels = np.zeros((1, 2, 4), np.uint8)
    pixels[0, 1, 3] = 255
    Image.fromarray(pixels).save(tmp_path / "a.png")
    assert decode(tmp_path / "a.png", channels=1).ravel().tolist() == [255, 0]


@pytest.mark.parametrize("side", [11_000, 60_000])
def test_too_many_pixels_are_refused_from_the_header(tmp_path, side):
    Image.new("L", (1, 1)).save(path := tmp_path / "huge.png")
    content = path.read_bytes()
    header = b"IHDR" + struct.pack(">II", side, side) + content[24:29]
    path.write_bytes(content[:12] + header + struct.pack(">I", zlib.crc32(header)) + content[33:])
    with pytest.raises(DataError, match=r"huge\.png.*limit of 120 million pixels"):
        check_images([path], tmp_path)


def test_litter_and_damaged_files_are_named_and_left_in_place(tmp_path):
    (tmp_path / "__MACOSX").mkdir()
    for name in ("10.png", "2.JPG", "cut.jpg", "cut.png", "__MACOSX/1.png"):
        Image.effect_noise((99, 99), 50).save(tmp_path / name)
    for name in ("cut.jpg", "cut.png"):
        (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:2000])
    for name in ("Thumbs.db", ".DS_Store", "._2.JPG", "empty.png"):
        (tmp_path / name).touch()
    before = sorted(tmp_path.rglob("*"))
    listing = list_folder(tmp_path)
    files, notes = check_images(listing.images, tmp_path)
    assert [relative_name(file.path, tmp_path) for file in files] == ["2.JPG", "10.png"]
    said = " ".join(notes + skipped_note(listing.others + listing.hidden, tmp_path))
    assert all(name in said for name in ("cut.jpg", "cut.png", "empty.png", "Thumbs.db", ".DS_Store", "__MACOSX"))
    assert sorted(tmp_path.rglob("*")) == before


@pytest.mark.filterwarnings("ignore:::PIL")
@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.sampled_from(["png", "jpg", "gif", "bmp", "tif", "webp"]), st.integers(0, 10**6), st.integers(0, 255))
def test_a_damaged_file_is_refused_or_decodes(tmp_path_factory, suffix, place, byte):
    Image.fromarray(blocks()).save(path := tmp_path_factory.mktemp("damage") / f"a.{suffix}")
    content = bytearray(path.read_bytes())
    content[place % len(content)] = byte
    path.write_bytes(content)
    try:
        check_image(path)
    except DataError as error:
        assert path.name in str(error)
    else:
        assert decode(path, (5, 7)).shape == (7, 5, 3)
