import json

import numpy as np
import pytest
from helpers import tool
from mmdet.evaluation import eval_map

from mmsrdet.datasets.records import Box, Labels, Record
from mmsrdet.errors import InputError
from mmsrdet.evaluation.boxes import Detections, Truth
from mmsrdet.evaluation.kitti import score_kitti
from mmsrdet.evaluation.protocols import PROTOCOLS
from mmsrdet.evaluation.results import read_results
from mmsrdet.evaluation.tt100k import score_tt100k
from mmsrdet.evaluation.voc import score_voc


def labels_with(*images, classes=("Car", "Pedestrian")):
    records = [Record(f"{n:06}", f"images/{n:06}.png", boxes=list(boxes)) for n, boxes in enumerate(images)]
    return Labels("truth", {name: n for n, name in enumerate(classes, 1)}, records)


def detections(*rows):
    """Each row is (image, label, x1, y1, x2, y2, score)."""
    table = np.array(rows, float).reshape(-1, 7)
    return Detections(table[:, 0].astype(int), table[:, 1].astype(int), table[:, 2:6], table[:, 6])


@pytest.mark.parametrize(
    ("protocol", "truth", "results", "more"),
    [
        ("coco", "annotations.json", "results.json", []),
        ("tt100k", "annotations.json", "results.json", ["--score-thr", 40]),
        ("kitti", "label_2", "results", []),
    ],
)
def test_the_command_gives_the_reference_figures(reference, tmp_path, protocol, truth, results, more):
    folder = reference / "scoring" / protocol
    done = tool(
        "evaluate", "--protocol", protocol, folder / truth, folder / results, *more, "--json", tmp_path / "m.json"
    )
    assert done.returncode == 0, done.stderr
    expected, ours = (json.loads(path.read_text()) for path in (folder / "expected.json", tmp_path / "m.json"))
    assert {key: ours[key] for key in expected} == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("count", [1, 7, 40, 41, 130])
@pytest.mark.parametrize(
    ("protocol", "key"),
    [("coco", "coco/bbox_mAP"), ("voc", "voc/mAP"), ("tt100k", "tt100k/overall_f1"), ("kitti", "kitti/mAP40")],
)
def test_perfect_predictions_score_one_and_none_score_zero(protocol, key, count):
    labels = labels_with([Box("Car", (60 * n, 0, 60 * n + 50, 50)) for n in range(count)], [])
    truth = Truth.of(labels)
    found = Detections(truth.image, truth.label, truth.boxes, np.ones(count))
    assert PROTOCOLS[protocol](labels, found)[key] == pytest.approx(1)
    assert PROTOCOLS[protocol](labels, detections())[key] == 0


def test_voc_by_hand():
    labels = labels_with([Box("Car", (0, 0, 10, 10)), Box("Car", (0, 50, 50, 100)), Box("Car", (80, 0, 90, 10), True)])
    found = detections(
        (0, 0, 80, 0, 90, 10, 0.9),  # difficult: neutral
        (0, 0, 0, 0, 10, 10, 0.8),  # hit
        (0, 0, 0, 0, 10, 9, 0.7),  # duplicate
        (0, 0, 0, 50, 50, 100, 0.6),  # hit
    )
    metrics = score_voc(labels, found)
    assert metrics["voc/mAP"] == metrics["voc/mAP/Car"] == pytest.approx((6 * 1 + 5 * 2 / 3) / 11)
    assert [metrics[f"voc/mAP{end}"] for end in ("_s", "_m", "_l", "/Pedestrian")] == [1, 1, None, None]


@pytest.mark.parametrize("seed", range(3))
def test_voc_equals_mmdets(seed):
    rng = np.random.default_rng(seed)
    start = rng.uniform(0, 300, (4, 9, 2))
    boxes = np.concatenate([start, start + rng.uniform(20, 90, start.shape)], axis=2)
    noisy = np.tile(boxes, (1, 2, 1)) + rng.normal(0, 7, (4, 18, 4))
    noisy = np.concatenate([noisy, rng.random((4, 18, 1))], axis=2)
    labels = labels_with(*([Box("Car", tuple(box), n < 2) for n, box in enumerate(image)] for image in boxes))
    ours = score_voc(labels, detections(*((n, 0, *row) for n, image in enumerate(noisy) for row in image)))
    truth = [dict(bboxes=b[2:], labels=np.zeros(7), bboxes_ignore=b[:2], labels_ignore=np.zeros(2)) for b in boxes]
    theirs, _ = eval_map([[image] for image in noisy], truth, logger="silent", nproc=1, eval_mode="11points")
    assert ours["voc/mAP"] == pytest.approx(theirs, abs=1e-6)


def test_tt100k_by_hand():
    labels = labels_with([Box("Car", (0, 0, 31, 31)), Box("Car", (100, 0, 132, 20))], [Box("Pedestrian", (0, 0, 9, 9))])
    found = detections(
        (0, 0, 0, 0, 33, 33, 0.6),  # medium itself, but the better match of a small box
        (0, 0, 0, 0, 25, 25, 0.9),  # a higher score, a lower IoU: a small false alarm
        (0, 0, 100, 0, 116, 20, 0.9),  # IoU of exactly 0.5: another
        (1, 1, 0, 0, 9, 9, 0.49),  # below the threshold
    )
    metrics = score_tt100k(labels, found)
    assert [metrics[f"tt100k/small_{key}"] for key in ("recall", "accuracy", "f1")] == [1 / 2, 1 / 3, 2 / 5]
    assert [metrics[f"tt100k/{key}"] for key in ("medium_recall", "medium_accuracy", "large_f1")] == [0, None, None]
    assert (metrics["tt100k/overall_recall/Pedestrian"], metrics["tt100k/score_thr"]) == (0, 0.5)


def test_kitti_by_hand():
    boxes = [
        Box("Car", (0, 0, 50, 50)),
        Box("Car", (100, 0, 150, 50), occlusion=2),
        Box("Van", (200, 0, 250, 50), True),
        Box("DontCare", (300, 0, 500, 99), True),
    ]
    found = detections(
        (0, 0, 0, 0, 50, 50, 0.5),
        (0, 0, 200, 0, 250, 50, 0.9),  # the van absorbs it
        (0, 0, 310, 0, 360, 50, 0.9),  # inside DontCare
        (0, 0, 600, 0, 650, 30, 0.9),  # too short to count as easy; a false alarm otherwise
    )
    metrics = score_kitti(labels_with(boxes), found)
    assert [metrics[f"kitti/Car_{level}_AP40"] for level in ("easy", "moderate", "hard")] == [1, 0.5, 0.25]
    assert metrics["kitti/Car_hard_AP11"] == pytest.approx(6 / 11 * 0.5)
    assert metrics["kitti/Pedestrian_easy_AP11"] is None


def results_file(tmp_path, *items):
    (tmp_path / "results.json").write_text(json.dumps([dict(bbox=[1, 2, 3, 4], score=0.5) | item for item in items]))
    return tmp_path / "results.json"


@pytest.mark.parametrize(
    "names",
    [
        dict(image_id="000001", category_id=2),
        dict(image_id=1, category_id=2),
        dict(image_id=0, file_name="elsewhere/000001.png", category_id=0, category_name="Pedestrian"),
    ],
)
def test_results_find_their_image_and_class(tmp_path, names):
    found = read_results(results_file(tmp_path, names), labels_with([], []))
    assert (found.image.tolist(), found.label.tolist(), found.boxes.tolist()) == ([1], [1], [[1, 2, 4, 6]])


def test_all_faults_in_results_are_listed(tmp_path):
    good = dict(image_id=0, category_id=1)
    with pytest.raises(InputError, match=r"(?s)results\.json: 3 problems.*image 5.*result 2.*id 9"):
        read_results(
            results_file(tmp_path, good | dict(image_id=5), good | dict(category_id=9), good | dict(score=np.nan)),
            labels_with([]),
        )
    with pytest.raises(InputError, match=r"(?s)result 1 is malformed.*result 2 lacks 'image_id'"):
        read_results(results_file(tmp_path, good, good | dict(bbox=[1, 2]), dict(category_id=1)), labels_with([]))
