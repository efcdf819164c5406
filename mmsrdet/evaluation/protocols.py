"""The protocols by name."""

from collections.abc import Callable

from .boxes import Metrics
from .coco import score_coco

PROTOCOLS: dict[str, Callable[..., Metrics]] = {"coco": score_coco}


def format_metrics(metrics: Metrics) -> str:
    """One figure a line, with the per-class ones last."""
    width = max(map(len, metrics), default=0)
    return "\n".join(f"{key:<{width}}  {'n/a' if value is None else f'{value:.4g}'}" for key, value in metrics.items())
