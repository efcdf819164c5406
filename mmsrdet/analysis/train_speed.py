"""Timing training steps. Each arm has its own process, so that none gains from another's settings."""

import copy
import tempfile
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from itertools import islice
from multiprocessing import get_context
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

from ..engine.config import load_config, stage_configs
from ..errors import InputError
from ..progress import progress


class Arm(NamedTuple):
    name: str
    config: str
    stage: str | None
    options: dict[str, Any]


def _passes(arm: Arm, steps: int) -> Iterator[float]:
    """Seconds a step, for each pass over the same first batches."""
    from ..compat.weights import initialise
    from ..engine.data_checks import check_data
    from ..engine.runner import StageRunner

    cfg = load_config(arm.config, arm.options | {"log_level": "WARNING"})
    check_data(cfg, ("train",))
    stages = stage_configs(cfg)
    if arm.stage and arm.stage not in stages:
        raise InputError(f"{arm.config}: has no stage {arm.stage!r}")
    with tempfile.TemporaryDirectory() as folder:
        runner = StageRunner.for_stage(stages[arm.stage or next(iter(stages))], Path(folder), "none")
        initialise(runner.model)
        optimiser = runner.build_optim_wrapper(runner.optim_wrapper)
        batches = list(islice(runner.train_dataloader, steps))
        runner.close_log()
    runner.model.train()
    while True:
        fresh, start = copy.deepcopy(batches), time.perf_counter()
        for batch in fresh:
            runner.model.train_step(batch, optimiser)
        yield (time.perf_counter() - start) / len(batches)


_running: dict[str, Iterator[float]] = {}


def _next_pass(arm: Arm, steps: int) -> float:
    return next(_running.setdefault(arm.name, _passes(arm, steps)))


def train_speed_rows(arms: Sequence[Arm], *, steps: int, rounds: int) -> list[list[str]]:
    """The arms take turns. A first round, which also fills any cache of frozen maps, is not counted."""
    with ExitStack() as stack:
        workers = [stack.enter_context(ProcessPoolExecutor(1, get_context("spawn"))) for _ in arms]
        timed = [
            [worker.submit(_next_pass, arm, steps).result() for worker, arm in zip(workers, arms, strict=True)]
            for _ in progress(range(rounds + 1), "Rounds")
        ][1:]
    return [["Arm", "ms a step", "Speed, against the first"]] + [
        [arm.name, f"{1000 * median(r[n] for r in timed):.1f}", f"{median(r[0] / r[n] for r in timed):.2f}×"]
        for n, arm in enumerate(arms)
    ]
