"""Choosing one `Decoding` for all the splits of a run."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .decoding import Bands, Decoding, Ranges
from .images import deep_values
from .records import Record
from .source import Source, labels_of
from .stretch import own_ranges, sample_of

_SAMPLED = 16  # images


def _usual_ranges(records: Sequence[Record], bands: Bands | None) -> Ranges | None:
    """The median centre and width of the own ranges of those images that are not 8-bit, if there are any."""
    each = (deep_values(record.path, bands) for record in records[:: len(records) // _SAMPLED + 1])
    ranges = np.array([own_ranges(sample_of(one), each_band=bool(bands)) for one in each if one is not None])
    if not len(ranges):
        return None
    centres, widths = np.median(ranges.mean(2), axis=0), np.median(np.ptp(ranges, axis=2), axis=0)
    red, green, blue = ((float(c - w / 2), float(c + w / 2)) for c, w in zip(centres, widths, strict=True))
    return (red, green, blue) if widths.all() else None


def settle_decoding(datasets: Sequence[dict[str, Any]], trained: Decoding | None = None) -> Decoding:
    """Write one decoding into the `metainfo` of these `DetectionDataset` configs, and return it.

    A split that cannot show its own frame gets that of the others.

    Args:
        datasets: training comes first, if it is among them.
        trained: the decoding that the weights were trained with. Without it, the stretch is the one that the first
            data set's `metainfo` has, or else is taken from its images.
    """
    if trained is None and (stated := (datasets[0].get("metainfo") or {}).get("decoding")):
        trained = Decoding.from_data(stated)
    bands = next((tuple(one["bands"]) for one in datasets if one.get("bands")), trained.bands if trained else None)
    for dataset in datasets:
        if bands and not dataset.get("bands"):
            dataset["bands"] = bands
    read = [labels_of(Source.from_config(dataset)) for dataset in datasets]
    exif = next((labels.exif for labels in read if labels.exif is not None), trained.exif if trained else True)
    stretch = trained.stretch if trained else None
    if not trained and not read[0].errors:
        stretch = _usual_ranges(read[0].records, bands)
    decoding = Decoding(exif, bands, stretch)
    for dataset, labels in zip(datasets, read, strict=True):
        undecided = labels.exif is None and any(record.orientation != 1 for record in labels.records)
        if undecided and not exif:
            dataset["exif"] = False
        dataset["metainfo"] = {**(dataset.get("metainfo") or {}), "decoding": decoding.as_data()}
    return decoding
