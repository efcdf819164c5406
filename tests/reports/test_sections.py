"""What the report says, on detections whose outcome is known by hand."""

import re
from types import SimpleNamespace

import numpy as np
import pytest

from mmsrdet.datasets.records import Box, Labels, Record
from mmsrdet.evaluation.boxes import Detections
from mmsrdet.reports.mistakes_section import mistakes_section, most_confused
from mmsrdet.reports.outcome import Outcome
from mmsrdet.reports.page import percent
from mmsrdet.reports.summary import weaknesses
from mmsrdet.reports.threshold_section import class_rows, common_threshold_rows, curves_figure
from mmsrdet.reports.worst_images import marks_in, window_on


def outcome_of(rows, thresholds):
    """A row is an image, the object's class, its side, and the class and score of a box on it. Either may be None."""
    names, images = list(thresholds), max(row[0] for row in rows) + 1
    records, found = [Record(number, "") for number in range(images)], []
    for place, (image, name, side, detected, score) in enumerate(rows):
        corners = (100.0 * place, 0, 100.0 * place + side, side)
        records[image].boxes += [Box(name, corners)] if name else []
        found += [(image, names.index(detected), corners, score)] if detected else []
    labels = Labels("", {name: number for number, name in enumerate(names)}, records)
    outcome = Outcome(labels, Detections(*map(np.array, zip(*found, strict=True))), thresholds)
    outcome.run = SimpleNamespace(path="", metrics=lambda: {"voc/mAP": 0.5, "voc/mAP/helmet": 0.75})
    return outcome


@pytest.fixture
def site():
    rows = [(0, "helmet", 40, "helmet", 0.7)] * 10 + [(1, "head", 10, "head", 0.35)] * 4
    rows += [(2, "head", 10, "head", 0.15)] * 4 + [(2, "head", 10, "helmet", 0.6)] * 2 + [(3, None, 20, "head", 0.45)]
    return outcome_of(rows, dict(helmet=0.5, head=0.3, vest=0.4))


def test_the_table_of_classes(site):
    assert class_rows(site) == [
        ["Class", "Objects", "Threshold", "Recall", "Precision", "F1", "Missed", "False alarms", "mAP"],
        ["All classes", "20", "", "70%", "82%", "76%", "6", "3", "50.0"],
        ["helmet", "10", "0.500", "100%", "83%", "91%", "0", "2", "75.0"],
        ["head", "10", "0.300", "40%", "80%", "53%", "6", "1", "n/a"],
        ["vest (rare)", "0", "0.400", "n/a", "n/a", "n/a", "0", "0", "n/a"],
    ]
    assert common_threshold_rows(site)[5] == ["0.5", "50%", "83%", "62%", "10", "2", "head: 0%"]


def test_where_it_fails(site):
    assert list(weaknesses(site)) == [
        "The weakest class is head: 4 of 10 found, F1 53%.",
        "The hardest size is under 16 px: 40% found.",
        "67% of the missed objects are scored too low.",
        "The commonest mix-up is head taken for helmet: 2 times.",
    ]


def test_the_curves_have_their_dots_at_the_thresholds(site):
    precision_recall, f1, *_ = curves_figure(site).axes
    dots = [[line.get_xydata()[line.get_markevery()[0]] for line in axes.lines[:2]] for axes in (precision_recall, f1)]
    assert np.array(dots) == pytest.approx(np.array([[(1, 10 / 12), (0.4, 0.8)], [(0.5, 20 / 22), (0.3, 8 / 15)]]))


def test_the_worst_images_and_the_scores_on_them(site):
    assert site.worst_images(9) == [2, 3]
    marks = [(mark.kind, mark.name, mark.score_text) for mark in marks_in(site, 2)]
    assert (
        marks == [("false alarm", "helmet", "0.60")] * 2 + [("miss", "head", "0.15")] * 4 + [("miss", "head", "")] * 2
    )


def test_a_picture_closes_in_on_the_most_mistakes():
    corners = np.array([[100, 100], [9000, 7000], [9100, 7050], [9050, 6950]], float)
    boxes = np.hstack([corners, corners + 10])
    assert window_on(boxes, (10000, 8000)).tolist() == [8685, 6765, 9325, 7245]
    assert window_on(boxes[:1], (640, 480)).tolist() == [25, 45, 185, 165]
    assert window_on(boxes[:1], (180, 140)).tolist() == [0, 0, 180, 140]


def test_many_classes_keep_a_small_matrix_and_get_curves_of_their_own():
    names = [f"<i>{number}" for number in range(80)]
    rows = [(0, name, 20, name, 0.9) for name in names] + [(0, names[70], 20, names[40], 0.9)] * 3
    outcome = outcome_of(rows, dict.fromkeys(names, 0.5))
    matrix, shown = most_confused(outcome, 2)
    assert shown == [names[40], names[70], "78 other classes"]
    assert matrix.tolist() == [[1, 0, 0, 0], [3, 1, 0, 0], [0, 0, 78, 0], [0, 0, 0, 0]]
    assert not re.search(r"<i>\d", "".join(mistakes_section(outcome)))
    _, _, *classes = class_rows(outcome)
    assert {row[0] for row in classes[:2]} == {"<i>40 (rare)", "<i>70 (rare)"}
    assert all("<polyline" in cell for row in classes for cell in row[-2:])
    assert len(curves_figure(outcome).legends[0].texts) == 5 + 2


def test_a_percentage_is_never_rounded_to_all_or_nothing():
    assert list(map(percent, [0, 0.001, 0.5, 0.999, 1, np.nan])) == ["0%", "<1%", "50%", ">99%", "100%", "n/a"]
