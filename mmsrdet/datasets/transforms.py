"""Augmentation for small objects in large images."""

import cv2
import numpy as np
from mmcv.transforms import BaseTransform
from mmdet.registry import TRANSFORMS


@TRANSFORMS.register_module()
class ObjectCrop(BaseTransform):
    """Cuts out at most `size` (width, height), around a random object with probability `focus`.

    An object of which less than `keep` remains becomes an ignored region.
    """

    def __init__(self, *, size: tuple[int, int], focus: float = 0.8, keep: float = 0.6) -> None:
        self.size, self.focus, self.keep = size, focus, keep

    def transform(self, results: dict) -> dict:
        boxes, ignored = results["gt_bboxes"], results["gt_ignore_flags"]
        whole = np.array(results["img"].shape[1::-1])
        size = np.minimum(self.size, whole)
        low, high = np.zeros(2, int), whole - size
        if not ignored.all() and np.random.rand() < self.focus:
            box = boxes.tensor[np.random.choice(np.flatnonzero(~ignored))].numpy()
            low, high = np.sort([np.ceil(box[2:]) - size, np.floor(box[:2])], axis=0).clip(0, high).astype(int)
        (left, top), (width, height) = np.random.randint(low, high + 1).tolist(), size.tolist()
        before = boxes.areas.numpy()
        boxes.translate_((-left, -top))
        boxes.clip_((height, width))
        after = boxes.areas.numpy()
        results.update(
            img=results["img"][top : top + height, left : left + width],
            img_shape=(height, width),
            gt_bboxes=boxes[after > 0],
            gt_bboxes_labels=results["gt_bboxes_labels"][after > 0],
            gt_ignore_flags=(ignored | (after < self.keep * before))[after > 0],
        )
        return results


@TRANSFORMS.register_module()
class RandomZoom(BaseTransform):
    """With probability `prob`, resizes by a factor from `low` to `high`, even in the logarithm."""

    def __init__(self, *, low: float = 0.5, high: float = 1.2, prob: float = 1.0) -> None:
        self.low, self.high, self.prob = low, high, prob

    def transform(self, results: dict) -> dict:
        if np.random.rand() >= self.prob:
            return results
        whole = np.array(results["img"].shape[1::-1])
        factor = np.exp(np.random.uniform(np.log(self.low), np.log(self.high)))
        size = np.maximum(np.round(whole * factor), 1).astype(int)
        results["gt_bboxes"].rescale_(tuple(size / whole))
        results.update(
            img=cv2.resize(results["img"], size.tolist(), interpolation=cv2.INTER_AREA),
            img_shape=tuple(size[::-1].tolist()),
        )
        return results
