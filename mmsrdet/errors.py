"""The error for what a user can put right, and the way commands report it."""

import atexit
import sys
import warnings
from collections.abc import Callable, Sequence

MAX_LISTED = 200
_INTERRUPTED = 130  # a shell's status for Ctrl-C


class InputError(ValueError):
    """A file, option or config is wrong. The message names it and says why."""


def raise_all(heading: str, problems: Sequence[str], *, advice: str = "") -> None:
    """Raise one error that lists the problems, if there are any."""
    if not problems:
        return
    lines = [f"{heading}: {len(problems)} problem{'s' * (len(problems) > 1)}", *problems[:MAX_LISTED]]
    if len(problems) > MAX_LISTED:
        lines.append(f"... and {len(problems) - MAX_LISTED} more")
    raise InputError("\n  ".join(lines) + (f"\n{advice}" if advice else ""))


def hide_libraries_warnings() -> None:
    """Those about which a user can do nothing."""
    warnings.filterwarnings("ignore", "pkg_resources is deprecated")
    warnings.filterwarnings("ignore", "Detected call of `scheduler.step")  # as it must be, with accumulation
    warnings.filterwarnings("ignore", "IProgress not found")  # in a notebook, from huggingface_hub
    for category in (DeprecationWarning, FutureWarning, SyntaxWarning):
        warnings.filterwarnings("ignore", category=category)


def _exit_status(main: Callable[[], None]) -> int | str | None:
    """What to give `sys.exit`. A message is printed, and stands for status 1."""
    try:
        main()
    except SystemExit as stop:
        return stop.code
    except (InputError, OSError) as error:
        return f"error: {error}"
    except MemoryError as error:
        return f"error: there is not enough memory. {error}"
    except KeyboardInterrupt:
        print("\nInterrupted.", file=sys.stderr)
        return _INTERRUPTED
    return None


def _end_mim() -> None:
    from .compat.mim import end_mim_quietly

    sys.stdout.flush()
    sys.stderr.flush()
    end_mim_quietly()


def run_command(main: Callable[[], None]) -> None:
    """Run a command. If its input or a file is at fault, or on Ctrl-C, it ends with one message and no traceback."""
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    atexit.register(_end_mim)  # before any library's handlers, so that it runs after them
    status = _exit_status(main)
    if status:
        sys.exit(status)
    atexit.unregister(_end_mim)
