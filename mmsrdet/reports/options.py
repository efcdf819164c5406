"""The options that the commands on runs share. Nothing heavy is imported here, so `--help` is quick."""

import argparse
from typing import NamedTuple

from ..files import PathLike

THRESHOLD_HELP = "one threshold for all classes (default: each run's own, of the best F1 on validation)"


class ScoredOn(NamedTuple):
    """The images that runs are judged on. By default they are each run's validation images."""

    split: str | None = None  # of `data`, or else of the run's own data
    data: PathLike | None = None
    images: PathLike | None = None  # of `data`, if they are not where its format keeps them

    @staticmethod
    def add_arguments(parser: argparse.ArgumentParser) -> None:
        group = parser.add_argument_group("the images to score (default: the validation images)")
        group.add_argument("--split", metavar="NAME", help="such as test, of the run's own data or of --data")
        group.add_argument("--data", metavar="DATA", help="other labelled data, in any format")
        group.add_argument("--images", metavar="DIR", help="where its images are, if not where the format keeps them")

    @classmethod
    def from_arguments(cls, args: argparse.Namespace) -> ScoredOn:
        return cls(args.split, args.data, args.images)


VALIDATION = ScoredOn()
