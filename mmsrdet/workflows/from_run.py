"""`new_config --from`: a trained run's own model, with a recipe's pipelines and schedule for the new data."""

import os
from typing import Any, NamedTuple

from ..engine.classes import class_counts
from ..errors import InputError
from ..files import PathLike
from ..runs.config_files import of_type, read_config, walk
from ..runs.folder import RunFolder, read_migrated
from ..runs.stages import stage_config, stage_names
from .fast_recipe import SIZES
from .recipe_types import SHIPPED_CONFIGS, Request, Settings, TrainingData, detection_limit

_LIMITS = ("nms_pre", "max_per_img")


def _model_of(run: RunFolder) -> dict[str, Any]:
    """The deployed model, or for a run of the paper's stages the one that has the parts to train its generator."""
    model, recipe_file = run.config().to_dict()["model"], run.whole_run().recipe
    if not (recipe_file.is_file() and model.get("roi_head", {}).get("generator")):
        return model
    recipe = read_migrated(recipe_file)
    *earlier, last = stage_names(recipe)
    trained = stage_config(recipe, last).to_dict()["model"]
    if not (earlier and trained.get("roi_head", {}).get("discriminator")):
        return model
    return {key: value for key, value in trained.items() if key != "trainable"}


def _recipe_of(model: dict[str, Any]) -> str:
    """The recipe whose pipelines and schedule suit the model."""
    if of_type(model, "SRDiscriminator"):
        return "sr"
    if of_type(model, "ProposalHead") or of_type(model, "VotingRoIHead"):
        return "sr-fast"
    if of_type(model, "ShuffleDetHead"):
        return "light"
    return "fpn" if model.get("neck") else "base"


def _size_of(model: dict[str, Any]) -> str | None:
    """The size of sr-fast that has this backbone, if any."""
    for size in SIZES:
        shipped = read_config(SHIPPED_CONFIGS / "sr" / f"sr_fast_{size}.py").model.backbone
        if all(model["backbone"].get(key) == shipped.get(key) for key in ("type", "name", "depth")):
            return size
    return None


def _raise_limits(own: dict[str, Any], wanted: dict[str, Any]) -> None:
    for key, value in wanted.items():
        if isinstance(value, dict) and isinstance(own.get(key), dict):
            _raise_limits(own[key], value)
        elif key in _LIMITS and own.get(key, -1) > 0:
            own[key] = max(own[key], value)


class StartingRun(NamedTuple):
    """The run that a new config is fine-tuned from."""

    run: RunFolder
    classes: list[str]

    @classmethod
    def open(cls, source: PathLike) -> StartingRun:
        run = RunFolder.open(source)
        return cls(run, list(run.classes()))

    def completed(self, request: Request) -> Request:
        """`request` with the run's recipe and size. Raises if it asks for another model."""
        model = _model_of(self.run)
        recipe = _recipe_of(model)
        size = _size_of(model) if recipe == "sr-fast" else None
        if request.backbone:
            raise InputError(f"--backbone: --from keeps the model of {self.run.path}, and so its backbone")
        if request.recipe not in (None, recipe) and (request.recipe, recipe) != ("imitation", "light"):
            raise InputError(f"--recipe {request.recipe}: --from keeps the model of {self.run.path}, which is {recipe}")
        if size and request.size not in (None, size):
            raise InputError(f"--size {request.size}: --from keeps the model of {self.run.path}, whose size is {size}")
        if recipe == "light" and request.teacher:
            recipe = "imitation"
        return request._replace(recipe=request.recipe or recipe, size=request.size or size)

    def applied_to(self, settings: Settings, data: TrainingData) -> Settings:
        """The run's model in the recipe's place, with the new classes and with room for the new data's crowds."""
        model = _model_of(self.run)
        for _, part in class_counts(model):
            part["num_classes"] = data.classes
        for _, part in walk(model):
            part.pop("cap_area", None)  # training settles it for the new images
        most = detection_limit(data.sizing)
        _raise_limits(model, dict(test_cfg=dict(nms_pre=3 * most, max_per_img=most)))
        _raise_limits(model, settings.model.get("student", settings.model))
        model = dict(_delete_=True, **model)
        return settings._replace(
            model=dict(settings.model, student=model) if "student" in settings.model else model,
            others=dict(load_from=os.path.abspath(self.run.weights)) | settings.others,
        )

    def line(self, data: TrainingData) -> str:
        known = sum(name in self.classes for name in data.labels.classes)
        return f"{'From':<12}{self.run.path}, which knows {known} of the {data.classes} classes"
