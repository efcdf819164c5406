import json

import cv2
import numpy as np
import pytest
import torch
from made_data import OBJECTS, make, picture, write
from made_images import painted, with_orientation, write_survey
from mmdet.registry import DATASETS
from PIL import Image

from mmsrdet.datasets.cells import count_samples
from mmsrdet.datasets.scenes import draw_scene
from mmsrdet.datasets.source import labels_of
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


@pytest.mark.parametrize("kind", ["voc", "yolo", "kitti"])
@pytest.mark.parametrize("tag", [2, 3, 6, 8])
def test_labels_that_were_drawn_without_the_exif_turn(tag, kind, tmp_path):
    objects = OBJECTS | {f"more{n}": [("cat", 130 + 5 * n, 10 + n, 150 + 5 * n, 30)] for n in range(4)}
    data, images = make(kind, tmp_path, objects)
    for stem, own in objects.items():
        with_orientation(picture(own), tag, images / f"{stem}.png")
    dataset = dataset_of(data)
    assert all(boxes_cover_the_white(dataset[index]) for index in range(7))


def test_a_frame_that_is_in_doubt_is_asked_for(tmp_path):
    data, images = make("yolo", tmp_path)
    for stem, own in OBJECTS.items():
        with_orientation(picture(own), 6, images / f"{stem}.png")
    with pytest.raises(InputError, match=r"a\.png: has an EXIF orientation.*--exif ignore"):
        dataset_of(data)
    assert boxes_cover_the_white(dataset_of(data, exif=False)[0])


def survey_labels(path, size, boxes):
    annotations = [dict(image_id=1, category_id=1, bbox=[x1, y1, x2 - x1, y2 - y1]) for x1, y1, x2, y2 in boxes]
    images = [dict(id=1, file_name=path.name, width=size[0], height=size[1])]
    labels = dict(images=images, annotations=annotations, categories=[dict(id=1, name="seal")])
    return write(path.with_suffix(".json"), json.dumps(labels))


def test_cells_cover_a_large_image_and_hold_every_object_whole(tmp_path):
    rng = np.random.default_rng(0)
    corners = np.mgrid[0:900:150, 0:600:150].reshape(2, -1).T + rng.integers(0, 40, (24, 2))
    boxes = np.hstack([corners, corners + rng.integers(5, 100, (24, 2))]).tolist()
    cv2.imwrite(str(path := tmp_path / "large.png"), painted((900, 600), boxes, boxes, boxes))
    data = survey_labels(path, (900, 600), boxes)
    dataset, seen, whole = dataset_of(data, cell=200), np.zeros((600, 900), bool), set()
    for index in range(len(dataset)):
        info, item = dataset.get_data_info(index), dataset[index]
        x1, y1, x2, y2 = info["window"]
        seen[y1:y2, x1:x2] = True
        objects = [one["bbox"] for one in info["instances"] if not one["ignore_flag"]]
        whole |= {tuple(np.add(box, (x1, y1, x1, y1))) for box in objects}
        assert item["inputs"].shape == (3, 200, 200) and boxes_cover_the_white(item)
        assert dataset.get_cat_ids(index) == [0] * len(objects)
    assert seen.all() and whole >= set(map(tuple, boxes))
    assert len(dataset) == count_samples(labels_of(dataset.source), 200)
    assert len(dataset_of(data)) == len(dataset_of(data, cell=200, test_mode=True)) == 1


def test_a_survey_is_cut_unasked_and_cells_with_no_data_are_left_out(tmp_path):
    boxes = [[200, 200, 240, 230], [4700, 4800, 4730, 4840]]
    path = write_survey(tmp_path / "survey.tif", (5000, 5000), boxes)
    dataset = dataset_of(survey_labels(path, (5000, 5000), boxes), bands=[5, 5, 5])
    assert [dataset.get_data_info(index)["window"] for index in range(len(dataset))] == [
        (0, 0, 768, 768),
        (4232, 4232, 5000, 5000),
    ]
    assert boxes_cover_the_white(dataset[0]) and boxes_cover_the_white(dataset[1])


@pytest.mark.parametrize("options", [{}, dict(cell=64), dict(cell=64, cache_mb=0.001)])
def test_an_image_is_decoded_once_and_no_transform_can_spoil_it(options, tmp_path, monkeypatch):
    def scribble(results):
        results["img"][:] = 255 - results["img"]
        return results

    dataset, decoded, decode = dataset_of(make("coco", tmp_path)[0], scribble, **options), [], cv2.imdecode
    monkeypatch.setattr(cv2, "imdecode", lambda *args: decoded.append(1) or decode(*args))
    first, second = ([dataset[index]["inputs"] for index in range(len(dataset))] for _ in range(2))
    assert len(decoded) == 3 and all(map(torch.equal, first, second, strict=True))
    assert all(boxes_cover_the_white(dict(dataset[n], inputs=255 - second[n])) for n in range(len(dataset)))


def test_the_cache_keeps_to_its_size(tmp_path):
    dataset = dataset_of(make("coco", tmp_path)[0], cache_mb=0.12)  # room for two images of 60,000 bytes
    assert all(boxes_cover_the_white(dataset[index]) for index in range(3))
    assert len(dataset.cache.entries) == 2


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
