"""Exporting a run as a config and a checkpoint that MMDetection reads without mmsrdet."""

from pathlib import Path

from mmdet.registry import MODELS, TASK_UTILS

from ..errors import InputError
from ..files import PathLike
from ..outputs import check_output
from ..runs.checkpoints import read_checkpoint, write_checkpoint
from ..runs.config_files import of_type, walk, write_config
from ..runs.folder import RunFolder


def _is_ours(name: object) -> bool:
    kinds = (registry.get(name) for registry in (MODELS, TASK_UTILS) if isinstance(name, str))
    return any(kind and kind.__module__.startswith("mmsrdet.") for kind in kinds)


def export_mmdet(run: RunFolder, out: PathLike) -> Path:
    """Write `config.py` and `final.pth` into the new folder `out`, for mmdet's inference tools."""
    target = RunFolder(Path(out).expanduser())
    for file in (target.config_file, target.weights):
        check_output(file, advice="choose another folder")
    cfg = run.config().to_dict()
    model = cfg["model"]
    for assigner in of_type(model, "RegionAwareAssigner"):  # used in training only
        share = assigner.get("ignore_iof_thr", -1)
        assigner.update(type="MaxIoUAssigner", ignore_iof_thr=share if share > 0 else 0.5)
    if ours := [f"{path} is {part['type']}" for path, part in walk(model, "model") if _is_ours(part.get("type"))]:
        raise InputError(f"{run.path}: only a model of stock parts runs without mmsrdet, and {', '.join(ours)}")
    for _, part in walk(model):
        if of_type(part.get("init_cfg"), "Pretrained"):
            part["init_cfg"] = None
    checkpoint = read_checkpoint(run.weights)
    pipeline = run.test_pipeline()
    dataset = dict(type="CocoDataset", metainfo=checkpoint["meta"]["dataset_meta"], test_mode=True, pipeline=pipeline)
    settings = dict(default_scope="mmdet", model=model, test_dataloader=dict(dataset=dataset))
    settings["visualizer"] = dict(type="DetLocalVisualizer", name="visualizer")
    if imports := [name for name in cfg["custom_imports"]["imports"] if name.partition(".")[0] != "mmsrdet"]:
        settings["custom_imports"] = dict(imports=imports)
    write_checkpoint(target.weights, checkpoint)
    write_config(target.config_file, settings, heading="# For mmdet's init_detector and DetInferencer, with final.pth.")
    return target.path
