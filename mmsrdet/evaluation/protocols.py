"""The protocols by name."""

from collections.abc import Callable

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
}


def format_metrics(metrics: Metrics) -> str:
    """One figure a line."""
    width = max(map(len, metrics), default=0)
    return "\n".join(
        f"{key:<{width}}  {'n/a' if value is None else value if isinstance(value, int) else f'{value:.4f}'}"
        for key, value in metrics.items()
    )
