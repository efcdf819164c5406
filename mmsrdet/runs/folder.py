"""The files of a run folder. The subfolder of a stage or of a checkpoint has the same ones."""

import re
import shlex
from dataclasses import dataclass, replace
from pathlib import Path

from mmengine import Config

from ..datasets.decoding import PLAIN, Decoding
from ..datasets.records import Labels
from ..datasets.source import Source, labels_of
from ..errors import InputError, raise_all
from ..evaluation.thresholds import Thresholds, thresholds_from_files
from ..files import PathLike, read_json
from .config_files import of_type, pipeline_of, read_config
from .stages import BEST, stage_names
from .unread_options import drop_unread_options

RUN_FORMAT = 2
CONFIG_HEADING = "# The model in final.pth, and its data."


def read_migrated(path: PathLike) -> Config:
    """Any config. A run's config.py is brought up to today's format, in memory only."""
    cfg = read_config(path)
    if cfg.get("run_format", RUN_FORMAT) > RUN_FORMAT:
        raise InputError(f"{path}: written by a newer mmsrdet; upgrade to read it")
    if cfg.get("run_format") == 1:
        drop_unread_options(cfg.model)
        cfg.run_format = RUN_FORMAT
    return cfg


def decoding_in(cfg: Config) -> Decoding:
    """How a run with this config.py or recipe.py read its images."""
    datasets = of_type([cfg.get("train_dataloader"), cfg.get("val_dataloader")], "DetectionDataset")
    if not datasets:
        return PLAIN
    return Decoding.from_data((datasets[0].get("metainfo") or {}).get("decoding"))


@dataclass(frozen=True)
class RunFolder:
    path: Path

    @classmethod
    def open(cls, source: PathLike) -> RunFolder:
        """The folder of the model that `source` names. Its config and weights are ready to deploy, and never change.

        Args:
            source: a run or a stage, which stands for its latest checkpoint until it has finished; `RUN/best.pth`;
                or any other checkpoint in a run. A checkpoint's folder has no scores until it has been validated.
        """
        from .snapshots import best_of, folder_of, latest_of

        path = Path(source).expanduser()
        if path.is_dir():
            return cls(path) if cls(path).has_model else folder_of(latest_of(cls(path)))
        if path == cls(path.parent).best_weights and path.parent.is_dir():
            return folder_of(best_of(cls(path.parent)))
        if not path.is_file():
            raise InputError(f"{source}: no such run folder or checkpoint")
        return folder_of(path)

    def __fspath__(self) -> str:
        """A run can be given wherever its path can."""
        return str(self.path)

    @property
    def recipe(self) -> Path:
        """The config that was trained, with its stages and training-only parts."""
        return self.path / "recipe.py"

    @property
    def config_file(self) -> Path:
        return self.path / "config.py"

    @property
    def weights(self) -> Path:
        return self.path / "final.pth"

    @property
    def best_weights(self) -> Path:
        return self.path / f"{BEST}.pth"

    @property
    def metrics_file(self) -> Path:
        """Written last, so it marks the run as finished."""
        return self.path / "metrics.json"

    @property
    def results(self) -> Path:
        return self.path / "results.json"

    @property
    def truth(self) -> Path:
        return self.path / "truth.json"

    @property
    def thresholds_file(self) -> Path:
        return self.path / "thresholds.json"

    @property
    def history_file(self) -> Path:
        """A stage's losses and validations."""
        return self.path / "history.json"

    @property
    def curves(self) -> Path:
        return self.path / "curves.png"

    @property
    def batch_picture(self) -> Path:
        return self.path / "batch.jpg"

    @property
    def has_model(self) -> bool:
        return self.config_file.is_file() and self.weights.is_file()

    @property
    def finished(self) -> bool:
        return self.metrics_file.is_file()

    def is_stage(self) -> bool:
        """Whether this is the subfolder of one of a run's stages, finished or not."""
        path = self.path.resolve()
        recipe = RunFolder(path.parent).recipe
        return recipe.is_file() and path.name in stage_names(read_config(recipe))

    def stages(self) -> list[RunFolder]:
        """The subfolders of the stages that a run has begun, in order."""
        names = stage_names(read_config(self.recipe)) if self.recipe.is_file() else []
        return [RunFolder(self.path / name) for name in names if (self.path / name).is_dir()]

    def whole_run(self) -> RunFolder:
        """The run of which this is a stage or a checkpoint, or else this folder."""
        path = self.path.resolve()
        runs = (RunFolder(folder) for folder in path.parents[:2])
        return self if self.recipe.is_file() else next((run for run in runs if run.recipe.is_file()), self)

    def latest_checkpoint(self) -> Path | None:
        matches = (re.fullmatch(r"(?:epoch|iter)_(\d+)\.pth", path.name) for path in self.path.glob("*.pth"))
        latest = max(filter(None, matches), key=lambda match: int(match[1]), default=None)
        return self.path / latest[0] if latest else None

    def config(self) -> Config:
        return read_migrated(self.config_file)

    def decoding(self) -> Decoding:
        return decoding_in(self.config())

    def metrics(self) -> dict[str, float | None]:
        return read_json(self.metrics_file)

    def thresholds(self) -> Thresholds:
        """Each class's best score threshold on validation. Empty if no validation was saved."""
        if self.thresholds_file.is_file():
            return read_json(self.thresholds_file)
        if self.truth.is_file() and self.results.is_file():
            return thresholds_from_files(self.truth, self.results)
        return {}

    def test_pipeline(self) -> list[dict]:
        cfg = self.config()
        if not (loader := cfg.get("test_dataloader") or cfg.get("val_dataloader")):
            raise InputError(f"{self.config_file}: has no test_dataloader to take the preprocessing from")
        return pipeline_of(loader)

    def tile(self) -> int | None:
        """The side of the tiles that it was validated in."""
        loop = self.config().get("val_cfg") or {}
        return None if loop.get("sahi") else loop.get("tile")

    def classes(self) -> dict[str, int]:
        """Each name, in the model's order, with its id in the run's data, or else its place from 1."""
        if self.truth.is_file():
            return read_json(self.truth)["classes"]
        from .checkpoints import classes_of, read_checkpoint

        checkpoint = read_checkpoint(self.weights)
        if not (names := classes_of(checkpoint)):
            raise InputError(f"{self.weights}: names no classes")
        ids = checkpoint["meta"].get("category_ids") or {}
        return {name: ids.get(name, number) for number, name in enumerate(names, 1)}

    def source(self, split: str) -> Source:
        """The "train", "val" or "test" data, which must still be where it was when the run was trained."""
        loader = self.config().get(f"{split}_dataloader")
        stock = [dict(one, images=(one.get("data_prefix") or {}).get("img")) for one in of_type(loader, "CocoDataset")]
        if not (datasets := of_type(loader, "DetectionDataset") + stock):
            raise InputError(f"{self.config_file}: its {split}_dataloader has no DetectionDataset or CocoDataset")
        source = Source.from_config(datasets[0])
        if not source.path.exists():
            raise InputError(f"{source.path}: {self._advice_on_moved_data()}")
        return source

    def labels(self, split: str) -> Labels:
        return self._usable(labels_of(self.source(split)))

    def _usable(self, labels: Labels) -> Labels:
        labels = labels.with_classes(list(self.classes()))
        raise_all(f"The data of {self.path} cannot be used", labels.errors)
        return labels

    def resume_command(self) -> str:
        """What to type to continue this run with the config that it was started with."""
        return shlex.join(["mim", "train", "mmsrdet", str(self.recipe), "--work-dir", str(self.path), "--resume"])

    def _advice_on_moved_data(self) -> str:
        command = self.whole_run().resume_command()
        return (
            f"the data of {self.path} is no longer here. If it has moved, tell the run where, which trains nothing "
            f"again:\n  {command} --cfg-options data_root=FOLDER"
        )

    def scored_labels(self, truth: Labels) -> Labels:
        """The validation data, with paths and sizes, of just the images in a saved `truth`."""
        labels = self._usable(self.source("val").located())
        by_id = {record.id: record for record in labels.records}
        if gone := [record.id for record in truth.records if record.id not in by_id]:
            raise InputError(f"{labels.source}: no longer has image {gone[0]!r}, on which {self.path} was scored")
        return replace(labels, records=[by_id[record.id] for record in truth.records])


def weights_file(source: PathLike) -> str:
    """The checkpoint that `source` names: itself, which need not lie in a run, or that of `RunFolder.open`."""
    path = Path(source).expanduser()
    run = RunFolder(path.parent)
    is_awaited_best = path == run.best_weights and run.recipe.is_file() and not path.exists()
    return str(RunFolder.open(source).weights if path.is_dir() or is_awaited_best else source)
