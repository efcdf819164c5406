"""The first stage of sr-fast: class scores and one box for each cell, with no anchors.

Shapes: N images, A cells in an image over all levels, C classes. Boxes are (x1, y1, x2, y2) in input pixels.
"""

import math
from collections.abc import Sequence

import torch
import torch.nn.functional as F
from mmdet.models.dense_heads.base_dense_head import BaseDenseHead
from mmdet.models.task_modules import MlvlPointGenerator
from mmdet.models.utils import unpack_gt_instances
from mmdet.registry import MODELS, TASK_UTILS
from mmdet.structures import SampleList
from mmdet.structures.bbox import get_box_tensor
from mmdet.utils import InstanceList, OptInstanceList
from torch import Tensor, nn

from ..detections import DenseDetectMixin, ScoredBoxes, Settings
from ..selection import best, clip, places_in, suppress
from .cell_assigner import Level, Objects
from .neck import conv_norm
from .overlaps import iou

_START_CELLS = 3  # the side of an untrained cell's box, in strides
_START_SCORE = 0.01
_MOST_LOG_SIDE = 6.0


def flatten_levels(levels: Sequence[Tensor]) -> Tensor:
    """(N, D, H, W) maps as one (N, A, D) tensor."""
    return torch.cat([level.flatten(2) for level in levels], dim=2).transpose(1, 2)


def cell_centres(levels: Sequence[Level], device: torch.device) -> Tensor:
    """(A, 3): each cell's centre x and y, and its stride."""
    parts = []
    for stride, height, width in levels:
        x, y = ((torch.arange(side, device=device) + 0.5) * stride for side in (width, height))
        x, y = torch.broadcast_tensors(x[None], y[:, None])
        parts.append(torch.stack([x, y, torch.full_like(x, stride)], dim=2).flatten(0, 1))
    return torch.cat(parts)


def decode_cells(cells: Tensor, offsets: Tensor) -> Tensor:
    """Boxes from (..., 4) offsets: the centre's shift in strides, then the logarithms of the sides."""
    centres = cells[..., :2] + offsets[..., :2] * cells[..., 2:]
    halves = offsets[..., 2:].clamp(max=_MOST_LOG_SIDE).exp() * cells[..., 2:] * (_START_CELLS / 2)
    return torch.cat([centres - halves, centres + halves], dim=-1)


def quality_focal_loss(logits: Tensor, targets: Tensor) -> Tensor:
    """Li et al. 2020, equation 2 with β = 2, for each element."""
    return F.binary_cross_entropy_with_logits(logits, targets, reduction="none") * (logits.sigmoid() - targets).square()


def _outside(cells: Tensor, regions: Tensor) -> Tensor:
    """(A,) whether each cell lies clear of every one of the (R, 4) regions."""
    centres, halves = cells[:, None, :2], cells[:, None, 2:] / 2
    return ~((centres + halves > regions[:, :2]) & (centres - halves < regions[:, 2:])).all(2).any(1)


def least_overlapping(boxes: Tensor, most_iou: float, count: int) -> Tensor:
    """(N, count) places among (N, K, 4) boxes, best first: those that no better one overlaps, and then the others.

    This is the Fast NMS of Bolya et al. 2019, whose result has a fixed size.
    """
    overlapped = iou(boxes[:, :, None], boxes[:, None]).triu(1).amax(1) > most_iou
    return overlapped.byte().argsort(dim=1, stable=True)[:, :count]


@MODELS.register_module()
class ProposalHead(DenseDetectMixin, BaseDenseHead):
    """Scores each class by how well the cell's box fits an object of it, and proposes each cell's best class.

    It reads the first maps of the pyramid, one for each of `strides`. `train_cfg.assigner` is a `BestCellsAssigner`.
    Its settings for prediction are `score_thr`, `nms_pre`, `nms` and `max_per_img`. Training reads the last three
    from `train_cfg.rpn_proposal`, and its NMS is then one for all classes.
    """

    class_aware = True

    def __init__(
        self,
        *,
        num_classes: int,
        in_channels: int,
        strides: Sequence[int],
        loss_bbox: dict,
        train_cfg: Settings | None = None,
        test_cfg: Settings | None = None,
    ) -> None:
        super().__init__()
        self.num_classes, self.strides, self.test_cfg = num_classes, tuple(strides), test_cfg or {}
        self.prior_generator = MlvlPointGenerator(list(strides))
        self.towers = nn.ModuleList(conv_norm(in_channels, in_channels, 3) for _ in strides)
        self.conv_cls = nn.Conv2d(in_channels, num_classes, 1)
        self.conv_reg = nn.Conv2d(in_channels, 4, 1)
        self.loss_bbox = MODELS.build(loss_bbox)
        self.assigner = TASK_UTILS.build(train_cfg["assigner"]) if train_cfg else None

    def init_weights(self) -> None:
        for layer, bias in [(self.conv_cls, math.log(_START_SCORE / (1 - _START_SCORE))), (self.conv_reg, 0.0)]:
            assert layer.bias is not None
            nn.init.normal_(layer.weight, std=0.01)
            nn.init.constant_(layer.bias, bias)

    def forward(self, pyramid: Sequence[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
        """Each level's (N, C, H, W) logits and (N, 4, H, W) offsets."""
        hidden = [tower(level) for tower, level in zip(self.towers, pyramid, strict=False)]
        return [self.conv_cls(level) for level in hidden], [self.conv_reg(level) for level in hidden]

    def _levels(self, maps: Sequence[Tensor]) -> list[Level]:
        return [Level(stride, *one.shape[2:]) for stride, one in zip(self.strides, maps, strict=True)]

    def loss_by_feat(
        self,
        logits: Sequence[Tensor],
        offsets: Sequence[Tensor],
        batch_gt_instances: InstanceList,
        batch_img_metas: Sequence[dict],
        batch_gt_instances_ignore: OptInstanceList = None,
    ) -> dict[str, Tensor]:
        """Both losses are means over the cells that have an object. No cell in an ignored region is background."""
        assert self.assigner is not None, "ProposalHead needs train_cfg.assigner to train"
        levels, flat_logits = self._levels(logits), flatten_levels(logits).float()
        cells = cell_centres(levels, flat_logits.device)
        boxes = decode_cells(cells, flatten_levels(offsets).float())
        objects = Objects(
            torch.cat([get_box_tensor(truth.bboxes) for truth in batch_gt_instances]),
            torch.cat([truth.labels for truth in batch_gt_instances]),
            torch.cat([torch.full_like(truth.labels, image) for image, truth in enumerate(batch_gt_instances)]),
        )
        places, owners = self.assigner.assign(flat_logits, boxes, levels, objects)
        counted = torch.ones_like(flat_logits[..., 0])
        for image, regions in enumerate(batch_gt_instances_ignore or ()):
            if regions is not None and len(regions):
                counted[image] = _outside(cells, get_box_tensor(regions.bboxes))
        flat_logits, counted = flat_logits.flatten(0, 1), counted.flatten().index_fill(0, places, 1)
        found, truth = boxes.flatten(0, 1)[places], objects.boxes[owners]
        targets = torch.zeros_like(flat_logits)
        targets[places, objects.labels[owners]] = iou(found.detach(), truth)
        count = max(len(places), self.assigner.count * len(batch_gt_instances))
        return {
            "loss_cls": (quality_focal_loss(flat_logits, targets).sum(1) * counted).sum() / count,
            "loss_bbox": self.loss_bbox(found, truth, avg_factor=count) if len(places) else found.sum(),
        }

    def loss_and_predict(
        self, x: Sequence[Tensor], batch_data_samples: SampleList, proposal_cfg: Settings | None = None
    ) -> tuple[dict[str, Tensor], InstanceList]:
        """The losses, and as many proposals for each image, which are found for the whole batch at once."""
        logits, offsets = self(x)
        truths, ignored, metas = unpack_gt_instances(batch_data_samples)
        losses = self.loss_by_feat(logits, offsets, truths, metas, ignored)
        return losses, self._propose_for_batch(logits, offsets, metas, proposal_cfg or self.test_cfg)

    @torch.no_grad()
    def _propose_for_batch(
        self, logits: Sequence[Tensor], offsets: Sequence[Tensor], metas: Sequence[dict], cfg: Settings
    ) -> InstanceList:
        best_logits, labels = flatten_levels(logits).float().max(2)
        images = places_in(labels)[:, None]
        places = best_logits.topk(min(cfg["nms_pre"], labels.shape[1])).indices
        cells = cell_centres(self._levels(logits), labels.device)
        boxes = decode_cells(cells[places], flatten_levels(offsets)[images, places].float())
        height, width = (max(meta["img_shape"][axis] for meta in metas) for axis in (0, 1))
        boxes[..., 0::2].clamp_(0, width)
        boxes[..., 1::2].clamp_(0, height)
        kept = least_overlapping(boxes, cfg["nms"]["iou_threshold"], cfg["max_per_img"])
        places = places[images, kept]
        fields = boxes[images, kept], best_logits[images, places].sigmoid(), labels[images, places]
        return [ScoredBoxes(*own).as_instances() for own in zip(*fields, strict=True)]

    def detect(self, *outputs: Sequence[Tensor], shape: Tensor, cfg: Settings) -> ScoredBoxes:
        logits, offsets = outputs
        best_logits, labels = flatten_levels(logits)[0].float().max(1)
        scores = best_logits.sigmoid()
        places = best(scores, cfg["nms_pre"], cfg.get("score_thr", -1.0))
        cells = cell_centres(self._levels(logits), scores.device)[places]
        boxes = clip(decode_cells(cells, flatten_levels(offsets)[0][places].float()), shape)
        return suppress(ScoredBoxes(boxes, scores[places], labels[places]), cfg)
