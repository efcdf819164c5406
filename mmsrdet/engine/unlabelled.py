"""A config's `unlabelled` images. The predictor that labels them is above the engine, so the registry supplies it."""

from pathlib import Path
from typing import Protocol

from mmdet.registry import TASK_UTILS
from mmengine import Config

from ..errors import InputError
from .config import datasets_of


class _Unlabelled(Protocol):
    images: str
    labelled_share: float

    def check(self, cfg: Config) -> None: ...

    def label(self, cfg: Config, out: Path) -> None: ...


def _built(cfg: Config) -> _Unlabelled:
    try:
        return TASK_UTILS.build(dict(type="UnlabelledImages", **cfg.unlabelled))
    except TypeError as error:
        raise InputError(f"`unlabelled` must be such as dict(images=DIR): {error}") from None


def check_unlabelled(cfg: Config) -> None:
    """Raise if a stage's unlabelled images, or its teacher, cannot be used."""
    if cfg.get("unlabelled") is not None:
        _built(cfg).check(cfg)


def with_unlabelled(cfg: Config, folder: Path) -> Config:
    """The stage's config with the teacher's labels in its training set. They are made once, and kept in `folder`."""
    if cfg.get("unlabelled") is None or cfg.get("score_only"):
        return cfg
    unlabelled, file = _built(cfg), folder.resolve() / "unlabelled.json"
    if not file.is_file():
        unlabelled.label(cfg, file)
    cfg = Config(cfg.to_dict())
    datasets_of(cfg, ["train"])[0].update(
        type="PseudoLabelledDataset",
        pseudo_labels=str(file),
        pseudo_images=unlabelled.images,
        labelled_share=unlabelled.labelled_share,
    )
    return cfg
