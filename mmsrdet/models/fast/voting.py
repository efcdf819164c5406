"""Box voting (Gidaris and Komodakis 2015) in steps that ONNX can hold.

Only boxes whose left edges are near enough to overlap are compared, so no table of all pairs is made.
"""

import torch
from torch import Tensor

from ..detections import ScoredBoxes
from ..selection import places_in
from .overlaps import iou


def _count_below(values: Tensor, bounds: Tensor) -> Tensor:
    """How many `values` are under each bound, with ties counted either way. ONNX has no `searchsorted`."""
    order = torch.cat([values, bounds]).argsort()
    seen = (order < values.shape[0]).long().cumsum(0)
    return seen.scatter(0, order, seen)[values.shape[0] :]


def _pairs_within(values: Tensor, lows: Tensor, highs: Tensor) -> tuple[Tensor, Tensor]:
    """The places (range, value) of each value in each range. No range may be empty."""
    below = _count_below(values, torch.cat([lows, highs]))
    first, last = below[: lows.shape[0]], below[lows.shape[0] :]
    counts = last - first
    starts = counts.cumsum(0) - counts
    ranges = counts.new_zeros(counts.sum()).scatter(0, starts, torch.ones_like(starts)).cumsum(0) - 1  # type: ignore[call-overload]
    return ranges, values.argsort()[places_in(ranges) + (first - starts)[ranges]]


def vote(kept: ScoredBoxes, candidates: ScoredBoxes, least_iou: float) -> ScoredBoxes:
    """Moves each kept box to the mean, weighted by score², of the candidates of its class that overlap it.

    `kept` are among the `candidates`, and `least_iou` is above 0.
    """
    left, width = kept.boxes[:, 0], (kept.boxes[:, 2] - kept.boxes[:, 0]).abs()
    reach = width * (1 / least_iou - 1) + 1  # a left edge that is farther off cannot give that IoU
    owners, voters = _pairs_within(candidates.boxes[:, 0], left - reach, left + reach)
    own, others = kept.boxes[owners], candidates.take(voters)
    agrees = (iou(own, others.boxes) > least_iou) & (kept.labels[owners] == others.labels)
    weights = (agrees * others.scores**2)[:, None]
    # Offsets are averaged rather than coordinates, which would lose precision far from the image's corner.
    terms = torch.cat([(others.boxes - own) * weights, weights], dim=1)
    sums = terms.new_zeros(left.shape[0], 5).scatter_add(0, owners[:, None].expand_as(terms), terms)
    return kept._replace(boxes=kept.boxes + sums[:, :4] / sums[:, 4:].clamp(min=1e-30))
