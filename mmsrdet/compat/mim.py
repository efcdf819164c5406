"""Reading what mim does not pass on, and keeping its own traceback from burying the cause of a failure.

mim runs a command with `subprocess.check_call`, and prints a traceback for any exit status but 0. It loads none of
our code. An interruption is the one failure that it reports briefly: it prints "Aborted!" and exits with status 1.
"""

import argparse
import os
import signal
from contextlib import suppress
from pathlib import Path

import psutil


def _is_mim(command: list[str]) -> bool:
    """Whether this is `mim train`, `test` or `run`, which ends when its one command does."""
    arguments = command[2:] if command[1:2] == ["-m"] else command[1:]
    return len(arguments) > 1 and Path(arguments[0]).name == "mim" and arguments[1] in ("train", "test", "run")


def gpus_asked_of_mim() -> int:
    """The `--gpus` of the mim that started this process, or 0. With no launcher, mim itself ignores it."""
    try:
        command = psutil.Process(os.getppid()).cmdline()
    except psutil.Error:
        return 0
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("-G", "--gpus", type=int, default=0)
    return parser.parse_known_args(command)[0].gpus if _is_mim(command) else 0


def end_mim_quietly() -> None:
    """If mim started this process, which has failed, interrupt it. Call it last: mim then ends this process too."""
    if os.name != "posix":
        return
    with suppress(psutil.Error):
        parent = psutil.Process(os.getppid())
        if _is_mim(parent.cmdline()):
            parent.send_signal(signal.SIGINT)
        elif parent.cmdline()[1:3] == ["-m", "torch.distributed.launch"]:
            _end_launcher(parent)


def _end_launcher(launcher: psutil.Process) -> None:
    """With `--launcher pytorch` torch's launcher stands between. It would stop the other ranks, with a traceback."""
    mim = psutil.Process(launcher.ppid())
    if not _is_mim(mim.cmdline()):
        return
    others = [rank for rank in launcher.children() if rank.pid != os.getpid()]
    mim.send_signal(signal.SIGINT)
    for process in [launcher, *others]:
        with suppress(psutil.NoSuchProcess):
            process.kill()
