"""Choosing the RoIs to train on, for a whole batch at once.

Shapes: N images, each padded to P proposals and G objects; K candidates in an image; R RoIs in the batch.
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from mmdet.registry import TASK_UTILS
from mmdet.structures.bbox import get_box_tensor
from mmdet.utils import InstanceList
from mmengine.structures import InstanceData
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from ...errors import InputError
from ..detections import SampledRoIs
from .overlaps import iou, share_inside
from .samplers import jittered

_IGNORED_SHARE = 0.5


class _Candidates(NamedTuple):
    boxes: Tensor  # (N, K, 4)
    owners: Tensor  # (N, K) the object that each is compared with
    positive: Tensor  # (N, K)
    negative: Tensor  # (N, K)


def _padded(rows: Sequence[Tensor]) -> Tensor:
    """Stacked, and filled up with zeros to the longest and to one row at least."""
    spare = rows[0].new_zeros(1, *rows[0].shape[1:])
    return pad_sequence([*rows, spare], batch_first=True)[:-1]


def _padded_boxes(batch: Sequence[InstanceData | None], like: Tensor) -> Tensor:
    """(N, most, 4). The padding has no area, and so overlaps nothing."""
    return _padded([get_box_tensor(one.bboxes) if one else like.new_zeros(0, 4) for one in batch])


def _at_random(allowed: Tensor, count: Tensor | int) -> Tensor:
    """(N, K): `count` of the allowed places in each row, or all of them if there are fewer."""
    ranks = (torch.rand_like(allowed, dtype=torch.float32) + allowed).argsort(dim=1, descending=True).argsort(dim=1)
    return allowed & (ranks < count)


@TASK_UTILS.register_module()
class BatchRoISampler:
    """Assigns and samples as `RegionAwareAssigner` and `JitterSampler` do, but with no step for each image.

    It needs an `SRRoIHead`, and no `assigner` beside it.

    Args:
        num: the most RoIs from one image, of which at most `pos_fraction` are on objects.
        min_iou: a proposal belongs to the object that it overlaps most, if by this much. The others are background,
            unless more than half of one lies in an ignored region.
        copies: how many copies of each object join the proposals, with every side moved by about `spread` of its size.
    """

    def __init__(
        self, *, num: int, pos_fraction: float, min_iou: float = 0.5, copies: int = 4, spread: float = 0.12
    ) -> None:
        if not 0 < min_iou <= 1:
            raise InputError(f"BatchRoISampler: min_iou is {min_iou}; it must be above 0 and at most 1")
        self.num, self.pos_fraction, self.min_iou, self.copies, self.spread = num, pos_fraction, min_iou, copies, spread

    def _proposed(self, boxes: Tensor, objects: Tensor, regions: Tensor) -> _Candidates:
        overlaps, owners = iou(boxes[:, :, None], objects[:, None]).max(2)
        positive = overlaps >= self.min_iou
        ignored = share_inside(boxes[:, :, None], regions[:, None]).amax(2) > _IGNORED_SHARE
        has_area = (boxes[..., 2:] > boxes[..., :2]).all(2)
        return _Candidates(boxes, owners, positive, has_area & ~positive & ~ignored)

    def _copied(self, objects: Tensor) -> _Candidates:
        owners = torch.arange(objects.shape[1], device=objects.device).repeat(len(objects), self.copies)
        originals = objects.repeat(1, self.copies, 1)
        boxes = jittered(originals, self.spread)
        positive = iou(boxes, originals) >= self.min_iou
        return _Candidates(boxes, owners, positive, torch.zeros_like(positive))

    @torch.no_grad()
    def sample_batch(
        self, proposals: InstanceList, truths: InstanceList, ignored: Sequence[InstanceData | None]
    ) -> SampledRoIs:
        like = get_box_tensor(truths[0].bboxes)
        proposed, objects, regions = (_padded_boxes(batch, like) for batch in (proposals, truths, ignored))
        both = zip(self._proposed(proposed, objects, regions), self._copied(objects), strict=True)
        candidates = _Candidates(*(torch.cat(field, dim=1) for field in both))
        positive = _at_random(candidates.positive, int(self.num * self.pos_fraction))
        negative = _at_random(candidates.negative, self.num - positive.sum(1, keepdim=True))
        images, places = (positive | negative).nonzero().unbind(1)
        owners = candidates.owners[images, places]
        return SampledRoIs(
            rois=torch.cat([images[:, None], candidates.boxes[images, places]], dim=1),
            positive=positive[images, places],
            boxes=objects[images, owners],
            labels=_padded([truth.labels for truth in truths])[images, owners],
        )
