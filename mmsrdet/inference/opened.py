"""An image or a video's frame on its way through `predict`."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..datasets.windows import Windowed

UNREAD = np.zeros((0, 0, 3), np.uint8)  # the pixels of an image that another rank opened


class Opened(NamedTuple):
    number: int  # its `image_id`
    name: str  # its file's, from the folder that the inputs share
    path: Path
    pixels: Windowed  # as the model sees them
    orientation: int = 1  # an image's EXIF tag
    frame: int | None = None  # counted from 0; None for an image
    time: float = 0.0  # seconds since the video's first frame
