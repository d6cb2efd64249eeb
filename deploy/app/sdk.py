"""The MONAI Deploy App SDK's environment. It lies inside ours, and is apart because the SDK needs an older Python."""

import os
import shlex
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

from sonobundle.errors import InputError

_APP = Path(__file__).parent
PROGRAMS = Path(sys.prefix, "deploy", "bin")
INSTALL_COMMAND = " && ".join(
    shlex.join(map(str, words))
    for words in (
        ["python3.13", "-m", "venv", PROGRAMS.parent],
        [PROGRAMS / "pip", "install", "-r", _APP / "requirements.txt"],
    )
)


def hand_over(arguments: Sequence[str]) -> NoReturn:
    """Replace this process with the application on the SDK's Python."""
    if not any(PROGRAMS.parent.glob("lib/*/site-packages/holoscan")):
        raise InputError(f"MONAI Deploy is not installed. On Linux, run: {INSTALL_COMMAND}")
    os.execv(PROGRAMS / "python", (PROGRAMS / "python", _APP, *arguments))
