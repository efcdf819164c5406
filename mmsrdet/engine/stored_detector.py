"""Hands a trained detector to a model that names one, so that the model need not know how it is stored."""

import torch
from mmdet.registry import MODELS
from mmengine.model import revert_sync_batchnorm
from torch import nn

from ..errors import InputError
from ..runs.checkpoints import classes_of, read_checkpoint, weights_of
from ..runs.config_files import read_config
from ..runs.folder import RunFolder
from ..state_dicts import load_weights


@MODELS.register_module()
class StoredDetector:
    """A detector loaded strictly from a `run` folder, or from a `config` and a `checkpoint`.

    Attributes:
        detector: on the CPU. Building it draws no random numbers from torch's global generator.
        classes: the names that the checkpoint records, if any.
        source: the checkpoint's path, for messages.
    """

    def __init__(self, *, run: str | None = None, config: str | None = None, checkpoint: str | None = None) -> None:
        if run and not (config or checkpoint):
            folder = RunFolder.open(run)
            cfg, checkpoint = folder.config(), str(folder.weights)
        elif config and checkpoint and not run:
            cfg = read_config(config)
        else:
            raise InputError("model.teacher needs either `run`, a run folder, or both `config` and `checkpoint`")
        saved = read_checkpoint(checkpoint)
        self.source = checkpoint
        self.classes = classes_of(saved)
        with torch.random.fork_rng(devices=[]):  # a student starts the same with any teacher
            self.detector: nn.Module = revert_sync_batchnorm(MODELS.build(cfg.model))
        load_weights(self.detector, weights_of(saved), checkpoint)
