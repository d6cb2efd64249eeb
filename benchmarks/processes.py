"""Running a command as a user would, and measuring it."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

SONOBUNDLE = [sys.executable, "-m", "sonobundle"]
STOCK_UNET = [sys.executable, Path(__file__).with_name("stock_unet.py")]


class Usage(NamedTuple):
    seconds: float
    peak_mb: float
    output: str
    cpu_seconds: float


def measure(*command):
    """The whole process's time and peak resident memory. Needs Linux or macOS."""
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        started = time.perf_counter()
        process = subprocess.Popen([str(word) for word in command], stdout=output, stderr=errors)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - started
        output.seek(0)
        errors.seek(0)
        if status:
            raise SystemExit(f"{command} failed:\n{errors.read()}")
        peak_mb = usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)
        return Usage(seconds, peak_mb, output.read(), usage.ru_utime + usage.ru_stime)
