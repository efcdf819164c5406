import numpy as np
import pytest

from mmsrdet.datasets.readers.voc import VOC_CLASSES
from mmsrdet.datasets.records import Box, Labels, Record
from mmsrdet.evaluation.bootstrap import resampled_scores
from mmsrdet.evaluation.boxes import Detections, Truth
from mmsrdet.evaluation.diagnosis import FATES, KINDS, VOC_SIMILAR, fates_of, kinds_of, similarity
from mmsrdet.evaluation.matching import Matching
from mmsrdet.evaluation.tt100k import score_tt100k
from mmsrdet.reports.errors_report import kind_rows, miss_rows, parts_of
from mmsrdet.reports.outcome import Outcome


def square(x, side=10):
    return (x, 0, x + side, side)


def labelled(*images):
    records = [Record(number, "", boxes=boxes) for number, boxes in enumerate(images)]
    return Labels("", {name: number for number, name in enumerate(VOC_CLASSES)}, records)


def detections(*rows):
    names, boxes, scores = zip(*rows, strict=True)
    labels = np.array([VOC_CLASSES.index(name) for name in names])
    return Detections(np.zeros(len(rows), int), labels, np.array(boxes, float), np.array(scores))


def test_each_of_hoiems_rules_by_hand():
    labels = labelled([Box("cat", square(0)), Box("cat", square(100)), Box("cat", square(200), ignore=True)])
    cases = [
        (("cat", square(0), 0.5), "Loc"),  # a repeat of the next, which scores higher
        (("cat", square(3), 0.9), "Cor"),  # IoU 7/13
        (("cat", square(104), 0.8), "Loc"),  # 6/14
        (("person", square(108), 0.8), "Sim"),  # 2/18
        (("car", square(100), 0.8), "Oth"),
        (("cat", square(109), 0.8), "BG"),  # 1/19
        (("cat", square(200), 0.8), "neutral"),
    ]
    kinds = kinds_of(Matching(Truth.of(labels), detections(*dict(cases))), similarity(VOC_CLASSES, VOC_SIMILAR))
    assert [[*KINDS, "neutral"][kind] for kind in kinds] == [kind for _, kind in cases]


@pytest.fixture
def misses():
    labels = labelled(
        [*(Box("cat", square(100 * n)) for n in range(6)), Box("cat", square(7)), Box("bus", square(900, 40))], []
    )
    found = detections(
        ("cat", square(0), 0.9), ("dog", square(100), 0.8), ("cat", square(205), 0.7), ("cat", square(300), 0.1)
    )
    return labels, found, detections(("cat", square(401), 1.0), ("cat", square(506), 1.0))


def test_why_each_object_was_missed(misses):
    labels, found, proposals = misses
    assert [FATES[fate] for fate in fates_of(Matching(Truth.of(labels), found), found.scores >= 0.3, proposals)] == [
        *("found", "misclassified", "badly placed", "scored too low", "scored too low", "never proposed"),
        "never proposed",  # the box that overlaps it is its neighbour's
        "never proposed",
    ]


def test_the_tables_by_group_and_size(misses):
    labels, found, proposals = misses
    diagnosis = {"run": parts_of(Outcome(labels, found, {}), {}, proposals)}
    assert [" ".join(row) for row in miss_rows(diagnosis)[1:]] == [
        "all run 8 1 1 1 2 3",
        "animals run 7 1 1 1 2 2",
        "vehicles run 1 0 0 0 0 1",
        "under 16 px run 7 1 1 1 2 2",
        "32 to 96 px run 1 0 0 0 0 1",
    ]
    assert kind_rows(diagnosis)[1] == ["all", "run", "8", "2", "1", "1", "0", "0"]
    part = diagnosis["run"]["all"]
    assert (part.strong.tolist(), part.weak.tolist()) == ([1, 0, 0, 1], [1, 0, 1, 1])


def test_resampling_any_protocol_by_hand():
    labels, found = labelled([Box("cat", square(0))], [Box("cat", square(0))]), detections(("cat", square(0), 0.9))
    weights = np.array([[1, 1], [2, 0], [0, 2], [3, 1]])
    assert resampled_scores(labels, found, weights, score_tt100k, ["tt100k/overall_recall"]).tolist() == [
        [0.5, 1, 0, 0.75]
    ]
