"""`make demo`. Run again, it goes on from where it stopped."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ..datasets.scenes import write_scenes
from ..errors import InputError
from ..reports.comparison import benchmark_rows
from ..reports.costs import latency_heading, with_costs
from ..reports.report import check_report, write_report
from ..reports.results import results_of
from ..reports.side_by_side import draw_side_by_side
from ..reports.tables import markdown_table
from ..runs.config_files import read_config
from ..runs.folder import RunFolder
from .at_once import Job, train_at_once
from .recipe_types import SHIPPED_CONFIGS, whole_pipeline
from .teaching import ROI_LOSS

_PEER, _TEACHER, _PLAIN, _STUDENT = "fpn", "sr_fast_s", "sr_fast_s_no_generator", "sr_fast_n_taught"
_ARMS = {  # the slowest first
    _PEER: "baselines/fpn_r18_mosaics.py",
    _TEACHER: "sr/sr_fast_s.py",
    _PLAIN: "sr/ablations/sr_fast_s_no_generator.py",
    _STUDENT: "imitation/sr_fast_n_taught.py",
    "sr_fast_n": "sr/sr_fast_n.py",
}
# The mosaics are not flipped, as digits cannot be mirrored.
_SCHEDULE = {
    "train_dataloader.dataset.pipeline": whole_pipeline(dict(type="CropMosaic", size=160, zoom=(0.8, 1.25))),
    "train_dataloader.sampler.length": 240,
    "train_cfg.max_epochs": 5,
}


def jobs_in(folder: Path, options: Mapping[str, Any]) -> dict[str, Job]:
    """The arms differ in their models alone. The peer gets sr-fast's optimiser, which beats its own here."""
    teacher, muon = RunFolder(folder / _TEACHER), read_config(SHIPPED_CONFIGS / _ARMS[_TEACHER]).to_dict()
    own: dict[str, dict[str, Any]] = {
        _PEER: {
            "optim_wrapper": dict(muon["optim_wrapper"], _delete_=True),
            "param_scheduler": muon["param_scheduler"],
            "model.rpn_head.anchor_generator.ratios": [1.0],  # the signs' shape
        },
        _STUDENT: {"model.teacher.run": str(teacher.path.resolve()), "model.losses": [dict(ROI_LOSS)]},
    }
    jobs = {
        name: Job(SHIPPED_CONFIGS / config, RunFolder(folder / name), {**_SCHEDULE, **own.get(name, {}), **options})
        for name, config in _ARMS.items()
    }
    return jobs | {_STUDENT: jobs[_STUDENT]._replace(after=teacher)}


def _export(run: RunFolder) -> None:
    from ..export.onnx_file import export_onnx

    exported = run.path / "model.onnx"
    if not exported.exists():
        print(*export_onnx(run, exported), sep="\n")
    print(f"The taught model, exported: {exported}")


def run_demo(folder: Path, options: Mapping[str, Any]) -> None:
    """`options` override the config of every arm."""
    report = check_report(folder / "report.html")
    scenes = Path(options.get("data_root", folder / "scenes"))
    if "data_root" not in options and not (scenes / "val.json").is_file():
        write_scenes(scenes, train=520, val=150)
    jobs = jobs_in(folder, {**options, "data_root": scenes})
    print(f"Training {len(jobs)} models for as many steps each. Their curves are in {folder}/*/curves.png.", flush=True)
    train_at_once(list(jobs.values()))
    runs = {name: job.run for name, job in jobs.items()}

    from ..benchmarks.quick_costs import quick_costs  # loads torch, which only the workers have needed so far

    costs = quick_costs(list(runs.values()))
    results = with_costs(results_of(list(runs.values())), costs)
    print("\nAP in percent, and AP_s for signs under 32 px. The changes are from the stock FPN.\n")
    print(
        markdown_table(benchmark_rows(results, baseline=_PEER, columns=["AP", "AP_s", latency_heading(results)])),
        flush=True,
    )
    try:
        _export(runs[_STUDENT])
        draw_side_by_side([runs[_PLAIN], runs[_TEACHER]], folder / "pictures")
        print(f"Detections without and with the generator: {folder / 'pictures'}")
    except InputError as error:  # the report is still worth having
        print(error)
    for problem in write_report(list(runs.values()), report, timer=lambda _: costs, shown=_TEACHER):
        print(problem)
    print(f"The report: {report.resolve()}")
