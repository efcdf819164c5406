"""Settling `model.test_cfg.cap_area`, the image area for which a model's caps on detections are stated."""

from collections.abc import Callable, Mapping

import numpy as np

from ..datasets.records import Labels
from ..files import read_json
from .config_files import walk
from .folder import RunFolder

_LEAST = 256**2  # with less, a large image would be given more proposals than NMS can get through
_UNKNOWN = 512**2


def usual_area(labels: Labels) -> int:
    """The area that nine images in ten stay within."""
    return int(np.percentile([record.width * record.height for record in labels.records], 90))


def area_of_run(run: RunFolder) -> int:
    """The run's `cap_area`. For a run from before it was recorded, the area that its validation boxes span."""
    for _, part in walk(run.config().model):
        if part.get("cap_area"):
            return part["cap_area"]
    truth = Labels.from_data(read_json(run.truth), str(run.truth)).records if run.truth.is_file() else []
    far_corners = [box.corners[2:] for record in truth for box in record.boxes]
    return int(np.max(far_corners, axis=0).prod()) if far_corners else _UNKNOWN


def settle_cap_area(cfg: Mapping, area: Callable[[], int]) -> None:
    """Write `area()` into a config's detector, unless it states its own or resizes every image to one size."""
    loaders = [cfg.get("val_dataloader"), cfg.get("test_dataloader")]
    if any("Resize" in str(step.get("type")) and not step.get("scale_factor") for _, step in walk(loaders)):
        return
    for _, part in walk(cfg["model"]):
        if "backbone" in part and part.get("test_cfg") and "cap_area" not in part["test_cfg"]:
            part["test_cfg"]["cap_area"] = max(area(), _LEAST)
