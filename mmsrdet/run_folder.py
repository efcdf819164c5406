"""The files of a run folder. A stage's subfolder has the same ones."""

from dataclasses import dataclass
from pathlib import Path

from mmengine import Config

from .config_files import read_config
from .errors import InputError
from .files import PathLike, read_json

RUN_FORMAT = 1


@dataclass(frozen=True)
class RunFolder:
    path: Path

    @classmethod
    def open(cls, path: PathLike) -> "RunFolder":
        """A finished run."""
        run = cls(Path(path).expanduser())
        if not run.path.is_dir():
            raise InputError(f"{path}: no such run folder")
        if missing := [file.name for file in (run.config_file, run.weights, run.metrics_file) if not file.is_file()]:
            raise InputError(f"{path}: not a finished run; it lacks {', '.join(missing)}")
        return run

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
    def finished(self) -> bool:
        return self.metrics_file.is_file()

    def config(self) -> Config:
        cfg = read_config(self.config_file)
        if cfg.get("run_format", RUN_FORMAT) > RUN_FORMAT:
            raise InputError(f"{self.path}: written by a newer mmsrdet; upgrade to read it")
        return cfg

    def metrics(self) -> dict[str, float | None]:
        return read_json(self.metrics_file)


def weights_file(source: PathLike) -> str:
    """The checkpoint that `source` names: itself, or a run folder's."""
    return str(RunFolder.open(source).weights if Path(source).expanduser().is_dir() else source)
