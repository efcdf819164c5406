import numpy as np
import pytest

from mmsrdet.datasets.splits import choose_splits
from mmsrdet.engine.config import load_config, stage_configs
from mmsrdet.engine.machine import Gpu, Machine
from mmsrdet.engine.training import train
from mmsrdet.workflows import machine_settings, new_config
from mmsrdet.workflows.machine_settings import Choice, Schedule, choose
from mmsrdet.workflows.recipe_types import Request

LAPTOP, SERVER = Machine(2, 4), Machine(16, 32)
T4, A100 = Machine(2, 4, Gpu("T4", 16 << 30, (7, 5))), Machine(16, 32, Gpu("A100", 40 << 30, (8, 0)))
SMALL_SET = Schedule(batch=3, pixels=256**2, images=700, epoch=1800, steps=6000)
LARGE_SET = Schedule(batch=2, pixels=640**2, images=100_000, epoch=100_000, steps=300_000)


@pytest.mark.parametrize(
    ("schedule", "machine", "expected"),
    [
        (SMALL_SET, LAPTOP, Choice(3, 1800, 1, 0, "auto")),
        (SMALL_SET, SERVER, Choice(12, 7200, 1, 2, "auto")),
        (SMALL_SET, T4, Choice(24, 14_400, 1, 3, "mixed")),
        (SMALL_SET._replace(steps=24_000), A100, Choice(24, 3600, 2, 8, "auto")),
        (SMALL_SET._replace(images=40), A100, Choice(5, 3000, 1, 8, "auto")),
        (SMALL_SET, A100._replace(shared_memory=64 << 20), Choice(24, 14_400, 1, 3, "auto")),
        (LARGE_SET, SERVER, Choice(2, 100_000, 1, 2, "auto")),
        (LARGE_SET, A100, Choice(10, 100_000, 2, 8, "auto")),
        (LARGE_SET, Machine(4, 8, Gpu("GTX 1060", 6 << 30, (6, 1))), Choice(3, 100_000, 1.5**0.5, 7, "auto")),
    ],
)
def test_choices_by_hand(schedule, machine, expected):
    assert choose(schedule, machine) == expected


def test_no_machine_sees_fewer_images_or_takes_too_few_steps():
    rng = np.random.default_rng(0)
    for _ in range(2000):
        batch, images, epochs = int(rng.integers(2, 5)), int(10 ** rng.uniform(0, 5)), int(rng.integers(1, 200))
        steps = -(-images // batch) * epochs
        gpu = Gpu("", int(rng.integers(2, 80)) << 30, (8, 0)) if rng.random() < 0.5 else None
        machine = Machine(cores := int(rng.integers(1, 128)), cores, gpu)
        choice = choose(Schedule(batch, 10 ** rng.uniform(4, 6.3), images, images, steps), machine)
        assert choice.epoch >= images and choice.workers < cores
        assert -(-choice.epoch // choice.batch) * epochs >= 0.95 * min(steps, 6000)


def written(recipe, machine, data, path, monkeypatch):
    monkeypatch.setattr(new_config, "this_machine", lambda: machine)
    return new_config.new_config(choose_splits(data), Request(recipe), path)


@pytest.mark.parametrize("recipe", ["sr", "sr-fast", "light"])
def test_on_two_cores_the_recipe_stays_as_it_is(recipe, shapes, tmp_path, monkeypatch):
    lines = written(recipe, LAPTOP, shapes, tmp_path / "fitted.py", monkeypatch)
    assert any(line.startswith("Machine     2 cores: batch") for line in lines)
    monkeypatch.setattr(new_config, "fit_to_machine", lambda settings, *_, **__: settings)
    monkeypatch.setattr(new_config, "describe_choices", lambda *_: "")
    monkeypatch.setattr(new_config, "scoring_loader", lambda _: {})
    written(recipe, LAPTOP, shapes, tmp_path / "plain.py", monkeypatch)
    fitted, plain = (load_config(tmp_path / name).to_dict() for name in ("fitted.py", "plain.py"))
    assert fitted["train_dataloader"].pop("pin_memory") is False
    assert fitted == plain


def test_every_stages_rate_follows(shapes, tmp_path, monkeypatch):
    monkeypatch.setattr(machine_settings, "_ENOUGH_STEPS", 100)
    written("sr", A100, shapes, tmp_path / "my.py", monkeypatch)
    stages = stage_configs(load_config(tmp_path / "my.py")).values()
    assert [stage.optim_wrapper.optimizer.lr for stage in stages] == [4e-4, 4e-4, 1e-4]
    assert [stage.train_dataloader.batch_size for stage in stages] == [16] * 3


def test_a_config_from_a_gpu_machine_trains_on_a_cpu(shapes, tmp_path, monkeypatch, recwarn):
    written("light", A100, shapes, tmp_path / "my.py", monkeypatch)
    assert "# For one A100 with 40 GB, and 16 cores: batch 20, 6 loader workers" in (tmp_path / "my.py").read_text()
    options = {"train_cfg.max_epochs": 1, "train_dataloader.sampler.length": 40, "pictures": False}
    cfg = load_config(tmp_path / "my.py", options)
    assert cfg.train_dataloader.pin_memory and cfg.val_dataloader.num_workers == 2
    assert train(cfg, tmp_path / "run").finished
    assert not [warning for warning in recwarn if "DataLoader" in str(warning) or "pin_memory" in str(warning)]
