"""Detections in a georeferenced TIFF file as GeoJSON (RFC 7946): polygons in WGS 84 longitude and latitude."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from ..datasets.rasters import RasterValues
from ..files import replacing
from .found import Found


def rings_of(raster: RasterValues, boxes: np.ndarray) -> np.ndarray:
    """(N, 5, 2) closed, anticlockwise rings around (N, 4) boxes, which turn with the raster."""
    corners = boxes[:, [0, 1, 0, 3, 2, 3, 2, 1, 0, 1]].astype(float).reshape(-1, 2)
    rings = raster.longitudes_and_latitudes(corners).reshape(-1, 5, 2)
    # A box across the antimeridian stays in one part, rather than going round the world.
    rings[..., 0] -= 360 * np.round((rings[..., 0] - rings[:, :1, 0]) / 360)
    first, second = rings[:, 1] - rings[:, 0], rings[:, 3] - rings[:, 0]
    clockwise = first[:, 0] * second[:, 1] < first[:, 1] * second[:, 0]
    rings[clockwise] = rings[clockwise, ::-1]
    return rings


def _features(raster: RasterValues, found: Found, classes: Sequence[str]) -> Iterator[str]:
    rings = rings_of(raster, found.boxes).round(9)
    for ring, score, label in zip(rings, found.scores.tolist(), found.labels.tolist(), strict=True):
        properties = dict(category_name=classes[label], score=round(score, 6))
        geometry = dict(type="Polygon", coordinates=[ring.tolist()])
        yield json.dumps(dict(type="Feature", properties=properties, geometry=geometry), allow_nan=False)


def write_geojson(path: Path, raster: RasterValues, found: Found, classes: Sequence[str]) -> None:
    with replacing(path) as partial, partial.open("w") as file:
        file.write('{"type": "FeatureCollection", "features": [')
        for number, feature in enumerate(_features(raster, found, classes)):
            file.write(f"{',' if number else ''}\n{feature}")
        file.write("\n]}\n")
