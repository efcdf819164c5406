"""A RoI head that gets more out of proposals which it has already paid for."""

from typing import Any

import torch
from mmdet.registry import MODELS
from mmdet.structures import SampleList
from mmdet.utils import InstanceList
from torch import Tensor

from ..selection import as_instances, second_stage
from ..sr.roi_head import Maps, SRRoIHead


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
        self.voting: dict[str, Any] = dict(proposal_weight=proposal_weight, vote_iou=vote_iou)

    def predict(
        self, x: Maps, rpn_results_list: InstanceList, batch_data_samples: SampleList, rescale: bool = False
    ) -> InstanceList:
        results = []
        for image, (proposals, sample) in enumerate(zip(rpn_results_list, batch_data_samples, strict=True)):
            boxes: Tensor = proposals.bboxes
            scores = proposals.get("scores", boxes.new_ones(len(boxes)))
            maps, shape = [one[image : image + 1] for one in x], torch.tensor(sample.img_shape[:2])
            found = second_stage(self, maps, boxes, scores, shape, self.test_cfg, **self.voting)
            results.append(as_instances(found, sample.scale_factor if rescale else None))
        return results
