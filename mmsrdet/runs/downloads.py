"""Turning the name of a remote checkpoint into a local file. Nothing here opens the file."""

import hashlib
import re
from http.client import HTTPException
from pathlib import Path
from urllib.parse import urlparse

import torch
from mmengine.runner import checkpoint as zoo

from ..errors import InputError

# Stock configs name torchvision's ImageNet weights. timm publishes the same ones on Hugging Face.
_MIRRORS = {f"torchvision://resnet{depth}": f"hf://timm/resnet{depth}.tv_in1k" for depth in (18, 34, 50, 101, 152)}
_CATALOGUES = {
    "torchvision": zoo.get_torchvision_models,
    "modelzoo": zoo.get_torchvision_models,
    "open-mmlab": zoo.get_external_models,
    "openmmlab": zoo.get_external_models,
    "mmcls": zoo.get_mmcls_models,
}
SCHEMES = tuple(f"{name}://" for name in ("hf", "http", "https", *_CATALOGUES))
_HASH_IN_NAME = re.compile(r"[-_](?=\d*[a-f])[0-9a-f]{8,}\.")  # digits alone may be a date


def _from_hub(source: str) -> Path:
    from huggingface_hub import hf_hub_download

    parts = source.removeprefix("hf://").split("/", 2)
    file = parts[2] if len(parts) > 2 else "model.safetensors"
    try:
        return Path(hf_hub_download("/".join(parts[:2]), file))
    except Exception as error:  # the hub's errors share no base class
        raise InputError(f"{source}: could not be downloaded; a local file will do instead ({error})") from None


def cached_copy(url: str) -> Path:
    """Where the download of `url` is kept, in torch's cache.

    A name with a hash in it is kept as torch and mmengine keep it. Any other, such as final.pth, is not unique.
    """
    name = Path(urlparse(url).path).name
    if not _HASH_IN_NAME.search(name):
        name = f"{hashlib.sha256(url.encode()).hexdigest()[:16]}_{name}"
    return Path(torch.hub.get_dir(), "checkpoints", name)


def _from_url(url: str) -> Path:
    path = cached_copy(url)
    if not path.is_file():
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            torch.hub.download_url_to_file(url, str(path))
        except (OSError, HTTPException, ValueError) as error:
            raise InputError(f"{url}: could not be downloaded; a local file will do instead ({error})") from None
    return path


def address_of(source: str) -> str:
    """The URL, `hf://` name or path that a catalogue's name, such as `open-mmlab://resnext101_32x4d`, stands for."""
    scheme, _, name = source.partition("://")
    if source in _MIRRORS or scheme not in _CATALOGUES:
        return _MIRRORS.get(source, source)
    catalogue = _CATALOGUES[scheme]()
    if _CATALOGUES[scheme] is zoo.get_external_models:
        name = zoo.get_deprecated_model_names().get(name, name)
    if name not in catalogue:
        raise InputError(f"{source}: {scheme} has no weights of that name")
    address = catalogue[name]
    return address if "://" in address else str(Path(zoo._get_mmengine_home(), address))


def local_file(address: str) -> Path:
    """The file at a path, a URL or `hf://OWNER/MODEL[/FILE]`, downloaded if need be."""
    if address.startswith("hf://"):
        return _from_hub(address)
    if address.startswith(("http://", "https://")):
        return _from_url(address)
    return Path(address).expanduser()
