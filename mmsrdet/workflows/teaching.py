"""`new_config --teacher` and `--unlabelled`: a recipe's settings, with its model as the student."""

import copy
import math
import os
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from mmengine import Config

from ..datasets.cells import count_samples
from ..datasets.checks import note_lines
from ..datasets.decoding import Decoding
from ..datasets.images import Header, inspect
from ..datasets.records import Labels
from ..datasets.source import labels_of
from ..datasets.splits import Splits
from ..datasets.unlabelled import Known
from ..errors import InputError
from ..inference.image_files import find_images
from ..runs.config_files import read_config
from ..runs.folder import RunFolder
from ..runs.teachers import check_knows_classes, check_same_bands
from .recipe_types import SHIPPED_CONFIGS, Request, Settings

ROI_LOSS = dict(type="RoIDistillationLoss")  # what sr-fast learns best by, where its teacher allows it
_TAUGHT_RECIPES = ("sr-fast", "imitation")
_SCALES = 0.25, 3.0  # the least and the most by which a teacher's view is enlarged
_SAMPLED = 32  # unlabelled images whose sizes stand for all
_MOST_GROWTH = 2.0  # of the schedule, for unlabelled images
_LABELLED_PIXELS = 0.5  # the teacher labels at most this many pixels for each that training shows
_LABELLING_COST = 0.6  # what a pixel costs to label, against training on it
_CELL = 1024  # unlabelled images that are much larger are served in cells, so that a crop does not decode one whole


def check_teaching(request: Request) -> None:
    """Refuse what can be refused before the data is read."""
    if request.teacher is None:
        if request.recipe == "imitation":
            raise InputError("--recipe imitation needs --teacher RUN")
        if request.unlabelled is not None:
            raise InputError("--unlabelled DIR needs --teacher RUN, whose detections stand in for the labels")
        return
    if request.recipe not in _TAUGHT_RECIPES:
        raise InputError(f"--teacher RUN goes with --recipe {' or '.join(_TAUGHT_RECIPES)}")
    RunFolder.open(request.teacher)
    if request.unlabelled is not None and not os.path.isdir(request.unlabelled):
        raise InputError(f"{request.unlabelled}: no such folder of unlabelled images")


def _input_scale(teacher: RunFolder, labels: Labels) -> float:
    """By how much the teacher resizes a usual one of these images."""
    resize = next((step for step in teacher.test_pipeline() if "Resize" in str(step["type"])), {})
    if not resize.get("scale"):
        return float(np.mean(resize.get("scale_factor") or 1.0))
    usual = np.median([sorted((record.width, record.height)) for record in labels.records], axis=0)
    return float((np.sort(np.broadcast_to(resize["scale"], 2)) / usual).min())


class _Folder(NamedTuple):
    """What some of a folder's images say about all of them."""

    pixels: float
    longest_side: int

    @classmethod
    def of(cls, path: str) -> _Folder:
        files = list(find_images([path], videos=True).values())
        some = files[:: math.ceil(len(files) / _SAMPLED)]
        headers: list[Header] = []
        for file in some:
            with suppress(InputError):  # it is reported if it is chosen
                headers.append(inspect(file, whole=False))
        pixels = sum(header.width * header.height for header in headers) * len(files) / len(some)
        return cls(pixels, max((max(header.width, header.height) for header in headers), default=0))


class Teaching:
    """The teacher, and any unlabelled images, for one data set. `request` has passed `check_teaching`."""

    def __init__(self, request: Request, splits: Splits) -> None:
        assert request.teacher is not None
        self.request, self.splits, self.labels = request, splits, labels_of(splits.train)
        self.teacher = RunFolder.open(request.teacher)
        self.folder = _Folder.of(request.unlabelled) if request.unlabelled else None
        if request.recipe == "sr-fast" or self.folder:
            check_knows_classes(self.teacher, list(self.labels.classes))
        check_same_bands(self.teacher, splits.train.bands)

    @property
    def growth(self) -> float:
        """How much longer the schedule should be, for the unlabelled images."""
        labelled = sum(record.width * record.height for record in self.labels.records)
        return min(math.sqrt(1 + self.folder.pixels / labelled), _MOST_GROWTH) if self.folder else 1.0

    @cached_property
    def _can_teach_rois(self) -> bool:
        """Whether the teacher's scores and boxes for a RoI can be compared with sr-fast's."""
        from ..engine.models import build_model  # loads torch
        from ..models.imitation.roi_loss import has_routing

        same_classes = list(self.teacher.classes()) == list(self.labels.classes)
        return same_classes and has_routing(build_model(self.teacher.config()))

    def _epoch_length(self, settings: Settings) -> int:
        """In samples, without the unlabelled images."""
        loader = settings.train_loader
        return loader.get("sampler", {}).get("length") or count_samples(self.labels, loader["dataset"].get("cell"))

    def _shown_pixels(self, settings: Settings) -> float:
        """How many of the files' pixels the whole of training shows."""
        side = next(np.max(step["size"]) for step in settings.train_loader["dataset"]["pipeline"] if "size" in step)
        samples = self._epoch_length(settings) * settings.others["train_cfg"]["max_epochs"]
        return float(samples * (side / settings.scale) ** 2)

    def labelling_time(self, settings: Settings) -> float:
        """Roughly what labelling adds to the time of training with these settings, as a share of it."""
        if self.folder is None:
            return 0.0
        return _LABELLING_COST * min(self.folder.pixels / self._shown_pixels(settings), _LABELLED_PIXELS)

    def _with_unlabelled(self, settings: Settings, folder: _Folder) -> Settings:
        loader = dict(settings.train_loader)
        loader.setdefault(
            "sampler", dict(_delete_=True, type="FixedLengthSampler", length=self._epoch_length(settings))
        )
        cell = max(_CELL, *(max(record.width, record.height) for record in self.labels.records))
        if folder.longest_side > 2 * cell:
            loader["dataset"] = dict(cell=cell) | loader["dataset"]
        megapixels = math.ceil(_LABELLED_PIXELS * self._shown_pixels(settings) / 1e6)
        unlabelled = dict(images=self.request.unlabelled, megapixels=megapixels)
        return settings._replace(train_loader=loader, others=settings.others | dict(unlabelled=unlabelled))

    def applied_to(self, settings: Settings) -> Settings:
        """The settings of the `imitation` or the `sr-fast` recipe, with the teacher."""
        teacher: dict[str, Any] = dict(run=os.path.abspath(self.teacher.path))
        if self.request.recipe == "sr-fast":
            scale = np.clip(_input_scale(self.teacher, self.labels) / settings.scale, *_SCALES)
            teacher["scale"] = round(float(scale), 2)
            parent = f"imitation/{Path(settings.parent).stem}_taught.py"
            losses = dict(losses=[dict(ROI_LOSS)]) if self._can_teach_rois else {}
            settings = settings._replace(parent=parent, model=dict(student=settings.model, **losses))
        settings = settings._replace(model=settings.model | dict(teacher=teacher))
        return self._with_unlabelled(settings, self.folder) if self.folder else settings

    def check_pair(self, settings: Settings) -> None:
        """Raise unless the teacher can be loaded and paired with the student."""
        from ..engine.models import build_model  # loads torch

        cfg = Config(dict(model=read_config(SHIPPED_CONFIGS / settings.parent).to_dict()["model"]))
        cfg.merge_from_dict(dict(model=copy.deepcopy(settings.model)))  # merging takes out `_delete_`
        try:
            build_model(cfg)
        except InputError as error:
            raise InputError(f"{self.teacher.path}: cannot teach this model. {error}") from None

    def checked_lines(self, settings: Settings) -> list[str]:
        """Raise unless the unlabelled images can be used. Returns lines that say what was chosen."""
        from ..inference.pseudo_labels import unlabelled_in  # loads torch

        scale = settings.model["teacher"].get("scale", 1)
        lines = [f"{'Teacher':<12}{self.teacher.path}, which sees the student's input at {scale:g} times its size"]
        if not (unlabelled := settings.others.get("unlabelled")):
            return lines
        train, *scored = filter(None, (self.splits.train, self.splits.val, self.splits.test))
        decoding = Decoding(self.labels.exif is not False, train.bands)
        chosen = unlabelled_in(unlabelled["images"], Known.of([train], scored), unlabelled["megapixels"], decoding)
        count = f"{len(chosen.records)} images, which the teacher labels when training starts"
        return [*lines, f"{'Unlabelled':<12}{count}", *note_lines(chosen.notes)]
