"""DOTA, as upright boxes. A line is four corners, a class and, optionally, a flag for difficult objects."""

import re

from ..records import Box, upright_around
from .per_image import NUMBER, PerImageReader

# Version 1.0 has the first 15, and 1.5 the first 16.
DOTA_CLASSES = (
    *("plane", "baseball-diamond", "bridge", "ground-track-field", "small-vehicle", "large-vehicle", "ship"),
    *("tennis-court", "basketball-court", "storage-tank", "soccer-ball-field", "roundabout", "harbor"),
    *("swimming-pool", "helicopter", "container-crane", "airport", "helipad"),
)
_HEADINGS = ("imagesource:", "gsd:", "acquisition dates:")


class DotaReader(PerImageReader):
    format = "dota"
    pattern = re.compile(rf"^imagesource:|^[ \t]*({NUMBER}[ \t]+){{8}}[A-Za-z]", re.MULTILINE)
    known_classes = DOTA_CLASSES

    def parse_line(self, line: str) -> Box | None:
        if line.lower().startswith(_HEADINGS):
            return None
        fields = line.split()
        if len(fields) < 9:
            raise ValueError(f"expected 8 coordinates and a class, found {len(fields)} fields")
        flagged = len(fields) > 9 and fields[-1].isdecimal()
        name = " ".join(fields[8:-1] if flagged else fields[8:])
        return Box(name, upright_around(map(float, fields[:8])), ignore=flagged and int(fields[-1]) > 0)
