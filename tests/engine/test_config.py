import pytest
from helpers import CONFIGS
from made_data import write
from mmdet.registry import MODELS
from mmengine import Config

from mmsrdet.engine.config import load_config, stage_configs
from mmsrdet.errors import InputError
from mmsrdet.runs.config_files import read_config, write_config

SR = CONFIGS / "sr/sr_r18.py"


def epochs(options):
    return {name: cfg.train_cfg.max_epochs for name, cfg in stage_configs(load_config(SR, options)).items()}


def test_options_win_over_stages_and_a_stages_own_option_wins_over_all():
    assert epochs({}) == dict(base=6, sr=4, finetune=1)
    assert epochs({"train_cfg.max_epochs": 2, "stages.sr.train_cfg.max_epochs": 9}) == dict(base=2, sr=9, finetune=2)
    assert epochs({"stages.finetune": None}) == dict(base=6, sr=4)
    with pytest.raises(InputError, match="no such stage; it has base, sr, finetune"):
        epochs({"stages.bass.reuse": "run"})


def test_one_option_points_everything_at_the_data(base_run):
    for config in SR, base_run.config_file:
        cfg = load_config(config, {"data_root": "/data/new"})
        places = cfg.train_dataloader.dataset, cfg.test_dataloader.dataset, cfg.val_evaluator.truth
        assert {place.data_root for place in places} == {"/data/new"}


def test_a_config_anywhere_inherits_ours(tmp_path):
    path = write(tmp_path / "mine.py", '_base_ = "mmsrdet::sr/sr_r18.py"\nmodel = dict(roi_head=dict(small_area=99))')
    assert MODELS.build(Config.fromfile(path).model).roi_head.small_area == 99


def test_written_configs_hold_exactly_what_was_given(tmp_path):
    names = ("it's", 'a "b"', "two\nlines", "\\n", "{{fileDirname}}", "{{_base_.x}}", "{{$HOME:x}}", "口罩", "x" * 200)
    settings = dict(classes=names, one=(1,), keys={"a.b": {"class": None}, 3: [float("inf"), -1e-9, True]})
    write_config(tmp_path / "c.py", settings, heading="# c")
    assert read_config(tmp_path / "c.py").to_dict() == settings


def test_a_broken_config_is_named(tmp_path):
    with pytest.raises(InputError, match=r"bad\.py: SyntaxError"):
        load_config(write(tmp_path / "bad.py", "model = dict("))


def test_an_option_reaches_a_stage_that_replaces_its_block():
    options = {"train_cfg.max_epochs": 7, "optim_wrapper.accumulative_counts": 3, "optim_wrapper.optimizer.lr": 0.5}
    for stage in stage_configs(load_config(CONFIGS / "sr/sr_fpn_r18.py", options)).values():
        wrapper = stage.optim_wrapper
        assert (stage.train_cfg.max_epochs, wrapper.accumulative_counts, wrapper.optimizer.lr) == (7, 3, 0.5)
        assert wrapper.optimizer.type == "AdamW"
