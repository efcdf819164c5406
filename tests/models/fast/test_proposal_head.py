import math

import pytest
import torch
from helpers import sample
from mmdet.models.losses import QualityFocalLoss

from mmsrdet.models import BestCellsAssigner, ProposalHead, TopDownNeck
from mmsrdet.models.fast.cell_assigner import Level, Objects
from mmsrdet.models.fast.proposal_head import cell_centres, decode_cells, quality_focal_loss

LEVELS = [Level(8, 8, 12), Level(16, 4, 6)]
CELLS = cell_centres(LEVELS, torch.device("cpu"))


def head_of(count=1):
    train_cfg = dict(assigner=dict(type="BestCellsAssigner", count=count))
    return ProposalHead(num_classes=2, in_channels=8, strides=[8], loss_bbox=dict(type="GIoULoss"), train_cfg=train_cfg)


def losses_of(head, logits, offsets, *samples):
    truth, ignored = ([getattr(one, name) for one in samples] for name in ("gt_instances", "ignored_instances"))
    return head.loss_by_feat([logits], [offsets], truth, [], ignored)


def test_a_cells_box_is_its_shifted_centre_and_three_strides_times_the_exponent():
    assert CELLS[[0, 13, 96 + 7]].tolist() == [[4, 4, 8], [12, 12, 8], [24, 24, 16]]
    box = decode_cells(CELLS[13], torch.tensor([0.5, -1, 0, math.log(2)]))
    assert box.tolist() == pytest.approx([16 - 12, 4 - 24, 16 + 12, 4 + 24])


def test_the_focal_loss_is_mmdets():
    torch.manual_seed(0)
    logits, targets = torch.randn(9, 3), torch.rand(9, 3) * (torch.rand(9, 3) > 0.5)
    torch.testing.assert_close(
        quality_focal_loss(logits, targets).sum(), QualityFocalLoss(reduction="sum")(logits, targets)
    )


def assign_by_loops(logits, boxes, objects, count):
    from torchvision.ops import box_iou

    claims = []
    for number, (box, label, image) in enumerate(zip(*objects, strict=True)):
        centre, sides, costs = (box[:2] + box[2:]) / 2, box[2:] - box[:2], []
        for cell, (x, y, stride) in enumerate(CELLS):
            point, size = torch.stack([x, y]), sides.prod().sqrt()
            if (point // stride - centre // stride).abs().max() <= 2 and (size < 96 if stride == 8 else size > 40):
                cost = -3 * (box_iou(box[None], boxes[image, cell][None]) + 0.02).log()
                cost -= 0.5 * logits[image, cell, label].sigmoid().log()
                cost += 1.5 * ((point - centre) / (sides / 2).clamp(min=stride)).square().sum()
                costs.append((float(cost), int(image) * len(CELLS) + cell))
        claims += [(rank > 0, cost, cell, number) for rank, (cost, cell) in enumerate(sorted(costs)[:count])]
    return {cell: number for _, _, cell, number in sorted(claims, reverse=True)}


@pytest.mark.parametrize("seed", range(3))
def test_the_assigner_equals_a_plain_loop(seed):
    torch.manual_seed(seed)
    logits, boxes = torch.randn(2, len(CELLS), 3), decode_cells(CELLS, torch.randn(2, len(CELLS), 4) / 2)
    centres, halves = torch.rand(12, 2) * torch.tensor([96, 64]), torch.rand(12, 1) ** 2 * 60 + 1 + torch.rand(12, 2)
    objects = Objects(torch.cat([centres - halves, centres + halves], 1), torch.randint(3, (12,)), torch.arange(12) % 2)
    cells, owners = BestCellsAssigner(5).assign(logits, boxes, LEVELS, objects)
    assert dict(zip(cells.tolist(), owners.tolist(), strict=True)) == assign_by_loops(logits, boxes, objects, 5)


def test_the_losses_of_one_object_and_an_ignored_region():
    logits, offsets = torch.zeros(1, 2, 4, 4), torch.zeros(1, 4, 4, 4)
    # The cell at (12, 12) predicts [0, 0, 24, 24], for an IoU of 1/4. The region hides the last column's four cells.
    losses = losses_of(head_of(), logits, offsets, sample([[6, 6, 18, 18]], labels=[1], ignored=[[25, 0, 32, 32]]))
    assert float(losses["loss_bbox"]) == pytest.approx(0.75)
    assert float(losses["loss_cls"]) == pytest.approx(math.log(2) * (23 * 0.5**2 + 0.25**2))


def test_with_no_objects_both_losses_reach_their_outputs():
    logits, offsets = (torch.zeros(2, width, 4, 4, requires_grad=True) for width in (2, 4))
    losses = losses_of(head_of(count=8), logits, offsets, sample([]), sample([]))
    assert losses["loss_cls"].item() == pytest.approx(64 * math.log(2) / 4 / 16) and losses["loss_bbox"].item() == 0
    sum(losses.values()).backward()
    assert offsets.grad is not None


def test_it_proposes_each_cells_best_class_within_the_image():
    logits, offsets = torch.full((1, 2, 4, 6), -9.0), torch.zeros(1, 4, 4, 6)
    logits[0, :, 0, 0], logits[0, 0, 3, 5], logits[0, 0, 3, 4] = torch.tensor([0.0, 2]), 1, 0
    offsets[0, 0, 3, 4] = 1  # the same box as its neighbour's
    cfg = dict(score_thr=0.1, nms_pre=10, max_per_img=10, nms=dict(iou_threshold=0.8))
    found = head_of().detect([logits], [offsets], shape=torch.tensor([30, 45]), cfg=cfg)
    assert found.boxes.tolist() == [[0, 0, 16, 16], [32, 16, 45, 30]] and found.labels.tolist() == [1, 0]
    torch.testing.assert_close(found.scores, torch.tensor([2.0, 1]).sigmoid())


def test_the_neck_passes_coarse_maps_down_and_never_up():
    maps = [torch.randn(2, 4, 8, 12, requires_grad=True), torch.randn(2, 6, 4, 6, requires_grad=True)]
    fine, coarse = TopDownNeck(in_channels=[4, 6], out_channels=5)(maps)
    assert (fine.shape, coarse.shape) == ((2, 5, 8, 12), (2, 5, 4, 6))
    assert torch.autograd.grad(fine.square().sum(), maps[1], retain_graph=True)[0].any()
    assert torch.autograd.grad(coarse.sum(), maps[0], allow_unused=True) == (None,)
