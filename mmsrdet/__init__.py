"""Small-object detection for MMDetection.

Import this package before mmdet. The import is light: torch and the components load when one of
mmdet's registries is first asked for something.
"""

import importlib

import wrapt

from .compat import install

__version__ = "0.3.0"

install()
wrapt.register_post_import_hook(lambda _: importlib.import_module("mmsrdet.registry"), "mmdet.registry")
