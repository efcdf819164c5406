"""A stage's losses and validations, as `history.json` holds them."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from itertools import pairwise
from statistics import fmean

from ..files import read_json, write_json
from .folder import RunFolder

# The figures to watch, by the ends of their names. `best.pth` is chosen by the first that a validation has.
_WATCHED = {
    "bbox_mAP": "AP",
    "mAP": "AP",
    "mAP11": "AP",
    "overall_f1": "F1",
    "bbox_mAP_50": "AP50",
    "bbox_mAP_s": "AP_s",
    "mAP_s": "AP_s",
    "small_f1": "F1_s",
}


@dataclass(frozen=True)
class Losses:
    step: int
    means: dict[str, float]  # of each term and of their sum, "loss", since the entry before


@dataclass(frozen=True)
class Validation:
    step: int
    figures: dict[str, float]  # fractions, the main one first
    sampled: int | None = None  # how many images were scored, if not all


@dataclass
class History:
    steps: int  # that the stage will take
    epochs: int
    losses: list[Losses] = field(default_factory=list)
    validations: list[Validation] = field(default_factory=list)
    best: Validation | None = None  # of the weights in the stage's best.pth
    can_repeat_whole: bool = True  # whether one more validation of the whole set is a small share of the stage

    @classmethod
    def read(cls, stage: RunFolder) -> History | None:
        if not stage.history_file.is_file():
            return None
        data = read_json(stage.history_file)
        data["losses"] = [Losses(**entry) for entry in data["losses"]]
        data["validations"] = [Validation(**entry) for entry in data["validations"]]
        data["best"] = data["best"] and Validation(**data["best"])
        return cls(**data)

    def write(self, stage: RunFolder) -> None:
        write_json(stage.history_file, asdict(self))

    def loss_before(self, step: int) -> float:
        """The mean loss of the steps since the last validation before `step`."""
        since = max((one.step for one in self.validations if one.step < step), default=0)
        entries = [entry for entry in self.losses if since < entry.step <= step] or self.losses[-1:]
        lengths = [end - start for start, end in pairwise([since, *(entry.step for entry in entries)])]
        return fmean([entry.means["loss"] for entry in entries], [max(length, 1) for length in lengths])

    def epoch_at(self, step: int) -> float:
        return step * self.epochs / self.steps


def watched_figures(metrics: Mapping[str, float | None]) -> dict[str, float]:
    """The few of a validation's figures that are printed and drawn, under short names, with the main one first."""
    figures: dict[str, float] = {}
    for ending, name in _WATCHED.items():
        for key, value in metrics.items():
            if key.partition("/")[2] == ending and value is not None:
                figures.setdefault(name, value)
    return figures


def main_figure(figures: Mapping[str, float]) -> float:
    return next(iter(figures.values()), 0.0)


def figures_line(figures: Mapping[str, float]) -> str:
    return "  ".join(f"{name} {100 * value:4.1f}" for name, value in figures.items())
