import os
import sys
import threading
import time

import psutil
import pytest
import torch

from mmsrdet.optimize import cores

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux is watched")


@pytest.mark.parametrize(("quota", "most"), [("50000 100000\n", 1), ("max 100000\n", 10**6)])
def test_a_containers_quota_limits_the_cores(quota, most, monkeypatch, tmp_path):
    (tmp_path / "cpu.max").write_text(quota)
    monkeypatch.setattr(cores, "_QUOTA", tmp_path / "cpu.max")
    assert cores.usable_cores(logical=True) == min(most, len(os.sched_getaffinity(0)))


@pytest.mark.parametrize(("others", "threads", "crowded"), [(0.1, 8, False), (1, 8, True), (3, 4, False), (6, 4, True)])
def test_eight_cores_are_crowded_if_others_take_those_of_our_threads(others, threads, crowded, monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(8)))
    monkeypatch.setattr(cores, "_seconds_of_others", lambda _: others * time.monotonic())
    assert cores._is_crowded(threads) == crowded


def spun_in_pauses():
    """The CPU time that goes to the pauses between parallel operations."""
    values, before = torch.ones(1 << 17), time.process_time()
    for _ in range(20):
        values.add_(1)
        time.sleep(0.005)
    return time.process_time() - before


def wait_for(condition):
    for _ in range(1000):
        if condition():
            return
        time.sleep(0.01)
    pytest.fail("it did not happen in ten seconds")


@pytest.mark.skipif(cores.usable_cores() < 2, reason="OpenMP does not spin on one core")
def test_threads_stop_spinning_on_crowded_cores_and_nothing_is_left(monkeypatch):
    threads, process = torch.get_num_threads(), psutil.Process()
    crowded = threading.Event()
    monkeypatch.setattr(cores, "_is_crowded", lambda _: time.sleep(0.2) or crowded.is_set())
    torch.set_num_threads(2)
    try:
        spinning, running = spun_in_pauses(), process.num_threads()
        crowded.set()
        with cores.sharing_cores():
            wait_for(lambda: process.num_threads() > running + 2)
            assert spun_in_pauses() < spinning / 2
        crowded.clear()
        wait_for(lambda: process.num_threads() <= running)
        assert "mmsrdet-cores" not in [thread.name for thread in threading.enumerate()]
        assert spun_in_pauses() > spinning / 2
    finally:
        torch.set_num_threads(threads)
