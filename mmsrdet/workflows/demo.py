"""`make demo`. Run again, it goes on from where it stopped."""

from pathlib import Path
from typing import Any

from ..datasets.scenes import write_scenes
from ..engine.config import load_config
from ..engine.training import train
from ..reports.comparison import benchmark_rows
from ..reports.report import write_report
from ..reports.side_by_side import draw_side_by_side
from ..reports.tables import FORMATS
from ..runs.folder import RunFolder


def run_demo(config: Path, folder: Path, options: dict[str, Any]) -> None:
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
    print(FORMATS["markdown"](benchmark_rows(runs, baseline=runs[0])))
    draw_side_by_side(runs, folder / "pictures")
    print(f"Detections side by side: {folder / 'pictures'}")
    for problem in write_report(runs, folder / "report.html"):
        print(problem)
    print(f"The report: {(folder / 'report.html').resolve()}")
