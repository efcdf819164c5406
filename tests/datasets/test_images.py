import os
import shutil
import struct
import zlib

import cv2
import numpy as np
import pytest
from made_data import write
from made_images import new_tiff, with_orientation, write_tiff
from PIL import Image, ImageOps

from mmsrdet.datasets.decoding import Decoding
from mmsrdet.datasets.images import from_array, inspect, open_image, read_image
from mmsrdet.datasets.windows import thumbnail
from mmsrdet.errors import InputError

RGB = np.random.default_rng(0).integers(0, 256, (40, 60, 3), np.uint8)
OLD_RUN = Decoding.from_data(None)


def frame(level, side=14, warmer=100, dtype=np.uint16):
    """Noise of ±10 around `level`, and a warm square at (40, 30)."""
    values = level + np.random.default_rng(0).integers(-10, 11, (240, 320))
    values[30 : 30 + side, 40 : 40 + side] = level + warmer
    return values.astype(dtype)


def stands_out(pixels):
    return pixels[32, 42].min() > np.percentile(pixels[100:], 99.9) + 80


@pytest.mark.parametrize("decoding", [Decoding(), OLD_RUN])
@pytest.mark.parametrize("side", [5, 14, 20, 100])
def test_an_object_in_a_narrow_band_is_visible_whatever_its_size(side, decoding):
    assert stands_out(from_array(frame(51_600, side), decoding)[:, :, 0][np.r_[0:100, 140:240]])


@pytest.mark.parametrize("decoding", [Decoding(), OLD_RUN])
@pytest.mark.parametrize("value", [0, 4096, 40_000, 65_535])
@pytest.mark.parametrize("place", [np.s_[200, 200], np.s_[100::9, ::11], np.s_[:, 250]], ids=["one", "many", "column"])
def test_hot_and_dead_pixels_change_no_other(place, value, decoding):
    clean = frame(1500, warmer=1500)
    spoiled = clean.copy()
    spoiled[place] = value
    difference = from_array(spoiled, decoding).astype(int) - from_array(clean, decoding)
    assert np.abs(difference[clean == spoiled]).max() <= 8  # the noise of the frame is about 150


@pytest.mark.parametrize(
    ("value", "dtype"), [(0, np.uint16), (65_535, np.uint16), (-9999, np.float32), (np.nan, float)]
)
def test_a_border_of_fill_does_not_flatten_the_rest(value, dtype):
    values = frame(30_000, dtype=dtype)
    values[:, 200:] = value
    assert stands_out(from_array(values)[:, :200])


@pytest.mark.parametrize("bits", [8, 12, 16])
def test_a_run_of_the_last_release_keeps_its_scaling_by_depth(bits):
    values = np.random.default_rng(0).integers(2**bits // 4, 2**bits, (50, 50, 3)).astype(np.uint16)
    assert np.array_equal(from_array(values, OLD_RUN), values >> (bits - 8))
    small_object = frame(1500, side=4, warmer=1500)
    assert np.array_equal(from_array(small_object, OLD_RUN)[..., 0], small_object >> 4)


def test_eight_bits_that_were_widened_come_back_exactly():
    assert np.array_equal(from_array((RGB // 2).astype(np.uint16) * 257), RGB // 2)


def test_the_runs_stretch_holds_for_a_quiet_frame_and_follows_a_drift():
    decoding = Decoding(stretch=((1000.0, 1255.0),) * 3)
    assert Decoding.from_data(decoding.as_data()) == decoding
    quiet = frame(1100, warmer=0)
    assert np.array_equal(from_array(quiet, decoding)[..., 0], quiet - 1000)
    drifted = from_array(frame(9000, 30), decoding)
    assert drifted[32, 42, 0] == 255 and np.median(drifted) == 155
    reflectance = frame(1100, 30, dtype=np.float32) / 10_000
    assert np.array_equal(from_array(reflectance, decoding), from_array(reflectance))


@pytest.mark.parametrize("dtype", ["uint16", "int16", "uint32", "int32", "float32", "float64"])
def test_a_tiff_of_any_depth_is_stretched_without_its_no_data(dtype, tmp_path):
    values = np.tile(np.arange(100, 356).repeat(4), (20, 1)).astype(dtype)
    values[:8] = 20_000
    pixels = read_image(write_tiff(tmp_path / "a.tif", values, nodata=20_000))
    assert not pixels[:8].any() and np.array_equal(pixels[10, ::4, 0], np.arange(256))


@pytest.mark.parametrize("fourth", [0, 255, RGB[..., 0], 255 * (RGB[..., 0] > 127)])
def test_a_fourth_band_that_is_marked_as_alpha_leaves_the_colours_alone(fourth, tmp_path):
    values = np.dstack([RGB, np.broadcast_to(fourth, RGB.shape[:2])]).astype(np.uint8)
    Image.fromarray(values).save(tmp_path / "a.tif")
    assert np.array_equal(read_image(tmp_path / "a.tif"), RGB[..., ::-1])


@pytest.mark.parametrize("mode", ["1", "L", "LA", "P", "RGB", "CMYK"])
def test_an_ordinary_tiff_is_read_as_pillow_reads_it(mode, tmp_path):
    Image.fromarray(RGB).convert(mode).save(path := tmp_path / "a.tif", compression="tiff_lzw")
    assert np.array_equal(read_image(path), np.array(Image.open(path).convert("RGB"))[..., ::-1])


@pytest.mark.parametrize("options", [{}, dict(bigtiff="yes"), dict(bigtiff="yes", endianness="big", interleave="band")])
def test_bands_are_chosen_from_one_and_asked_for_when_there_are_many(options, tmp_path):
    values = np.dstack([RGB, RGB // 2, RGB[..., :2] // 3])
    path = write_tiff(tmp_path / "a.tif", values, photometric="minisblack", **options)
    for pixels in (read_image(path, Decoding(bands=(8, 4, 1))), from_array(values, Decoding(bands=(8, 4, 1)))):
        assert np.array_equal(pixels, values[..., [0, 3, 7]])
    assert inspect(path, whole=False).width == 60
    with pytest.raises(InputError, match=r"a\.tif: has 8 bands; choose three with --bands"):
        inspect(path)
    with pytest.raises(InputError, match=r"a\.tif: has 8 bands, counted from 1, so --bands cannot be 0 1 2"):
        inspect(path, bands=(0, 1, 2))


def test_bands_mean_the_same_in_a_png(tmp_path):
    values = np.dstack([RGB, RGB[..., 0] // 2])
    Image.fromarray(values).save(tmp_path / "a.png")
    assert np.array_equal(read_image(tmp_path / "a.png", Decoding(bands=(4, 1, 2))), values[..., [1, 0, 3]])


def test_windows_of_a_large_tiff_share_one_stretch_with_the_whole(tmp_path):
    values = np.add.outer(np.arange(2000), np.arange(3400)).astype(np.uint16)
    raster = open_image(write_tiff(tmp_path / "a.tif", values, tiled=True))
    whole = from_array(values)
    assert not isinstance(raster, np.ndarray) and np.array_equal(raster[1900:, 50:900], whole[1900:, 50:900])
    assert np.abs(thumbnail(raster, 700).astype(int) - thumbnail(whole, 700)).max() <= 1


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif", ".webp"])
@pytest.mark.parametrize("tag", range(1, 9))
def test_orientations_are_pillows(tag, suffix, tmp_path):
    with_orientation(Image.fromarray(RGB), tag, path := tmp_path / f"a{suffix}")
    with_orientation(Image.fromarray(RGB), 1, plain := tmp_path / f"b{suffix}")
    stored = read_image(plain)
    oracle = Image.fromarray(stored)
    oracle.getexif()[0x0112] = tag
    shown, header = np.array(ImageOps.exif_transpose(oracle)), inspect(path)
    assert np.array_equal(read_image(path), shown) and np.array_equal(read_image(path, Decoding(exif=False)), stored)
    assert (header.height, header.width, header.orientation) == (*shown.shape[:2], tag)


@pytest.mark.parametrize("options", [{}, dict(progressive=True), dict(restart_marker_rows=1)])
def test_a_jpeg_needs_every_pixel_but_no_end_marker(options, tmp_path):
    Image.fromarray(RGB).save(path := tmp_path / "a.jpg", **options)
    data, whole = path.read_bytes(), read_image(path)
    for ending in (b"", b"\xff", bytes(50), b"\xff\xd9 a trailer \xff\xda"):
        path.write_bytes(data[:-2] + ending)
        assert inspect(path).width == 60 and np.array_equal(read_image(path), whole)
    for cut in (20, 700):
        path.write_bytes(data[:-cut])
        for read in (inspect, read_image):
            with pytest.raises(InputError, match=r"a\.jpg: the image is corrupt"):
                read(path)


def test_damaged_exif_tags_leave_the_pixels_usable(tmp_path):
    Image.fromarray(RGB).save(tmp_path / "a.jpg", exif=b"Exif\0\0 not tags at all")
    assert inspect(tmp_path / "a.jpg").orientation == 1 and read_image(tmp_path / "a.jpg").shape == RGB.shape


def test_a_damaged_tiff_is_named_by_the_check(tmp_path):
    path = write_tiff(tmp_path / "a.tif", frame(1000))
    data = path.read_bytes()
    for damaged in (data[: len(data) // 2], data[:6]):
        path.write_bytes(damaged)
        with pytest.raises(InputError, match=r"a\.tif: the image is corrupt"):
            inspect(path)


def test_a_tiff_with_a_latin_1_name_is_read(tmp_path):
    path = shutil.copy(write_tiff(tmp_path / "a.tif", RGB), tmp_path / os.fsdecode(b"caf\xe9.tif"))
    assert np.array_equal(read_image(path), RGB[..., ::-1])


def test_an_image_past_a_limit_is_refused_before_it_is_decoded(tmp_path):
    with pytest.raises(InputError, match=r"huge\.pgm: 30000×30000 is past the limit .* TIFF"):
        inspect(write(tmp_path / "huge.pgm", "P5 30000 30000 255\n"))
    options = dict(tiled=True, sparse_ok=True, blockxsize=4096, blockysize=4096, compress="deflate")
    new_tiff(tmp_path / "huge.tif", (300_000, 300_000), 1, "uint8", **options).close()
    with pytest.raises(InputError, match=r"huge\.tif: 300000×300000 is past the limit"):
        inspect(tmp_path / "huge.tif")


def test_pillows_own_limit_stays_in_force_for_others(tmp_path, monkeypatch):
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 100_000_000)  # SAHI lifts it on import
    data = bytearray(cv2.imencode(".png", RGB)[1].tobytes())
    data[16:24] = struct.pack(">II", 19_000, 19_000)
    data[29:33] = struct.pack(">I", zlib.crc32(data[12:29]))
    (path := tmp_path / "large.png").write_bytes(data)
    assert inspect(path, whole=False).width == 19_000
    with pytest.raises(Image.DecompressionBombError):
        Image.open(path)
