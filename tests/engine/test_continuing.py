"""Training a run for longer, into a new folder."""

import shutil

import pytest
import torch
from helpers import CONFIGS, assert_same_weights, tiny_config, weights

from mmsrdet.engine.config import load_config
from mmsrdet.engine.continuing import continue_from
from mmsrdet.engine.hooks import FiniteLossHook
from mmsrdet.engine.training import train
from mmsrdet.errors import InputError
from mmsrdet.runs.folder import RunFolder

BASE = "baselines/base_r18.py"


def longer(cfg, run, folder, **options):
    continue_from(cfg, run.path)
    return train(cfg, folder, **options)


def starting_weights(monkeypatch):
    """Filled with the weights that each stage starts from."""
    starts = []

    def note(self, runner):
        starts.append({key: value.clone() for key, value in runner.model.state_dict().items()})

    monkeypatch.setattr(FiniteLossHook, "before_train", note)
    return starts


def test_each_stage_goes_on_from_the_one_before_and_takes_its_own_parts_from_the_run(
    sr_run, quick, tmp_path, monkeypatch
):
    starts = starting_weights(monkeypatch)
    run = longer(tiny_config("sr/sr_r18.py", quick | {"train_cfg.max_epochs": 1}), sr_run, tmp_path)
    old, new_base = weights(sr_run.path / "finetune/epoch_2.pth"), weights(run.path / "base/final.pth")
    assert all(torch.equal(value, old[key]) for key, value in starts[0].items())
    added = [key for key in starts[1] if key not in new_base]
    assert {key.split(".")[1] for key in added} >= {"generator", "discriminator", "small_bbox_head"}
    assert all(torch.equal(value, (old if key in added else new_base)[key]) for key, value in starts[1].items())
    assert not torch.equal(new_base["backbone.conv1.weight"], old["backbone.conv1.weight"])
    assert run.config().randomness.seed == 1 and "continues" not in run.config()


def test_a_student_goes_on_with_its_adapter(base_run, quick, tmp_path, monkeypatch):
    options = quick | {"model.teacher.run": str(base_run.path), "train_cfg.max_epochs": 1, "pictures": False}
    first = train(load_config(CONFIGS / "imitation/light_imitation.py", options), tmp_path / "first")
    starts = starting_weights(monkeypatch)
    longer(load_config(first.recipe), first, tmp_path / "second")
    assert any(key.startswith("adapters") for key in starts[0])
    torch.testing.assert_close(starts[0], dict(weights(first.path / "train/epoch_1.pth")), atol=0, rtol=0)


def test_a_longer_run_resumes_exactly_once_the_first_has_gone(base_run, quick, tmp_path, monkeypatch):
    def interrupt(self, runner, **batch):
        if runner.iter == 5:
            raise KeyboardInterrupt

    first = RunFolder(shutil.copytree(base_run.path, tmp_path / "first"))
    unbroken = longer(tiny_config(BASE, quick), first, tmp_path / "unbroken")
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(FiniteLossHook, "after_train_iter", interrupt)
        longer(tiny_config(BASE, quick), first, tmp_path / "broken")
    shutil.rmtree(first.path)
    assert_same_weights(train(load_config(tmp_path / "broken/recipe.py"), tmp_path / "broken", resume=True), unbroken)


def test_a_changed_resume_says_how_to_go_on_and_another_model_is_refused(base_run, quick, tmp_path):
    with pytest.raises(InputError, match=r"max_epochs was 2 and is now 5\n.*for longer.*\n  --from \S+ --work-dir NEW"):
        train(tiny_config(BASE, quick | {"train_cfg.max_epochs": 5}), base_run.path, resume=True)
    for change in [{"model.rpn_head.feat_channels": 16}, {"model.rpn_head.anchor_generator.ratios": [0.5, 2.0]}]:
        with pytest.raises(InputError, match=r"needs the model that the run has.*new_config DATA --from"):
            longer(tiny_config(BASE, quick | change), base_run, tmp_path / "run")
    with pytest.raises(InputError, match="already holds a run"):
        longer(tiny_config(BASE, quick), base_run, base_run.path)
    assert not (tmp_path / "run").exists()
