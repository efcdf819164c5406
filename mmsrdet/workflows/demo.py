"""`make demo`. Run again, it goes on from where it stopped."""

from functools import partial
from pathlib import Path
from typing import Any

from ..benchmarks.speed import measure_rows
from ..datasets.scenes import write_scenes
from ..engine.config import load_config
from ..engine.training import train
from ..errors import InputError
from ..reports.comparison import benchmark_rows
from ..reports.report import check_report, write_report
from ..reports.results import results_of
from ..reports.side_by_side import draw_side_by_side
from ..reports.tables import markdown_table
from ..runs.folder import RunFolder


def run_demo(config: Path, folder: Path, options: dict[str, Any]) -> None:
    report = check_report(folder / "report.html")
    scenes = Path(options.get("data_root", folder / "scenes"))
    if "data_root" not in options and not (scenes / "val.json").is_file():
        write_scenes(scenes, train=520, val=150)
    variants: dict[str, dict[str, Any]] = {
        "base": {"stages.sr": None, "stages.finetune": None},
        "sr": {"stages.base.reuse": str(folder.resolve() / "base")},
    }
    runs = []
    for name, own in variants.items():
        cfg = load_config(config, options | own | {"data_root": scenes})
        runs.append(train(cfg, folder / name, resume=RunFolder(folder / name).recipe.exists()))
    print("\nAP in percent, by object size: small is under 32 px and large is over 96 px.\n")
    print(markdown_table(benchmark_rows(results_of(runs), baseline="base")))
    try:
        draw_side_by_side(runs, folder / "pictures")
        print(f"Detections side by side: {folder / 'pictures'}")
    except InputError as error:  # the report has them too
        print(f"The pictures were not drawn. {error}")
    for problem in write_report(runs, report, timer=partial(measure_rows, count=6, rounds=3)):
        print(problem)
    print(f"The report: {report.resolve()}")
