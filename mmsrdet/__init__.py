"""Small-object detection for MMDetection.

Import this package before mmdet. The import is light: torch and the components load when one of
mmdet's registries is first asked for something.
"""

import importlib
from typing import TYPE_CHECKING

import wrapt

from .compat import install
from .errors import InputError

if TYPE_CHECKING:
    from .inference import Predictor
    from .workflows.api import export_model, new_config, train

__all__ = ["InputError", "Predictor", "export_model", "new_config", "train"]
__version__ = "0.4.3"


def __getattr__(name: str) -> object:
    """The public calls, whose modules load on first use."""
    if name not in __all__:
        raise AttributeError(f"module 'mmsrdet' has no attribute {name!r}")
    return getattr(importlib.import_module(".inference" if name == "Predictor" else ".workflows.api", __name__), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})


install()
wrapt.register_post_import_hook(lambda _: importlib.import_module("mmsrdet.registry"), "mmdet.registry")
