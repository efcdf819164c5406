import csv
import io

import pytest
from helpers import CONFIGS, tiny_config, weights
from in_process import printed_by
from made_data import write

from mmsrdet.engine.config import load_config
from mmsrdet.errors import InputError
from mmsrdet.runs.config_files import read_config, write_config
from mmsrdet.workflows.ablation import config_files, first_stage_key, train_ablation


def test_arms_share_a_first_stage_only_if_it_trains_alike():
    def key(name, options=None):
        return first_stage_key(load_config(CONFIGS / name, options))

    paths = [*CONFIGS.glob("sr/ablations/sr_r18_*.py"), "sr/sr_r18.py", "baselines/base_r18.py"]
    assert len(set(map(key, paths))) == 1
    assert key("sr/sr_r18.py") != key("sr/sr_r18.py", {"randomness.seed": 1}) != key("baselines/fpn_r18.py")
    changes = {"model.roi_head.margin": 0.1, "model.roi_head.separate": True, "model.trainable": ["rpn"]}
    assert all(key("sr/sr_r18.py", {name: value}) != key("baselines/base_r18.py") for name, value in changes.items())


def test_one_command_trains_what_is_missing_and_prints_the_table(quick, tmp_path):
    configs, out = tmp_path / "configs", tmp_path / "out"
    for name, source in dict(a_sr="sr/sr_r18.py", base="baselines/base_r18.py").items():
        write_config(configs / f"{name}.py", tiny_config(source, quick).to_dict(), heading="")
    write(
        configs / "a_taught.py",
        f'_base_ = "{CONFIGS}/imitation/light_imitation.py"\nmodel = dict(teacher=dict(run="x/base"))',
    )
    sr, taught, base = train_ablation(config_files([configs]), out, [0], quick)
    assert not (sr.path / "base").exists() and read_config(taught.recipe).model.teacher.run == str(base.path)
    assert weights(sr.weights)["backbone.conv1.weight"].equal(weights(base.weights)["backbone.conv1.weight"])

    written = (sr.path / "sr/final.pth").stat().st_mtime_ns
    options = ["--seeds", 0, 1, "--baseline", "base", "--work-dir", out, "--format", "csv", "--cfg-options"]
    options += [f"{key}={value}" for key, value in quick.items()]
    printed = printed_by("ablate", configs / "a_sr.py", configs / "base.py", *options)
    rows = list(csv.DictReader(io.StringIO(printed[printed.index("Run,") :])))
    assert [(row["Run"], "±" in row["AP"], bool(row["ΔAP (95%)"])) for row in rows] == [
        ("a_sr", True, True),
        ("base", True, False),
    ]
    assert (sr.path / "sr/final.pth").stat().st_mtime_ns == written
    assert read_config(out / "a_sr_seed1/recipe.py").stages.base.reuse == str(out / "base_seed1/train")


def test_a_fault_in_the_last_config_is_found_before_the_first_is_trained(quick, tmp_path):
    for name, options in dict(good={}, late={"model.roi_head.type": "Misspelt"}).items():
        write_config(
            tmp_path / f"{name}.py", tiny_config("baselines/base_r18.py", quick | options).to_dict(), heading=""
        )
    with pytest.raises(InputError, match="Misspelt"):
        train_ablation(config_files([tmp_path]), tmp_path / "out", [0], {})
    assert not (tmp_path / "out").exists()
