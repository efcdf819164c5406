"""Finding the device, its precision, and the processes that were asked for."""

import subprocess
import sys
from types import SimpleNamespace

import pytest
import torch
from mmengine.device import get_device, utils
from simulated_gpu import simulated_gpu

from mmsrdet.engine import device, machine, precision
from mmsrdet.engine.ranks import settled_launcher
from mmsrdet.errors import InputError

CUDA_13 = ["sm_75", "sm_80", "sm_86", "sm_90", "sm_100", "sm_120", "compute_120"]


@pytest.fixture(autouse=True)
def _not_remembered(monkeypatch):
    monkeypatch.setattr(device, "_has_unusable_gpu", device._has_unusable_gpu.__wrapped__)
    monkeypatch.setattr(torch.version, "cuda", "13.0")
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)


@pytest.fixture
def driver(monkeypatch, tmp_path):
    (tmp_path / "nvidia-smi").write_text("#!/bin/sh\necho 'Tesla T4, 535.104.05'\n")
    (tmp_path / "nvidia-smi").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)


def plug_in(monkeypatch, name, major, minor):
    card = SimpleNamespace(name=name, major=major, minor=minor, total_memory=2**33)
    answers = dict(is_available=True, device_count=1, get_arch_list=CUDA_13, get_device_properties=card)
    for function, answer in answers.items():
        monkeypatch.setattr(torch.cuda, function, lambda *_, answer=answer: answer)
    monkeypatch.setattr(utils, "DEVICE", "cuda")


def test_a_card_needs_code_of_its_generation_or_ptx_of_an_earlier_one():
    cards = {(6, 1): False, (7, 0): False, (7, 5): True, (8, 9): True, (10, 3): True, (11, 0): False, (13, 0): True}
    assert {card: device.has_kernels(card, CUDA_13) for card in cards} == cards


def test_a_card_that_is_too_old_is_named_and_the_cpu_is_used(driver, monkeypatch, capsys):
    plug_in(monkeypatch, "GTX 1080", 6, 1)
    with device.on_default_device():
        assert get_device() == "cpu"
    assert "cannot use the GTX 1080 (sm_61), as it was built for sm_75" in capsys.readouterr().err
    assert machine.this_machine.__wrapped__().gpu is None


def test_a_usable_card_is_used_without_a_word(driver, monkeypatch, capsys):
    plug_in(monkeypatch, "RTX 4060", 8, 9)
    assert machine.this_machine.__wrapped__().gpu == ("RTX 4060", 2**33, (8, 9))
    assert capsys.readouterr().err == ""


def test_a_card_that_torch_does_not_see_is_named_unless_it_was_hidden(driver, monkeypatch):
    assert "the Tesla T4: the driver, 535.104.05, may be too old for CUDA 13.0" in device.why_gpu_is_unusable()
    monkeypatch.setattr(torch.version, "cuda", None)
    assert "the Tesla T4, as it was built without CUDA" in device.why_gpu_is_unusable()
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert device.why_gpu_is_unusable() is None


def test_more_ranks_than_gpus_are_refused(monkeypatch):
    plug_in(monkeypatch, "RTX 4060", 8, 9)
    device.check_gpu_for_each_rank()
    monkeypatch.setenv("LOCAL_WORLD_SIZE", "2")
    with pytest.raises(InputError, match=r"2 processes .* has 1 GPU$"):
        device.check_gpu_for_each_rank()


def test_running_out_of_gpu_memory_names_the_setting():
    with pytest.raises(InputError, match=r"batch_size.*Tried to allocate 2\.00 GiB"), device.on_default_device():
        raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB. GPU 0 has 8 GiB. Of the")


@pytest.mark.parametrize(
    ("bfloat16", "compiled", "stated", "auto", "wrapper"),
    [
        (True, False, "OptimWrapper", True, "BFloat16AmpOptimWrapper"),
        (True, False, "AmpOptimWrapper", True, "AmpOptimWrapper"),
        (True, True, "OptimWrapper", False, "AmpOptimWrapper"),
        (False, False, "OptimWrapper", False, "AmpOptimWrapper"),
    ],
)
def test_a_gpu_takes_bfloat16_where_it_can_and_else_float16(bfloat16, compiled, stated, auto, wrapper, monkeypatch):
    monkeypatch.setattr(precision, "has_compiled_ops", lambda: compiled)
    with simulated_gpu(bfloat16=bfloat16):
        assert precision.is_mixed("auto") == auto
        assert precision.mixed_optim_wrapper(dict(type=stated))["type"] == wrapper


@pytest.mark.parametrize("gpus", [["--gpus", "2"], ["--gpus=2"], ["-G", "2"], ["--gpus", "1"], []])
def test_several_gpus_need_a_launcher(gpus, monkeypatch):
    command = ["python", "/venv/bin/mim", "test", "mmsrdet", "my.py", *gpus, "--gpus-per-node", "8"]
    monkeypatch.setattr("psutil.Process.cmdline", lambda _: command)
    assert settled_launcher("pytorch") == "pytorch"
    if "2" in "".join(gpus):
        with pytest.raises(InputError, match="add --launcher pytorch"):
            settled_launcher("none")
    else:
        assert settled_launcher("none") == "none"


def test_mim_train_refuses_two_gpus_with_no_launcher(tmp_path):
    command = [sys.executable, "-m", "mim", "train", "mmsrdet", "light.py", "--gpus", "2"]
    done = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)
    assert done.returncode and "--gpus 2 needs a launcher" in done.stderr and not list(tmp_path.iterdir())
