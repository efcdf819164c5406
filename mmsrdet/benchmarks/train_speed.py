"""Timing training steps."""

import copy
import tempfile
import time
from collections.abc import Sequence
from functools import partial
from itertools import islice
from pathlib import Path
from statistics import median
from typing import TYPE_CHECKING, Any, NamedTuple

from ..engine.config import load_config, stage_configs
from ..errors import InputError
from .turns import median_speed, taking_turns

if TYPE_CHECKING:
    from ..engine.runner import StageRunner


class Arm(NamedTuple):
    name: str
    config: str
    stage: str | None  # by default the first
    options: dict[str, Any]


def _runner_for(arm: Arm, folder: Path) -> StageRunner:
    # These load torch, which only the workers need.
    from ..engine.data_checks import check_data
    from ..engine.runner import StageRunner
    from ..optimize.process import tune_process
    from ..runs.weights import initialise

    cfg = load_config(arm.config, arm.options | {"log_level": "WARNING"})
    if cfg.get("accelerate"):
        tune_process()  # as `mim train` does
    check_data(cfg, ("train",))
    stages = stage_configs(cfg)
    stage = arm.stage or next(iter(stages))
    if stage not in stages:
        raise InputError(f"{arm.config}: has no stage {stage!r}")
    runner = StageRunner.for_stage(stages[stage], folder, "none")
    initialise(runner.model)
    return runner


class StepTimer:
    """An arm's model, and the first `steps` batches of its data. The runner logs into `folder`."""

    def __init__(self, arm: Arm, steps: int, folder: Path) -> None:
        self.runner = _runner_for(arm, folder)
        self.optimiser = self.runner.build_optim_wrapper(self.runner.optim_wrapper)
        self.batches = list(islice(self.runner.train_dataloader, steps))
        self.runner.close_log()
        self.runner.model.train()

    def seconds_a_step(self) -> float:
        batches = copy.deepcopy(self.batches)
        start = time.perf_counter()
        for batch in batches:
            self.runner.model.train_step(batch, self.optimiser)
        return (time.perf_counter() - start) / len(batches)


def train_speed_rows(arms: Sequence[Arm], *, steps: int, rounds: int) -> list[list[str]]:
    """The round that warms up also fills any cache of frozen maps."""
    with tempfile.TemporaryDirectory() as folder:
        timers = [partial(StepTimer, arm, steps, Path(folder, str(number))) for number, arm in enumerate(arms)]
        with taking_turns(timers) as turns:
            timed = turns.rounds(StepTimer.seconds_a_step, rounds)
    rows = [["Arm", "ms a step", "Speed, against the first"]]
    for arm, own in zip(arms, timed, strict=True):
        rows.append([arm.name, f"{1000 * median(own):.1f}", f"{median_speed(timed[0], own):.2f}×"])
    return rows
