import numpy as np
import pytest

from mmsrdet.datasets.records import Box, Labels, Record
from mmsrdet.evaluation.aerial import covered_share, score_aitod, score_dota, score_visdrone
from mmsrdet.evaluation.boxes import Detections


def scored(score, boxes, rows):
    """One image. Each row is (label, x1, y1, x2, y2, score)."""
    table = np.array(rows, float)
    found = Detections(np.zeros(len(table), int), table[:, 0].astype(int), table[:, 1:5], table[:, 5])
    return score(Labels("", {"car": 1, "bus": 2}, [Record(0, "", boxes=boxes)]), found)


@pytest.mark.parametrize("seed", range(4))
def test_the_covered_share_is_that_of_a_painted_mask(seed):
    rng = np.random.default_rng(seed)
    boxes, regions = (
        np.tile(rng.integers(0, 40, (n, 2)), 2) + rng.integers(1, 25, (n, 4)) * [0, 0, 1, 1] for n in (20, 2 * seed)
    )
    mask = np.zeros((70, 70))
    for x1, y1, x2, y2 in regions:
        mask[y1:y2, x1:x2] = 1
    assert covered_share(boxes, regions) == pytest.approx([mask[y1:y2, x1:x2].mean() for x1, y1, x2, y2 in boxes])


def test_visdrone_drops_what_lies_in_the_union_of_ignored_regions():
    boxes = [Box("ignored region", (x, 0, x + 13, 50), True) for x in (100, 117)]
    boxes += [Box("car", (0, 0, 10, 10)), Box("car", (101, 20, 110, 30)), Box("others", (200, 0, 210, 10), True)]
    hit, in_both, on_others = (0, 0, 0, 10, 10, 0.5), (0, 110, 0, 120, 10, 0.9), (0, 200, 0, 210, 10, 0.9)
    assert scored(score_visdrone, boxes, [hit, in_both])["visdrone/bbox_mAP"] == pytest.approx(1)
    assert scored(score_visdrone, boxes, [hit, on_others])["visdrone/bbox_mAP"] == pytest.approx(0.5)


def test_visdrones_cap_is_for_all_classes_together():
    cars = [Box("car", (20 * n, 0, 20 * n + 10, 10)) for n in range(4)]
    buses = [(1, 0, 50, 10, 60, 0.9)] * 498
    metrics = scored(score_visdrone, cars, [*buses, *((0, *box.corners, 0.5) for box in cars)])
    assert (metrics["visdrone/bbox_AR_100"], metrics["visdrone/bbox_AR_500"]) == (0, 0.5)
    assert metrics["visdrone/bbox_mAP"] == pytest.approx(51 / 101)


def test_aitod_has_its_own_bins_and_cap():
    boxes = [Box("car", (50 * n, 0, 50 * n + side, side)) for n, side in enumerate([4, 12, 20, 40, *[4] * 200])]
    metrics = scored(score_aitod, boxes, [(0, *box.corners, 0.5) for box in boxes if box.corners[3] != 12])
    assert [metrics[f"aitod/bbox_mAP_{size}"] for size in ("vt", "t", "s", "m")] == pytest.approx([1, 0, 1, 1])
    assert metrics["aitod/max_detections"] == 1500


@pytest.mark.parametrize(("right", "ap"), [(4, 0), (4.2, 1)])
def test_dota_counts_both_ends_and_needs_more_than_half(right, ap):
    """The object is 10 px wide and the detection 5 or 5.2, where VOC's protocol would see 9 and 4 or 4.2."""
    boxes = [Box("car", (0, 0, 9, 9)), Box("car", (50, 0, 59, 9), True)]
    assert scored(score_dota, boxes, [(0, 50, 0, 59, 9, 0.9), (0, 0, 0, right, 9, 0.5)])["dota/mAP"] == ap
