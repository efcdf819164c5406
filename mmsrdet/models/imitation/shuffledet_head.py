"""The head, assignment and loss of Wang et al.'s lightweight detector.

Shapes: N images, A anchors in an image (cells × K), G objects, C classes. Boxes are (x1, y1, x2, y2).
"""

import math
from collections.abc import Sequence

import torch
import torch.nn.functional as F
from mmdet.models.dense_heads.base_dense_head import BaseDenseHead
from mmdet.models.task_modules import DeltaXYWHBBoxCoder
from mmdet.registry import MODELS, TASK_UTILS
from mmdet.structures.bbox import bbox_cxcywh_to_xyxy, bbox_xyxy_to_cxcywh
from mmdet.utils import InstanceList
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from ...errors import InputError
from ..assigners import in_regions
from ..detections import DenseDetectMixin, ScoredBoxes, Settings
from ..fast.overlaps import iou
from ..selection import best, decode, suppress

_MOST_LOG_RATIO = math.log(1000 / 16)  # of a decoded side to its anchor's, as in mmdet's coder


def assign_anchors(anchors: Tensor, boxes: Sequence[Tensor]) -> list[Tensor]:
    """For each image's (G, 4) boxes, their (G,) anchors. Boxes past the A-th get none.

    Each box in turn takes the anchor of highest IoU not yet taken, or the nearest if none overlaps. The images take
    their turns together.
    """
    order = sorted(range(len(boxes)), key=lambda image: -len(boxes[image]))
    counts = [min(len(boxes[image]), len(anchors)) for image in order]
    padded = pad_sequence([boxes[image] for image in order], batch_first=True)
    shapes = bbox_xyxy_to_cxcywh(anchors)
    taken = anchors.new_zeros(len(boxes), counts[0], dtype=torch.long)
    for turn in range(counts[0]):
        images = sum(count > turn for count in counts)
        box = padded[:images, turn, None]
        # A box inside several anchors of one size has the same IoU with each; the nearest wins.
        distance = (shapes - bbox_xyxy_to_cxcywh(box)).square().sum(2)
        overlap = iou(box, anchors).scatter_(1, taken[:images, :turn], -1)
        is_worse = overlap < overlap.amax(1, keepdim=True) - 1e-6
        taken[:images, turn] = distance.masked_fill_(is_worse, torch.inf).argmin(1)
    of_image = {image: row[:count] for image, row, count in zip(order, taken, counts, strict=True)}
    return [of_image[image] for image in range(len(boxes))]


def _encode(anchors: Tensor, boxes: Tensor) -> Tensor:
    """As `DeltaXYWHBBoxCoder` does, which makes the host wait for a GPU."""
    (origin, unit), (centre, sides) = (bbox_xyxy_to_cxcywh(one).split(2, dim=1) for one in (anchors, boxes))
    return torch.cat([(centre - origin) / unit, (sides / unit).log()], dim=1)


def _decode(anchors: Tensor, deltas: Tensor) -> Tensor:
    origin, unit = bbox_xyxy_to_cxcywh(anchors).split(2, dim=1)
    sides = unit * deltas[:, 2:].clamp(-_MOST_LOG_RATIO, _MOST_LOG_RATIO).exp()
    return bbox_cxcywh_to_xyxy(torch.cat([origin + unit * deltas[:, :2], sides], dim=1))


def _per_anchor(maps: Tensor, width: int) -> Tensor:
    return maps.permute(0, 2, 3, 1).reshape(len(maps), -1, width)


@MODELS.register_module()
class ShuffleDetHead(DenseDetectMixin, BaseDenseHead):
    """Dropout and one 3×3 convolution, to a class, a box and a confidence for each anchor of one map.

    The four weights are those of the authors' code. Each term is a mean within an image.
    """

    def __init__(
        self,
        *,
        num_classes: int,
        in_channels: int,
        anchor_generator: dict,
        dropout: float = 0.5,
        box_weight: float = 5.0,
        class_weight: float = 1.0,
        positive_weight: float = 75 / 8,
        negative_weight: float = 100.0,
        train_cfg: dict | None = None,
        test_cfg: dict | None = None,
    ) -> None:
        super().__init__()
        self.num_classes = num_classes
        self.prior_generator = TASK_UTILS.build(anchor_generator)
        if self.prior_generator.num_levels != 1:
            raise InputError("ShuffleDetHead reads one map, so its anchor_generator must have one stride")
        if train_cfg:
            raise InputError("ShuffleDetHead assigns its anchors in a way of its own; remove model.train_cfg")
        self.bbox_coder = DeltaXYWHBBoxCoder()
        self.weights = dict(
            loss_bbox=box_weight, loss_cls=class_weight, loss_conf_pos=positive_weight, loss_conf_neg=negative_weight
        )
        self.test_cfg = test_cfg or {}
        (anchors,) = self.prior_generator.num_base_priors
        self.widths = [anchors * num_classes, anchors * 4, anchors]
        self.dropout = nn.Dropout(dropout)
        self.conv = nn.Conv2d(in_channels, sum(self.widths), 3, padding=1)

    def init_weights(self) -> None:
        assert self.conv.bias is not None
        nn.init.normal_(self.conv.weight, std=1e-3)
        nn.init.zeros_(self.conv.bias)
        nn.init.constant_(self.conv.bias[-self.widths[2] :], -3.0)  # few anchors hold an object

    def forward(self, maps: Sequence[Tensor]) -> tuple[list[Tensor], ...]:
        """Class logits, box deltas and confidence logits, each as a list of one map."""
        (features,) = maps
        logits, deltas, confidence = self.conv(self.dropout(features)).split(self.widths, dim=1)
        return [logits], [deltas], [confidence]

    def _flatten(self, *outputs: Sequence[Tensor]) -> tuple[Tensor, ...]:
        """Anchors (A, 4), class logits (N, A, C), deltas (N, A, 4) and confidences (N, A)."""
        (logits,), (deltas,), (confidence,) = outputs
        (anchors,) = self.prior_generator.grid_priors([logits.shape[2:]], device=logits.device)
        confidence = _per_anchor(confidence, 1)[..., 0].sigmoid()
        return anchors, _per_anchor(logits, self.num_classes), _per_anchor(deltas, 4), confidence

    def loss_by_feat(
        self,
        cls_scores: list[Tensor],
        bbox_preds: list[Tensor],
        confidences: list[Tensor],
        batch_gt_instances: InstanceList,
        batch_img_metas: list[dict],
        batch_gt_instances_ignore: InstanceList | None = None,
    ) -> dict[str, Tensor]:
        anchors, logits, deltas, confidence = self._flatten(cls_scores, bbox_preds, confidences)
        chosen = assign_anchors(anchors, [truth.bboxes for truth in batch_gt_instances])
        pairs = list(zip(batch_gt_instances, chosen, strict=True))
        boxes = torch.cat([truth.bboxes[: len(own)] for truth, own in pairs])
        labels = torch.cat([truth.labels[: len(own)] for truth, own in pairs])
        places = torch.cat([own + image * len(anchors) for image, own in enumerate(chosen)])  # among the N·A anchors
        shares = torch.cat([anchors.new_full(own.shape, 1 / max(len(own), 1)) for own in chosen])  # V = 1/N_obj
        deltas, priors = deltas.flatten(0, 1)[places], anchors[torch.cat(chosen)]
        positive = [
            (deltas - _encode(priors, boxes)).square().sum(1),
            F.cross_entropy(logits.flatten(0, 1)[places], labels, reduction="none"),
            (confidence.flatten()[places] - iou(_decode(priors, deltas.detach()), boxes)).square(),
        ]
        regions = batch_gt_instances_ignore or [None] * len(chosen)
        background = ~torch.stack([in_regions(anchors, ignored) for ignored in regions])
        background.view(-1).index_fill_(0, places, False)
        negative = (confidence.square() * background).sum(1) / background.sum(1).clamp(min=1)  # Z = 1/(WHK − N_obj)
        means = [*((term * shares).sum() / len(chosen) for term in positive), negative.mean()]
        return {name: weight * mean for (name, weight), mean in zip(self.weights.items(), means, strict=True)}

    def detect(self, *outputs: Sequence[Tensor], shape: Tensor, cfg: Settings) -> ScoredBoxes:
        """One image's detections, best first. A score is the confidence times the likeliest class's probability."""
        anchors, logits, deltas, confidence = self._flatten(*outputs)
        probability, labels = logits[0].softmax(1).max(1)
        scores = confidence[0] * probability
        places = best(scores, cfg.get("nms_pre", -1), cfg.get("score_thr", 0))
        boxes = decode(self.bbox_coder, anchors[places], deltas[0][places], shape)
        return suppress(ScoredBoxes(boxes, scores[places], labels[places]), cfg)
