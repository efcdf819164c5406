"""One image's detections, and what gives them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ..datasets.decoding import PLAIN, Decoding


@dataclass(frozen=True)
class Found:
    """Best first. `boxes` are (N, 4) as (x1, y1, x2, y2) in the image's pixels, and `labels` index the classes."""

    boxes: np.ndarray
    scores: np.ndarray
    labels: np.ndarray

    def __len__(self) -> int:
        return len(self.scores)

    def __getitem__(self, chosen: np.ndarray) -> Found:
        return Found(self.boxes[chosen], self.scores[chosen], self.labels[chosen])

    @classmethod
    def joined(cls, parts: Sequence[Found]) -> Found:
        parts = parts or [cls(np.zeros((0, 4), np.float32), np.zeros(0, np.float32), np.zeros(0, np.int64))]
        return cls(
            np.concatenate([part.boxes for part in parts]),
            np.concatenate([part.scores for part in parts]),
            np.concatenate([part.labels for part in parts]),
        )

    def above(self, score_thr: float) -> Found:
        """Those that score at least this."""
        return self[self.scores >= score_thr]

    def xywh(self) -> np.ndarray:
        """(N, 4) boxes as COCO states them, to a thousandth of a pixel."""
        corners = self.boxes.astype(float)
        return np.hstack([corners[:, :2], corners[:, 2:] - corners[:, :2]]).round(3)

    def ranked(self) -> Found:
        return self[np.argsort(-self.scores, kind="stable")]


def unmatched(first: Found, second: Found) -> int:
    """How many detections of either have no twin in the other, to a quarter of a pixel and 0.005 of score."""
    twins = np.abs(first.boxes[:, None] - second.boxes).max(2, initial=0) < 0.25
    twins &= first.labels[:, None] == second.labels
    twins &= np.abs(first.scores[:, None] - second.scores) < 0.005
    return int((~twins.any(1)).sum() + (~twins.any(0)).sum())


class Model:
    """What the predictor drives: a detector in some runtime."""

    classes: dict[str, int]  # name → the id that results carry
    thresholds: Mapping[str, float] = {}  # name → the least score that gave the best F1 in validation
    tile: int | None = None  # as the run was validated
    scale: float | None = None  # by which it resizes; None if it resizes every image to one size
    batch_pixels = 0  # how much it gains from seeing at once
    decoding: Decoding = PLAIN  # as its training images were read
    fixed_caps = True  # whether it keeps no more proposals and detections in a large image than in a small one

    def __call__(self, images: Sequence[np.ndarray]) -> list[Found]:
        """The images are (H, W, 3), 8-bit BGR, and all of one size."""
        raise NotImplementedError
