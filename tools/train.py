"""Train a config's stages into a run folder."""

from mmsrdet import cli
from mmsrdet.errors import run_command


def main() -> None:
    parser = cli.parser_for(__doc__)
    parser.add_argument("config")
    parser.add_argument("--work-dir", help="the run folder (default: work_dirs/ and the config's name)")
    parser.add_argument("--resume", action="store_true", help="continue at the stage and epoch where it stopped")
    parser.add_argument("--from", dest="start", metavar="RUN", help=f"train for longer, starting from {cli.RUN_HELP}")
    parser.add_argument("--amp", action="store_true", help="mixed precision: float16 on CUDA, bfloat16 on the CPU")
    cli.add_config_options(parser)
    cli.add_launcher(parser)
    args = parser.parse_args()

    from mmsrdet.workflows.train_run import train_run

    run = train_run(
        args.config,
        args.work_dir,
        resume=args.resume,
        start=args.start,
        amp=args.amp,
        options=cli.config_options(args.cfg_options),
        launcher=cli.launcher_of(args),
    )
    print(f"Finished: {run.path}")


if __name__ == "__main__":
    run_command(main)
