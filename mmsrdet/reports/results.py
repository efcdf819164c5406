"""What a table is made of: one result for each detector and seed, wherever it comes from."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Any

from ..datasets.records import Labels
from ..errors import InputError
from ..evaluation.boxes import Detections, Metrics
from ..evaluation.protocols import PROTOCOLS
from ..evaluation.results import read_results
from ..runs.config_files import of_type
from ..runs.folder import RunFolder
from .intervals import Draws, resample
from .layouts import main_figures, protocol_of
from .run_sets import THRESHOLD, is_setting, labels_digest, names_of, saved_truth, shared_truth, split_seed
from .tested import TestedRun

FIGURE_DECIMALS = 4
_NOT_OPTIONS = ("type", "protocol", "truth", "out_dir")


@dataclass(frozen=True)
class Result:
    """One seed of one detector, on one validation set.

    Args:
        name: of its row, which all seeds share.
        figures: by key, in percent, and NaN for an empty bin. Text such as "79.5 ± 0.3" stands for several seeds.
        source: the folder or file that it is from.
        labels: the digest of the labels that it was scored on, if they are known.
        notes: all else, by column, such as "config" or "Latency (ms)".
        draws: gives its main figures on resampled images, for intervals.
    """

    name: str
    seed: str
    figures: Mapping[str, float | str]
    source: str
    labels: str = ""
    notes: Mapping[str, str] = field(default_factory=dict)
    draws: Callable[[], Draws] | None = None

    @property
    def main_figures(self) -> list[str]:
        return main_figures(self.figures, self.source)

    def with_notes(self, notes: Mapping[str, str]) -> Result:
        return replace(self, notes={**self.notes, **notes})


def in_percent(metrics: Metrics) -> dict[str, float]:
    return {
        key: math.nan if value is None else round(100 * value, FIGURE_DECIMALS)
        for key, value in metrics.items()
        if not is_setting(key)
    }


class Scorer:
    """How a run was scored: its saved labels, its protocols and their options."""

    def __init__(self, run: RunFolder) -> None:
        cfg = run.config()
        self.run, self.truth = run, saved_truth(run)
        self.data = run.title if isinstance(run, TestedRun) else Path(cfg.get("data_root") or "").name
        self.options: dict[str, dict[str, Any]] = {}
        for metric in of_type(cfg.get("val_evaluator"), "DetectionMetric"):
            options = {key: value for key, value in metric.items() if key not in _NOT_OPTIONS}
            self.options[metric.get("protocol", "coco")] = options

    def _result(self, name: str, source: str, metrics: Metrics, read: Callable[[Labels], Detections]) -> Result:
        result = Result(*split_seed(name), in_percent(metrics), source, notes=dict(data=self.data))
        if (truth := self.truth) is None:
            return result

        @cache
        def draws() -> Draws:
            keys = result.main_figures
            return resample(truth, read(truth), keys, self.options.get(protocol_of(keys[0]), {}))

        return replace(result, labels=labels_digest(truth, metrics.get(THRESHOLD)), draws=draws)

    def own_result(self, name: str) -> Result:
        """The run's own figures, as it saved them."""
        run = self.run
        return self._result(name, str(run.path), run.metrics(), lambda truth: read_results(run.results, truth))

    def score(self, name: str, source: str, found: Detections) -> Result:
        """Another detector's figures, from its detections on the run's saved labels."""
        metrics: Metrics = {}
        for protocol, options in self.options.items():
            metrics |= PROTOCOLS[protocol](self.truth, found, **options)
        return self._result(name, source, metrics, lambda truth: found)


def results_of(runs: Sequence[RunFolder]) -> list[Result]:
    """The result of each distinct run. Raises unless all were scored alike."""
    if runs:
        shared_truth(runs)
    return [Scorer(run).own_result(name) for name, run in names_of(runs).items()]


def by_row(results: Iterable[Result]) -> dict[str, list[Result]]:
    """The seeds of each row, by its name."""
    rows: dict[str, list[Result]] = {}
    for result in results:
        rows.setdefault(result.name, []).append(result)
    return rows


def _check_same_data(results: Sequence[Result]) -> None:
    """By the labels themselves. Where those are not known, the data sets' names must do."""
    marks = [[(result.labels, result.source) for result in results if result.labels]]
    if not all(result.labels for result in results):
        marks.append([(result.notes["data"], result.source) for result in results if result.notes.get("data")])
    for known in filter(None, marks):
        first, first_source = known[0]
        for mark, source in known:
            if mark != first:
                raise InputError(f"{source} and {first_source} were scored on different data or thresholds")


def _same_figures(first: Result, second: Result) -> bool:
    # As text, since NaN does not equal itself.
    shared = first.figures.keys() & second.figures.keys()
    return bool(shared) and all(str(first.figures[key]) == str(second.figures[key]) for key in shared)


def merged(results: Sequence[Result]) -> list[Result]:
    """One result for each row and seed. One that is given twice keeps its place, and gains the later notes."""
    _check_same_data(results)
    kept: dict[tuple[str, str], Result] = {}
    for result in results:
        if earlier := kept.get((result.name, result.seed)):
            if not _same_figures(earlier, result):
                seed = f" with seed {result.seed}" if result.seed else ""
                raise InputError(
                    f"{earlier.source} and {result.source} have different figures for {result.name!r}{seed}; "
                    "give one of them another name or seed"
                )
            result = replace(result, notes={**earlier.notes, **result.notes})
        kept[result.name, result.seed] = result
    return list(kept.values())
