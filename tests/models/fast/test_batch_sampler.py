import pytest
import torch
from helpers import model_of, tiny_config
from mmdet.models import Shared2FCBBoxHead
from mmdet.models.task_modules import PseudoSampler
from mmdet.structures.bbox import bbox2roi, bbox_overlaps
from mmengine import ConfigDict
from mmengine.structures import InstanceData

from mmsrdet.errors import InputError
from mmsrdet.models import BatchRoISampler, RegionAwareAssigner
from mmsrdet.models.fast.overlaps import iou, share_inside
from mmsrdet.models.fast.proposal_head import least_overlapping
from mmsrdet.models.sr.roi_head import box_targets


def random_boxes(count):
    corners = 30 * torch.rand(count, 2)
    boxes = torch.cat([corners, corners + 15 + 20 * torch.rand(count, 2)], dim=1)
    return InstanceData(bboxes=boxes, labels=torch.randint(3, (count,)))


def test_the_overlaps_equal_mmdets():
    torch.manual_seed(0)
    first, second = random_boxes(9).bboxes, torch.cat([random_boxes(7).bboxes, torch.zeros(1, 4)])
    torch.testing.assert_close(iou(first[:, None], second), bbox_overlaps(first, second))
    torch.testing.assert_close(share_inside(second[:, None], first), bbox_overlaps(second, first, mode="iof"))


def test_overlapped_boxes_go_last():
    boxes = torch.tensor([[[0, 0, 10, 10], [0, 0, 10, 9], [0, 0, 10, 5], [20, 0, 30, 10.0]]])
    assert least_overlapping(boxes, 0.8, 4).tolist() == [[0, 2, 3, 1]]
    assert least_overlapping(boxes, 0.52, 2).tolist() == [[0, 3]]


@pytest.mark.parametrize("decoded", [True, False])
@pytest.mark.parametrize("seed", range(3))
def test_with_room_for_all_it_gives_the_targets_of_mmdets_steps(seed, decoded):
    torch.manual_seed(seed)
    proposals, truths, ignored = ([random_boxes(n) for n in counts] for counts in ([30, 12, 20], [4, 0, 1], [1, 2, 0]))
    head = Shared2FCBBoxHead(num_classes=3, in_channels=1, fc_out_channels=1, reg_decoded_bbox=decoded)
    results = []
    for found, truth, regions in zip(proposals, truths, ignored, strict=True):
        priors = InstanceData(priors=found.bboxes)
        assigned = RegionAwareAssigner(0.5, 0.5, match_low_quality=False).assign(priors, truth, regions)
        results.append(PseudoSampler().sample(assigned, priors, truth))
    chosen = BatchRoISampler(num=999, pos_fraction=0.5, copies=0).sample_batch(proposals, truths, ignored)

    def table(rois, targets):
        return torch.column_stack([rois, *targets])[rois[:, 1].argsort()]

    wanted = table(bbox2roi([one.priors for one in results]), head.get_targets(results, ConfigDict(pos_weight=-1)))
    assert 0 < chosen.positive.sum() < len(wanted) < 62
    torch.testing.assert_close(table(chosen.rois, box_targets(head, chosen)), wanted)


def test_each_image_gets_its_own_share_and_copies_belong_to_their_object():
    torch.manual_seed(0)
    far = InstanceData(bboxes=random_boxes(40).bboxes + 500)
    truths = [random_boxes(20), random_boxes(0), random_boxes(1)]
    chosen = BatchRoISampler(num=16, pos_fraction=0.75, spread=0.05).sample_batch([far] * 3, truths, [None] * 3)
    images = chosen.rois[:, 0].long()
    assert images.bincount().tolist() == [16, 16, 16] and images[chosen.positive].bincount().tolist() == [12, 0, 4]
    overlaps = bbox_overlaps(chosen.rois[:, 1:], chosen.boxes, is_aligned=True)[chosen.positive]
    assert overlaps.min() >= 0.5 and overlaps.max() < 1


def test_a_batch_with_nothing_in_it():
    nothing = [random_boxes(0)] * 2
    assert BatchRoISampler(num=16, pos_fraction=0.5).sample_batch(nothing, nothing, nothing).rois.shape == (0, 5)


def test_an_assigner_beside_it_is_refused():
    cfg = tiny_config("sr/sr_fast_r18.py")
    cfg.model.train_cfg.rcnn.sampler = dict(type="BatchRoISampler", num=8, pos_fraction=0.5)
    with pytest.raises(InputError, match="assigns by itself"):
        model_of(cfg)
