"""All that bridges MMDetection 3.3 and today's torch."""

import importlib
import importlib.util
import sys
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType

import wrapt


class _OpsFinder:
    """Serves `ops.py` as `mmcv._ext`. It is asked last, so a compiled module wins."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name != "mmcv._ext":
            return None
        return importlib.util.spec_from_file_location(name, Path(__file__).with_name("ops.py"))


def _allow_config_bases(utils: ModuleType) -> None:
    utils.MODULE2PACKAGE["mmsrdet"] = "mmsrdet"


def _register_loaders(checkpoint: ModuleType) -> None:
    def load(source: str, map_location: object = None) -> dict:
        return importlib.import_module("mmsrdet.runs.checkpoints").read_checkpoint(source)

    checkpoint.CheckpointLoader.register_scheme(["", "hf://"], load, force=True)


def install() -> None:
    """Put the bridges in place without importing torch."""
    sys.meta_path.append(_OpsFinder())
    wrapt.register_post_import_hook(_allow_config_bases, "mmengine.config.utils")
    wrapt.register_post_import_hook(_register_loaders, "mmengine.runner.checkpoint")
