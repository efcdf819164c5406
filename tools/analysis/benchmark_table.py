"""Compare runs, other detectors, and the rows of results files.

Runs and peers that are named alike but for an ending such as _seed1 share a row.
"""

import argparse
from pathlib import Path

from mmsrdet import cli
from mmsrdet.errors import run_command
from mmsrdet.reports.layouts import LAYOUTS
from mmsrdet.reports.options import ScoredOn
from mmsrdet.reports.tables import FORMATS


def note(text: str) -> tuple[str, str]:
    column, equals, value = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError("must be COLUMN=TEXT")
    return column, value


def main() -> None:
    parser = cli.parser_for(__doc__)
    parser.add_argument("sources", nargs="*", metavar="RUN|FILE.csv", help=f"{cli.RUN_HELP}; or a results file")
    parser.add_argument("--format", choices=list(FORMATS), default="markdown")
    parser.add_argument("--layout", choices=list(LAYOUTS), help="the columns of one of the papers' tables")
    parser.add_argument("--columns", nargs="+", default=[], metavar="NAME", help="such as AP AP_s AR_s")
    parser.add_argument("--per-class", metavar="NAME", help="add this figure, such as AP_s, for each class")
    parser.add_argument("--baseline", metavar="RUN|ROW", help="add each change from it, with a bootstrap interval")
    parser.add_argument("--teacher", metavar="RUN|ROW", help="add the share of the gap from the baseline to it")
    parser.add_argument("--published", action="store_true", help="add the papers' rows, marked as published")
    ScoredOn.add_arguments(parser)

    timing = parser.add_argument_group("speed")
    timing.add_argument("--speed", action="store_true", help="add parameters, FLOPs and latency, measured now")
    timing.add_argument(
        "--runtime", choices=["torch", "onnx"], help="--speed in this runtime (default: torch, or onnx beside a peer)"
    )
    timing.add_argument("--plot", type=cli.picture, metavar="FILE.png", help="--speed, and AP_s against latency")

    peers = parser.add_argument_group("other detectors")
    peers.add_argument(
        "--peer",
        nargs="+",
        action="append",
        default=[],
        metavar=("NAME", "FILE"),
        help="its name, then RESULTS.json, MODEL.onnx or both, and size=PIXELS if the model takes any size",
    )
    peers.add_argument(
        "--truth", metavar="RUN", help="score peers like this run, which gets no row (default: the first)"
    )

    files = parser.add_argument_group("results files")
    files.add_argument("--append", type=Path, metavar="FILE.csv", help="also add the rows to this results file")
    files.add_argument(
        "--note",
        nargs="+",
        action="extend",
        type=note,
        default=[],
        metavar="COLUMN=TEXT",
        help='for each run and peer, such as config=my.py "CPU minutes=12"; run= and seed= rename it',
    )
    args = parser.parse_args()

    from mmsrdet.benchmarks.peers import Peer
    from mmsrdet.workflows.compare import Comparison, comparison_rows

    request = Comparison(
        args.sources,
        peers=[Peer.parse(words) for words in args.peer],
        scored_on=ScoredOn.from_arguments(args),
        truth=args.truth,
        baseline=args.baseline,
        teacher=args.teacher,
        columns=args.columns,
        per_class=args.per_class,
        layout=args.layout,
        published=args.published,
        speed=args.speed,
        runtime=args.runtime,
        plot=args.plot,
        append=args.append and args.append.expanduser(),
        notes=dict(args.note),
    )
    print(FORMATS[args.format](comparison_rows(request)), end="")


if __name__ == "__main__":
    run_command(main)
