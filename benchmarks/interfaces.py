"""The command lines by which `everything.py` reaches a feature."""

import json
import sys
from pathlib import Path
from typing import NamedTuple

from processes import SONOBUNDLE


class Way(NamedTuple):
    interface: str
    command: list


def cli(*arguments, settings=None):
    options = [word for key, value in (settings or {}).items() for word in ("--set", f"{key}={json.dumps(value)}")]
    return Way("CLI", [*SONOBUNDLE, *arguments, *options])


def python(statement, *arguments):
    """`statement` finds the arguments in the list `given`."""
    program = f"import sonobundle, sys; given = sys.argv[1:]\n{statement}"
    return Way("Python", [sys.executable, "-c", program, *arguments])


def bundle_run(config, data, out, **settings):
    options = [word for key, value in settings.items() for word in (f"--{key}", value)]
    places = ["--config_file", config, "--dataset_dir", data, "--output_dir", out]
    return Way("`monai.bundle run`", [sys.executable, "-m", "monai.bundle", "run", *places, *options])


def application(interpreter, model, study, out):
    return Way("Deploy", [interpreter, Path(__file__).parents[1] / "deploy/app", "-i", study, "-o", out, "-m", model])


def browser(page, profile):
    """Start Chromium, load the page and paint its top. It can look up no host."""
    options = ["--headless", "--no-sandbox", "--disable-gpu", "--no-first-run", f"--user-data-dir={profile}"]
    options += ["--disable-background-networking", "--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND"]
    options += ["--window-size=1250,1600", f"--screenshot={page.with_suffix('.png')}"]
    return Way("Chromium", ["chromium", *options, page.as_uri()])
