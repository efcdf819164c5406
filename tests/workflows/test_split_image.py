import json

import numpy as np
import pytest
import rasterio
from made_data import coco_json, lay_out, photo, write
from made_images import new_tiff, write_tiff
from PIL import Image

from mmsrdet.datasets.images import read_image
from mmsrdet.datasets.source import labels_of
from mmsrdet.datasets.splits import choose_splits
from mmsrdet.errors import InputError
from mmsrdet.workflows.split_image import split_image

SIZE = 1000, 304
ROW = [("moth", 100 * step + 40, 100, 20, 20) for step in range(10)]  # (class, x, y, w, h)


def labelled(folder, name, boxes=ROW):
    classes = list(dict.fromkeys(box[0] for box in boxes))
    labels = dict(
        images=[dict(id=1, file_name=name, width=SIZE[0], height=SIZE[1])],
        annotations=[dict(image_id=1, category_id=classes.index(kind), bbox=bbox) for kind, *bbox in boxes],
        categories=[dict(id=number, name=kind) for number, kind in enumerate(classes)],
    )
    return write(folder / "labels.json", json.dumps(labels))


def boxes_of(source):
    (record,) = labels_of(source).records
    return [(box.name, *box.corners, box.ignore) for box in record.boxes]


def test_an_orthomosaic_becomes_two_parts_with_every_value_in_its_place(tmp_path):
    values = np.random.default_rng(0).integers(1, 60000, (*SIZE[::-1], 5), np.uint16)
    values[:256, :300] = 7
    transform = rasterio.Affine(0.5, 0, 400_000, 0, -0.5, 5_000_000)
    write_tiff(tmp_path / "ortho.tif", values, nodata=7, crs="EPSG:32633", transform=transform)
    data = labelled(tmp_path, "ortho.tif", [*ROW, ("DontCare", 900, 200, 50, 50)])
    assert "split_image" in choose_splits(data, bands=(1, 2, 3)).remarks[-1]
    with pytest.raises(InputError, match=r"only one image.*split_image"):
        labels_of(choose_splits(data, bands=(1, 2, 3)).train)

    split_image(data, tmp_path / "parts")
    splits = choose_splits(tmp_path / "parts", bands=(5, 4, 3))
    assert boxes_of(splits.train) == [("moth", x, 100, x + 20, 120, False) for x in range(40, 800, 100)]
    assert boxes_of(splits.val) == [
        ("moth", 40, 100, 60, 120, False),
        ("moth", 140, 100, 160, 120, False),
        ("DontCare", 100, 200, 150, 250, True),
    ]
    for name, left, right in ("train", 0, 800), ("val", 800, 1000):
        with rasterio.open(tmp_path / f"parts/images/{name}.tif") as part:
            assert np.array_equal(part.read().transpose(1, 2, 0), values[:, left:right])
            assert (part.nodata, part.crs, part.transform.c) == (7, "EPSG:32633", 400_000 + left / 2)


def test_training_keeps_a_class_that_lies_at_one_end(tmp_path):
    lay_out(tmp_path, {"a.png": photo(0, SIZE)})
    split_image(labelled(tmp_path, "a.png", [*ROW[:9], ("fly", 940, 100, 20, 20)]), tmp_path / "parts")
    splits = choose_splits(tmp_path / "parts")
    assert boxes_of(splits.train)[-1] == ("fly", 740, 100, 760, 120, False)
    assert boxes_of(splits.val) == [("moth", x, 100, x + 20, 120, False) for x in (40, 140)]


def test_an_object_on_the_cut_counts_on_one_side_only(tmp_path):
    lay_out(tmp_path, {"a.png": photo(0, SIZE)})
    split_image(labelled(tmp_path, "a.png", [*ROW[:9], ("moth", 0, 100, 1000, 20)]), tmp_path / "parts")
    splits = choose_splits(tmp_path / "parts")
    assert boxes_of(splits.train)[-1] == ("moth", 0, 100, 700, 120, False)
    assert boxes_of(splits.val)[-1] == ("moth", 0, 100, 300, 120, True)


@pytest.mark.parametrize("kind", ["RGB.png", "RGBA.png", "P.png", "L.png", "LA.png", "RGB.jpg", "masked.tif"])
def test_the_parts_look_like_the_whole(kind, tmp_path):
    pixels = photo(0, SIZE)
    if kind == "masked.tif":
        with new_tiff(tmp_path / kind, SIZE, 3, "uint8") as file:
            file.write(pixels.transpose(2, 0, 1))
            file.write_mask(pixels[..., 0] > 100)
    else:
        Image.fromarray(pixels).convert(kind[:-4]).save(tmp_path / kind, subsampling=0)
    split_image(labelled(tmp_path, kind), tmp_path / "parts")
    joined = np.hstack([read_image(tmp_path / f"parts/images/{name}.tif") for name in ("train", "val")])
    rounding = 2 if kind.endswith(".jpg") else 0
    assert np.abs(joined.astype(int) - read_image(tmp_path / kind)).max() <= rounding


@pytest.mark.parametrize(
    ("names", "out", "cause"),
    [
        (["a.png"], "parts", "no straight cut leaves an object on each side"),
        (["a.png", "b.png"], "parts", "has 2 images"),
        (["a.bmp"], "parts", "only an upright TIFF, PNG or JPEG"),
        (["a.png"], ".", "is not empty"),
    ],
)
def test_what_cannot_be_cut_is_refused_and_nothing_is_written(names, out, cause, tmp_path):
    lay_out(tmp_path, {"labels.json": coco_json(*names)} | dict.fromkeys(names))
    with pytest.raises(InputError, match=cause):
        split_image(tmp_path, tmp_path / out)
    assert len(list(tmp_path.iterdir())) == len(names) + 1
