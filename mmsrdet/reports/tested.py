"""Opening runs for comparison: on their validation images, on another split, or on other data."""

import hashlib
import os
import re
import sys
from collections.abc import Sequence
from contextlib import redirect_stdout, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from mmengine import Config

from ..datasets.readers import open_data
from ..datasets.readers.roles import role_of
from ..datasets.records import Labels
from ..datasets.source import Source
from ..datasets.splits import source_for
from ..engine.scoring import open_scored
from ..errors import InputError, raise_all
from ..evaluation.thresholds import Thresholds
from ..files import PathLike
from ..outputs import check_writable
from ..runs.config_files import of_type
from ..runs.folder import RunFolder
from .options import VALIDATION, ScoredOn
from .run_sets import labels_digest


@dataclass(frozen=True)
class TestedRun(RunFolder):
    """A run for which `tested` stands in place of the validation data. Its thresholds are still validation's.

    Its figures, detections and labels are in `scores`, as `mim test` writes them.
    """

    __test__ = False  # for pytest

    tested: Source
    scores: RunFolder

    @property
    def title(self) -> str:
        source = self.tested
        return f"the split {source.split!r} of {source.path.name}" if source.split else source.path.name

    @property
    def metrics_file(self) -> Path:
        return self.scores.metrics_file

    @property
    def results(self) -> Path:
        return self.scores.results

    @property
    def truth(self) -> Path:
        return self.scores.truth

    def thresholds(self) -> Thresholds:
        return RunFolder(self.path).thresholds()

    def config(self) -> Config:
        run = RunFolder(self.path)
        cfg, source = run.config(), self.tested.as_config()
        metainfo = dict(classes=tuple(run.classes()), decoding=run.decoding().as_data())
        dataset = dict(type="DetectionDataset", test_mode=True, pipeline=run.test_pipeline(), metainfo=metainfo)
        loader = dict(batch_size=1, sampler=dict(type="DefaultSampler", shuffle=False), dataset=dataset | source)
        metrics = of_type(cfg.get("test_evaluator") or cfg.get("val_evaluator"), "DetectionMetric")
        evaluator = [dict(metric, truth=source) for metric in metrics or [dict(type="DetectionMetric")]]
        loop = dict(cfg.get("val_cfg") or {})
        test_loop = dict(loop, type=loop.get("type", "ValLoop").replace("ValLoop", "TestLoop"))
        cfg.val_dataloader, cfg.val_evaluator, cfg.val_cfg = loader, evaluator, loop
        cfg.test_dataloader, cfg.test_evaluator, cfg.test_cfg = loader, evaluator, test_loop
        return cfg


def _same_images(first: Source, second: Source) -> bool:
    def place(source: Source) -> tuple:
        held_out = source.holdout and (source.holdout, source.holdout_seed, source.part)
        return source.path.resolve(), source.images, role_of(source.split or "", exact=True) or source.split, held_out

    return place(first) == place(second)


def _own_split(run: RunFolder, split: str) -> Source:
    role, validation = role_of(split, exact=True) if split.isalpha() else None, run.source("val")
    if role == "val":
        return validation
    if role == "test" and run.config().get("test_dataloader") and not _same_images(run.source("test"), validation):
        return run.source("test")
    training = run.source("train")
    try:
        name = training.split if role == "train" else open_data(training.path).split_named(split)
    except InputError as error:
        raise InputError(f"{error}. --data DATA scores {run.path} on other data") from None
    if name == training.split:
        return replace(training, keep_copies=True)
    return replace(training.whole(), split=name)


def _source(run: RunFolder, wanted: ScoredOn) -> Source | None:
    """None for the validation images."""
    if wanted.data:
        source = source_for(wanted.data, "val", wanted.images, split=wanted.split)
        source = replace(source, bands=run.decoding().bands, keep_copies=role_of(wanted.split or "") == "train")
    elif wanted.images:
        raise InputError("--images goes with --data")
    elif wanted.split and wanted.split != "val":
        source = _own_split(run, wanted.split)
    else:
        return None
    with suppress(InputError):  # other data can be scored where the run's own is not
        if _same_images(source, run.source("val")):
            print(f"That split is the one that {run.path} was validated on.", file=sys.stderr)
            return None
    return source


def _checked_labels(run: RunFolder, source: Source) -> Labels:
    labels = source.located().with_classes(list(run.classes()))
    raise_all(f"{labels.source} cannot score {run.path}", labels.errors)
    if not labels.has_objects:
        raise InputError(f"{labels.source}: has no labelled objects" + f" in {source.split!r}" * bool(source.split))
    return labels


def _scores_folder(run: RunFolder, source: Source, labels: Labels) -> RunFolder:
    """Named by the model, the labels and the images, so that the scores are made once for each."""
    files = [(record.path, (stat := os.stat(record.path)).st_size, stat.st_mtime_ns) for record in labels.records]
    digest = hashlib.sha256(ascii((source, labels_digest(labels), files)).encode())
    for file in (run.config_file, run.weights):
        digest.update(file.read_bytes())
    name = re.sub(r"\W+", "_", source.split or source.path.stem)[:40]
    return RunFolder(run.path / f"on_{name}_{digest.hexdigest()[:8]}")


def _score(run: TestedRun) -> None:
    check_writable(run.metrics_file)
    print(f"Scoring {run.path} on {run.title}", file=sys.stderr)

    from ..engine.testing import score_checkpoint  # which loads torch

    cfg = run.config()
    cfg.update(log_level="WARNING", visualizer=None)
    cfg.default_hooks, cfg.custom_hooks = dict(checkpoint=None), []
    with redirect_stdout(sys.stderr):  # standard output is for the table
        score_checkpoint(cfg, run.weights, run.scores.path)


def open_runs(sources: Sequence[PathLike], scored_on: ScoredOn = VALIDATION) -> list[RunFolder]:
    """The runs or checkpoints, each with its figures, detections and labels on the images that are asked for.

    What is missing is scored now, once all have been checked, and is kept in the run.
    """
    runs: list[RunFolder] = []
    for run in map(RunFolder.open, sources):
        if source := _source(run, scored_on):
            labels = _checked_labels(run, source)
            if labels.exif is None and not run.decoding().exif:  # data that cannot show its frame has the run's
                source = replace(source, exif=False)
            run = TestedRun(run.path, source, _scores_folder(run, source, labels))
        runs.append(run)
    for run in runs:
        open_scored(run.path)
        if isinstance(run, TestedRun) and not run.finished:
            _score(run)
    return runs
