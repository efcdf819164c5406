"""The protocols by name."""

from collections.abc import Callable

from .aerial import score_aitod, score_dota, score_visdrone
from .boxes import Metrics
from .coco import score_coco
from .kitti import score_kitti
from .tt100k import score_tt100k
from .voc import score_voc

PROTOCOLS: dict[str, Callable[..., Metrics]] = {
    "coco": score_coco,
    "voc": score_voc,
    "tt100k": score_tt100k,
    "kitti": score_kitti,
    "visdrone": score_visdrone,
    "dota": score_dota,
    "aitod": score_aitod,
}


def _figure(value: float | None) -> str:
    if value is None:
        return "n/a"
    return str(value) if isinstance(value, int) else f"{value:.4f}"


def format_metrics(metrics: Metrics) -> str:
    """One figure a line."""
    width = max(map(len, metrics), default=0)
    return "\n".join(f"{key:<{width}}  {_figure(value)}" for key, value in metrics.items())
