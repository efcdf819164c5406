"""Our configs under mmdet's own tools/train.py and tools/test.py, which know nothing of the keys that we add."""

from typing import Any

from mmdet.registry import HOOKS, RUNNERS
from mmengine import Config
from mmengine.hooks import RuntimeInfoHook
from mmengine.model import is_model_wrapper
from mmengine.runner import Runner

from ..datasets.source import Source
from ..errors import InputError
from ..models.caps import grow_caps_in_predict
from ..runs.checkpoints import safe_loading
from ..runs.config_files import walk
from .classes import class_counts, declared_classes
from .config import bind_data, datasets_of
from .data_checks import check_data
from .runner import StageRunner

_ADVICE = "train this config with `mim train mmsrdet CONFIG`"


def refuse_stages(cfg: Config) -> None:
    stages = cfg.get("stages")
    # Another project may have a variable of that name, for its backbone.
    if isinstance(stages, dict) and any(isinstance(stage, dict) for stage in stages.values()):
        raise InputError(f"`stages` needs mmsrdet's runner, and this one would ignore it; {_ADVICE}")
    if isinstance(cfg.get("unlabelled"), dict) and "images" in cfg.unlabelled:
        raise InputError(f"`unlabelled` needs mmsrdet's runner, and this one would ignore it; {_ADVICE}")


@RUNNERS.register_module()
class GuestRunner(Runner):
    """mmengine's Runner, for a config of one stage that names it as its `runner_type`.

    It fills in `data_root` and `classes`, checks the data, and reads checkpoints without running their code.
    """

    @classmethod
    def from_cfg(cls, cfg: Config) -> Runner:
        refuse_stages(cfg)
        cfg = Config(cfg.to_dict(), filename=cfg.filename)
        bind_data(cfg)
        # A config that names its classes can be tested where its training data is not.
        at_hand = all(Source.from_config(dataset).path.exists() for dataset in datasets_of(cfg, ["train"]))
        check_data(cfg, ("train", "val") if at_hand or not declared_classes(cfg) else ("test",))
        with safe_loading():
            return super().from_cfg(cfg)

    @safe_loading()
    def _init_model_weights(self) -> None:
        super()._init_model_weights()

    @safe_loading()
    def load_checkpoint(self, *args: Any, **kwargs: Any) -> dict:
        return super().load_checkpoint(*args, **kwargs)


@HOOKS.register_module(name="RuntimeInfoHook")
class KeyCheckingHook(RuntimeInfoHook):
    """Keeps another Runner from ignoring one of our keys. A config with none of them is not affected.

    It takes the name of a hook that every Runner has, because a config can gain `stages` without inheriting ours.
    """

    def before_run(self, runner: Runner) -> None:
        if not isinstance(runner, StageRunner):
            self._check_keys(runner)
        super().before_run(runner)

    @staticmethod
    def _check_keys(runner: Runner) -> None:
        cfg = runner.cfg
        refuse_stages(cfg)
        if cfg.get("classes") == "auto":
            names = declared_classes(cfg) or ()
            if any(part["num_classes"] != len(names) for _, part in class_counts(cfg.model)):
                raise InputError(f'`classes = "auto"` needs mmsrdet\'s runner; name the classes, or {_ADVICE}')
        if any("cap_area" in part for _, part in walk(cfg.get("model"))):
            grow_caps_in_predict(runner.model.module if is_model_wrapper(runner.model) else runner.model)
        if cfg.get("precision") == "mixed":
            raise InputError(f"`precision = \"mixed\"` needs mmsrdet's runner; use this tool's --amp, or {_ADVICE}")
        if cfg.get("precision") == "auto" or cfg.get("accelerate") is True:
            runner.logger.warning("`precision` and `accelerate` make only `mim train mmsrdet` faster, not this runner")
