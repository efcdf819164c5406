"""One image's detections."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Found:
    """Best first. `boxes` are (N, 4) as (x1, y1, x2, y2) in the image's pixels, and `labels` index the classes."""

    boxes: np.ndarray
    scores: np.ndarray
    labels: np.ndarray

    def __len__(self) -> int:
        return len(self.scores)

    def __getitem__(self, chosen: np.ndarray) -> "Found":
        return Found(self.boxes[chosen], self.scores[chosen], self.labels[chosen])

    @classmethod
    def joined(cls, parts: Sequence["Found"]) -> "Found":
        return cls(*(np.concatenate([getattr(part, key) for part in parts]) for key in ("boxes", "scores", "labels")))


# From (H, W, 3) 8-bit BGR images, all of one size, to their detections.
Detect = Callable[[Sequence[np.ndarray]], list[Found]]
