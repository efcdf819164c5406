"""Checking that a command runs in as many processes as were asked for. It loads no torch."""

import os

from ..compat.mim import gpus_asked_of_mim
from ..errors import InputError


def settled_launcher(launcher: str) -> str:
    """The launcher that started this process: the stated one, or torchrun's if it was left out."""
    if launcher != "none":
        return launcher
    if "TORCHELASTIC_RUN_ID" in os.environ and int(os.environ["WORLD_SIZE"]) > 1:
        return "pytorch"
    if (gpus := gpus_asked_of_mim()) > 1:
        raise InputError(f"--gpus {gpus} needs a launcher, or mim starts one process only; add --launcher pytorch")
    return launcher
