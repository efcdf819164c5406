"""Folders as labelling tools and benchmarks lay them out."""

import os

import pytest
from made_data import BOX, YOLO_LINE, coco_json, lay_out, voc_xml

from mmsrdet.datasets.readers.per_image import UNLABELLED_FOLDERS
from mmsrdet.datasets.source import Source, labels_of
from mmsrdet.datasets.splits import choose_splits, source_for
from mmsrdet.errors import InputError

COUNTS = 3, 2, 1  # of training, validation and test images
NAMES = "names: [moth]\n"
KITTI, VISDRONE, DOTA = "moth 0 0 0 40 30 56 42 0 0 0 0 0 0 0", "40,30,16,12,1,4,0,0", "40 30 56 30 56 42 40 42 ship 0"


def layout(splits, image, label=None, text=None, *, coco=None, listing=None, line=None, extra=None, unique=False):
    """The files, and each split's images. In a path, {s} is the split and {n} a name, which splits share."""
    files, images = dict(extra or {}), []
    for split, count in zip(splits.split(), COUNTS, strict=False):
        names = [f"{split.lower()}{number}" if unique else f"000{number}" for number in range(count)]
        images.append({image.format(s=split, n=name) for name in names})
        files |= dict.fromkeys(images[-1])
        lines = [line.format(s=split, n=name) for name in names] if line else []
        if label:
            files |= {label.format(s=split, n=name): text for name in names}
        if coco:
            files[coco.format(s=split)] = coco_json(*lines)
        if listing:
            files[listing.format(s=split)] = "\n".join(lines)
    return files, images


def yolo(splits, image, yaml, **more):
    label = image.replace("images", "labels").replace("Images", "Labels").replace(".jpg", ".txt")
    return layout(splits, image, label, YOLO_LINE, extra={"data.yaml": yaml}, **more)


ROBOFLOW_YAML = NAMES + "train: ../train/images\nval: ../valid/images\ntest: ../test/images"
README = {"README.dataset.txt": "Moths > 2024\nhttps://universe.roboflow.com/x\n", "README.roboflow.txt": "v1\n"}
LAYOUTS = {
    "roboflow coco": layout(
        "train valid test", "{s}/{n}.jpg", coco="{s}/_annotations.coco.json", line="{n}.jpg", extra=README
    ),
    "roboflow voc": layout("train valid test", "{s}/{n}.jpg", "{s}/{n}.xml", voc_xml(), extra=README),
    "roboflow yolo": yolo(
        "train valid test",
        "{s}/images/{n}.jpg",
        NAMES + "train: ../train/images\nval: ../valid/images\ntest: ../test/images",
    ),
    "roboflow yolo without its test folder": yolo(
        "train valid",
        "{s}/images/{n}.jpg",
        NAMES + "train: ../train/images\nval: ../valid/images\ntest: ../test/images",
    ),
    "roboflow darknet": layout(
        "train valid",
        "{s}/{n}.jpg",
        "{s}/{n}.txt",
        YOLO_LINE,
        extra=README | {"train/_darknet.labels": "moth", "valid/_darknet.labels": "moth"},
    ),
    "cvat coco": layout(
        "Train Validation Test", "images/{s}/{n}.jpg", coco="annotations/instances_{s}.json", line="{n}.jpg"
    ),
    "cvat coco with images in no subset": layout(
        "default Validation", "images/{s}/{n}.jpg", coco="annotations/instances_{s}.json", line="{n}.jpg"
    ),
    "roboflow yolo with no valid folder": yolo("train test", "{s}/images/{n}.jpg", ROBOFLOW_YAML),
    "roboflow yolo with only a train folder": yolo("train", "{s}/images/{n}.jpg", ROBOFLOW_YAML),
    "label studio coco with the images before upload": layout(
        "all", "photos/{n}.jpg", coco="result.json", line="/data/upload/1/9f3a61c0-{n}.jpg"
    ),
    "label studio yolo with the images before upload": layout(
        "all", "images/{n}.jpg", "labels/9f3a61c0__{n}.txt", YOLO_LINE, extra={"classes.txt": "moth"}
    ),
    "lists with more words in their names": layout(
        "train val",
        "images/{n}.jpg",
        "labels/{n}.txt",
        YOLO_LINE,
        listing="autosplit_{s}.txt",
        line="./images/{n}.jpg",
        unique=True,
        extra={"classes.txt": "moth", "train_log.txt": "epoch 1"},
    ),
    "cvat coco task": layout(
        "default", "images/{s}/a/{n}.jpg", coco="annotations/instances_{s}.json", line="a/{n}.jpg"
    ),
    "cvat voc": layout(
        "Train Validation Test",
        "JPEGImages/{n}.jpg",
        "Annotations/{n}.xml",
        voc_xml(),
        listing="ImageSets/Main/{s}.txt",
        line="{n}",
        unique=True,
        extra={
            "labelmap.txt": "moth:0,0,0::",
            "ImageSets/Main/moth_Train.txt": "train0  1",
            "ImageSets/Action/Train.txt": "train0",
        },
    ),
    "cvat voc task": layout(
        "default",
        "JPEGImages/a/{n}.jpg",
        "Annotations/a/{n}.xml",
        voc_xml(),
        listing="ImageSets/Main/{s}.txt",
        line="a/{n}",
    ),
    "cvat darknet": layout(
        "train valid",
        "obj_{s}_data/{n}.jpg",
        "obj_{s}_data/{n}.txt",
        YOLO_LINE,
        listing="{s}.txt",
        line="data/obj_{s}_data/{n}.jpg",
        extra={"obj.names": "moth", "obj.data": "classes = 1"},
    ),
    "cvat ultralytics": yolo(
        "Train Validation Test",
        "images/{s}/{n}.jpg",
        "Test: Test.txt\nTrain: Train.txt\nValidation: Validation.txt\npath: .\nnames:\n  0: moth",
        listing="{s}.txt",
        line="data/images/{s}/{n}.jpg",
    ),
    "cvat kitti": layout(
        "Train Validation",
        "{s}/image_2/{n}.jpg",
        "{s}/label_2/{n}.txt",
        KITTI,
        extra={"label_colors.txt": "0 0 0 background"},
    ),
    "label studio coco": layout("all", "images/{n} x.jpg", coco="result.json", line="/data/local-files/?d={n}%20x.jpg"),
    "label studio coco from windows": layout(
        "all", "images/{n}.jpg", coco="result.json", line="..\\..\\media\\upload\\2\\{n}.jpg"
    ),
    "label studio yolo": layout(
        "all",
        "images/{n}.jpg",
        "labels/{n}.txt",
        YOLO_LINE,
        extra={"classes.txt": "moth\n", "notes.json": '{"categories": []}'},
    ),
    "label studio voc": layout("all", "images/{n}.jpg", "Annotations/{n}.xml", voc_xml()),
    "labelimg yolo": layout("all", "{n}.jpg", "{n}.txt", YOLO_LINE, extra={"classes.txt": "moth\n"}),
    "labelimg voc in a folder of its own": layout(
        "all",
        "photos/{n}.jpg",
        "boxes/{n}.xml",
        voc_xml(),
        extra={"photos/0000.jpg.aux.xml": "<PAMDataset></PAMDataset>"},
    ),
    "darknet": layout(
        "train valid test",
        "data/obj/{n}.jpg",
        "data/obj/{n}.txt",
        YOLO_LINE,
        listing="data/{s}.txt",
        line="/content/data/obj/{n}.jpg",
        unique=True,
        extra={"data/obj.names": "moth"},
    ),
    "yolo with no yaml and no names": layout("train val", "images/{s}/{n}.jpg", "labels/{s}/{n}.txt", YOLO_LINE),
    "ultralytics validation key": yolo(
        "train val test",
        "images/{s}/{n}.jpg",
        "nc: 1\ntest: images/test\nvalidation: images/val\ntrain: [images/train]",
    ),
    "ultralytics path": yolo(
        "train val", "moths/images/{s}/{n}.jpg", NAMES + "path: moths\ntrain: images/train\nval: images/val"
    ),
    "ultralytics path in its datasets folder": yolo(
        "train val", "moths/images/{s}/{n}.jpg", NAMES + "path: ../datasets/moths\ntrain: images/train\nval: images/val"
    ),
    "ultralytics from windows": yolo(
        "Train Val", "{s}/Images/{n}.jpg", NAMES + "train: C:\\moths\\train\\images\nval: C:\\moths\\val\\images"
    ),
    "ultralytics lists": yolo(
        "train val",
        "images/{s}/{n}.jpg",
        NAMES + "train: /gone/train.txt\nval: val.txt",
        listing="{s}.txt",
        line="./images/{s}/{n}.jpg",
    ),
    "coco 2014": layout(
        "train2014 val2014",
        "{s}/{n}.jpg",
        coco="annotations/instances_{s}.json",
        line="{n}.jpg",
        extra={
            "annotations/person_keypoints_train2014.json": coco_json(),
            "annotations/image_info_test2014.json": coco_json(),
        },
    ),
    "coco files beside split folders": layout(
        "train val test", "unzipped/{s}_images/{n}.jpg", coco="unzipped/{s}.json", line="{n}.jpg"
    ),
    "voc with splits under its folders": layout(
        "TRAIN VAL", "jpegimages/{s}/{n}.JPG", "ANNOTATIONS/{s}/{n}.xml", voc_xml()
    ),
    "voc with masks": layout(
        "all",
        "VOC2012/JPEGImages/{n}.jpg",
        "VOC2012/Annotations/{n}.xml",
        voc_xml(),
        extra={"VOC2012/SegmentationClass/0000.png": None},
    ),
    "kitti with its testing folder": layout(
        "train val",
        "training/image_2/{n}.jpg",
        "training/label_2/{n}.txt",
        KITTI,
        listing="ImageSets/{s}.txt",
        line="{n}",
        unique=True,
        extra={
            "ImageSets/test.txt": "train0",
            "testing/image_2/train0.jpg": None,
            "training/calib/train0.txt": "P0: " + "1 " * 12,
        },
    ),
    "visdrone": layout(
        "train val test-dev",
        "VisDrone2019-DET-{s}/images/{n}.jpg",
        "VisDrone2019-DET-{s}/annotations/{n}.txt",
        VISDRONE,
        extra={"VisDrone2019-DET-test-challenge/images/0000.jpg": None},
    ),
    "dota": layout("train val", "{s}/images/part1/{n}.jpg", "{s}/labelTxt-v1.0/labelTxt/{n}.txt", DOTA),
    "ai-tod": layout(
        "train val test",
        "{s}/images/{n}.jpg",
        coco="annotations/aitod_{s}_v1.json",
        line="{n}.jpg",
        extra={"annotations/aitod_trainval_v1.json": coco_json(), "trainval/images/0000.jpg": None},
    ),
}


@pytest.mark.parametrize("name", LAYOUTS)
def test_the_folder_opens_with_each_image_in_its_split(name, tmp_path):
    files, expected = LAYOUTS[name]
    splits = choose_splits(lay_out(tmp_path, files))
    sources = [splits.train.whole(), None if splits.val.holdout else splits.val, splits.test]
    parts = [labels_of(source) for source in sources if source]
    assert [{os.path.relpath(record.path, tmp_path) for record in part.records} for part in parts] == expected
    assert [(part.errors, part.notes.keys() - {UNLABELLED_FOLDERS}) for part in parts] == [([], set())] * len(parts)
    for record in (record for part in parts for record in part.records):
        assert [box.corners for box in record.boxes] == [pytest.approx(BOX)]


def problems_of(root, files):
    try:
        splits = choose_splits(lay_out(root, files))
        return "\n".join(labels_of(splits.train).errors + labels_of(splits.val).errors)
    except InputError as error:
        return str(error)


A = {"a.png": None}
TRAIN = {"images/train/a.png": None, "labels/train/a.txt": YOLO_LINE}


@pytest.mark.parametrize(
    ("files", "named"),
    [
        ({"x/train.json": coco_json("a.png"), "y/train.json": coco_json("a.png")}, ["x/train.json", "y/train.json"]),
        ({"day.json": coco_json("a.png"), "night.json": coco_json("a.png")} | A, ["day.json", "night.json"]),
        ({"train.json": coco_json("a.png"), "a.xml": voc_xml()} | A, ["train.json", "*.xml"]),
        ({"a.yaml": NAMES + "train: .", "b.yml": NAMES + "train: ."}, ["a.yaml", "b.yml"]),
        ({f"VOC{year}/Annotations/a.xml": voc_xml() for year in (2007, 2012)}, ["VOC2007", "VOC2012"]),
        ({f"instances_train{year}.json": coco_json("a.png") for year in (2014, 2017)}, ["train2014", "train2017"]),
        (
            {f"instances_{name}.json": coco_json("a.png") for name in ("day", "val")},
            ["'day'", "named for train"],
        ),
        ({"all.json": coco_json("a.png"), "x/a.png": None, "y/a.png": None}, ["x/a.png or", "y/a.png"]),
        ({"Annotations/a.xml": voc_xml(), "x/a.png": None, "y/a.jpg": None}, ["x/a.png or", "y/a.jpg"]),
        ({"x/a.xml": voc_xml(), "y/a.xml": voc_xml()} | A, ["x/a.xml and", "y/a.xml"]),
        # A missing image is not replaced by another of its name.
        (
            {"all.json": coco_json("x/a.png", "y/b.png"), "x/b.png": None, "y/b.png": None, "y/a.png": None},
            ["x/a.png: the image is missing"],
        ),
        ({"all.json": coco_json("x/a.png", "y/a.png"), "y/a.png": None}, ["both x/a.png and y/a.png"]),
        ({"train/a.xml": voc_xml(), "train/a.png": None, "val/a.xml": voc_xml()}, ["val/a.png: the image is missing"]),
        (TRAIN | {"d.yaml": NAMES + "train: images/train\nval: /gone/val/images"}, ["/gone/val/images does not exist"]),
        (
            TRAIN | {"d.yaml": NAMES + "train: images/train\nval: images/val", "images/val/b.png": None},
            ["no image of `val` has a label file", "labels/val"],
        ),
        ({"a.xml": voc_xml(), "b.xml": voc_xml(), "val.txt": "a"} | A, ["'val', is named for train"]),
        ({f"{version}/train/a.xml": voc_xml() for version in ("v1", "v2")}, ["v1/train and", "v2/train"]),
        ({"all.json": coco_json("a.png", bbox=[])} | A, ["annotations[0]", "its bbox has 0 values"]),
        ({"20240131-a.xml": voc_xml(), "20240131-b.xml": voc_xml()} | A, ["20240131-a.png: the image is missing"]),
        ({"README.txt": "Moths"} | A, ["found no labels"]),
    ],
)
def test_what_cannot_be_known_is_refused_with_its_cause(files, named, tmp_path):
    message = problems_of(tmp_path, files)
    assert [part for part in named if part not in message] == [], message


def test_voc_files_are_read_at_every_depth_and_folder_names_make_no_false_split(tmp_path):
    stems = ["a", "june/a", "train_station/a"]
    files = {f"Annotations/{stem}.xml": voc_xml() for stem in stems} | {
        f"JPEGImages/{stem}.png": None for stem in stems
    }
    (lay_out(tmp_path, files) / "Annotations/loop").symlink_to(tmp_path)
    records = source_for(tmp_path, "train").read().records
    assert {record.id: record.path for record in records} == {
        stem: f"{tmp_path}/JPEGImages/{stem}.png" for stem in stems
    }


def test_the_pictures_that_predict_drew_are_not_data(tmp_path):
    files = {"images/a.png": None, "labels/a.txt": YOLO_LINE, "data.yaml": NAMES + "train: images"}
    files |= {"images/found/results.json": "[]", "images/found/pictures/a.jpg": None, "images/pictures/b.png": None}
    records = source_for(lay_out(tmp_path, files), "train").read().records
    assert [record.id for record in records] == ["a.png", "pictures/b.png"]


def test_yolo_images_with_no_label_file_are_background(tmp_path):
    labels = source_for(lay_out(tmp_path, {"a.txt": YOLO_LINE, "c.txt": YOLO_LINE, "b.png": None} | A), "train").read()
    assert [len(record.boxes) for record in labels.records] == [1, 0]
    assert sorted(places[0][-5:] for places in labels.notes.values()) == ["b.png", "c.txt"]


def test_a_validation_folder_with_no_labels_is_never_scored_as_background(tmp_path):
    splits = choose_splits(lay_out(tmp_path, TRAIN | {"images/val/b.png": None}))
    assert splits.val.holdout and splits.train.whole().read().notes == {UNLABELLED_FOLDERS: [f"{tmp_path}/images/val"]}


def test_a_config_for_a_folder_of_two_data_sets_reads_the_one_it_always_did_and_says_so(tmp_path):
    lay_out(tmp_path, {"train.json": coco_json("a.png"), "Annotations/a.xml": voc_xml(name="fly")} | A)
    labels = Source(str(tmp_path), split="train").read()
    assert (list(labels.classes), list(labels.notes)) == (["moth"], ["folders of several data sets, read as coco"])


def test_a_table_of_numbers_is_no_second_data_set_but_malformed_labels_are_errors(tmp_path):
    files = {"Annotations/a.xml": voc_xml(), "camera/poses.txt": "1 0.5 0.5 0.1 0.1"}
    assert source_for(lay_out(tmp_path / "voc", files | A), "train").read().format == "voc"
    files = TRAIN | {"images/val/b.png": None, "labels/val/b.txt": "moth;1;2"}
    assert "labels/val/b.txt:1" in problems_of(tmp_path / "yolo", files)


def test_a_label_folder_opens_too_but_a_folder_around_the_data_is_not_taken_for_one(tmp_path):
    def image_of(data):
        (record,) = source_for(tmp_path / data, "train").read().records
        return os.path.relpath(record.path, tmp_path)

    lay_out(tmp_path, TRAIN | {"labels/set/Annotations/a.xml": voc_xml(), "labels/set/photos/a.png": None})
    assert (image_of("labels/train"), image_of("labels/set")) == ("images/train/a.png", "labels/set/photos/a.png")


def test_a_configs_train_means_coco_2017_beside_2014(tmp_path):
    files = {f"annotations/instances_train{year}.json": coco_json("a.png") for year in (2014, 2017)}
    assert Source(str(lay_out(tmp_path, files | A)), split="train").read().source.endswith("train2017.json")


def test_listed_splits_never_overlap_and_what_they_omit_is_told(tmp_path):
    files = {f"{stem}.{kind}": text for stem in "abcd" for kind, text in [("xml", voc_xml()), ("png", None)]}
    lists = dict(trainval="a\nb\n", val="b\n", test="c\n", cat_val="b -1\n")
    splits = choose_splits(lay_out(tmp_path, files | {f"ImageSets/Main/{k}.txt": text for k, text in lists.items()}))
    assert (splits.train.split, splits.val.split, splits.test) == ("trainval", "test", None)
    assert splits.remarks == ["Splits that are not used: 'val'."]
    assert labels_of(splits.train).notes == {"files that no split lists, left out": [f"{tmp_path}/d.xml"]}
    splits = choose_splits(lay_out(tmp_path, {"ImageSets/Main/train.txt": "a.png\nlost\n"}))
    assert (splits.train.split, splits.val.split, splits.test.split) == ("train", "val", "test")
    assert splits.train.read().errors == [f"{tmp_path}/ImageSets/Main/train.txt:2: there is no label file for 'lost'"]


@pytest.mark.parametrize(
    ("case", "counts"),
    dict(
        coco_with_years=(8, 4),
        yolo_validation_key=(8, 4),
        roboflow_voc=(8, 4),
        yolo_stale_paths=(8, 4),
        roboflow_coco_folder=(4, 2),
        voc_in_subfolders=(8, 2),
        cvat_darknet=(8, 2),
        labelimg_yolo=(8, 2),
        label_studio_coco=(5, 1),
        voc_dontcare=(5, 1),
        copies_in_validation=(6, 2),
        jpeg_without_end=(3, 1),
    ).items(),
)
def test_the_reference_cases(reference, case, counts):
    train, val = map(labels_of, choose_splits(reference / "cases" / case)[:2])
    assert (len(train.records), len(val.records), list(train.classes), train.errors + val.errors) == (
        *counts,
        ["moth"],
        [],
    )
