"""What the train command and `mmsrdet.train` both do."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ..engine.config import load_config
from ..files import PathLike
from ..runs.folder import RunFolder


def train_run(
    config: PathLike,
    work_dir: PathLike | None = None,
    *,
    resume: bool = False,
    from_run: PathLike | None = None,
    amp: bool = False,
    options: Mapping[str, Any] | None = None,
    launcher: str = "none",
) -> RunFolder:
    cfg = load_config(config, {**(options or {}), **({"precision": "mixed"} if amp else {})})

    from mmengine.dist import is_main_process  # these load torch

    from ..engine.continuing import continue_from
    from ..engine.training import train
    from ..inference.kept_graph import keep_graph

    if from_run is not None:
        continue_from(cfg, from_run)
        work_dir = work_dir or f"{RunFolder(Path(cfg.continues)).whole_run().path}_longer"
    work_dir = work_dir or cfg.get("work_dir") or Path("work_dirs", Path(config).stem)
    run = train(cfg, work_dir, resume=resume or bool(cfg.get("resume")), launcher=launcher)
    if is_main_process():
        keep_graph(run)
        print(f"Finished: {run.path}", flush=True)
    return run
