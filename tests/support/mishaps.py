"""Running a command in a process of its own, to which something goes wrong. Linux only.

The processes are forked from one that has done the slow imports. A mishap is a function that the process calls first.
"""

import ctypes
import io
import itertools
import multiprocessing
import os
import re
import resource
import signal
import sys
import time
import traceback
from contextlib import redirect_stderr, redirect_stdout, suppress
from pathlib import Path
from typing import NamedTuple

from sonobundle.cli.main import main

_PROCESSES = multiprocessing.get_context("forkserver")
_PROCESSES.set_forkserver_preload(
    [
        *(f"sonobundle.{name}" for name in ("training.finish", "engines.monitoring", "retrieval.indexing", "api")),
        *(f"sonobundle.{name}" for name in ("results.dicom_writer", "scans.nifti", "evaluation.plots")),
        *("av", "onnx", "pytest"),
    ]
)
_CHANGES = ("os.rename", "os.remove", "os.mkdir", "os.rmdir")


class Ended(NamedTuple):
    status: int  # negative for a signal
    errors: str = ""
    changes: tuple = ()  # each step that changed the output folder, as `EVENT PATH`


def command(*arguments, out, mishap=None):
    """Run `sonobundle ARGUMENTS --out OUT`."""
    receiver, sender = _PROCESSES.Pipe(duplex=False)
    process = _PROCESSES.Process(target=_run, args=([*map(str, arguments), "--out", str(out)], out, mishap, sender))
    process.start()
    sender.close()
    reported = ()
    with receiver, suppress(EOFError):
        reported = receiver.recv()
    process.join()
    return Ended(process.exitcode, *reported)


def _run(arguments, out, mishap, sender):
    signal.signal(signal.SIGINT, signal.default_int_handler)
    changes, errors, status = [], io.StringIO(), 99
    _on_change(out, lambda change, _: changes.append(change))
    if mishap:
        mishap(out)
    with redirect_stdout(io.StringIO()), redirect_stderr(errors):
        try:
            status = main(arguments)
        except BaseException:
            traceback.print_exc()
    sender.send((errors.getvalue(), tuple(changes)))
    sys.exit(status)


def _on_change(out, react):
    def hook(event, arguments):
        if event in _CHANGES or (event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)):
            path = Path(str(arguments[0]) if isinstance(arguments[0], int) else os.fsdecode(arguments[0]))
            if path.is_relative_to(out):
                react(f"{event} {path.relative_to(out)}", path)
            elif event in ("os.remove", "os.rmdir") and not path.is_absolute():  # as `rmtree` names them
                react(f"{event} {path}", path)

    sys.addaudithook(hook)


def signalled(number, out, step=0, of=""):
    """A signal comes just before the `step`th change that matches `of`. A kill cuts a file in the making short."""
    steps = itertools.count()

    def react(change, path):
        if re.search(of, change) and next(steps) == step:
            if number == signal.SIGKILL and change.startswith("os.rename") and path.name.startswith(".partial"):
                os.truncate(path, path.stat().st_size // 2)
            os.kill(os.getpid(), number)

    _on_change(out, react)


def disk_full(out, of, room=20):
    """From the first change that matches `of`, the kernel refuses to let any file grow past `room` bytes."""

    def react(change, _):
        if re.search(of, change):
            resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))

    _on_change(out, react)


def unprivileged(_):
    """The process gives up its capabilities, so that a folder's permissions hold even for root."""
    version_3 = (ctypes.c_uint32 * 2)(0x20080522, 0)
    assert ctypes.CDLL(None).capset(version_3, (ctypes.c_uint32 * 6)()) == 0


def offline(out):
    """Nothing has been downloaded, and each try to reach a host fails before it leaves the process, and is printed."""
    import huggingface_hub.constants

    huggingface_hub.constants.HF_HUB_CACHE = str(out.with_name("empty_cache"))
    time.sleep = lambda _: None  # The hub's client waits 23 s between its tries.

    def hook(event, _):
        if event in ("socket.getaddrinfo", "socket.gethostbyname", "socket.connect", "socket.sendto"):
            print("tried the network", file=sys.stderr)
            raise OSError("Network is unreachable")

    sys.addaudithook(hook)
