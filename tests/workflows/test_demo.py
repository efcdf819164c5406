"""`make demo`, and training several runs at once."""

import multiprocessing
import shutil

import pytest
from helpers import CONFIGS
from made_data import write

from mmsrdet.engine.config import load_config
from mmsrdet.errors import InputError
from mmsrdet.inference import Predictor
from mmsrdet.runs.config_files import read_config
from mmsrdet.runs.folder import RunFolder
from mmsrdet.workflows import demo
from mmsrdet.workflows.at_once import Job, train_at_once


def test_the_arms_are_trained_and_scored_alike(tmp_path):
    first, *others = (load_config(job.config, job.options) for job in demo.jobs_in(tmp_path, {}).values())
    for key in ("train_dataloader", "val_dataloader", "train_cfg", "param_scheduler", "optim_wrapper", "default_hooks"):
        assert [cfg[key] for cfg in others] == [first[key]] * 4, key


def untrained(name, folder):
    """The arm with no weights to download, and with thresholds at which two steps of training find something."""
    model = dict(backbone=dict(init_cfg=None), test_cfg=dict(rpn=dict(max_per_img=10), rcnn=dict(score_thr=0)))
    if name != "fpn":
        model["test_cfg"]["rpn"]["score_thr"] = 0
    model = dict(student=model) if "taught" in name else model
    return write(folder / f"{name}.py", f"_base_ = {str(CONFIGS / demo._ARMS[name])!r}\nmodel = {model}")


def test_it_trains_teaches_exports_and_reports_and_can_be_run_again(scenes, tmp_path, capfd, monkeypatch):
    names = ["fpn", "sr_fast_s", "sr_fast_s_no_generator", "sr_fast_n_taught"]
    monkeypatch.setattr(demo, "_ARMS", {name: untrained(name, tmp_path) for name in names})
    options = {"data_root": str(scenes), "train_cfg.max_epochs": 1, "train_dataloader.sampler.length": 6}
    options |= {"precision": "float32", "pictures": False}
    demo.run_demo(tmp_path, options)
    output, errors = capfd.readouterr()
    assert [line.split()[1] for line in output.splitlines() if line.startswith("| ")][2:] == names
    assert output.split()[-1] == str(tmp_path / "report.html") and "left out" not in output
    assert "Warning" not in errors and "latency (ms)" in output.lower()
    assert 'id="run1" checked' in (tmp_path / "report.html").read_text()
    assert len(list((tmp_path / "pictures").glob("*.png"))) == 4
    student = RunFolder(tmp_path / "sr_fast_n_taught")
    assert read_config(student.recipe).model.teacher.run == str(tmp_path / "sr_fast_s")
    assert len(Predictor(student.path / "model.onnx")(scenes / "images/val_000001.jpg"))

    monkeypatch.setattr(demo, "train_at_once", lambda jobs: None)  # which resumes, as the next test shows
    monkeypatch.setattr(demo, "write_report", lambda *args, **kwargs: [])
    demo.run_demo(tmp_path, options)
    assert "The taught model, exported" in capfd.readouterr().out


def test_a_finished_run_is_kept_and_a_failure_stops_the_others(base_run, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr("mmsrdet.workflows.at_once.usable_cores", lambda: 2)
    kept = RunFolder(shutil.copytree(base_run.path, tmp_path / "kept"))
    written = kept.weights.stat().st_mtime_ns
    endless = write(tmp_path / "endless.py", "__import__('threading').Event().wait()")
    jobs = [
        Job(tmp_path / "absent.py", RunFolder(tmp_path / "second"), {}, after=kept),
        Job(endless, RunFolder(tmp_path / "endless"), {}),
        Job(kept.recipe, kept, {}),
    ]
    with pytest.raises(InputError, match=r"absent\.py"):
        train_at_once(jobs)
    assert kept.weights.stat().st_mtime_ns == written and not multiprocessing.active_children()
    assert capsys.readouterr().out.startswith("kept ")
