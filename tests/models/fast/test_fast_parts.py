import numpy as np
import pytest
import torch
from helpers import MIXED_BOXES, batch, model_of, parts, reached, tiny_config
from mmdet.models.task_modules import MaxIoUAssigner
from mmdet.structures.bbox import HorizontalBoxes, bbox_overlaps
from mmengine.structures import InstanceData
from torchvision.ops import box_iou

from mmsrdet.datasets.transforms import RandomZoom
from mmsrdet.engine.precision import keep_boxes_in_float32
from mmsrdet.models import JitterSampler, NearestAnchorAssigner, QualityBBoxHead, RegionAwareAssigner
from mmsrdet.models.assigners import gaussian_distance
from mmsrdet.models.detections import ScoredBoxes
from mmsrdet.models.fast import voting
from mmsrdet.models.fast.voting import vote

FAST = "sr/sr_fast_r18.py"


def boxes(*rows):
    return torch.tensor(rows, dtype=torch.float32).view(-1, 4)


def objects(*rows):
    return InstanceData(bboxes=boxes(*rows), labels=torch.arange(len(rows)))


def test_the_gaussian_distance_by_hand():
    # The centres are (3, 4) apart, and then the sides differ by (6, 8), of which half counts.
    assert gaussian_distance(boxes([0, 0, 4, 4]), boxes([3, 4, 7, 8], [-3, -4, 7, 8])).tolist() == [[5, 5]]


def test_a_tiny_object_gets_as_many_anchors_as_any_and_rivals_share():
    anchors = InstanceData(priors=boxes(*([x, 0, x + 12, 12] for x in range(0, 40, 4))))

    def owners(*rows, ignored=None):
        return NearestAnchorAssigner(2).assign(anchors, objects(*rows), ignored).gt_inds.tolist()

    assert owners([6, 5, 8, 7]) == [1, 1, 0, 0, 0, 0, 0, 0, 0, 0]
    # Anchor 1 is the first object's second choice and the second's first, though the second is the worse fit.
    assert owners([1, 0, 13, 12], [10, 5, 12, 7]) == [1, 2, 2, 0, 0, 0, 0, 0, 0, 0]
    assert owners(ignored=objects([36, 0, 60, 12])) == [0] * 8 + [-1, -1]


@pytest.mark.parametrize("count", [0, 1, 25])
def test_assigning_a_few_objects_at_a_time_equals_mmdet(count, monkeypatch):
    monkeypatch.setattr("mmsrdet.models.assigners._PAIRS_AT_ONCE", 130)
    torch.manual_seed(count)
    anchors, truth = (torch.rand(n, 2, 2).mul(50).cumsum(1).view(n, 4) for n in (60, count))
    given = InstanceData(priors=anchors), objects(*truth.tolist())
    ours, theirs = (kind(0.5, 0.3, 0.02).assign(*given) for kind in (RegionAwareAssigner, MaxIoUAssigner))
    assert ours.gt_inds.equal(theirs.gt_inds) and ours.max_overlaps.equal(theirs.max_overlaps)


@pytest.mark.parametrize("seed", range(3))
def test_the_assigner_equals_a_plain_loop(seed):
    torch.manual_seed(seed)
    anchors, truth = (torch.rand(n, 2, 2).mul(50).cumsum(1).view(n, 4) for n in (60, 25))
    claims = {}
    for number, row in enumerate(gaussian_distance(truth, anchors)):
        for rank, anchor in enumerate(row.argsort()[:4].tolist()):
            claims[anchor] = min(claims.get(anchor, (9,)), (rank, row[anchor], number + 1))
    result = NearestAnchorAssigner().assign(InstanceData(priors=anchors), objects(*truth.tolist()))
    assert result.gt_inds.tolist() == [claims.get(anchor, [0])[-1] for anchor in range(60)]


def test_jittered_copies_are_positives_of_their_own_object():
    torch.manual_seed(0)
    truth, proposals = objects([10, 10, 18, 18], [50, 50, 150, 90]), InstanceData(priors=boxes([200, 200, 220, 220]))
    assigned = RegionAwareAssigner(0.5, 0.5, match_low_quality=False).assign(proposals, truth)
    sampled = JitterSampler(num=64, pos_fraction=0.5, add_gt_as_proposals=False).sample(assigned, proposals, truth)
    overlap = bbox_overlaps(sampled.pos_priors, sampled.pos_gt_bboxes, is_aligned=True)
    assert len(sampled.neg_priors) == 1 and sampled.pos_gt_labels.bincount().min() >= 6
    assert overlap.min() >= 0.5 and overlap.max() < 1


def test_each_side_is_jittered_by_its_share_of_the_boxs_size():
    torch.manual_seed(0)
    truth, nothing = objects([50, 50, 150, 90]), InstanceData(priors=boxes())
    sampler = JitterSampler(num=4000, pos_fraction=1, copies=4000, spread=0.1, min_iou=0, add_gt_as_proposals=False)
    copies = sampler.sample(RegionAwareAssigner(0.5, 0.5).assign(nothing, truth), nothing, truth).pos_priors
    assert len(copies) == 4000 and copies.std(0).tolist() == pytest.approx([10, 4, 10, 4], rel=0.05)


def test_the_quality_loss_by_hand():
    head = QualityBBoxHead(power=2.0, num_classes=1, in_channels=1, fc_out_channels=2, loss_bbox=dict(type="GIoULoss"))
    scores = torch.tensor([[0.6, 0.4], [0.1, 0.9]]).log()
    rois, truth = torch.tensor([[0.0, 0, 0, 10, 5], [0, 50, 50, 60, 60]]), boxes([0, 0, 10, 10], [0, 0, 0, 0])
    losses = head.loss(scores, torch.zeros(2, 4), rois, torch.tensor([0, 1]), torch.ones(2), truth)
    # The box has an IoU of a half, so a quarter of the target is on its class.
    assert losses["loss_cls"].item() == pytest.approx(-(0.25 * np.log(0.6) + 0.75 * np.log(0.4) + np.log(0.9)) / 2)
    assert losses["loss_bbox"].item() == pytest.approx(0.5)


def test_a_margin_widens_what_is_pooled():
    wide, plain = (model_of(tiny_config(FAST, {"model.roi_head.margin": margin})).eval() for margin in (0.25, 0))
    maps = wide.extract_features(batch([])[0])
    given, widened = torch.tensor([[[0.0, 20, 20, 28, 36]], [[0, 18, 16, 30, 40]]])
    torch.testing.assert_close(wide.roi_head.resolve(maps, given), plain.roi_head.resolve(maps, widened))


def test_only_near_boxes_of_the_class_vote():
    candidates = boxes([0, 0, 10, 10], [1, 0, 11, 10], [0, 1, 10, 11], [6, 0, 16, 10], [30, 30, 30, 30])
    scores, labels = torch.tensor([0.8, 0.4, 0.7, 0.7, 0.5]), torch.tensor([0, 0, 1, 0, 0])
    candidates = ScoredBoxes(candidates, scores, labels)
    voted = vote(candidates.take(torch.tensor([0, 4])), candidates, 0.6).boxes
    torch.testing.assert_close(voted, boxes([0.2, 0, 10.2, 10], [30, 30, 30, 30]))


def crowd(count, side, seed=0):
    """Boxes of 2 to 40 px in clumps of about eight."""
    torch.manual_seed(seed)
    clumps = torch.cat([torch.rand(count // 8 + 1, 2) * side, 2 + torch.rand(count // 8 + 1, 2) * 38], dim=1)
    start, size = clumps[torch.randint(len(clumps), (count,))].split(2, dim=1)
    corners = torch.cat([start, start + size], dim=1) + torch.randn(count, 4) * 0.15 * size.repeat(1, 2)
    return ScoredBoxes(corners, torch.rand(count), torch.randint(2, (count,)))


@pytest.mark.parametrize(("seed", "least"), enumerate([0.05, 0.3, 0.6, 0.9]))
def test_voting_equals_a_plain_loop_however_far_from_the_corner(seed, least):
    candidates = crowd(300, 150, seed)
    candidates = candidates._replace(boxes=candidates.boxes + 30_000)
    kept, exact, expected = candidates.take(torch.arange(0, 300, 5)), candidates.boxes.double(), []
    for box, _, label in zip(*kept, strict=True):
        near = (box_iou(box[None].double(), exact)[0] > least) & (candidates.labels == label)
        expected.append(np.average(exact[near], axis=0, weights=candidates.scores[near].square()))
    # One float32 step is 0.002 px out here.
    assert vote(kept, candidates, least).boxes.numpy() == pytest.approx(np.array(expected), abs=0.002)


def test_voting_compares_a_small_share_of_all_pairs(monkeypatch):
    compared, paired_iou = [], voting.iou
    monkeypatch.setattr(voting, "iou", lambda a, b: compared.append(len(a)) or paired_iou(a, b))
    candidates = crowd(16_000, 4000)
    vote(candidates.take(torch.arange(2000)), candidates, 0.6)
    assert 2000 <= sum(compared) < 0.01 * 2000 * 16_000


def test_class_weights_reach_the_quality_loss():
    head = QualityBBoxHead(
        num_classes=1, in_channels=1, fc_out_channels=2, loss_cls=dict(type="CrossEntropyLoss", class_weight=[3, 0.5])
    )
    scores = torch.tensor([[0.6, 0.4], [0.1, 0.9]]).log()
    rois, truth = torch.tensor([[0.0, 0, 0, 10, 10], [0, 50, 50, 60, 60]]), boxes([0, 0, 10, 10], [0, 0, 0, 0])
    losses = head.loss(scores, torch.zeros(2, 4), rois, torch.tensor([0, 1]), torch.ones(2), truth)
    assert losses["loss_cls"].item() == pytest.approx(-(3 * np.log(0.6) + 0.5 * np.log(0.9)) / 2)


def test_a_score_is_the_geometric_mean_of_both_stages():
    model, (images, samples) = model_of(tiny_config(FAST, {"model.roi_head.proposal_weight": 0.5})).eval(), batch([])
    found = []
    for score in (1.0, 0.25):
        samples[0].proposals = InstanceData(bboxes=boxes([8, 8, 30, 30]), scores=torch.tensor([score]))
        with torch.no_grad():
            found.append(model.predict(images, samples)[0].pred_instances.scores)
    assert found[0].square().sum() == pytest.approx(80 / 81, abs=0.01)
    torch.testing.assert_close(found[1], found[0] / 2)


@pytest.mark.parametrize("size", [(96, 128), (32, 32)])
def test_plain_background_costs_no_rois(size):
    model, (images, samples) = model_of(tiny_config(FAST)).eval(), batch([], size=size)
    with torch.no_grad():
        assert len(model.rpn_head.predict(model.extract_feat(images), samples)[0]) == 0
        assert len(model.predict(images, samples)[0].pred_instances) == 0


@pytest.mark.parametrize("truth", [MIXED_BOXES, []])
def test_every_part_trains_and_every_loss_is_float32_under_autocast(truth):
    model = model_of(tiny_config(FAST))
    keep_boxes_in_float32(model)
    with torch.autocast("cpu", torch.bfloat16):
        losses = model.loss(*batch(truth, []))
    terms = [term for value in losses.values() for term in (value if isinstance(value, list) else [value])]
    assert set(losses) == {"loss_rpn_cls", "loss_rpn_bbox", "loss_cls", "loss_bbox"}
    assert all(term.dtype == torch.float32 and term.isfinite() for term in terms)
    assert parts(reached(model, sum(terms))) == {"backbone", "neck", "rpn_head", "bbox_head", "generator"}


def test_zooming_keeps_a_box_on_its_object():
    np.random.seed(0)
    for _ in range(10):
        image = np.zeros((90, 120, 3), np.uint8)
        image[20:60, 30:90] = 255
        out = RandomZoom()(dict(img=image, gt_bboxes=HorizontalBoxes(boxes([30, 20, 90, 60]))))
        y, x = np.nonzero(out["img"][..., 0] > 127)
        assert out["gt_bboxes"].tensor[0].tolist() == pytest.approx([x.min(), y.min(), x.max() + 1, y.max() + 1], abs=1)
        assert out["img_shape"] == out["img"].shape[:2] and 60 <= out["img_shape"][1] <= 144
