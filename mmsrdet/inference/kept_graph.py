"""A run's ONNX graph, kept so that predicting on the CPU needs neither torch nor MMDetection.

A graph is used only if it states the digest of all that it was made from, so it is never stale. Training leaves one in
the run folder. Any other is made on first use and put in the user's cache, so that predicting never writes to a run.
"""

import hashlib
import os
import uuid
import warnings
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import platformdirs

from ..errors import InputError
from ..files import replacing
from ..runs.folder import RunFolder
from .found import Model
from .onnx_model import OnnxModel

if TYPE_CHECKING:
    from .torch_model import TorchModel

_IN_RUN = ".graph.onnx"
_DIGEST_KEY = "made_from"
_CACHE_BYTES = 1 << 30
_SHAPING_FOLDERS = "compat", "models", "optimize", "runs", "inference"  # whose code decides what a graph computes
_KNOWN_PACKAGES = "torch", "torchvision", "timm", "mmcv", "mmengine", "mmdet", "mmsrdet"


def _digest_of(run: RunFolder) -> str:
    package = Path(__file__).parents[1]
    code = [path for folder in _SHAPING_FOLDERS for path in sorted((package / folder).rglob("*.py"))]
    thresholds = run.thresholds_file if run.thresholds_file.is_file() else run.results
    digest = hashlib.sha256(repr(run.config().to_dict()).encode())
    for path in filter(Path.is_file, [run.weights, run.truth, thresholds, *code]):
        with path.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()[:32]


def _cache_folder() -> Path:
    return Path(os.environ.get("MMSRDET_CACHE") or platformdirs.user_cache_path("mmsrdet")).expanduser() / "graphs"


def _opened(path: Path, digest: str) -> OnnxModel | None:
    """None if the file is missing, damaged or made from something else."""
    with suppress(OSError, InputError):
        model = OnnxModel(path, "cpu")
        if model.metadata.get(_DIGEST_KEY) == digest:
            return model
    return None


def _has_users_code(model: TorchModel) -> bool:
    """The digest cannot tell when such code changes."""
    helpers = ("bbox_coder", "prior_generator")
    parts = (getattr(layer, name, layer) for layer in model.detector.modules() for name in ("", *helpers))
    return any(type(part).__module__.partition(".")[0] not in _KNOWN_PACKAGES for part in parts if part is not None)


def _graph_of(model: TorchModel, digest: str) -> bytes | None:
    """None for a model that has to run in PyTorch."""
    from .tracing import checked_trace

    if model.no_graph or _has_users_code(model):
        return None
    try:
        traced = checked_trace(model)
    except Exception as error:  # the exporter's errors and the runtime's share no base class
        warnings.warn(f"The model has no ONNX graph, so on the CPU it runs in PyTorch: {error}", stacklevel=1)
        return None
    traced.metadata_props.add(key=_DIGEST_KEY, value=digest)
    return traced.SerializeToString()


def _write(path: Path, graph: bytes) -> None:
    """Other processes may be writing the same file, so each finishes its own copy first."""
    own = path.with_name(f".{uuid.uuid4().hex}.onnx")
    try:
        with replacing(own) as partial:
            partial.write_bytes(graph)
        own.replace(path)
    finally:
        own.unlink(missing_ok=True)


def _trim(cache: Path) -> None:
    """Delete the graphs that were used longest ago, until the rest fit."""
    total = 0
    for path in sorted(cache.glob("*.onnx"), key=os.path.getmtime, reverse=True):
        total += path.stat().st_size
        if total > _CACHE_BYTES:
            path.unlink()


def keep_graph(run: RunFolder) -> None:
    """Leave the graph in a run that has just been trained. If that cannot be done, predicting does without."""
    from .torch_model import TorchModel

    with suppress(OSError, InputError):
        digest, path = _digest_of(run), run.path / _IN_RUN
        if not _opened(path, digest) and (graph := _graph_of(TorchModel.of_run(run, "cpu"), digest)):
            _write(path, graph)


def quickest_on_cpu(run: RunFolder) -> Model:
    """The run's graph in ONNX Runtime, or its model in PyTorch if it can have none."""
    digest = _digest_of(run)
    cached = _cache_folder() / f"{digest}.onnx"
    if kept := _opened(run.path / _IN_RUN, digest):
        return kept
    if kept := _opened(cached, digest):
        with suppress(OSError):
            os.utime(cached)
        return kept

    from .torch_model import TorchModel

    model = TorchModel.of_run(run, "cpu")
    if not (graph := _graph_of(model, digest)):
        return model
    if _digest_of(run) == digest:  # or else the run changed while it was read
        with suppress(OSError):
            _write(cached, graph)
            _trim(cached.parent)
    return OnnxModel(run.path, "cpu", content=graph)
