"""Which images a results file is scored on."""

import os
import shutil
from dataclasses import replace

import numpy as np
import pytest
from made_data import YOLO_LINE, coco_json, lay_out, photo, voc_xml
from PIL import Image

from mmsrdet.datasets.source import labels_of
from mmsrdet.datasets.splits import choose_splits
from mmsrdet.errors import InputError
from mmsrdet.evaluation.boxes import Detections, Truth
from mmsrdet.evaluation.from_files import evaluate_files
from mmsrdet.files import read_json, write_json

RIGHT, WRONG = [40, 30, 16, 12], [100, 80, 16, 12]


def ap(truth, results, **options):
    return pytest.approx(evaluate_files("coco", truth, results, **options)["coco/bbox_mAP"])


def named(folder, boxes, **more):
    rows = [
        dict(file_name=name, category_name="moth", bbox=box, score=0.9 if box == WRONG else 0.5, **more)
        for name, box in boxes.items()
    ]
    write_json(folder / "found.json", rows)
    return folder / "found.json"


@pytest.mark.parametrize("kind", ["yolo", "coco", "coco with no images"])
def test_a_training_image_does_not_count_against_a_validation_image_of_its_name(kind, tmp_path):
    images = ["images/train/0001.png", "images/val/0001.png"]
    files = {} if "no images" in kind else dict.fromkeys(images)
    if kind == "yolo":
        files |= {f"labels/{split}/0001.txt": YOLO_LINE for split in ("train", "val")} | {"classes.txt": "moth"}
    else:
        files |= {f"{split}.json": coco_json("0001.png") for split in ("train", "val")}
    data, said = lay_out(tmp_path / "data", files), []
    assert ap(data, named(tmp_path, {"train/0001.png": WRONG, "val/0001.png": RIGHT}), say=said.append) == 1
    assert "first: train/0001.png" in said[0]
    assert ap(data, named(tmp_path, {"0001.png": RIGHT})) == 1
    with pytest.raises(InputError, match=r"none of its images, such as 'train/0001.png', is scored"):
        ap(data, named(tmp_path, {"train/0001.png": RIGHT}))


def test_images_of_one_name_are_told_apart_by_their_folders(tmp_path):
    truth = lay_out(tmp_path, {"val.json": coco_json("seq0/0001.png", "seq1/0001.png")}) / "val.json"
    found = {"all\\seq0\\0001.png": RIGHT, "all/seq1/0001.png": RIGHT, "all/seq2/0001.png": WRONG}
    assert ap(truth, named(tmp_path, found)) == 1
    with pytest.raises(InputError, match=r"'0001.png' could be .*seq0/0001.png or .*seq1/0001.png"):
        ap(truth, named(tmp_path, {"0001.png": RIGHT}))
    with pytest.raises(InputError, match=r"image '0002.png' is not in"):
        ap(truth, named(tmp_path, {"seq0/0001.png": RIGHT, "0002.png": RIGHT}))


def perfect_run(folder, labels):
    truth = Truth.of(labels)
    found = Detections(truth.image, truth.label, truth.boxes, np.ones(len(truth)))
    write_json(folder / "results.json", found.as_coco(labels))
    write_json(folder / "truth.json", labels.as_data())
    return folder / "results.json"


def test_a_holdouts_results_are_scored_on_the_holdout(tmp_path):
    data = lay_out(
        tmp_path / "data", {f"{n}.{end}": x for n in range(20) for end, x in [("png", None), ("xml", voc_xml())]}
    )
    assert ap(data, perfect_run(tmp_path / "run", labels_of(choose_splits(data, seed=7).val))) == 1
    assert ap(data, tmp_path / "run/results.json", split="all") == 21 / 101
    default = choose_splits(data).val
    for source in (default, replace(default, holdout_by="image")):
        held = labels_of(source)
        assert ap(data, shutil.copy(perfect_run(tmp_path / "run", held), tmp_path / "copied.json")) == 1
    assert ap(data, named(tmp_path, {os.path.basename(record.path): RIGHT for record in held.records})) == 1
    # One detection that happens to be in the holdout is a poor result on all the images.
    assert ap(data, named(tmp_path, {os.path.basename(held.records[0].path): RIGHT})) == 6 / 101


def test_the_results_of_mim_test_are_scored_on_the_test_split_though_its_ids_repeat(three_splits, tmp_path):
    assert ap(three_splits, perfect_run(tmp_path / "tested", labels_of(choose_splits(three_splits).test))) == 1


def test_fractions_follow_the_frame_that_is_asked_for(tmp_path):
    lay_out(tmp_path, {"a.txt": YOLO_LINE, "classes.txt": "moth"})
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(photo(0)).save(tmp_path / "a.jpg", exif=exif)
    assert ap(tmp_path, named(tmp_path, {"a.jpg": RIGHT}, exif="ignored"), exif=False) == 1
    with pytest.raises(InputError, match="another frame"):
        ap(tmp_path, named(tmp_path, {"a.jpg": RIGHT}, exif="applied"), exif=False)


@pytest.mark.parametrize(("case", "truth"), [("duplicate_boxes", "data.yaml"), ("cvat_rotation", "truth.json")])
def test_the_reference_cases(reference, case, truth):
    folder = reference / "cases" / case
    assert ap(folder / truth, folder / "results.json") == 1


@pytest.fixture
def three_splits(tmp_path):
    """Each has one image, whose id is the same in all."""
    files = {f"{split}.json": coco_json(f"{split}.png") for split in ("train", "val")}
    files |= {"test.json": coco_json("test.png", bbox=WRONG)} | dict.fromkeys(["train.png", "val.png", "test.png"])
    return lay_out(tmp_path / "data", files)


@pytest.mark.parametrize("split", ["train", "test"])
def test_the_split_that_has_the_results_images_is_suggested(three_splits, tmp_path, split):
    results = named(tmp_path, {f"{split}.png": RIGHT})
    with pytest.raises(InputError, match=rf"Its images are of the split '{split}'. Give --split {split}$"):
        ap(three_splits, results)
    with pytest.raises(InputError, match=rf"Give .*data as TRUTH, with --split {split}$"):
        ap(three_splits / "val.json", results)
    with pytest.raises(InputError, match=r"image 'other.png' is not in \S*$"):
        ap(three_splits, named(tmp_path, {"other.png": RIGHT}))


def test_where_ids_repeat_the_boxes_tell_the_split(three_splits, tmp_path):
    def results(box):
        image_id = read_json(three_splits / "val.json")["images"][0]["id"]
        write_json(tmp_path / "found.json", [dict(image_id=image_id, category_name="moth", bbox=box, score=0.9)])
        return tmp_path / "found.json"

    with pytest.raises(InputError, match=r"'test', where 100% .* against 0% here. Give --split test, or --split val"):
        ap(three_splits, results(WRONG))
    assert ap(three_splits, results(WRONG), split="test") == 1
    assert ap(three_splits, results(RIGHT)) == 1
    assert ap(three_splits, results([0, 0, 5, 5])) == 0  # poor results are no sign of another split
    for truth, split in [(three_splits, "val"), (three_splits / "val.json", None)]:
        said = []
        assert ap(truth, results(WRONG), split=split, say=said.append) == 0 and said[0].endswith("--split test.")
