import json
import re
import unicodedata
from pathlib import Path

import pytest
from made_data import BOX, FORMATS, OBJECTS, YOLO_LINE, coco_json, lay_out, make, photo, voc_xml, write

from mmsrdet.datasets.readers import open_data
from mmsrdet.datasets.splits import source_for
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
        ("dota", "labelTxt/a.txt", "100 10 120 10", "100 10", "a.txt:4: expected 8 coordinates"),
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
        ("a.json", '{"images": [], "annotations": [], "categories": []}', "holds no images"),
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


def boxes_in(root, files, data=""):
    labels = read(lay_out(root, files) / data)
    assert labels.errors == []
    return labels, [(box.name, box.corners, box.ignore) for record in labels.records for box in record.boxes]


@pytest.mark.parametrize("kind", FORMATS)
def test_a_repeated_box_counts_once(kind, tmp_path):
    labels = read(make(kind, tmp_path, {"a": [*OBJECTS["a"], OBJECTS["a"][0]]})[0])
    assert objects_of(labels) == {"a": OBJECTS["a"]} and len(labels.notes["repeated boxes, dropped"]) == 1


@pytest.mark.parametrize(
    ("degrees", "upright"), [(90, (42, 28, 54, 44)), (180, BOX), (-30, (38.07, 26.8, 57.93, 45.2))]
)
def test_cvats_rotation_gives_the_upright_box_around_the_turned_one(degrees, upright, tmp_path):
    turned = [dict(image_id=0, category_id=1, bbox=[40, 30, 16, 12], attributes=dict(rotation=degrees))]
    attribute = f"<attributes><attribute><name>rotation</name><value>{degrees}</value></attribute></attributes>"
    for name, text in {"a.json": coco_json("a.png", annotations=turned), "a.xml": voc_xml(attribute)}.items():
        _, [(_, corners, _)] = boxes_in(tmp_path / name[2:], {name: text, "a.png": None})
        assert corners == pytest.approx(upright, abs=0.01)


@pytest.mark.parametrize(
    "files",
    [
        {"a.xml": voc_xml(), "b.xml": voc_xml(name="DontCare")},
        {"classes.txt": "don't care\nmoth", "a.txt": "1" + YOLO_LINE[1:], "b.txt": YOLO_LINE},
    ],
)
def test_dontcare_is_a_region_and_no_class(files, tmp_path):
    labels, boxes = boxes_in(tmp_path, files | {"a.png": None, "b.png": None})
    assert (list(labels.classes), [ignore for _, _, ignore in boxes]) == (["moth"], [False, True])


def test_one_name_in_two_encodings_is_one_class_and_old_mac_line_ends_read(tmp_path):
    files = {"a.xml": voc_xml(name="caf\xe9"), "b.xml": voc_xml(name="cafe\u0301"), "a.png": None, "b.png": None}
    assert boxes_in(tmp_path / "voc", files)[1] == [("caf\xe9", BOX, False)] * 2
    files = {"data.yaml": "train: .\rnames: [moth]\r", "a.txt": YOLO_LINE.replace("\n", "\r"), "a.png": None}
    assert boxes_in(tmp_path / "yolo", files)[1] == [("moth", BOX, False)]


def test_a_voc_object_with_no_box_is_counted_but_another_shape_is_not_passed_over(tmp_path):
    bare = "<annotation><object><name>sky</name></object></annotation>"
    labels, boxes = boxes_in(tmp_path, {"a.xml": voc_xml(), "b.xml": bare, "a.png": None, "b.png": None})
    assert (boxes, len(labels.records)) == ([("moth", BOX, False)], 2)
    assert labels.notes == {"objects with no box, dropped": [f"{tmp_path}/b.xml:1"]}
    write(tmp_path / "b.xml", bare.replace("</name>", "</name><polygon><x1>1</x1></polygon>"))
    assert read(tmp_path).errors == [f"{tmp_path}/b.xml:1: the object has <polygon>, but no <bndbox>"]


@pytest.mark.parametrize(
    ("stem", "size", "metres"), [("a", (1242, 375), 1.5), ("000001", (160, 120), 1.5), ("000001", (1242, 375), 0)]
)
def test_trucks_and_vans_are_classes_in_any_kitti_set_but_the_benchmark(stem, size, metres, tmp_path):
    def classes(root, stem, size, metres):
        lines = "".join(f"{name} 0 0 0 40 30 56 42 {metres} 1 1 0 0 0 0\n" for name in ("Car", "Van", "Truck"))
        return boxes_in(root, {f"label_2/{stem}.txt": lines, f"image_2/{stem}.jpg": photo(0, size)})

    benchmark, kept = classes(tmp_path / "kitti", "000001", (1242, 375), 1.5)
    assert (list(benchmark.classes), kept) == (
        ["Car", "Pedestrian", "Cyclist"],
        [("Car", BOX, False), ("Van", BOX, True)],
    )
    own, boxes = classes(tmp_path / "own", stem, size, metres)
    assert list(own.classes) == ["Car", "Van", "Truck"] and not any(ignore for _, _, ignore in boxes)
    # A model with the benchmark's classes still reads it by the benchmark's rules.
    three = own.with_classes(list(benchmark.classes))
    assert (three.errors, three.records[0].boxes) == ([], benchmark.records[0].boxes)


@pytest.mark.parametrize(
    ("bbox", "cause"),
    [((0.25, 0.25, 0.1, 0.1), "normalised to fractions"), ((100, 80, 130, 110), r"like \[x1, y1, x2")],
)
def test_coco_boxes_in_other_units_are_refused(bbox, cause, tmp_path):
    names = ["a.png", "b.png", "c.png"]
    (error,) = read(lay_out(tmp_path, dict.fromkeys(names) | {"x.json": coco_json(*names, bbox=bbox)})).errors
    assert "x.json" in error and re.search(cause, error)


def test_absent_coco_keys_are_named(tmp_path):
    text = coco_json("a.png").replace("file_name", "filename")
    assert read(write(tmp_path / "a.json", text)).errors == [f'{tmp_path}/a.json: images[0] has no "file_name"']
    with pytest.raises(InputError, match=r'no list "annotations".* no "file_name".*"annotation"'):
        read(write(tmp_path / "a.json", text.replace("annotations", "annotation")))


def test_roboflows_parent_category_is_no_class_even_under_its_childs_name(tmp_path):
    categories = [dict(id=0, name="moth", supercategory="none"), dict(id=1, name="moth", supercategory="moth")]
    labels, _ = boxes_in(tmp_path, {"a.json": coco_json("a.png", categories=categories), "a.png": None})
    assert labels.classes == {"moth": 1}


def test_labelimgs_class_lists_may_differ_from_folder_to_folder(tmp_path):
    files = {"june/classes.txt": "moth\nfly\n", "july/classes.txt": "fly\n"}
    files |= {
        f"{month}/a.{kind}": text for month in ("june", "july") for kind, text in [("txt", YOLO_LINE), ("png", None)]
    }
    labels, _ = boxes_in(tmp_path, files)
    assert {record.id: record.boxes[0].name for record in labels.records} == {"july/a": "fly", "june/a": "moth"}
    assert labels.classes == {"fly": 0, "moth": 1}


def test_visdrone_has_ten_classes_and_ignores_the_rest(tmp_path):
    lines = "40,30,16,12,1,4,0,0\n0,0,20,20,0,0,0,0,\n60,60,9,9,0,11,0,1\n"
    labels, boxes = boxes_in(tmp_path, {"annotations/a.txt": lines, "images/a.jpg": None})
    assert (len(labels.classes), labels.classes["car"]) == (10, 4)
    assert boxes == [("car", BOX, False), ("ignored region", (0, 0, 20, 20), True), ("others", (60, 60, 69, 69), True)]


def test_dotas_quadrilaterals_become_upright_boxes(tmp_path):
    lines = "48 30 56 36 48 42 40 36 ship 0\n1.5 2 9 2 9 8 1.5 8 plane 1\n"
    labels, boxes = boxes_in(tmp_path, {"labelTxt/P1.txt": lines, "images/P1.png": None})
    assert (labels.classes, boxes) == ({"plane": 1, "ship": 7}, [("ship", BOX, False), ("plane", (1.5, 2, 9, 8), True)])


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
