"""Tell mmdet's registries where our components are, and mmengine's checkpoint loader about `hf://`."""

from types import ModuleType
from typing import Any

import wrapt
from mmdet import registry
from mmengine.registry import Registry

for _registry, _location in [
    (registry.MODELS, "mmsrdet.models"),
    (registry.MODELS, "mmsrdet.engine.stored_detector"),
    (registry.TASK_UTILS, "mmsrdet.models"),
    (registry.TASK_UTILS, "mmsrdet.inference.pseudo_labels"),
    (registry.DATASETS, "mmsrdet.datasets.dataset"),
    (registry.DATASETS, "mmsrdet.datasets.pseudo_labelled"),
    (registry.TRANSFORMS, "mmsrdet.datasets.transforms"),
    (registry.TRANSFORMS, "mmsrdet.datasets.mosaic"),
    (registry.DATA_SAMPLERS, "mmsrdet.datasets.sampler"),
    (registry.OPTIMIZERS, "mmsrdet.engine.muon"),
    (registry.METRICS, "mmsrdet.evaluation.metric"),
    (registry.HOOKS, "mmsrdet.engine.hooks"),
    (registry.HOOKS, "mmsrdet.engine.plain_ending"),
    (registry.HOOKS, "mmsrdet.engine.console"),
    (registry.HOOKS, "mmsrdet.engine.history"),
    (registry.HOOKS, "mmsrdet.reports.training_pictures"),
    (registry.HOOKS, "mmsrdet.engine.guest"),
    (registry.RUNNERS, "mmsrdet.engine.guest"),
    (registry.LOOPS, "mmsrdet.inference.loops"),
    (registry.OPTIM_WRAPPERS, "mmsrdet.engine.precision"),
]:
    _registry._locations.append(_location)
    _registry._imported = False

# A `mmsrdet::` base stamps its parts with the scope "mmsrdet". Empty children under that name lead to mmdet's.
for _registry in vars(registry).values():
    if isinstance(_registry, Registry):
        Registry(_registry.name, parent=_registry, scope="mmsrdet", locations=_registry._locations)


def load_from_hub(source: str, map_location: Any = None) -> dict[str, Any]:
    from .runs.checkpoints import read_checkpoint

    return read_checkpoint(source, map_location)


def _add_hub_scheme(checkpoint: ModuleType) -> None:
    if "hf://" not in checkpoint.CheckpointLoader._schemes:
        checkpoint.CheckpointLoader.register_scheme("hf://", load_from_hub)


wrapt.register_post_import_hook(_add_hub_scheme, "mmengine.runner.checkpoint")
