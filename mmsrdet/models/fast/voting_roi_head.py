"""A RoI head that rescores boxes with their proposals' scores and averages overlapping ones."""

from typing import Any

from mmdet.registry import MODELS
from torch import Tensor

from ...errors import InputError
from ..detections import Features, ScoredBoxes, Settings
from ..selection import as_rois, refined_boxes, suppress
from ..sr.roi_head import SRRoIHead
from ..stock_heads import why_no_roi_detect
from .voting import vote


@MODELS.register_module()
class VotingRoIHead(SRRoIHead):
    """Trains as `SRRoIHead` does, and predicts with two more steps.

    Args:
        proposal_weight: w in score = (the box head's)^(1 − w) · (the proposal's)^w.
        vote_iou: a box that survives NMS becomes the score-weighted mean of those of its class that overlap it by
            more than this. None leaves it as it is.
    """

    def __init__(self, *, proposal_weight: float = 0.5, vote_iou: float | None = 0.6, **head: Any) -> None:
        super().__init__(**head)
        if reason := why_no_roi_detect(self):
            raise InputError(f"VotingRoIHead cannot predict, as it {reason}; use SRRoIHead")
        if not 0 <= proposal_weight <= 1:
            raise InputError(f"VotingRoIHead: proposal_weight is {proposal_weight}; it must be from 0 to 1")
        if vote_iou is not None and not 0 < vote_iou <= 1:
            raise InputError(f"VotingRoIHead: vote_iou is {vote_iou}; it must be above 0 and at most 1, or None")
        self.proposal_weight, self.vote_iou = proposal_weight, vote_iou

    def detect(self, features: Features, proposals: ScoredBoxes, shape: Tensor, cfg: Settings) -> ScoredBoxes:
        outputs = self._bbox_forward(features, as_rois(proposals.boxes))
        scores = outputs["cls_score"].softmax(1)[:, :-1]
        if weight := self.proposal_weight:
            scores = scores ** (1 - weight) * proposals.scores[:, None] ** weight
        deltas = outputs["bbox_pred"]
        candidates = refined_boxes(self.bbox_head, proposals.boxes, scores, deltas, shape, cfg["score_thr"])
        kept = suppress(candidates, cfg)
        return kept if self.vote_iou is None else vote(kept, candidates, self.vote_iou)
