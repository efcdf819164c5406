import json
import unicodedata
from pathlib import Path

import pytest
from made_data import FORMATS, OBJECTS, make, write

from mmsrdet.datasets.readers import open_data
from mmsrdet.datasets.source import labels_of
from mmsrdet.datasets.splits import choose_sources, source_for
from mmsrdet.errors import InputError


def read(data):
    return source_for(data, "train").read()


def objects_of(labels):
    return {
        unicodedata.normalize("NFC", Path(r.path).stem): [
            (b.name, *(round(c, 6) for c in b.corners)) for b in r.visible()
        ]
        for r in labels.records
    }


@pytest.mark.parametrize("kind", FORMATS)
def test_every_format_gives_the_same_records(kind, tmp_path):
    data, _ = make(kind, tmp_path)
    labels = read(data)
    assert (open_data(data).format, list(labels.classes), labels.errors, labels.notes) == (kind, ["cat", "dog"], [], {})
    assert objects_of(labels) == OBJECTS


@pytest.mark.parametrize("kind", FORMATS)
def test_files_as_people_save_them_read_the_same(kind, tmp_path):
    root = tmp_path / "mes données"
    data, images = make(kind, root)
    for path in [path for path in root.rglob("*") if path.is_file()]:
        if path.suffix != ".png":
            path.write_bytes(b"\xef\xbb\xbf\r\n" + path.read_bytes().replace(b"\n", b"\r\n\r\n"))
        if path != data:
            path = path.rename(path.with_name(unicodedata.normalize("NFD", path.stem) + path.suffix.upper()))
        for stray in (f"._{path.name}", ".DS_Store", "Thumbs.db", "desktop.ini"):
            path.with_name(stray).write_bytes(b"\x00\x05\xff")
    labels = read(data)
    assert (labels.errors, labels.notes, objects_of(labels)) == ([], {}, OBJECTS)
    assert {Path(record.path).parent for record in labels.records} == {images}


@pytest.mark.parametrize("kind", FORMATS)
def test_boxes_are_clipped_or_dropped_and_counted(kind, tmp_path):
    flat = ("dog", 30, 30, 31 if kind == "voc" else 30, 60)
    labels = read(make(kind, tmp_path, {"a": [("cat", 150, 50, 230, 110), flat, ("dog", 210, 0, 220, 10)]})[0])
    assert objects_of(labels) == {"a": [("cat", 150, 50, 200, 100)]}
    assert labels.errors == []
    assert {kind: len(places) for kind, places in labels.notes.items()} == {
        "boxes of zero size, dropped": 1,
        "boxes past the border, clipped": 1,
        "boxes outside their image, dropped": 1,
    }


@pytest.mark.parametrize(
    ("kind", "file", "good", "bad", "place"),
    [
        ("coco", "labels.json", '"category_id": 5', '"category_id": 6', "labels.json: annotations[0]"),
        ("tt100k", "annotations.json", '"xmin": 100', '"xmin": "wide"', "imgs['a'].objects[1]"),
        ("tt100k", "annotations.json", '"category": "cat"', '"category": "cow"', "unknown class 'cow'"),
        ("voc", "Annotations/a.xml", "<xmin>101", "<xmin>1,01", "a.xml:5: bndbox/xmin"),
        ("voc", "Annotations/a.xml", "</annotation>", "", "a.xml: no element found: line"),
        ("voc", "Annotations/a.xml", "<width>200", "<width>400", "a.xml says 400×100"),
        ("kitti", "training/label_2/a.txt", "dog 0 0 0", "dog 0 0", "a.txt:2: expected 15 fields"),
        ("kitti", "training/label_2/a.txt", "100 10 120", "130 10 120", "a.txt:2: corners"),
        ("kitti", "training/label_2/a.txt", "100 10 120", "nan 10 120", "a.txt:2: corners"),
        ("yolo", "labels/train/a.txt", "\n1 ", "\n2 ", "a.txt:2: unknown class 2"),
        ("yolo", "labels/train/a.txt", "0.55", "110", "a.txt:2: coordinates must be fractions"),
    ],
)
def test_all_faults_are_listed_with_their_place(kind, file, good, bad, place, tmp_path):
    data, images = make(kind, tmp_path)
    write(tmp_path / file, (tmp_path / file).read_text().replace(good, bad))
    (images / "b.png").write_bytes((images / "b.png").read_bytes()[:60])
    (images / "café 1.png").unlink()
    expected = [place, "b.png: the image is corrupt"]
    if kind != "yolo":  # whose images, not labels, say what the data set holds
        expected.append("café 1.png: the image is missing")
    errors = read(data).errors
    assert len(errors) == len(expected) and all(any(part in error for error in errors) for part in expected)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.json", '{"images": [', "not valid JSON"),
        ("a.json", "[]", "has neither"),
        ("a.json", '{"images": [], "categories": []}', "holds no images"),
        ("a.yaml", "train: images", "needs `names`"),
        ("a.yaml", "train: images\nnames: [a]", "images does not exist"),
        ("a.yaml", "train: .\nnc: 2\nnames: [a]", "nc is 2"),
        ("a.csv", "", "expected a COCO"),
    ],
)
def test_a_file_that_is_no_data_set_is_named(name, text, message, tmp_path):
    with pytest.raises(InputError, match=f"{name}: .*{message}"):
        read(write(tmp_path / name, text))


def test_yolo_names_stay_text_and_polygons_become_boxes(tmp_path):
    data, _ = make("yolo", tmp_path)
    write(data, "path: /not/on/this/machine\ntrain: ../images/train\nnames:\n  1: 010\n  0: no\n")
    write(tmp_path / "labels/train/b.txt", "1 0.1 0.1 0.5 0.2 0.3 0.9")
    labels = read(data)
    assert (labels.classes, objects_of(labels)["b"]) == ({"no": 0, "010": 1}, [("010", 20, 10, 100, 90)])


def test_tt100k_2021_has_fewer_classes_and_splits_by_folder(tmp_path):
    sign = dict(bbox=dict(xmin=1, ymin=1, xmax=9, ymax=9))
    images = {"1": dict(path="test/1.jpg", objects=[dict(sign, category="pl40"), dict(sign, category="p1")])}
    images["2"] = dict(path="other/2.jpg", objects=[])
    write(tmp_path / "annotations_all.json", json.dumps(dict(types=["p1", "pl40", "i2"], imgs=images)))
    labels = open_data(tmp_path).read("val")
    assert list(labels.classes) == ["i2", "pl40"]
    assert [(record.id, [box.name for box in record.boxes]) for record in labels.records] == [("1", ["pl40"])]


def test_cocos_own_layout(tmp_path):
    data, images = make("coco", tmp_path)
    write(tmp_path / "annotations/instances_train2017.json", data.read_text())
    images.rename(tmp_path / "train2017")
    assert objects_of(labels := read(tmp_path)) == OBJECTS and not labels.errors


def test_a_validation_split_is_made_when_there_is_none(tmp_path):
    data, _ = make("voc", tmp_path, {str(n): OBJECTS["a"] for n in range(20)})
    train, val, _, other = (
        {r.id for r in labels_of(s).records} for seed in (0, 1) for s in choose_sources(data, seed=seed)
    )
    assert (len(train), len(val), len(train | val)) == (16, 4, 20)
    assert val == {r.id for r in choose_sources(data)[1].read().records} != other
    with pytest.raises(InputError, match="20 images are in both"):
        choose_sources(data, val=data)


def test_listed_splits_are_used_and_never_overlap(tmp_path):
    data, _ = make("voc", tmp_path)
    for name, text in dict(trainval="a\nb\n", val="b\n", test="café 1\n", cat_val="b -1\n").items():
        write(tmp_path / f"ImageSets/Main/{name}.txt", text)
    assert [source.split for source in choose_sources(data)] == ["trainval", "test"]
    write(tmp_path / "ImageSets/Main/train.txt", "a.png\nlost\n")
    assert [source.split for source in choose_sources(data)] == ["train", "val"]
    assert read(data).errors == [f"{tmp_path}/ImageSets/Main/train.txt:2: there is no label file for 'lost'"]


@pytest.mark.parametrize(
    ("data", "images", "objects", "ignored", "noted"),
    [
        ("tt100k/annotations.json", 4, 4, 0, []),
        ("kitti", 4, 5, 6, []),
        ("voc", 12, 27, 4, []),
        ("voc_custom", 4, 49, 0, ["boxes of zero size, dropped"]),
        (
            "yolo/config.yaml",
            5,
            13,
            0,
            ["images with no label file, kept as background", "label files with no image, left out"],
        ),
    ],
)
def test_the_real_samples(reference, data, images, objects, ignored, noted):
    labels = read(reference / "formats" / data)
    flags = [box.ignore for record in labels.records for box in record.visible()]
    assert (labels.errors, len(labels.records), flags.count(False), flags.count(True)) == ([], images, objects, ignored)
    assert set(noted) <= set(labels.notes)
