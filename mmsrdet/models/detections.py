"""What passes between the parts of a detector when it predicts, and the RoIs that it trains on.

A head states how it gets from tensors to one image's boxes in a method `detect`, which PyTorch runs and ONNX export
traces:

    a dense head or RPN:  detect(*outputs, shape, cfg) -> ScoredBoxes
    a RoI head:           detect(features, proposals, shape, cfg) -> ScoredBoxes

`outputs` are what the head's `forward` gives for a batch of one, `shape` is the tensor (height, width) of the image
without its padding, and `cfg` is the head's part of `test_cfg`. `detect` must not branch on a tensor's size or values.
The caps in `cfg` may be tensors, so it should leave them to `best` and `suppress` of `selection.py`.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import torch
from mmdet.structures.bbox import get_box_tensor
from mmdet.utils import InstanceList
from mmengine.structures import InstanceData
from torch import Tensor

Settings = Mapping[str, Any]


class ScoredBoxes(NamedTuple):
    """One image's proposals or detections."""

    boxes: Tensor  # (N, 4) as (x1, y1, x2, y2), in pixels of the network's input
    scores: Tensor  # (N,)
    labels: Tensor  # (N,) int64; all 0 from an RPN that knows no classes

    def take(self, places: Tensor) -> ScoredBoxes:
        return ScoredBoxes(self.boxes[places], self.scores[places], self.labels[places])

    @classmethod
    def joined(cls, parts: Sequence[ScoredBoxes]) -> ScoredBoxes:
        return cls(*(torch.cat(field) for field in zip(*parts, strict=True)))

    @classmethod
    def from_instances(cls, instances: InstanceData) -> ScoredBoxes:
        """Proposals that come with no scores or labels are given score 1 and label 0."""
        boxes = get_box_tensor(instances.bboxes)
        scores = instances.get("scores", boxes.new_ones(len(boxes)))
        return cls(boxes, scores, instances.get("labels", torch.zeros_like(scores)).long())

    def as_instances(self, scale_factor: Sequence[float] | None = None) -> InstanceData:
        """mmdet's form, with the boxes divided by `scale_factor` (x, y) if it is given."""
        boxes = self.boxes / self.boxes.new_tensor(scale_factor).repeat(2) if scale_factor else self.boxes
        return InstanceData(bboxes=boxes, scores=self.scores, labels=self.labels)


class SampledRoIs(NamedTuple):
    """The R RoIs of a batch that a box head trains on. `boxes` and `labels` mean nothing for the background."""

    rois: Tensor  # (R, 5) as (image, x1, y1, x2, y2)
    positive: Tensor  # (R,) whether each is on an object
    boxes: Tensor  # (R, 4) of those objects
    labels: Tensor  # (R,)


class Features(NamedTuple):
    """The (N, C, H, W) maps of a batch."""

    pyramid: Sequence[Tensor]  # what `extract_feat` gives, finest first
    early: Tensor | None = None  # the output of the detector's `sub_layer`, if it has one

    def of_image(self, image: int) -> Features:
        """As a batch of one."""
        (pyramid,) = outputs_of_image([self.pyramid], image)
        return Features(pyramid, None if self.early is None else self.early[image : image + 1])


def outputs_of_image(outputs: Sequence[Sequence[Tensor]], image: int) -> list[list[Tensor]]:
    """One image's part of a dense head's outputs, each of which is a list of (N, ...) levels, as a batch of one."""
    return [[level[image : image + 1] for level in output] for output in outputs]


class DenseDetectMixin:
    """Gives a dense head mmdet's `predict_by_feat` through its `detect`. List it before the head's other bases."""

    test_cfg: Settings

    def detect(self, *outputs: Sequence[Tensor], shape: Tensor, cfg: Settings) -> ScoredBoxes:
        raise NotImplementedError

    @torch.no_grad()
    def predict_by_feat(
        self,
        *outputs: Sequence[Tensor],
        batch_img_metas: Sequence[dict],
        cfg: Settings | None = None,
        rescale: bool = False,
    ) -> InstanceList:
        results = []
        for image, meta in enumerate(batch_img_metas):
            shape = torch.tensor(meta["img_shape"][:2])
            found = self.detect(*outputs_of_image(outputs, image), shape=shape, cfg=cfg or self.test_cfg)
            results.append(found.as_instances(meta["scale_factor"] if rescale else None))
        return results
