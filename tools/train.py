"""Train a config's stages into a run folder."""

from mmsrdet import cli
from mmsrdet.errors import run_command


def main() -> None:
    parser = cli.parser_for(__doc__)
    parser.add_argument("config")
    parser.add_argument("--work-dir", help="the run folder (default: work_dirs/ and the config's name)")
    parser.add_argument("--resume", action="store_true", help="continue at the stage and epoch where it stopped")
    parser.add_argument(
        "--from", dest="from_run", metavar="RUN", help=f"train for longer, starting from {cli.RUN_HELP}"
    )
    parser.add_argument("--amp", action="store_true", help="mixed precision: bfloat16, or float16 on an older GPU")
    cli.add_config_options(parser)
    cli.add_launcher(parser)
    args = parser.parse_args()
    launcher = cli.launcher_of(args)

    from mmsrdet.workflows.train_run import train_run

    train_run(
        args.config,
        args.work_dir,
        resume=args.resume,
        from_run=args.from_run,
        amp=args.amp,
        options=cli.config_options(args.cfg_options),
        launcher=launcher,
    )


if __name__ == "__main__":
    run_command(main)
