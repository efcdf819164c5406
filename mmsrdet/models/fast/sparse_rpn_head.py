"""An RPN that does not propose plain background."""

from collections.abc import Sequence
from typing import Any

from mmdet.models.dense_heads import RPNHead
from mmdet.registry import MODELS
from torch import Tensor

from ...errors import InputError
from ..detections import DenseDetectMixin, ScoredBoxes, Settings
from ..stock_heads import rpn_detect, why_no_rpn_detect


@MODELS.register_module()
class SparseRPNHead(DenseDetectMixin, RPNHead):
    """Honours `score_thr` in its proposal settings, so that the RoI head's work follows the number of objects."""

    def __init__(self, **head: Any) -> None:
        super().__init__(**head)
        if reason := why_no_rpn_detect(self):
            raise InputError(f"SparseRPNHead cannot predict, as it {reason}; use RPNHead")

    def detect(self, *outputs: Sequence[Tensor], shape: Tensor, cfg: Settings) -> ScoredBoxes:
        logits, deltas = outputs
        return rpn_detect(self, logits, deltas, shape=shape, cfg=cfg, score_thr=cfg.get("score_thr", -1.0))
