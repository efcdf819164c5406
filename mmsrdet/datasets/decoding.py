"""The choices that lie between an image file and the 8-bit BGR pixels that a network sees."""

import argparse
from dataclasses import dataclass
from typing import Any, Literal

from ..errors import InputError
from ..files import PathLike

Bands = tuple[int, int, int]
Range = tuple[float, float]
Ranges = tuple[Range, Range, Range]  # red, green, blue


@dataclass(frozen=True)
class Decoding:
    """A run keeps its own, so that prediction sees images as training did.

    Attributes:
        exif: whether images are turned as their EXIF orientation says.
        bands: the bands that become red, green and blue, counted from 1. By default, the file's own colours.
        stretch: for images that are not 8-bit, the ranges of a typical training image, or None if there was none.
            "depth" scales from 8, 12 or 16 bits, as the runs of version 0.2 were trained.
    """

    exif: bool = True
    bands: Bands | None = None
    stretch: Ranges | Literal["depth"] | None = None

    def as_data(self) -> dict[str, Any]:
        stretch = [list(one) for one in self.stretch] if isinstance(self.stretch, tuple) else self.stretch
        return dict(exif=self.exif, bands=self.bands and list(self.bands), stretch=stretch)

    @classmethod
    def from_data(cls, data: dict[str, Any] | None) -> Decoding:
        """What `as_data` wrote. A run or an ONNX file of version 0.2 has None."""
        if data is None:
            return cls(stretch="depth")
        bands, stretch = data.get("bands"), data.get("stretch")
        if isinstance(stretch, list | tuple):
            stretch = tuple((float(low), float(high)) for low, high in stretch)
        return cls(data.get("exif", True), tuple(bands) if bands else None, stretch)


PLAIN = Decoding()


def check_bands(name: PathLike, bands: Bands, count: int) -> None:
    if len(bands) != 3 or not all(1 <= band <= count for band in bands):
        wanted = " ".join(map(str, bands))
        raise InputError(f"{name}: has {count} band{'s' * (count > 1)}, counted from 1, so --bands cannot be {wanted}")


def add_decoding(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--bands", type=int, nargs=3, metavar=("R", "G", "B"), help="the three bands to use, counted from 1"
    )
    parser.add_argument(
        "--exif", choices=["apply", "ignore"], help="whether boxes are on the image as its EXIF orientation turns it"
    )


def decoding_options(args: argparse.Namespace) -> dict[str, Any]:
    """`bands` and `exif`, each None unless it was given."""
    return dict(bands=args.bands and tuple(args.bands), exif=args.exif and args.exif == "apply")
