"""The SAHI package on a detector of ours, as a peer to compare tiles with."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import InputError
from .found import Found, Model


class SahiModel(Model):
    """Slices of `tile` px, each resized to `size` if that is given, and the whole image.

    Duplicates go by NMS, which suits scoring: SAHI's default, a merging of boxes, is for looking at.
    """

    def __init__(
        self, config: Path, weights: Path, classes: dict[str, int], *, tile: int, size: int | None = None
    ) -> None:
        try:
            from sahi import AutoDetectionModel
        except ImportError:
            raise InputError("the comparison with SAHI needs that package: pip install sahi") from None
        self.classes, self.slice = classes, tile
        self.model = AutoDetectionModel.from_pretrained(
            "mmdet", str(weights), config_path=str(config), confidence_threshold=0.0, image_size=size
        )

    def __call__(self, images: Sequence[np.ndarray]) -> list[Found]:
        from sahi.predict import get_sliced_prediction

        options: dict[str, Any] = dict(slice_height=self.slice, slice_width=self.slice, verbose=0)
        options |= dict(postprocess_type="NMS", postprocess_match_metric="IOU")
        results = []
        for image in images:
            found = get_sliced_prediction(image[..., ::-1].copy(), self.model, **options).object_prediction_list
            boxes = np.array([one.bbox.to_xyxy() for one in found], np.float32).reshape(-1, 4)
            scores = np.array([one.score.value for one in found])
            labels = np.array([one.category.id for one in found], int)
            results.append(Found(boxes, scores, labels).ranked())
        return results
