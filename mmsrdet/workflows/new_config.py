"""Writing a short config for a user's data, on top of one of ours."""

import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from ..datasets.checks import merged_problems, note_lines
from ..datasets.mirroring import why_no_flips
from ..datasets.records import Labels
from ..datasets.sizing import Sizing
from ..datasets.source import Source, labels_of
from ..datasets.splits import Splits, choose_splits
from ..engine.machine import this_machine
from ..errors import InputError, raise_all
from ..files import PathLike, write_text
from ..outputs import check_output
from ..runs.config_files import assignment
from ..runs.folder import RunFolder
from .fast_recipe import SIZES
from .from_run import StartingRun
from .machine_settings import describe_choices, fit_to_machine, scoring_loader
from .recipe_types import RECIPE_NAMES, Request, Settings, TrainingData
from .recipes import settings_for
from .teaching import Teaching, check_teaching

_MOST_MINUTES = 1e6


def check_request(request: Request, out: PathLike) -> Path:
    """Refuse what can be refused before the data is read. Returns `out`, with `~` expanded."""
    if Path(out).suffix != ".py":
        raise InputError(f"{out}: a config's name must end in .py")
    path = check_output(out)
    if request.recipe not in RECIPE_NAMES:
        raise InputError(f"--recipe must be one of {', '.join(RECIPE_NAMES)}, unless --from names a run")
    if request.size not in (None, *SIZES):
        raise InputError(f"--size must be one of {', '.join(SIZES)}")
    if request.recipe != "sr-fast" and (request.size or request.backbone):
        raise InputError("--size and --backbone go with --recipe sr-fast")
    check_teaching(request)
    return path


def _dataset(source: Source, root: str) -> dict[str, Any]:
    """A data set's settings. `split` is always given, as the parent sets one, and `apart_from` is set on loading."""
    settings = {"split": None} | source.as_config()
    settings.pop("apart_from", None)
    if source.data_root == root:
        del settings["data_root"]
    return settings


def _checked(splits: Splits) -> list[str]:
    """Raise every problem of the data at once. Returns a line for each kind of thing that was put right."""
    train, val = labels_of(splits.train), labels_of(splits.val)
    parts = [train, val, *([labels_of(splits.test)] if splits.test else [])]
    problems = merged_problems(parts, list(train.classes))
    raise_all("The data cannot be used", problems.errors)
    if not train.has_objects:
        raise InputError(f"{train.source}: has no objects to train on")
    if not val.has_objects and not splits.val.holdout:
        raise InputError(f"{val.source}: the validation images have no objects to score; name others with --val")
    return note_lines(problems.notes)


def _split_line(title: str, source: Source) -> str:
    labels = labels_of(source)
    objects = sum(not box.ignore for record in labels.records for box in record.visible())
    origin = f"{source.split!r} in {source.path.name}" if source.split else source.path.name
    if source.holdout:
        origin = f"held out of {origin}" if source.part == "val" else f"the rest of {origin}"
    return f"{title:<12}{len(labels.records)} images, {objects} objects ({origin})"


def _choices(splits: Splits, labels: Labels, flips: str) -> list[str]:
    return [
        f"{'Format':<12}{labels.format}",
        f"{'Classes':<12}{len(labels.classes)}: {', '.join(map(repr, list(labels.classes)[:12]))}"
        + (", ..." if len(labels.classes) > 12 else ""),
        _split_line("Training", splits.train),
        _split_line("Validation", splits.val),
        _split_line("Test", splits.test) if splits.test else f"{'Test':<12}none; mim test scores the validation images",
        f"{'Flips':<12}{flips}",
        *splits.remarks,
    ]


def _loader_lines(splits: Splits, settings: Settings) -> list[str]:
    root = splits.train.data_root
    training = _dataset(splits.train, root) | settings.train_loader["dataset"]
    validation = _dataset(splits.val, root) | dict(pipeline=settings.test_pipeline)
    lines = [
        assignment("train_dataloader", settings.train_loader | dict(dataset=training)),
        assignment("val_dataloader", scoring_loader(settings) | dict(dataset=validation)),
    ]
    if splits.test is None:
        return [*lines, "test_dataloader = val_dataloader"]
    testing = _dataset(splits.test, root) | dict(pipeline=settings.test_pipeline)
    return [*lines, assignment("test_dataloader", scoring_loader(settings) | dict(dataset=testing))]


def _text(splits: Splits, data: TrainingData, settings: Settings, flips: str) -> str:
    sizing, images = data.sizing, len(data.labels.records)
    sizes = np.percentile(sizing.sizes / sizing.scale, [10, 50, 90])
    lines = [
        f"# {images} training images with {len(sizing.boxes)} objects, at a scale of {settings.scale:g}.",
        f"# The 10th, 50th and 90th percentiles of object size are {', '.join(f'{size:.0f}' for size in sizes)} px.",
        f"# For {describe_choices(settings, this_machine())}.",
        assignment("_base_", f"mmsrdet::{settings.parent}"),
        "",
        assignment("data_root", splits.train.data_root),
        assignment("classes", tuple(data.labels.classes)),
        f"# Flips are {flips}.".replace("{", "("),  # mmengine would read {{...}} in a class name as a template
        *_loader_lines(splits, settings),
        "",
        assignment("model", settings.model),
        "",
        *(assignment(*item) for item in settings.others.items()),
    ]
    return "\n".join(lines) + "\n"


def _length_for(minutes: float, config: str, validation_pixels: float) -> float:
    """The multiple of this config's schedule that takes so many minutes here."""
    from .budget import duration_of  # loads torch

    with tempfile.TemporaryDirectory() as folder:
        write_text(path := Path(folder, "trial.py"), config)
        duration = duration_of(path, validation_pixels)
    if 60 * minutes <= duration.fixed:
        raise InputError(
            f"--minutes {minutes:g}: starting and validating alone take about {duration.fixed / 60:.1f} here"
        )
    return (60 * minutes - duration.fixed) / duration.training


def new_config(splits: Splits, request: Request, out: PathLike, *, minutes: float | None = None) -> list[str]:
    """Check the data and write the config. Returns lines that say what was chosen, and all that was left out."""
    start = StartingRun.open(request.from_run) if request.from_run else None
    notes = _checked(splits)
    labels = labels_of(splits.train)
    against_flips = why_no_flips(labels)
    data = TrainingData(labels, Sizing.of(labels), flip=against_flips is None)
    flips = (
        f"off: {against_flips}" if against_flips else "on: remove RandomFlip if a mirrored object is of another class"
    )
    teaching = Teaching(request, splits) if request.teacher else None

    def sized(length: float) -> Settings:
        settings = settings_for(request._replace(length=length), data)
        if start:
            settings = start.applied_to(settings, data)
        if teaching:
            settings = teaching.applied_to(settings)
        return fit_to_machine(settings, data, this_machine(), length=length)

    length = request.length * (teaching.growth if teaching else 1)
    settings = sized(length)
    if teaching:
        teaching.check_pair(settings)
    if minutes is not None:
        pixels = sum(record.width * record.height for record in labels_of(splits.val).records) * settings.scale**2
        length *= _length_for(minutes, _text(splits, data, settings, flips), pixels)
        settings = sized(length / (1 + teaching.labelling_time(sized(length))) if teaching else length)
    if teaching:
        notes = teaching.checked_lines(settings) + notes
    write_text(out, _text(splits, data, settings, flips))
    lines = [*_choices(splits, labels, flips), f"{'Input':<12}the images at {settings.scale:g} times their size"]
    lines.append(f"{'Machine':<12}{describe_choices(settings, this_machine())}")
    if start:
        lines.append(start.line(data))
    return [*lines, *notes]


def config_for_data(
    data: PathLike, request: Request, out: PathLike, *, minutes: float | None = None, **reading: Any
) -> list[str]:
    """What the command and `mmsrdet.new_config` both do. `reading` goes to `choose_splits`."""
    if minutes is not None and not 0 < minutes < _MOST_MINUTES:
        raise InputError("--minutes must be above 0 and under a million")
    if request.from_run:
        start = StartingRun.open(request.from_run)
        request = start.completed(request).with_paths(from_run=start.run)
    if request.teacher:
        request = request.with_paths(teacher=RunFolder.open(request.teacher))
    out = check_request(request, out)
    return new_config(choose_splits(data, **reading), request, out, minutes=minutes)
