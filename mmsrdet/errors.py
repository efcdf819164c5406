"""The error for what a user can put right, and the way commands report it."""

import sys
from collections.abc import Callable, Sequence

MAX_LISTED = 200


class InputError(ValueError):
    """A file, option or config is wrong. The message names it and says why."""


def raise_all(heading: str, problems: Sequence[str]) -> None:
    """Raise one error that lists the problems, if there are any."""
    if not problems:
        return
    lines = [f"{heading}: {len(problems)} problem{'s' * (len(problems) > 1)}", *problems[:MAX_LISTED]]
    if len(problems) > MAX_LISTED:
        lines.append(f"... and {len(problems) - MAX_LISTED} more")
    raise InputError("\n  ".join(lines))


def run_command(main: Callable[[], None]) -> None:
    """Run a command, ending with one message and no traceback if its input or a file is at fault."""
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        main()
    except (InputError, OSError) as error:
        sys.exit(f"error: {error}")
