import json

import numpy as np
import pytest
import torch
from made_data import OBJECTS, make, picture, write
from mmdet.registry import DATASETS
from PIL import Image

from mmsrdet.datasets import images as image_files
from mmsrdet.datasets.scenes import draw_scene
from mmsrdet.errors import InputError


def dataset_of(data, *steps, **options):
    pipeline = [dict(type="LoadImageFromFile"), dict(type="LoadAnnotations"), *steps, dict(type="PackDetInputs")]
    return DATASETS.build(dict(type="DetectionDataset", ann_file=str(data), pipeline=pipeline, **options))


def boxes_cover_the_white(item):
    sample, covered = item["data_samples"], torch.zeros(item["inputs"].shape, dtype=torch.bool)
    for x1, y1, x2, y2 in (
        torch.cat([sample.gt_instances.bboxes.tensor, sample.ignored_instances.bboxes.tensor]).round().int()
    ):
        covered[:, y1:y2, x1:x2] = True
    return torch.equal(item["inputs"] > 127, covered)


def with_orientation(image, tag, path):
    exif = Image.Exif()
    exif[0x0112] = tag
    image.save(path, exif=exif, quality=100)


SAVERS = {
    "grey": lambda image, path: image.convert("L").save(path),
    "palette": lambda image, path: image.convert("P").save(path),
    "rgba": lambda image, path: image.convert("RGBA").save(path),
    "16-bit": lambda image, path: Image.fromarray(np.array(image.convert("L"), np.uint16) * 257).save(path),
    "12 bits of 16": lambda image, path: Image.fromarray(np.array(image.convert("L"), np.uint16) * 16).save(path),
    "turned left": lambda image, path: with_orientation(image.rotate(90, expand=True), 6, path),
    "turned right": lambda image, path: with_orientation(image.rotate(-90, expand=True), 8, path),
    "upside down": lambda image, path: with_orientation(image.rotate(180), 3, path),
}


@pytest.mark.parametrize("kind", ["voc", "yolo"])
@pytest.mark.parametrize(
    ("saver", "suffix"),
    [(name, ".png") for name in SAVERS]
    + [("turned left", s) for s in (".jpg", ".tif", ".webp")]
    + [("16-bit", ".tif")],
)
def test_boxes_land_on_their_objects(saver, suffix, kind, tmp_path):
    data, images = make(kind, tmp_path)
    (images / "a.png").unlink()
    SAVERS[saver](picture(OBJECTS["a"]), images / f"a{suffix}")
    assert boxes_cover_the_white(dataset_of(data)[0])


def test_labels_that_were_drawn_without_the_exif_turn(tmp_path):
    data, images = make("voc", tmp_path)
    (images / "a.png").unlink()
    with_orientation(picture(OBJECTS["a"]), 6, images / "a.jpg")
    assert boxes_cover_the_white(dataset_of(data)[0])


def test_an_image_past_the_limit_is_refused_before_it_is_decoded(tmp_path):
    path = write(tmp_path / "huge.pgm", "P5 30000 30000 255\n")
    with pytest.raises(InputError, match=r"huge\.pgm: 30000×30000 is past the limit"):
        image_files.inspect(path)


def test_an_image_that_training_could_not_read_is_refused_by_the_check(tmp_path):
    Image.fromarray(np.ones((9, 9), np.float32)).save(tmp_path / "float.tif")
    Image.effect_noise((200, 200), 50).save(cut := tmp_path / "cut.jpg")
    cut.write_bytes(cut.read_bytes()[:-3000])
    for name, cause in ("float.tif", "floating-point"), ("cut.jpg", "truncated"):
        with pytest.raises(InputError, match=f"{name}: .*{cause}"):
            image_files.inspect(tmp_path / name)


def test_classes_go_by_name_backgrounds_stay_and_crowds_are_ignored(tmp_path):
    data, _ = make("coco", tmp_path)
    coco = json.loads(data.read_text())
    coco["annotations"][2]["iscrowd"] = 1
    dataset = dataset_of(write(data, json.dumps(coco)), metainfo=dict(classes=("dog", "bird", "cat")))
    samples = [dataset[index]["data_samples"] for index in range(len(dataset))]
    assert [(s.gt_instances.labels.tolist(), len(s.ignored_instances)) for s in samples] == [
        ([2, 0], 0),
        ([], 0),
        ([], 1),
    ]
    with pytest.raises(InputError, match=r"annotations\[0\]: unknown class 'cat'"):
        dataset_of(data, metainfo=dict(classes=("dog",)))


def test_crops_keep_boxes_on_their_objects_and_hold_a_whole_one(tmp_path):
    dataset = dataset_of(make("coco", tmp_path)[0], dict(type="ObjectCrop", size=(90, 300), focus=1))
    np.random.seed(0)
    items = [dataset[0] for _ in range(40)]
    assert all(boxes_cover_the_white(item) and item["inputs"].shape == (3, 100, 90) for item in [*items, dataset[1]])
    assert all(1600 in item["data_samples"].gt_instances.bboxes.areas for item in items)
    assert any(len(item["data_samples"].ignored_instances) for item in items)


def test_scenes_are_seeded_and_span_the_sizes():
    scenes = [draw_scene(np.random.default_rng(seed), 256, 160) for seed in [*range(60), 0]]
    assert np.array_equal(scenes[0][0], scenes[-1][0])
    heights = [box[3] for _, signs in scenes for _, box in signs]
    assert 8 <= min(heights) < 9 and 90 < max(heights) <= 100
    for image, signs in scenes:
        for x, y, w, h in (box for label, box in signs if label == 3 and box[3] > 20):  # no entry: red above the bar
            blue, _, red = image[int(y + h / 4), int(x + w / 2)].tolist()
            assert red > blue + 80
