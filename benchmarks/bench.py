"""The workbench of `everything.py`: its data sets, the measuring, and the tables."""

import os
import shutil
import sys
import time
import traceback
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from functools import cache
from importlib import import_module
from multiprocessing import get_context
from pathlib import Path
from typing import NamedTuple

from processes import measure

MIXED = ("jpg", "png", "dcm")
_FORMATS = {("dcm",): "DICOM", ("jpg",): "JPEG", ("mp4",): "MP4"}
_LEAST = 16  # cases that training can split
_MOST_HELD_OUT = 50
_HEADER = """\
| Feature | Interface | Input | Time (s) | Peak (MB) | CPU (s) | Start-up (s) | Work (s) | CPU / floor |
|---|---|---|--:|--:|--:|--:|--:|--:|"""


class NotInstalledError(Exception):
    """An interface is missing, so its part is skipped. The message says how to install it."""


class DataSet(NamedTuple):
    folder: Path
    count: int
    frames: int
    held_out: int  # in the validation split, and again in the test split
    title: str

    manifest = property(lambda self: self.folder / "data.csv")
    scans = property(lambda self: self.folder / "scans")
    masks = property(lambda self: self.folder / "masks")
    images = property(lambda self: self.count * self.frames)


def _call(function, *arguments):
    module, name = function.split(".")
    return getattr(import_module(module), name)(*arguments)


@cache
def start_up(modules, python=sys.executable):
    """The CPU seconds of a Python that only imports these modules. highdicom finishes loading on first use."""
    tables = "; highdicom._standard_utils.get_module_attribute_map()" * ("highdicom" in modules)
    return measure(python, "-c", f"import {', '.join(modules)}{tables}").cpu_seconds


def require(module, remedy, python=sys.executable):
    try:
        measure(python, "-c", f"import importlib.util; assert importlib.util.find_spec({module!r})")
    except (SystemExit, OSError):
        raise NotInstalledError(f"{module} is not installed. Run `{remedy}`.") from None


class Bench:
    def __init__(self, folder, scale):
        self.folder, self.scale, self.failures = folder, scale, 0
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # A user's Python does not compile anew at each start.
        # A child's peak memory starts from its parent's, so all that is heavy happens in another process.
        self._helper = ProcessPoolExecutor(1, get_context("spawn"))

    def aside(self, function, *arguments):
        """Call `module.function` in the other process."""
        return self._helper.submit(_call, function, *arguments).result()

    def floor(self, function, *arguments):
        return self.aside(f"floors.{function}", *arguments)

    def data(self, count, kinds=MIXED, frames=1, shrink=1):
        """`count` scans, before the scale, with these suffixes in turn. Written on first use."""
        count = max(round(count * self.scale), min(count, _LEAST))
        noun = ("still" if frames == 1 else "clip") + "s" * (count > 1)
        title = f"{count:,} {'small ' * (shrink > 1)}{_FORMATS.get(kinds, 'mixed')} {noun}"
        held_out = min(max(count // 10, 4), _MOST_HELD_OUT)
        data = DataSet(self.folder / "data" / title.replace(" ", "_"), count, frames, held_out, title)
        if not data.manifest.exists():
            self.aside("screens.write_data_set", data.folder, count, kinds, frames, shrink, held_out)
        return data

    def fresh(self, name="out"):
        """A folder's path, with nothing at it."""
        shutil.rmtree(self.folder / name, ignore_errors=True)
        return self.folder / name

    def run(self, name, part):
        """Print the table of one part."""
        print(f"\n### {name.capitalize()}\n\n{_HEADER}", flush=True)
        started = time.perf_counter()
        with self._contained(name):
            part(self)
        print(f"({name} took {time.perf_counter() - started:.0f} s)", file=sys.stderr)

    def time(self, feature, title, way, modules, work):
        """Run the command of `way`, and print its row. `work` is called afterwards, when the outputs are there."""
        with self._contained(feature, way.interface, title):
            usage = measure(*way.command)
            self.row(feature, way.interface, title, usage, start_up(modules, way.command[0]), work())

    def row(self, feature, interface, title, usage, starting, working):
        seconds = [f"{each:.2f}" for each in (usage.cpu_seconds, starting, working)]
        ratio = f"{usage.cpu_seconds / (starting + working):.1f}"
        _print_row(feature, interface, title, f"{usage.seconds:.2f}", f"{usage.peak_mb:,.0f}", *seconds, ratio)

    @contextmanager
    def _contained(self, feature, interface="", title=""):
        """A failure costs its own row. The cause goes to the standard error."""
        try:
            yield
        except NotInstalledError as reason:
            _print_row(feature, interface, f"Skipped: {reason}")
        except (Exception, SystemExit):
            traceback.print_exc()
            _print_row(feature, interface, title, "FAILED")
            self.failures += 1


def _print_row(*cells):
    print(f"| {' | '.join(cells)} |", flush=True)
