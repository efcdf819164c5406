"""mmengine's Runner, made quiet, safe to interrupt and able to run several CPU processes."""

import logging
import os
import re
from pathlib import Path
from typing import Any

import torch
from mmengine import Config
from mmengine.device import get_device
from mmengine.dist import broadcast, is_distributed, master_only
from mmengine.hooks import Hook
from mmengine.logging import MMLogger
from mmengine.model import MMDistributedDataParallel, is_model_wrapper
from mmengine.optim import OptimWrapperDict
from mmengine.runner import Runner
from mmengine.visualization import Visualizer
from torch import Tensor, nn
from torch.utils.data import DataLoader

from ..datasets.source import Source, labels_of
from ..errors import InputError
from ..models.caps import cap_area_of, grow_caps_in_predict
from ..models.training_model import start_from
from ..optimize.accelerate import accelerate
from ..runs.checkpoints import write_checkpoint
from ..runs.config_files import of_type
from ..runs.weights import StoredWeights, initialise
from .console import ProgressHook, shorten_console
from .continuing import carry_on
from .device import check_gpu_for_each_rank
from .device_runner import DeviceRunner, fitted_loader
from .fine_tuning import fine_tune_from
from .models import detector_in
from .precision import is_mixed, keep_boxes_in_float32, mixed_optim_wrapper

_NOISE = re.compile(
    r'Hooks will be executed|Distributed training is not used|"FileClient"|"HardDiskBackend"|paramwise_options'
    r"|Exp name|Checkpoints will be saved|The prefix is not set|Saving checkpoint"
    r"|Failed to add <class|\S+ is skipped since"
)
# The last gives all ranks the same batch-norm statistics, as each validates its share of the images.
_HOOKS = ("EpochSeedHook", "FiniteLossHook", "WholeEpochsHook", "ShortHistoryHook", "SyncBuffersHook")
_WATCHING_HOOKS = ("ProgressHook", "HistoryHook")


def start_processes(launcher: str, env_cfg: dict) -> None:
    """Join the process group. mmengine's own start needs CUDA."""
    if launcher == "none" or is_distributed():
        return
    if get_device() != "cpu":
        from mmengine.dist import init_dist

        check_gpu_for_each_rank()
        init_dist(launcher, **env_cfg.get("dist_cfg", {}))
    elif launcher == "pytorch":
        torch.distributed.init_process_group("gloo")
    else:
        raise InputError(f"--launcher {launcher} needs GPUs; on CPUs use --launcher pytorch")


class _Unprinted(Config):
    """mmengine formats the config with yapf for its logs, which is slow and fails on some class names."""

    @property
    def pretty_text(self) -> str:
        return ""


class StageRunner(DeviceRunner):
    """Trains or tests one stage.

    Attributes:
        previous_stage: weights that the model takes strictly, but for the parts that this stage adds.
        fine_tuned: weights from another task, which it takes as far as they fit.
        continued: weights that are trained for longer, which it takes wherever `previous_stage` has none.
        share_of_run: of the run's epochs, and so of its validations.
    """

    previous_stage: StoredWeights | None = None
    fine_tuned: StoredWeights | None = None
    continued: StoredWeights | None = None
    share_of_run = 1.0
    _validated_iter: int | None = None
    _validated_metrics: dict[str, Any] = {}

    @classmethod
    def for_stage(cls, cfg: Config, folder: Path, launcher: str) -> StageRunner:
        cfg = _Unprinted(cfg.to_dict())
        cfg.update(work_dir=str(folder), launcher=launcher, load_from=None, resume=False)
        # Loggers and message hubs are global by name, and two stages can start within one second.
        cfg.experiment_name = f"{folder.name}_{os.urandom(4).hex()}"
        hooks = cfg.setdefault("default_hooks", {})
        hooks.update({name: dict(type=name) for name in _HOOKS + _WATCHING_HOOKS})
        if cfg.get("pictures", True):
            hooks["TrainingPicturesHook"] = dict(type="TrainingPicturesHook")
        saving = hooks.get("checkpoint", dict(type="CheckpointHook", interval=1))
        if saving and saving.get("type") == "CheckpointHook":
            hooks["checkpoint"] = dict(saving, type="StageCheckpointHook")
        if cfg.get("optim_wrapper") and is_mixed(cfg.get("precision", "float32")):
            cfg.optim_wrapper = mixed_optim_wrapper(cfg.optim_wrapper)
        for metric in of_type([cfg.get("val_evaluator"), cfg.get("test_evaluator")], "DetectionMetric"):
            metric["out_dir"] = str(folder)
        return cls.from_cfg(cfg)

    @property
    def bare_model(self) -> nn.Module:
        """The model without its wrapper for several processes."""
        return self.model.module if is_model_wrapper(self.model) else self.model

    def hook_of[AnyHook: Hook](self, kind: type[AnyHook]) -> AnyHook:
        return next(hook for hook in self.hooks if isinstance(hook, kind))

    @staticmethod
    def build_dataloader(dataloader: dict | DataLoader, *args: Any, **kwargs: Any) -> DataLoader:
        """Workers start anew in each epoch, with seeds that torch draws from the epoch's."""
        if isinstance(dataloader, dict):
            dataloader = {**fitted_loader(dataloader), "persistent_workers": False}
        loader = Runner.build_dataloader(dataloader, *args, **kwargs)
        if isinstance(dataloader, dict) and "worker_init_fn" not in dataloader:
            loader.worker_init_fn = None  # mmengine's gives every epoch the same numbers
        return loader

    def build_logger(self, *args: Any, **kwargs: Any) -> MMLogger:
        logger = super().build_logger(*args, **kwargs)
        logger.addFilter(lambda record: not _NOISE.match(str(record.msg)))
        for handler in logger.handlers:
            if isinstance(handler, logging.FileHandler) and handler.stream:
                handler.stream.reconfigure(errors="backslashreplace")  # for file names that are not UTF-8
        shorten_console(logger)
        return logger

    def build_visualizer(self, visualizer: dict | None = None) -> Visualizer:
        built = super().build_visualizer(visualizer and {**visualizer, "name": self.experiment_name})
        built.add_config = lambda *args, **kwargs: None  # the run folder has it
        for name, backend in built._vis_backends.items():
            try:
                _ = backend.experiment  # or else it would start, and fail, at the first figure that is logged
            except ImportError as error:
                raise InputError(f"visualizer.vis_backends: {name} cannot start: {error}") from None
        return built

    def _log_env(self, env_cfg: dict) -> None:
        wrapper = (self.cfg.get("optim_wrapper") or {}).get("type", "")
        precision = "mixed precision" if "Amp" in str(wrapper) else "float32"
        self.logger.info(f"{self.work_dir}: {self.world_size} × {get_device()}, {precision}, seed {self.seed}")

    def dump_config(self) -> None:
        """The run folder has the configs."""

    def build_model(self, model: dict | nn.Module) -> nn.Module:
        built = super().build_model(model)
        keep_boxes_in_float32(built)
        grow_caps_in_predict(built)
        if self.cfg.get("accelerate", False):
            accelerate(built)
        return built

    def wrap_model(self, model_wrapper_cfg: dict | None, model: nn.Module) -> nn.Module:
        if self.distributed and get_device() == "cpu":
            unused = self.cfg.get("find_unused_parameters", False)
            return MMDistributedDataParallel(module=model, broadcast_buffers=False, find_unused_parameters=unused)
        return super().wrap_model(model_wrapper_cfg, model)

    def _init_model_weights(self) -> None:
        model = self.bare_model
        if self.previous_stage:
            initialise(model, pretrained=False)
            start_from(model, self.previous_stage.state, self.previous_stage.source)
        elif self.fine_tuned:
            initialise(model, replaced=detector_in(model).backbone)
            classes = self.train_dataloader.dataset.metainfo.get("classes")
            fine_tune_from(self.fine_tuned, model, self.cfg.to_dict()["model"], classes)
        else:
            initialise(model, pretrained=not (self._resume or self.continued))
        if self.continued:
            carry_on(self.continued, model, apart_from=self.previous_stage)
        if self.distributed:
            for tensor in model.state_dict().values():
                shared = tensor.contiguous()
                broadcast(shared)
                tensor.copy_(shared)

    def prepare_weights(self) -> None:
        """Leave the model as training would start it."""
        self._init_model_weights()
        self.call_hook("before_run")

    def call_hook(self, fn_name: str, **kwargs: Any) -> None:
        if fn_name == "after_val_epoch":
            self._validated_iter, self._validated_metrics = self.iter, kwargs["metrics"]
        if fn_name in ("after_val_epoch", "after_test_epoch"):
            # The log has room for neither the per-class figures nor, as they are no numbers, empty bins.
            figures = kwargs["metrics"].items()
            kwargs["metrics"] = {name: value for name, value in figures if value is not None and name.count("/") < 2}
        super().call_hook(fn_name, **kwargs)

    def final_metrics(self) -> dict[str, Any]:
        """The validation figures of the last step's weights, computed now if training did not."""
        if self._val_loop is None:
            return {}
        return self._validated_metrics if self._validated_iter == self.iter else self.val_loop.run()

    def final_state(self) -> dict[str, Tensor]:
        """The weights that were validated, which a hook such as `EMAHook` puts in place of the model's own."""
        checkpoint: dict[str, dict] = dict(meta={}, state_dict=self.bare_model.state_dict())
        self.call_hook("before_save_checkpoint", checkpoint=checkpoint)
        return checkpoint["state_dict"]

    def data_meta(self) -> dict[str, Any]:
        """What a checkpoint records of the training data, so that it can be tested and fine-tuned without it."""
        meta = dict(dataset_meta=self.train_dataloader.dataset.metainfo, cap_area=cap_area_of(self.bare_model))
        for metric in of_type(self.cfg.get("val_evaluator"), "DetectionMetric"):
            if metric.get("truth"):
                labels = labels_of(Source.from_config(metric["truth"]))
                meta["category_ids"] = labels.with_classes(meta["dataset_meta"]["classes"]).classes
        return meta

    def resume_from(self, checkpoint: Path) -> None:
        self._resume, self._load_from = True, str(checkpoint)

    def resume(self, *args: Any, **kwargs: Any) -> None:
        """A fused optimiser walks a weight and its moments in memory order, so they must be laid out alike."""
        super().resume(*args, **kwargs)
        wrapper = self.optim_wrapper
        for one in wrapper.values() if isinstance(wrapper, OptimWrapperDict) else [wrapper]:
            for weight, state in one.optimizer.state.items():
                for name, moment in state.items():
                    if isinstance(moment, Tensor) and moment.ndim > 1 and moment.shape == weight.shape:
                        state[name] = torch.empty_like(weight, dtype=moment.dtype).copy_(moment)

    @master_only
    def save_checkpoint(
        self, out_dir: str, filename: str, *args: Any, meta: dict | None = None, by_epoch: bool = True, **kwargs: Any
    ) -> None:
        state = self.bare_model.state_dict()
        if broken := [key for key, value in state.items() if not value.isfinite().all()]:
            raise InputError(f"{broken[0]} is not finite, so {filename} is not saved; try a lower learning rate")
        # The loop counts an epoch or a step as done only after its hooks have run.
        if by_epoch:
            position = dict(epoch=self.epoch + 1, iter=self.iter)
        else:
            position = dict(epoch=self.epoch, iter=self.iter + 1)
        runtime = {key: value for key, value in self.message_hub.runtime_info.items() if key != "cfg"}
        checkpoint: dict[str, Any] = dict(
            meta=dict(position | (meta or {}), seed=self.seed, **self.data_meta()),
            state_dict=state,
            message_hub=dict(log_scalars={}, runtime_info=runtime, resumed_keys=dict.fromkeys(runtime, True)),
        )
        if kwargs.get("save_optimizer", True):
            checkpoint["optimizer"] = self.optim_wrapper.state_dict()
            if self.param_schedulers:
                checkpoint["param_schedulers"] = [scheduler.state_dict() for scheduler in self.param_schedulers]
        self.call_hook("before_save_checkpoint", checkpoint=checkpoint)
        write_checkpoint(Path(out_dir, filename), checkpoint)

    def close_log(self) -> None:
        self.hook_of(ProgressHook).close()
        for handler in self.logger.handlers[:]:
            if isinstance(handler, logging.FileHandler):
                self.logger.removeHandler(handler)
                handler.close()
