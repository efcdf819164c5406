"""Running a tool in the tests' own process, which has loaded torch already."""

import contextlib
import io
import runpy
import sys
from pathlib import Path
from unittest import mock

TOOLS = Path(__file__).parents[1] / "tools"


def printed_by(name, *args):
    """What the tool prints. Its errors are raised."""
    main = runpy.run_path(str(next(TOOLS.rglob(f"{name}.py"))))["main"]
    with mock.patch.object(sys, "argv", [name, *map(str, args)]), contextlib.redirect_stdout(io.StringIO()) as out:
        main()
    return out.getvalue()
