"""Train a config's stages into a run folder."""

from pathlib import Path

from mmsrdet import cli
from mmsrdet.errors import run_command


def main() -> None:
    parser = cli.parser_for(__doc__)
    parser.add_argument("config")
    parser.add_argument("--work-dir", help="the run folder (default: work_dirs/ and the config's name)")
    parser.add_argument("--resume", action="store_true", help="continue at the stage and epoch where it stopped")
    parser.add_argument("--amp", action="store_true", help="mixed precision: float16 on CUDA, bfloat16 on the CPU")
    cli.add_config_options(parser)
    cli.add_launcher(parser)
    args = parser.parse_args()

    from mmsrdet.engine.config import load_config

    cfg = load_config(args.config, cli.config_options(args.cfg_options) | ({"precision": "mixed"} if args.amp else {}))

    from mmsrdet.engine.training import train

    work_dir = args.work_dir or cfg.get("work_dir") or Path("work_dirs", Path(args.config).stem)
    run = train(cfg, work_dir, resume=args.resume or bool(cfg.get("resume")), launcher=cli.launcher_of(args))
    print(f"Finished: {run.path}")


if __name__ == "__main__":
    run_command(main)
