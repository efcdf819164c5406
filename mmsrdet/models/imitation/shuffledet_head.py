"""The head, assignment and loss of Wang et al.'s lightweight detector.

Shapes: N images, A anchors in an image (cells × K), G objects, C classes. Boxes are (x1, y1, x2, y2).
"""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from mmdet.models.dense_heads.base_dense_head import BaseDenseHead
from mmdet.models.task_modules import DeltaXYWHBBoxCoder
from mmdet.registry import MODELS, TASK_UTILS
from mmdet.structures.bbox import bbox_overlaps, bbox_xyxy_to_cxcywh
from mmdet.utils import InstanceList
from torch import Tensor, nn

from ...errors import InputError
from ..assigners import in_regions
from ..detections import DenseDetectMixin, ScoredBoxes, Settings
from ..selection import best, decode, suppress


def assign_anchors(anchors: Tensor, boxes: Tensor) -> Tensor:
    """Each box in turn takes the anchor of highest IoU not yet taken, or the nearest if none overlaps."""
    shapes = bbox_xyxy_to_cxcywh(anchors)
    taken = anchors.new_zeros(min(len(boxes), len(anchors)), dtype=torch.long)
    for index, box in enumerate(boxes[: len(taken), None]):
        # A box inside several anchors of one size has the same IoU with each; the nearest wins.
        distance = (shapes - bbox_xyxy_to_cxcywh(box)).square().sum(1)
        overlap = bbox_overlaps(box, anchors)[0].index_fill_(0, taken[:index], -1)
        taken[index] = distance.masked_fill_(overlap < overlap.max() - 1e-6, torch.inf).argmin()
    return taken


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
        anchors, *outputs = self._flatten(cls_scores, bbox_preds, confidences)
        regions = batch_gt_instances_ignore or [None] * len(batch_gt_instances)
        terms = []
        for logits, deltas, confidence, truth, ignored in zip(*outputs, batch_gt_instances, regions, strict=True):
            chosen = assign_anchors(anchors, truth.bboxes)
            boxes, labels = truth.bboxes[: len(chosen)], truth.labels[: len(chosen)]
            deltas, priors = deltas[chosen], anchors[chosen]
            overlap = bbox_overlaps(self.bbox_coder.decode(priors, deltas.detach()), boxes, is_aligned=True)
            background = (~in_regions(anchors, ignored)).index_fill_(0, chosen, False)
            positive = [
                (deltas - self.bbox_coder.encode(priors, boxes)).square().sum(),
                F.cross_entropy(logits[chosen], labels, reduction="sum"),
                (confidence[chosen] - overlap).square().sum(),
            ]
            negative = (confidence.square() * background).sum() / background.sum().clamp(min=1)  # Z = 1/(WHK − N_obj)
            terms.append(torch.stack([*(term / max(len(chosen), 1) for term in positive), negative]))  # V = 1/N_obj
        means = torch.stack(terms).mean(0)
        return {name: weight * mean for (name, weight), mean in zip(self.weights.items(), means, strict=True)}

    def detect(self, *outputs: Sequence[Tensor], shape: Tensor, cfg: Settings) -> ScoredBoxes:
        """One image's detections, best first. A score is the confidence times the likeliest class's probability."""
        anchors, logits, deltas, confidence = self._flatten(*outputs)
        probability, labels = logits[0].softmax(1).max(1)
        scores = confidence[0] * probability
        places = best(scores, cfg.get("nms_pre", -1), cfg.get("score_thr", 0))
        boxes = decode(self.bbox_coder, anchors[places], deltas[0][places], shape)
        return suppress(ScoredBoxes(boxes, scores[places], labels[places]), cfg)
