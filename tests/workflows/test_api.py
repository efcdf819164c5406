"""The Python calls."""

import multiprocessing
import os
import random
import warnings

import cv2
import numpy as np
import pytest
import torch
from helpers import assert_same_weights
from mmengine.logging import MMLogger

import mmsrdet


def state_of_process():
    generators = random.getstate(), np.random.get_state()[1].tobytes(), torch.get_rng_state().tolist()
    threads = cv2.getNumThreads(), torch.get_num_threads(), multiprocessing.get_start_method(allow_none=True)
    flags = torch.backends.cudnn.benchmark, torch.is_grad_enabled(), torch.are_deterministic_algorithms_enabled()
    return generators, threads, flags, dict(os.environ), list(warnings.filters), MMLogger.get_current_instance()


def test_three_calls_lead_from_labels_to_a_model_and_leave_the_process_as_it_was(scenes, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("ctypes.CDLL.mallopt", lambda *_: pytest.fail("malloc was tuned"), raising=False)
    monkeypatch.setattr("mmsrdet.inference.kept_graph.keep_graph", (kept := []).append)
    options = {"train_cfg.max_epochs": 1, "pictures": False, "env_cfg.cudnn_benchmark": True}
    options |= {"model.test_cfg.score_thr": 0.0, "randomness.deterministic": True}
    assert callable(mmsrdet.Predictor)  # importing it sets a variable
    with torch.no_grad():
        before = state_of_process()
        config = mmsrdet.new_config(scenes, "my.py", recipe="light")
        run = mmsrdet.train(config, options=options)
        again = mmsrdet.train(config, "again", options=options)
        exported = mmsrdet.export_model(run.best_weights, "my.onnx")
        with pytest.raises(mmsrdet.InputError, match="already holds a run"):
            mmsrdet.train(config, options=options)
        assert state_of_process() == before
    assert run.path.samefile(tmp_path / "work_dirs/my") and mmsrdet.train(config, resume=True, options=options) == run
    assert_same_weights(run, again)
    assert kept == [run, again, run]
    assert mmsrdet.Predictor(exported).classes == tuple(run.classes())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (dict(recipe="yolo"), "--recipe must be one of"),
        (dict(size="xl"), "--size must be one of n, s, m"),
        (dict(minutes=0), "must be above 0"),
        (dict(from_run="nowhere"), "nowhere: no such run folder"),
    ],
)
def test_a_wrong_argument_is_an_error_and_not_an_exit(options, message, scenes, tmp_path):
    with pytest.raises(mmsrdet.InputError, match=message):
        mmsrdet.new_config(scenes, tmp_path / "my.py", **options)
