"""Tell mmdet's registries where our components are."""

from mmdet import registry
from mmengine.registry import Registry

for _registry, _location in [
    (registry.MODELS, "mmsrdet.models"),
    (registry.MODELS, "mmsrdet.engine.stored_detector"),
    (registry.TASK_UTILS, "mmsrdet.models"),
    (registry.DATASETS, "mmsrdet.datasets.dataset"),
    (registry.TRANSFORMS, "mmsrdet.datasets.transforms"),
    (registry.METRICS, "mmsrdet.evaluation.metric"),
    (registry.HOOKS, "mmsrdet.engine.hooks"),
    (registry.LOOPS, "mmsrdet.inference.loops"),
    (registry.OPTIM_WRAPPERS, "mmsrdet.engine.precision"),
]:
    _registry._locations.append(_location)
    _registry._imported = False

# A `mmsrdet::` base stamps its parts with the scope "mmsrdet". Empty children under that name lead to mmdet's.
for _registry in vars(registry).values():
    if isinstance(_registry, Registry):
        Registry(_registry.name, parent=_registry, scope="mmsrdet", locations=_registry._locations)
