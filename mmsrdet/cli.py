"""Arguments that several commands share. Nothing here imports torch, so `--help` is quick."""

import argparse
import os
from collections.abc import Sequence
from typing import Any

from .engine.ranks import settled_launcher
from .errors import InputError, hide_libraries_warnings

_PATH_KEYS = ("data_root", "ann_file", "images", "reuse", "load_from", "continues", "run", "work_dir")

RUN_HELP = "a run folder, finished or not; RUN/best.pth; or another of its checkpoints"


def parser_for(doc: str | None) -> argparse.ArgumentParser:
    hide_libraries_warnings()
    return argparse.ArgumentParser(description=doc, formatter_class=argparse.RawDescriptionHelpFormatter)


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


def fraction(text: str) -> float:
    if not 0 <= float(text) <= 1:
        raise argparse.ArgumentTypeError("must be from 0 to 1")
    return float(text)


def picture(text: str) -> str:
    if not text.lower().endswith((".png", ".jpg", ".svg", ".pdf")):
        raise argparse.ArgumentTypeError("must end in .png, .jpg, .svg or .pdf")
    return text


def add_data(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("data", metavar="DATA", help="a label file, or the folder that a labelling tool exported")
    parser.add_argument("--images", metavar="DIR", help="where the images are, if not where the format keeps them")


def add_config_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--cfg-options",
        nargs="+",
        action="extend",
        default=[],
        metavar="KEY=VALUE",
        help="settings that win over the config and its stages, such as data_root=my_data",
    )


def add_launcher(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--launcher", choices=["none", "pytorch", "slurm", "mpi"], default="none")
    parser.add_argument("--local-rank", "--local_rank", default="0", help=argparse.SUPPRESS)


def launcher_of(args: argparse.Namespace) -> str:
    os.environ.setdefault("LOCAL_RANK", args.local_rank)
    return settled_launcher(args.launcher)


def config_options(pairs: Sequence[str]) -> dict[str, Any]:
    """Values are read as mmengine reads them, but a path stays text even if it holds a comma."""
    from mmengine import DictAction

    options = {}
    for pair in pairs:
        key, equals, value = pair.partition("=")
        if not equals:
            raise InputError(f"--cfg-options {pair}: expected KEY=VALUE")
        is_path = key.rpartition(".")[2] in _PATH_KEYS and value != "None"
        options[key] = value if is_path else DictAction._parse_iterable(value)
    return options
