"""Tell mmdet's registries where our components are."""

from mmdet import registry
from mmengine.registry import Registry

for _registry, _location in [
    (registry.MODELS, "mmsrdet.models"),
    (registry.TASK_UTILS, "mmsrdet.models"),
    (registry.DATASETS, "mmsrdet.datasets.dataset"),
    (registry.METRICS, "mmsrdet.evaluation.metric"),
    (registry.HOOKS, "mmsrdet.engine.hooks"),
    (registry.OPTIM_WRAPPERS, "mmsrdet.engine.precision"),
]:
    _registry._locations.append(_location)
    _registry._imported = False

# A `mmsrdet::` base stamps its parts with the scope "mmsrdet", which must lead to the same registries.
for _registry in vars(registry).values():
    if isinstance(_registry, Registry):
        _registry.root.children["mmsrdet"] = _registry
