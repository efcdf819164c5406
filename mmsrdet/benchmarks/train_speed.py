"""Timing training steps."""

import copy
import tempfile
import time
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import islice
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

from ..engine.config import load_config, stage_configs
from ..errors import InputError
from .turns import take_turns


class Arm(NamedTuple):
    name: str
    config: str
    stage: str | None
    options: dict[str, Any]


def step_times(arm: Arm, steps: int, folder: Path) -> tuple[Any, Iterator[float]]:
    """The arm's runner, and its seconds a step in each pass over the same first batches."""
    from ..engine.data_checks import check_data
    from ..engine.runner import StageRunner
    from ..runs.weights import initialise

    cfg = load_config(arm.config, arm.options | {"log_level": "WARNING"})
    check_data(cfg, ("train",))
    stages = stage_configs(cfg)
    if arm.stage and arm.stage not in stages:
        raise InputError(f"{arm.config}: has no stage {arm.stage!r}")
    runner = StageRunner.for_stage(stages[arm.stage or next(iter(stages))], folder, "none")
    initialise(runner.model)
    optimiser = runner.build_optim_wrapper(runner.optim_wrapper)
    batches = list(islice(runner.train_dataloader, steps))
    runner.close_log()
    runner.model.train()

    def passes() -> Iterator[float]:
        while True:
            fresh, start = copy.deepcopy(batches), time.perf_counter()
            for batch in fresh:
                runner.model.train_step(batch, optimiser)
            yield (time.perf_counter() - start) / len(batches)

    return runner, passes()


def _passes(arm: Arm, steps: int) -> Iterator[float]:
    with tempfile.TemporaryDirectory() as folder:
        return step_times(arm, steps, Path(folder))[1]


def train_speed_rows(arms: Sequence[Arm], *, steps: int, rounds: int) -> list[list[str]]:
    """The first round, which is not counted, also fills any cache of frozen maps."""
    timed = take_turns([partial(_passes, arm, steps) for arm in arms], rounds)
    return [["Arm", "ms a step", "Speed, against the first"]] + [
        [arm.name, f"{1000 * median(own):.1f}", f"{median(a / b for a, b in zip(timed[0], own, strict=True)):.2f}×"]
        for arm, own in zip(arms, timed, strict=True)
    ]
