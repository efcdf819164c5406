import csv
import json
import os

import cv2
import numpy as np
import pytest
from made_data import write
from made_images import Patches, painted, with_orientation
from PIL import Image
from pycocotools.coco import COCO

from mmsrdet.datasets.source import Source
from mmsrdet.errors import InputError
from mmsrdet.inference import Found, Predictor
from mmsrdet.inference.predict_files import predict_files

BOX = [30, 10, 50, 40]


class Graded(Patches):
    def find(self, image):
        boxes = np.array([BOX, [-5, 20, 10, 70], [1, 2, 3, 4]], np.float32)
        return Found(boxes, np.array([0.9, 0.4, 0.06], np.float32), np.array([0, 1, 0]))


@pytest.fixture
def photo(tmp_path):
    cv2.imwrite(str(tmp_path / "a.png"), painted((80, 60), [BOX]))
    return tmp_path / "a.png"


def csv_rows(out):
    with (out / "results.csv").open(encoding="utf-8-sig", newline="") as file:
        return list(csv.reader(file))


@pytest.mark.parametrize(("score_thr", "kept", "shown"), [(None, 3, 2), (0, 3, 3), (0.4, 2, 2), (0.5, 1, 1), (1, 0, 0)])
def test_an_explicit_threshold_holds_everywhere(score_thr, kept, shown, photo, tmp_path):
    predict_files(Graded(), [photo], tmp_path / "out", score_thr=score_thr, label_format="csv")
    assert [row["score"] for row in json.loads((tmp_path / "out/results.json").read_text())] == [0.9, 0.4, 0.06][:kept]
    assert len(csv_rows(tmp_path / "out")) == 1 + shown
    predictor = Predictor(Graded(), score_thr=score_thr)
    assert len(predictor(photo)) == len(predictor([photo])[0]) == kept


def test_pictures_and_labels_use_each_classs_own_threshold_and_the_results_keep_all(photo, tmp_path):
    model = Graded()
    model.thresholds = {"a": 0.05, "b": 0.5}
    predict_files(model, [photo], tmp_path / "out", label_format="csv")
    assert [row[4] for row in csv_rows(tmp_path / "out")[1:]] == ["0.900000", "0.060000"]
    assert len(json.loads((tmp_path / "out/results.json").read_text())) == 3
    predict_files(Graded(), [photo], tmp_path / "usual")
    ours, usual = (cv2.imread(str(tmp_path / name / "pictures/a.png.jpg")) for name in ("out", "usual"))
    assert ours[55, 10].max() < 50 < usual[55, 10].max()  # on the edge of class b's box


def test_a_threshold_in_percent_is_refused():
    with pytest.raises(InputError, match="from 0 to 1"):
        Predictor(Graded(), score_thr=50)


def test_each_format_has_the_hand_computed_values(photo, tmp_path):
    for name in ("yolo", "coco", "csv"):
        assert predict_files(Graded(), [photo], tmp_path, label_format=name, overwrite=True) == (1, [])
    yolo = np.loadtxt(tmp_path / "yolo/labels/a.txt")
    assert yolo == pytest.approx(np.array([[0, 1 / 2, 5 / 12, 1 / 4, 1 / 2], [1, 1 / 16, 2 / 3, 1 / 8, 2 / 3]]))
    assert (tmp_path / "yolo/images/a.png").read_bytes() == photo.read_bytes()
    coco = COCO(tmp_path / "coco/annotations.json")
    assert coco.imgs == {1: dict(id=1, file_name="a.png", width=80, height=60)}
    assert [(coco.cats[one["category_id"]]["name"], one["bbox"], one["area"]) for one in coco.imgToAnns[1]] == [
        ("a", [30, 10, 20, 30], 600),
        ("b", [0, 20, 10, 40], 400),
    ]
    assert csv_rows(tmp_path)[:2] == [
        ["file_name", "frame", "time", "category_name", "score", "x1", "y1", "x2", "y2"],
        ["a.png", "", "", "a", "0.900000", "30.000", "10.000", "50.000", "40.000"],
    ]


@pytest.mark.parametrize("exif", [True, False])
@pytest.mark.parametrize("label_format", ["yolo", "coco"])
def test_our_readers_read_a_data_set_back(label_format, exif, tmp_path):
    names = ["a.jpg", "a.png", "A.bmp", "classes.png", "val/images/a.png", "b.gif", os.fsdecode(b"caf\xe9.png")]
    for number, name in enumerate(names):
        (tmp_path / "in" / name).parent.mkdir(exist_ok=True, parents=True)
        pixels = painted((80, 64), [[8 * number, 8, 8 * number + 16, 32]], [], [[8, 40, 32, 56]])
        Image.fromarray(pixels).save(tmp_path / "in" / name, quality=100, subsampling=0)
    with_orientation(Image.fromarray(painted((80, 60), [BOX])), 6, tmp_path / "in/turned.png")
    cv2.imwrite(str(tmp_path / "in/empty.png"), painted((80, 60)))
    model = Patches()
    model.classes = {"no": 0, "010": 7, "飞蛾: #1": 3}
    assert predict_files(model, [tmp_path / "in"], tmp_path / "out", label_format=label_format, exif=exif) == (9, [])
    for folder in tmp_path / "out", tmp_path / "out" / label_format:
        labels = Source(str(folder)).read()
        assert not labels.errors and len(labels.records) == 9 and labels.classes.keys() == model.classes.keys()
        assert sum(len(record.boxes) for record in labels.records) == 15
        for record in labels.records:
            found = Predictor(model)(record.path)
            assert [box.name for box in record.boxes] == [list(model.classes)[label] for label in found.labels]
            assert np.reshape([box.corners for box in record.boxes], (-1, 4)) == pytest.approx(found.boxes, abs=1e-3)


def test_users_text_stays_text_in_the_table(photo, tmp_path):
    model = Graded()
    model.classes = {'=1+1,"x"': 1, "飞\r\n蛾": 2}
    predict_files(model, [photo.rename(tmp_path / "@a.png")], tmp_path / "out", label_format="csv")
    assert [(row[0], row[3], row[5]) for row in csv_rows(tmp_path / "out")[1:]] == [
        ("'@a.png", '\'=1+1,"x"', "30.000"),
        ("'@a.png", "飞\r\n蛾", "-5.000"),
    ]


@pytest.mark.parametrize("label_format", ["yolo", "coco"])
def test_a_data_set_is_never_replaced_or_taken_as_input(label_format, photo, tmp_path):
    predict_files(Graded(), [tmp_path], tmp_path, label_format=label_format)
    with pytest.raises(InputError, match="may hold corrected labels"):
        predict_files(Graded(), [tmp_path], tmp_path, label_format=label_format, overwrite=True)
    assert predict_files(Graded(), [tmp_path], tmp_path, overwrite=True) == (1, [])


def test_only_our_own_table_is_replaced(photo, tmp_path):
    for _ in range(2):
        predict_files(Graded(), [photo], tmp_path / "out", label_format="csv", overwrite=True)
    assert len(csv_rows(tmp_path / "out")) == 3
    theirs = write(tmp_path / "theirs/results.csv", "epoch,loss\n")
    with pytest.raises(InputError, match=r"results\.csv: already exists"):
        predict_files(Graded(), [photo], theirs.parent, label_format="csv", overwrite=True)
    assert list(theirs.parent.iterdir()) == [theirs]
