"""Another detector's ONNX file in the YOLO style, from a decoded image to boxes.

Its input is (1, 3, H, W): RGB from 0 to 1, letterboxed. Its output is in that input's pixels, in one of two forms:
end to end, (1, N, 6) as x1, y1, x2, y2, score and class; or raw, (1, 4 + C, N) as the centre, the size and C scores.
"""

import ast
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from ..errors import InputError
from ..inference.found import Found, Model
from ..inference.onnx_model import Session

# The usual settings of such detectors. A low threshold raises AP, and makes NMS slow.
SCORE_THR_IN_USE = 0.25
SCORE_THR_FOR_AP = 0.001
_NMS_IOU = 0.7
_MOST_DETECTIONS = 300
_PADDING = (114, 114, 114)
_INPUT_TYPES = {"tensor(float)": np.float32, "tensor(float16)": np.float16}


class Letterbox(NamedTuple):
    """An image, resized with its shape kept and padded on all sides."""

    pixels: np.ndarray  # (H, W, 3)
    scale: np.ndarray  # (2,) across and down
    corner: np.ndarray  # (2,) where the image starts


def letterbox(image: np.ndarray, height: int, width: int, stride: int | None) -> Letterbox:
    """Fits the image into this size. With a `stride` it is padded only up to the next multiple of it."""
    own = np.array([image.shape[1], image.shape[0]])
    canvas = np.array([width, height])
    resized = np.maximum(np.round(own * (canvas / own).min()).astype(int), 1)
    if stride:
        canvas = np.ceil(resized / stride).astype(int) * stride
    corner = (canvas - resized) // 2
    (left, top), (right, bottom) = corner.tolist(), (canvas - resized - corner).tolist()
    if (resized != own).any():
        image = cv2.resize(image, resized.tolist(), interpolation=cv2.INTER_LINEAR)
    padded = cv2.copyMakeBorder(image, top, bottom, left, right, cv2.BORDER_CONSTANT, value=_PADDING)
    return Letterbox(padded, resized / own, corner)


def decode_end_to_end(rows: np.ndarray, score_thr: float) -> Found:
    """From (N, 6) rows."""
    rows = rows[rows[:, 4] > score_thr]
    rows = rows[np.argsort(-rows[:, 4], kind="stable")]
    return Found(rows[:, :4], rows[:, 4], rows[:, 5].astype(np.int64))


def decode_raw(columns: np.ndarray, score_thr: float) -> Found:
    """From (4 + C, N) columns, by NMS within each class. A box may be kept for several classes."""
    candidates = columns[:, columns[4:].max(0) > score_thr]
    labels, places = np.nonzero(candidates[4:] > score_thr)
    scores = candidates[4 + labels, places]
    centres, sides = candidates[:2, places].T, candidates[2:4, places].T
    corners = centres - sides / 2
    kept: list[int] = []
    for label in np.unique(labels):
        own = np.flatnonzero(labels == label)
        xywh = np.hstack([corners[own], sides[own]]).astype(float)
        survivors = cv2.dnn.NMSBoxes(xywh, scores[own], 0, _NMS_IOU)  # type: ignore[arg-type]
        kept.extend(own[np.array(survivors, np.int64)])
    best = np.array(sorted(kept, key=lambda place: -scores[place])[:_MOST_DETECTIONS], np.int64)
    return Found(np.hstack([corners, corners + sides])[best], scores[best], labels[best])


class YoloModel(Model):
    """`classes` is empty unless the file's metadata has `names`.

    Args:
        size: the longer side of the input, for a file that takes any size. By default, its metadata's `imgsz`.
    """

    fixed_caps = False  # it is run as its makers run it, in no tiles of ours

    def __init__(self, path: Path, session: Session, *, size: int | None, score_thr: float) -> None:
        self.path, self.session, self.score_thr = path, session, score_thr
        self.metadata = session.get_modelmeta().custom_metadata_map
        inputs, outputs = session.get_inputs(), session.get_outputs()
        if len(inputs) != 1 or len(outputs) != 1:
            raise self._refusal(f"it has {len(inputs)} inputs and {len(outputs)} outputs, and not one of each")
        if self.metadata.get("task", "detect") != "detect":
            raise self._refusal(f"its task is {self.metadata['task']!r}")
        (image,) = inputs
        sides = [side if isinstance(side, int) else None for side in image.shape]
        if len(sides) != 4 or sides[0] not in (1, None) or sides[1] != 3 or image.type not in _INPUT_TYPES:
            raise self._refusal(f"its input is a {image.type} of shape {image.shape}, and not floats of (1, 3, H, W)")
        self.input_name, self.input_type = image.name, _INPUT_TYPES[image.type]
        self._set_size(sides[2], sides[3], size)
        self.classes = self._stated_classes()
        self.decode = decode_end_to_end if self._is_end_to_end() else decode_raw

    def _refusal(self, reason: str) -> InputError:
        return InputError(
            f"{self.path}: is neither an export of ours nor a YOLO-style detector, "
            f"which gives (1, N, 6) or (1, 4 + classes, N): {reason}"
        )

    def _stated(self, key: str, default: str) -> object:
        """An entry of the metadata, which holds Python literals."""
        try:
            return ast.literal_eval(self.metadata.get(key, default))
        except ValueError, SyntaxError:
            raise self._refusal(f"its metadata's {key} cannot be read") from None

    def _stated_classes(self) -> dict[str, int]:
        stated = self._stated("names", "[]")
        names = [stated[number] for number in sorted(stated)] if isinstance(stated, dict) else stated
        if not isinstance(names, list) or len(set(map(str, names))) != len(names):
            raise self._refusal("its metadata's names are not a list of distinct classes")
        return {str(name): number for number, name in enumerate(names)}

    def _set_size(self, height: int | None, width: int | None, size: int | None) -> None:
        self.stride: int | None = None
        if height and width:
            if size not in (None, max(height, width)):
                raise InputError(f"{self.path}: its input is fixed at {width}×{height}, so size={size} cannot be used")
            self.height, self.width = height, width
            return
        if not size and "imgsz" not in self.metadata:
            raise InputError(f"{self.path}: takes any size and states none; add size=PIXELS to its --peer")
        self.height, self.width = np.broadcast_to(np.array(size or self._stated("imgsz", ""), int), 2).tolist()
        self.stride = int(np.array(self._stated("stride", "32")).max())

    def _is_end_to_end(self) -> bool:
        """Tells the two forms apart, and from others of the same shapes, by the output for an image of noise."""
        noise = np.random.default_rng(0).integers(0, 256, (self.height, self.width, 3), np.uint8)
        try:
            output = self._run(self.letterboxed(noise))
        except Exception as error:  # ONNX Runtime's errors share no other base
            raise InputError(f"{self.path}: fails on an input of {self.width}×{self.height}: {error}") from None
        if output.ndim == 3 and output.shape[0] == 1 and output.shape[2] == 6:
            boxes, scores, labels = output[0, :, :4], output[0, :, 4], output[0, :, 5]
            if (labels != labels.round()).any():
                raise self._refusal("the last of its six columns is not a class's number")
            end_to_end = True
        elif output.ndim == 3 and output.shape[0] == 1 and 4 < output.shape[1] < output.shape[2]:
            boxes, scores = output[0, :4], output[0, 4:]
            if self.classes and len(scores) != len(self.classes):
                raise self._refusal(f"it gives {len(scores)} scores for each box, and has {len(self.classes)} classes")
            end_to_end = False
        else:
            raise self._refusal(f"its output has the shape {output.shape}")
        if not ((scores >= 0) & (scores <= 1)).all():
            raise self._refusal("its scores are not from 0 to 1")
        if 0 < np.abs(boxes).max(initial=0) < 2:
            raise self._refusal("its boxes are fractions of the image, and not pixels")
        return end_to_end

    def letterboxed(self, image: np.ndarray) -> Letterbox:
        return letterbox(image, self.height, self.width, self.stride)

    def feed(self, boxed: Letterbox) -> dict[str, np.ndarray]:
        planes = cv2.dnn.blobFromImage(boxed.pixels, 1 / 255, swapRB=True)
        return {self.input_name: planes.astype(self.input_type, copy=False)}

    def _run(self, boxed: Letterbox) -> np.ndarray:
        (output,) = self.session.run(None, self.feed(boxed))
        return np.asarray(output, np.float32)

    def _detect(self, image: np.ndarray) -> Found:
        boxed = self.letterboxed(image)
        found = self.decode(self._run(boxed)[0], self.score_thr)
        corners = (found.boxes.reshape(-1, 2, 2) - boxed.corner) / boxed.scale
        inside = corners.clip(0, [image.shape[1], image.shape[0]])
        return Found(inside.reshape(-1, 4).astype(np.float32), found.scores, found.labels)

    def __call__(self, images: Sequence[np.ndarray]) -> list[Found]:
        return [self._detect(image) for image in images]
