"""A sitting at `sonobundle label`, with the requests that 3D Slicer makes. Needs Linux."""

import io
import re
import shutil
import sys
import time
from contextlib import redirect_stderr
from pathlib import Path

import psutil
from processes import Usage

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from support.label_server import label_server, until


def sit(model, data, studies, training):
    """The server's usage for: starting and ranking the scans, outlining each, saving each label, and `training`."""
    shutil.copytree(data / "scans", studies)
    names, usages = sorted(path.stem for path in studies.iterdir()), []
    clock, spent = time.perf_counter(), 0
    with redirect_stderr(io.StringIO()), label_server(studies, model) as client:
        (server,) = psutil.Process().children()

        def lap():
            nonlocal clock, spent
            now, total = time.perf_counter(), sum(server.cpu_times()[:4])
            peak = int(re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{server.pid}/status").read_text())[1])
            usages.append(Usage(now - clock, peak / 1e3, "", total - spent))
            clock, spent = now, total

        until(lambda: client.next_sample()["scored"] == len(names))
        lap()
        for name in names:
            client.post_infer(model, name).raise_for_status()
        lap()
        for name in names:
            client.submit(name, data / f"masks/{name}.png").raise_for_status()
        lap()
        client.ask("POST", f"/train/{model}?run_sync=true", json=training)
        lap()
    return usages
