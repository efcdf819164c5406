import itertools
import math
from types import SimpleNamespace

import pytest
import torch
from helpers import sample
from mmdet.models.task_modules import AnchorGenerator
from torch import nn
from torchvision.ops import box_iou

from mmsrdet.errors import InputError
from mmsrdet.models import CWDLoss, FeatureImitationLoss, MGDLoss, PKDLoss
from mmsrdet.models.imitation import masks
from mmsrdet.models.imitation.adapter import Adapter
from mmsrdet.models.imitation.distillation import DistillationInputs, anchors_on
from mmsrdet.models.imitation.levels import Pair
from mmsrdet.models.imitation.logit_loss import soft_target_loss
from mmsrdet.models.imitation.map_losses import cwd_loss, pkd_loss


def random_boxes(*shape):
    start = torch.rand(*shape, 2) * 50
    return torch.cat([start, start + 2 + torch.rand(*shape, 2) * 30], dim=-1)


@pytest.mark.parametrize(("seed", "psi"), enumerate([0, 0.3, 0.5, 0.9]))
@pytest.mark.parametrize("per_level", [False, True])
def test_fine_grained_mask_equals_a_plain_loop(seed, psi, per_level, monkeypatch):
    monkeypatch.setattr("mmsrdet.models.assigners._PAIRS_AT_ONCE", 300)  # two boxes at a time
    torch.manual_seed(seed)
    anchors, boxes = [random_boxes(5, 7, 3), random_boxes(3, 4, 2)], random_boxes(5)
    expected = [torch.zeros(level.shape[:2], dtype=torch.bool) for level in anchors]
    for box in boxes:
        best = [box_iou(box[None], level.view(-1, 4)).max() for level in anchors]
        for number, level in enumerate(anchors):
            for y, x in itertools.product(*map(range, level.shape[:2])):
                if box_iou(box[None], level[y, x]).max() > psi * (best[number] if per_level else max(best)):
                    expected[number][y, x] = True
    torch.testing.assert_close(masks.fine_grained_mask(anchors, boxes, psi, per_level=per_level), expected)


def test_thousands_of_boxes_are_taken_a_bounded_number_at_a_time(monkeypatch):
    pairs, overlaps = [], masks.box_iou
    monkeypatch.setattr(masks, "box_iou", lambda a, b: pairs.append(len(a) * len(b)) or overlaps(a, b))
    masks.fine_grained_mask([random_boxes(30, 30, 3)], random_boxes(3000), 0.5, per_level=False)
    assert sum(pairs) == 2700 * 3000 and max(pairs) <= 2**21


def test_box_mask_marks_the_cells_that_a_box_touches():
    marked = masks.box_mask((3, 4), 16, torch.tensor([[16, 0, 33, 16], [2, 40, 5, 43.0]]))
    assert marked.int().tolist() == [[0, 1, 1, 0], [0, 0, 0, 0], [1, 0, 0, 0]]


@pytest.mark.parametrize("share", [0, 0.1, 0.9])
@pytest.mark.parametrize("kernel_size", [1, 3])
def test_the_adapter_at_marked_cells_equals_the_convolution(kernel_size, share):
    torch.manual_seed(0)
    adapter, x, mask = Adapter(4, 5, kernel_size=kernel_size), torch.randn(2, 4, 6, 7), torch.rand(2, 6, 7) < share
    torch.testing.assert_close(adapter.at(x, mask), adapter(x).permute(0, 2, 3, 1)[mask])


def inputs_of(student, teacher, boxes):
    """One level at stride 16, whose adapter is the identity, for a student with no anchors."""
    channels = student.shape[1]
    adapter = Adapter(channels, channels)
    nn.init.dirac_(adapter.weight)
    nn.init.zeros_(adapter.bias)
    pairs = [Pair(0, 0, 16, channels, channels)]
    return DistillationInputs(
        SimpleNamespace(), None, pairs, [adapter], [sample(one) for one in boxes], [student], [teacher], {}
    )


def prepared(loss, inputs):
    loss.prepare(None, None, inputs.pairs)
    return loss


def test_the_papers_loss_by_hand_after_its_delay():
    teacher = torch.arange(12.0).view(2, 2, 1, 3)
    inputs = inputs_of(torch.zeros(2, 2, 1, 3), teacher, [[[0, 0, 20, 10]], [[40, 0, 44, 4]]])
    loss = prepared(FeatureImitationLoss(mask="box", normalize=False, loss_weight=0.01, start_step=1), inputs)
    first, second = loss(inputs), loss(inputs)
    assert first["loss_imitation"] == 0
    assert second["loss_imitation"].item() == pytest.approx(0.01 * (0 + 1 + 9 + 16 + 64 + 121) / (2 * 3))
    assert second["mask_coverage"] == 0.5


@pytest.mark.parametrize("scale", [1e-3, 1, 1e3])
def test_the_default_loss_does_not_depend_on_the_teachers_scale(scale):
    torch.manual_seed(0)
    inputs = inputs_of(torch.zeros(1, 4, 8, 8), (torch.randn(1, 4, 8, 8) + 3) * scale, [[[30, 30, 90, 90]]])
    loss = prepared(FeatureImitationLoss(loss_weight=1), inputs)
    assert loss(inputs)["loss_imitation"].item() == pytest.approx(1, abs=0.02)


@pytest.mark.parametrize("width", [2, 9])  # under a quarter of the cells are gathered, and more are weighted
def test_only_marked_cells_count_in_the_standardised_loss(width):
    teacher = torch.tensor([1.0, 3.0] + [100.0] * (width - 2)).view(1, 1, 1, width)
    inputs = inputs_of(torch.full_like(teacher, 2), teacher, [[[0, 0, 20, 10]]])
    target = 1 / math.sqrt(1.01)  # the mean is 2, and the variance 1 with its floor
    value = prepared(FeatureImitationLoss(mask="box", loss_weight=3), inputs)(inputs)["loss_imitation"]
    assert value.item() == pytest.approx(3 * (4 + target**2))


@pytest.mark.parametrize(
    ("kind", "default"), [(FeatureImitationLoss, None), (PKDLoss, 10), (CWDLoss, 10), (MGDLoss, 2e-5)]
)
def test_a_loss_has_a_weight_or_a_balance(kind, default):
    def setting(**options):
        loss = kind(**options)
        return loss.loss_weight, loss.balance

    assert setting() == ((default, None) if default else (1, 0.3))
    assert [setting(loss_weight=0), setting(loss_weight=7), setting(balance=2)] == [(0, None), (7, None), (1, 2)]
    with pytest.raises(InputError, match="either loss_weight or balance"):
        kind(loss_weight=1, balance=1)
    with pytest.raises(InputError, match="balance is 0"):
        kind(balance=0)


def test_the_anchors_are_the_students_own():
    generator = AnchorGenerator(strides=[8, 16], ratios=[0.5, 2], scales=[3], center_offset=0.5)
    student = SimpleNamespace(bbox_head=SimpleNamespace(prior_generator=generator))
    (anchors,) = anchors_on(student, [(3, 5)], [16.0], torch.device("cpu"))
    torch.testing.assert_close(anchors.flatten(0, 2), generator.single_level_grid_priors((3, 5), 1, device="cpu"))


def test_an_anchor_free_student_gets_a_mask_around_the_object():
    inputs = inputs_of(torch.zeros(1, 1, 9, 9), torch.zeros(1, 1, 9, 9), [[[40, 40, 104, 104]]])
    (mask,) = FeatureImitationLoss().masks(inputs)
    # Squares of 64 px: IoU is 1 on the centre cell, 0.6 one cell to the side, and 0.39 on the diagonal.
    assert mask[0].nonzero().tolist() == [[3, 4], [4, 3], [4, 4], [4, 5], [5, 4]]


@pytest.mark.parametrize("mask", ["fine_grained", "box"])
def test_with_no_objects_the_loss_is_zero_and_tied_to_the_adapter(mask):
    inputs = inputs_of(torch.ones(1, 2, 3, 3), torch.zeros(1, 2, 3, 3), [[]])
    value = prepared(FeatureImitationLoss(mask=mask), inputs)(inputs)["loss_imitation"]
    value.backward()
    assert value == 0 and inputs.adapters[0].weight.grad.eq(0).all()


def test_pkd_is_one_less_the_correlation():
    torch.manual_seed(0)
    student, teacher = torch.randn(2, 2, 1, 5, 5).unbind()
    correlation = torch.corrcoef(torch.stack([student.flatten(), teacher.flatten()]))[0, 1]
    assert pkd_loss(7 * student + 2, teacher).item() == pytest.approx((1 - correlation.item()) * 49 / 50, abs=1e-5)


def test_cwd_and_soft_targets_by_hand():
    divergence = 0.8 * math.log(0.8 / 0.5) + 0.2 * math.log(0.2 / 0.5)
    teacher = 2 * torch.tensor([[0.8, 0.2], [0.5, 0.5]]).log()
    assert cwd_loss(torch.zeros(1, 2, 1, 2), teacher.view(1, 2, 1, 2), 2).item() == pytest.approx(4 * divergence / 2)
    assert soft_target_loss(torch.zeros(2, 2), teacher, 2).tolist() == pytest.approx([4 * divergence, 0], abs=1e-6)


def test_mgd_counts_the_dropped_cells():
    torch.manual_seed(0)
    inputs = inputs_of(torch.ones(2, 1, 50, 50), torch.ones(2, 1, 50, 50), [[], []])
    loss = MGDLoss(drop=0.3, loss_weight=1)
    loss.rebuild = nn.ModuleList([nn.Identity()])
    assert loss(inputs)["loss_mgd"].item() == pytest.approx(0.3 * 2500, rel=0.06)
