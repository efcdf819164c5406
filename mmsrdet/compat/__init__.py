"""All that bridges MMDetection 3.3, mim and today's torch."""

import importlib.util
import sys
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType

import wrapt

_STAND_IN = Path(__file__).with_name("ops.py")


class _OpsFinder:
    """Serves `ops.py` as `mmcv._ext`. It is asked last, so a compiled module wins."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name != "mmcv._ext":
            return None
        return importlib.util.spec_from_file_location(name, _STAND_IN)


def has_compiled_ops() -> bool:
    spec = importlib.util.find_spec("mmcv._ext")
    return spec is not None and spec.origin != str(_STAND_IN)


def _allow_config_bases(utils: ModuleType) -> None:
    utils.MODULE2PACKAGE["mmsrdet"] = "mmsrdet"


def install() -> None:
    """Add the ops stand-in and `mmsrdet::` bases, without importing torch or replacing anything."""
    sys.meta_path.append(_OpsFinder())
    wrapt.register_post_import_hook(_allow_config_bases, "mmengine.config.utils")
