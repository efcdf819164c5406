"""All that bridges MMDetection 3.3, mim and today's Python and torch."""

import importlib.util
import sys
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType, SimpleNamespace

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


def _replace_find_loader(module: ModuleType) -> None:
    """It looks for mmcv's ops with `pkgutil.find_loader`, which Python 3.14 has removed."""
    vars(module)["pkgutil"] = SimpleNamespace(find_loader=importlib.util.find_spec)


def install() -> None:
    """Add the ops stand-in and `mmsrdet::` bases, without importing torch."""
    sys.meta_path.append(_OpsFinder())
    wrapt.register_post_import_hook(_allow_config_bases, "mmengine.config.utils")
    for name in ("mmengine.utils.dl_utils.misc", "mmcv.utils.ext_loader"):
        wrapt.register_post_import_hook(_replace_find_loader, name)
