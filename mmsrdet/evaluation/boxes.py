"""Truth and detections as flat arrays. Boxes are (x1, y1, x2, y2) in pixels."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from ..datasets.records import Labels

Metrics = dict[str, float | None]


@dataclass
class _Boxes:
    image: np.ndarray  # (N,) index into the labels' records
    label: np.ndarray  # (N,) index into the labels' classes
    boxes: np.ndarray  # (N, 4)

    def __len__(self) -> int:
        return len(self.image)

    def __getitem__(self, chosen: np.ndarray) -> Self:
        return type(self)(*(getattr(self, field.name)[chosen] for field in fields(self)))

    @property
    def sides(self) -> np.ndarray:
        return self.boxes[:, 2:] - self.boxes[:, :2]

    @property
    def xywh(self) -> np.ndarray:
        return np.hstack([self.boxes[:, :2], self.sides])

    def by_image(self, images: int) -> Iterator[np.ndarray]:
        """For each image in turn, the indices of its boxes in their present order."""
        order = self.image.argsort(kind="stable")
        return iter(np.split(order, np.bincount(self.image, minlength=images).cumsum()[:-1]))


@dataclass
class Detections(_Boxes):
    scores: np.ndarray

    @classmethod
    def of_images(cls, images: Sequence[Sequence[np.ndarray]]) -> Detections:
        """From the labels, boxes and scores of each record's image, in order."""
        label, boxes, scores = (np.concatenate(part) for part in zip(*images, strict=True))
        image = np.repeat(np.arange(len(images)), [len(one[0]) for one in images])
        return cls(image, label, boxes.astype(float), scores.astype(float))

    def as_coco(self, labels: Labels) -> list[dict[str, Any]]:
        """COCO results, with the data set's own image and category ids."""
        names, ids = list(labels.classes), list(labels.classes.values())
        rows = zip(self.image.tolist(), self.label.tolist(), self.xywh.tolist(), self.scores.tolist(), strict=True)
        return [
            dict(image_id=labels.records[i].id, category_id=ids[c], category_name=names[c], bbox=box, score=s)
            for i, c, box, s in rows
        ]


@dataclass
class Truth(_Boxes):
    """`label` is -1 for an ignored region of no class of ours, such as DontCare."""

    name: np.ndarray
    ignore: np.ndarray
    area: np.ndarray
    truncation: np.ndarray
    occlusion: np.ndarray

    @classmethod
    def of(cls, labels: Labels) -> Truth:
        index = {name: number for number, name in enumerate(labels.classes)}
        boxes = [box for record in labels.records for box in record.boxes]
        corners = np.array([box.corners for box in boxes], float).reshape(-1, 4)
        area = np.array([box.area for box in boxes], float)
        return cls(
            image=np.repeat(np.arange(len(labels.records)), [len(record.boxes) for record in labels.records]),
            label=np.array([index.get(box.name, -1) for box in boxes], int),
            boxes=corners,
            name=np.array([box.name for box in boxes], object),
            ignore=np.array([box.ignore for box in boxes], bool),
            area=np.where(np.isnan(area), (corners[:, 2:] - corners[:, :2]).prod(1), area),
            truncation=np.array([box.truncation for box in boxes], float),
            occlusion=np.array([box.occlusion for box in boxes], int),
        )

    def with_regions_in_every_class(self, classes: int) -> Truth:
        copies = np.where(self.label < 0, classes, 1)
        spread = self[np.repeat(np.arange(len(self)), copies)]
        spread.label[spread.label < 0] = np.tile(np.arange(classes), int((self.label < 0).sum()))
        return spread


def overlaps(first: np.ndarray, second: np.ndarray, *, over_first: bool = False) -> np.ndarray:
    """(N, M) intersection over union, or over the first box's area."""
    sides = np.minimum(first[:, None, 2:], second[:, 2:]) - np.maximum(first[:, None, :2], second[:, :2])
    shared = sides.clip(0).prod(2)
    area, other = ((boxes[:, 2:] - boxes[:, :2]).prod(1) for boxes in (first, second))
    whole = area[:, None] if over_first else area[:, None] + other - shared
    return np.divide(shared, whole, out=np.zeros_like(shared), where=shared > 0)


def mean_or_none(values: ArrayLike) -> float | None:
    """The mean of the values that are not NaN. An empty bin has none."""
    values = np.asarray(values, float)
    known = values[~np.isnan(values)]
    return float(known.mean()) if known.size else None
