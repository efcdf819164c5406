"""Reading, searching and writing mmengine config files."""

import keyword
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from mmengine import Config

from ..errors import InputError
from ..files import PathLike, write_text

# The keys that say where a data set is.
DATA_PATHS = ("data_root", "ann_file", "images")
_WIDTH = 100


def walk(node: Any, path: str = "") -> Iterator[tuple[str, dict]]:
    """Every dict within `node`, with its dotted path."""
    if isinstance(node, dict):
        yield path, node
        items = list(node.items())
    elif isinstance(node, list | tuple):
        items = list(enumerate(node))
    else:
        return
    for key, child in items:
        yield from walk(child, f"{path}.{key}".lstrip("."))


def of_type(node: Any, name: str) -> list[dict]:
    return [part for _, part in walk(node) if part.get("type") == name]


def pipeline_of(loader: dict) -> list[dict]:
    return next(part["pipeline"] for _, part in walk(loader) if "pipeline" in part)


def read_config(path: PathLike) -> Config:
    if not Path(path).is_file():
        raise InputError(f"{path}: no such config file")
    try:
        cfg = Config.fromfile(str(path))
    except Exception as error:
        raise InputError(f"{path}: {type(error).__name__}: {error}") from None
    for _, part in walk(cfg._cfg_dict):
        if part.get("_scope_") in ("mmdet", "mmsrdet"):
            del part["_scope_"]
    return cfg


def _literal(value: object, indent: int = 0, lead: int = 0) -> str:
    """Source text for plain data. mmengine's own dump breaks on quotes and line breaks in strings."""
    if isinstance(value, str):
        return repr(value).replace("{{", r"\x7b\x7b")  # mmengine would read {{...}} as a template
    if isinstance(value, Mapping):
        named = all(isinstance(key, str) and key.isidentifier() and not keyword.iskeyword(key) for key in value)
        left, right = ("dict(", ")") if named else ("{", "}")
        heads = [f"{key}=" if named else f"{_literal(key)}: " for key in value]
        items = [head + _literal(item, indent + 4, len(head)) for head, item in zip(heads, value.values(), strict=True)]
    elif isinstance(value, list | tuple):
        left, right = "[]" if isinstance(value, list) else "()"
        items = [_literal(item, indent + 4) for item in value]
    elif isinstance(value, float):
        return repr(value).replace("inf", "1e999")
    else:
        return repr(value)
    comma = "," if isinstance(value, tuple) and len(items) == 1 else ""
    line = left + ", ".join(items) + comma + right
    if indent + lead + len(line) <= _WIDTH and "\n" not in line:
        return line
    margin = " " * indent
    return "\n".join([left, *(f"{margin}    {item}," for item in items), margin + right])


def assignment(name: str, value: object) -> str:
    return f"{name} = {_literal(value, lead=len(name) + 3)}"


def write_config(path: PathLike, settings: Mapping[str, Any], *, heading: str) -> None:
    write_text(path, "\n".join([heading, *(assignment(*item) for item in settings.items())]) + "\n")
