"""An RPN that does not propose plain background."""

from typing import Any

import torch
from mmdet.models.dense_heads import RPNHead
from mmdet.registry import MODELS
from mmdet.utils import InstanceList
from mmengine.structures import InstanceData
from torch import Tensor

from ..selection import propose


@MODELS.register_module()
class SparseRPNHead(RPNHead):
    """Honours `score_thr` in its proposal settings, so that the RoI head's work follows the number of objects."""

    @torch.no_grad()
    def predict_by_feat(
        self, logits: list[Tensor], deltas: list[Tensor], *, batch_img_metas: list[dict], cfg: Any = None, **_: Any
    ) -> InstanceList:
        """Proposals are always in the frame of the network's input."""
        results = []
        for image, meta in enumerate(batch_img_metas):
            own_logits, own_deltas = ([level[image] for level in part] for part in (logits, deltas))
            boxes, scores = propose(
                self, own_logits, own_deltas, torch.tensor(meta["img_shape"][:2]), cfg or self.test_cfg
            )
            results.append(InstanceData(bboxes=boxes, scores=scores, labels=torch.zeros_like(scores, dtype=torch.long)))
        return results
