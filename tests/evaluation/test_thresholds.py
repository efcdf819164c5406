"""Matching, curves, best thresholds and the confusion matrix."""

import numpy as np
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from mmsrdet.datasets.records import Box, Labels, Record
from mmsrdet.evaluation import matching
from mmsrdet.evaluation.boxes import Detections, Truth, overlaps
from mmsrdet.evaluation.diagnosis import confusion_matrix
from mmsrdet.evaluation.matching import Matching, overlapping_pairs
from mmsrdet.evaluation.thresholds import DEFAULT_THRESHOLD, best_thresholds, by_label, curves_of

CLASSES = {"a": 1, "b": 2, "c": 3}


def square(place):
    return (20.0 * place, 0, 20.0 * place + 10, 10)


def scene(objects, detections, ignored=()):
    """One image. `objects` are names at places 0, 1, ...; a detection is (name, place, score)."""
    boxes = [Box(name, square(place)) for place, name in enumerate(objects)]
    boxes += [Box(name, square(place), ignore=True) for name, place in ignored]
    label = np.array([CLASSES[name] - 1 for name, _, _ in detections], int)
    corners = np.array([square(place) for _, place, _ in detections]).reshape(-1, 4)
    found = Detections(np.zeros(len(label), int), label, corners, np.array([score for *_, score in detections]))
    return Labels("", CLASSES, [Record(1, "", boxes=boxes)]), found


# Ten objects. F1 is 12/16 down to 0.8, then 12/17, 16/19 down to 0.5, 16/22 and 18/23.
COMMON = [("a", place, 0.8) for place in range(6)] + [("a", 50, 0.7), ("a", 6, 0.5), ("a", 7, 0.5)]
COMMON += [("a", place, 0.3) for place in (51, 52, 53)] + [("a", 8, 0.2)]


def test_the_threshold_lies_in_the_middle_of_the_best_gap():
    labels, found = scene("a" * 10, COMMON)
    curve = curves_of(Matching(Truth.of(labels), found), 3).at(0)
    assert curve.f1[[801, 800, 700, 500, 300, 0]] == pytest.approx([0, 12 / 16, 12 / 17, 16 / 19, 16 / 22, 18 / 23])
    assert (curve.precision[500], curve.recall[500]) == (8 / 9, 0.8)
    assert best_thresholds(labels, found)["a"] == 0.401  # of 0.301 to 0.500


def test_equal_scores_are_kept_or_dropped_together():
    tied = [("a", place, 0.9) for place in range(8)] + [("a", place, 0.4) for place in (8, 50, 51, 52, 53)]
    assert best_thresholds(*scene("a" * 10, tied))["a"] == 0.651  # though the first of the five is a hit


def test_a_class_with_little_to_go_by_gets_the_threshold_of_all_objects():
    lucky = [("b", 10, 0.95), ("b", 60, 0.6)]  # its own best would be 0.776
    assert best_thresholds(*scene("a" * 10 + "b", [*COMMON, *lucky, ("c", 61, 0.9)])) == dict.fromkeys("abc", 0.401)


def test_a_rare_class_that_scores_low_keeps_its_own_threshold():
    faint = [("b", place, 0.1) for place in (10, 11, 12)]
    alarms = [("a", place, 0.15) for place in range(60, 70)]
    assert best_thresholds(*scene("a" * 10 + "bbb", COMMON + faint + alarms)) == dict(a=0.401, b=0.05, c=0.401)


@pytest.mark.parametrize(
    ("objects", "detections"), [("", []), ("a", []), ("", [("a", 0, 0.9)]), ("a", [("a", 5, 0.9)])]
)
def test_with_no_hit_the_default_holds(objects, detections):
    assert best_thresholds(*scene(objects, detections)) == dict.fromkeys("abc", DEFAULT_THRESHOLD)


@pytest.mark.parametrize(("region", "threshold"), [("a", 0.1), ("DontCare", 0.1), ("b", 0.401)])
def test_detections_in_ignored_regions_count_neither_way(region, threshold):
    labels, found = scene("a" * 10, COMMON, ignored=[(region, place) for place in (51, 52, 53)])
    assert best_thresholds(labels, found)["a"] == threshold


def test_thresholds_by_label():
    assert by_label(dict(b=0.7, gone=0.1), ["a", "b"]).tolist() == [DEFAULT_THRESHOLD, 0.7]


def test_the_confusion_matrix_by_hand():
    detections = [
        ("a", 0, 0.9),
        ("a", 0, 0.8),  # a repeat
        ("b", 0, 0.95),  # on an object that has been found
        ("b", 1, 0.9),
        ("c", 1, 0.8),  # on an object that has been taken for a b
        ("b", 2, 0.1),  # not shown
        ("a", 3, 0.9),
        ("c", 9, 0.9),  # in an ignored region
    ]
    labels, found = scene("aabb", detections, ignored=[("c", 9)])
    matrix = confusion_matrix(Matching(Truth.of(labels), found), found.scores >= 0.5, 3)
    assert matrix.tolist() == [[1, 1, 0, 0], [1, 0, 0, 1], [0, 0, 0, 0], [1, 1, 1, 0]]


def random_scenes(seed):
    rng = np.random.default_rng(seed)
    records, each = [], []
    for number in range(1, 9):
        corners = rng.uniform(0, 80, (rng.integers(0, 25), 2))
        boxes = np.hstack([corners, corners + 2 ** rng.uniform(2, 6, corners.shape)])
        label = rng.integers(3, size=len(boxes))
        own = [Box("abc"[one], tuple(box), bool(rng.random() < 0.1)) for one, box in zip(label, boxes, strict=True)]
        records.append(Record(number, "", boxes=own))
        copied = rng.integers(0, 4, len(boxes)).cumsum().clip(max=len(boxes) - 1) % 11 if len(boxes) > 11 else label[:0]
        moved = boxes[copied] + rng.normal(0, 0.1, (len(copied), 4)) * np.tile(boxes[copied, 2:] - corners[copied], 2)
        each.append(
            (np.where(rng.random(len(copied)) < 0.8, label[copied], 0), moved, rng.random(len(copied)).round(2))
        )
    return Labels("", CLASSES, records), Detections.of_images(each)


@pytest.mark.parametrize("seed", range(3))
def test_the_pairs_are_those_of_the_whole_matrix(seed, monkeypatch):
    monkeypatch.setattr(matching, "_CANDIDATES_AT_ONCE", 50)
    labels, found = random_scenes(seed)
    truth = Truth.of(labels)
    dense, pairs = (
        overlaps(found.boxes, truth.boxes) * (found.image[:, None] == truth.image),
        overlapping_pairs(truth, found),
    )
    assert [pairs.detection.tolist(), pairs.box.tolist()] == [own.tolist() for own in dense.nonzero()]
    assert pairs.iou == pytest.approx(dense[dense > 0])


def counts_by_pycocotools(labels, found, category, threshold):
    """Hits, false alarms and objects."""
    truth, reference = Truth.of(labels), COCO()
    rows = zip(truth.image.tolist(), truth.label.tolist(), truth.xywh.tolist(), truth.ignore.tolist(), strict=True)
    reference.dataset = dict(
        info={},
        images=[dict(id=record.id) for record in labels.records],
        categories=[dict(id=number) for number in CLASSES.values()],
        annotations=[
            dict(id=number, image_id=image + 1, category_id=label + 1, bbox=box, area=1, iscrowd=crowd)
            for number, (image, label, box, crowd) in enumerate(rows, 1)
        ],
    )
    reference.createIndex()
    scorer = COCOeval(reference, reference.loadRes(found[found.scores >= threshold].as_coco(labels)), "bbox")
    scorer.params.catIds, scorer.params.iouThrs, scorer.params.areaRng = [category], [0.5], [[0, 1e10]]
    scorer.evaluate()
    images = list(filter(None, scorer.evalImgs))
    matched = np.hstack([image["dtMatches"][0][~image["dtIgnore"][0].astype(bool)] > 0 for image in images])
    return matched.sum(), (~matched).sum(), sum((image["gtIgnore"] == 0).sum() for image in images)


@pytest.mark.parametrize("seed", range(3))
def test_counts_equal_pycocotools_and_no_score_is_a_better_threshold(seed):
    labels, found = random_scenes(seed)
    own = Matching(Truth.of(labels), found)
    curves, thresholds = curves_of(own, 3), best_thresholds(labels, found)
    for label, name in enumerate(CLASSES):
        for step in (0, 250, 600):
            assert tuple(curves.at(label, step)) == counts_by_pycocotools(labels, found, label + 1, step / 1000)
        tried = [
            counts_by_pycocotools(labels, found, label + 1, one) for one in [thresholds[name], *found.scores[::12]]
        ]
        f1 = [2 * hits / (hits + alarms + objects) for hits, alarms, objects in tried]
        assert f1[0] == max(f1) > 0

    shown = found.scores >= 0.25
    matrix, counts = confusion_matrix(own, shown, 3), curves.at(slice(None), 250)
    assert matrix.diagonal()[:3].tolist() == counts.hits.tolist()
    assert matrix.sum(1)[:3].tolist() == counts.objects.tolist()
    assert matrix.sum(0)[:3].tolist() == (counts.hits + counts.false_alarms).tolist()
