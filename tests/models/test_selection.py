import math

import pytest
import torch
from mmcv.ops import batched_nms

from mmsrdet.models.detections import ScoredBoxes
from mmsrdet.models.selection import best, suppress


def test_best_takes_a_cap_as_a_number_or_a_tensor():
    scores = torch.tensor([0.2, 0.9, 0.0, 0.5])
    assert best(scores, 2).tolist() == best(scores, torch.tensor(2)).tolist() == [1, 3]
    assert best(scores, -1).tolist() == [1, 3, 0, 2] and best(scores, torch.tensor(9), 0.0).tolist() == [1, 3, 0]


@pytest.mark.parametrize("agnostic", [False, True])
def test_plain_nms_equals_mmcvs(agnostic):
    torch.manual_seed(0)
    boxes = torch.rand(200, 2, 2).mul(40).cumsum(1).view(200, 4)
    candidates = ScoredBoxes(boxes, torch.rand(200), torch.randint(3, (200,)))
    nms = dict(type="nms", iou_threshold=0.3, class_agnostic=agnostic)
    expected = candidates.take(batched_nms(*candidates, nms)[1][:30])
    torch.testing.assert_close(suppress(candidates, dict(nms=nms, max_per_img=30)), expected)


@pytest.mark.parametrize(("method", "lowered"), [("linear", 0.8 * 0.4), ("gaussian", 0.8 * math.exp(-0.36 / 0.5))])
def test_soft_nms_lowers_a_score_by_hand(method, lowered):
    # The second box has an IoU of 0.6 with the first. The third is of another class.
    boxes = torch.tensor([[0, 0, 10, 10], [0, 0, 10, 6], [0, 0, 10, 6.0]])
    candidates = ScoredBoxes(boxes, torch.tensor([0.9, 0.8, 0.5]), torch.tensor([0, 0, 1]))
    cfg = dict(nms=dict(type="soft_nms", iou_threshold=0.5, method=method), max_per_img=9)
    found = suppress(candidates, cfg)
    assert found.scores.tolist() == pytest.approx([0.9, 0.5, lowered]) and found.labels.tolist() == [0, 1, 0]
    assert len(suppress(candidates.take(torch.arange(0)), cfg).boxes) == 0
