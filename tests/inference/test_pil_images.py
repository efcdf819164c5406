import cv2
import numpy as np
import pytest
from made_images import Patches, painted, with_orientation
from PIL import Image, ImageSequence

from mmsrdet.errors import InputError
from mmsrdet.inference import Predictor

BOX = [30, 10, 50, 40]
NOISE = np.random.default_rng(0).integers(0, 256, (6, 8, 3), np.uint8)


@pytest.mark.parametrize("mode", Image.MODES)
def test_a_bright_patch_is_found_in_every_mode_and_red_stays_red(mode):
    is_grey = Image.getmodebase(mode) == "L"
    pixels = painted((80, 60), [BOX])
    image = Image.fromarray(pixels[..., 0] if is_grey else pixels)
    image = image.convert("LA").convert(mode) if mode == "La" else image.convert(mode)
    if mode.startswith("I;16"):
        image = Image.frombytes(mode, image.size, np.repeat(pixels[..., 0], 2).tobytes())
    found = Predictor(Patches())(image)
    assert found.labels.tolist() == ([0, 0, 1] if is_grey else [1]) and (found.boxes == BOX).all()


@pytest.mark.parametrize("bands", [None, (3, 1, 1)])
@pytest.mark.parametrize("exif", [True, False])
@pytest.mark.parametrize("tag", range(1, 9))
def test_a_pil_image_is_seen_as_its_file_is(tag, exif, bands, tmp_path):
    with_orientation(Image.fromarray(NOISE), tag, path := tmp_path / "a.png")
    predictor = Predictor(Patches(), exif=exif, bands=bands)
    assert np.array_equal(predictor.open(Image.open(path)), predictor.open(path))


def test_16_bits_are_stretched_and_a_tiff_file_is_turned_once(tmp_path):
    cv2.imwrite(str(tmp_path / "deep.png"), NOISE[..., 0].astype(np.uint16) + 9000)
    Image.fromarray(NOISE).save(tmp_path / "turned.tif", tiffinfo={0x0112: 3})
    predictor = Predictor(Patches())
    for path in tmp_path.iterdir():
        assert np.array_equal(predictor.open(Image.open(path)), predictor.open(path))


def test_each_frame_of_an_animation_gets_its_own_result(tmp_path):
    first, *rest = (Image.fromarray(painted((80, 60), [[x, 0, x + 9, 9]])) for x in range(5))
    first.save(tmp_path / "a.gif", save_all=True, append_images=rest)
    results = Predictor(Patches())(ImageSequence.Iterator(Image.open(tmp_path / "a.gif")))
    assert [found.boxes[0, 0] for found in results] == list(range(5))


def test_a_truncated_image_is_named(tmp_path):
    Image.fromarray(NOISE).save(path := tmp_path / "a.png")
    path.write_bytes(path.read_bytes()[:100])
    with pytest.raises(InputError, match=r"a\.png: the image cannot be read"):
        Predictor(Patches())(Image.open(path))
