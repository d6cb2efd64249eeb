"""The command line's entry: it parses the arguments and only then imports the command that was asked for."""

import io
import logging
import os
import sys
import warnings
from collections.abc import Sequence
from importlib import import_module
from typing import TextIO

from sonobundle.cli.parser import parse
from sonobundle.errors import InputError

logger = logging.getLogger("sonobundle")


def main(argv: Sequence[str] | None = None) -> int:
    """Exit status 0 is success, 1 bad input, 2 wrong usage and 130 an interruption."""
    arguments = parse(argv)
    _set_up_messages()
    os.environ.setdefault("OPENCV_FOR_THREADS_NUM", "1")  # Files run side by side, so its own threads only spin.
    try:
        status = import_module(f"sonobundle.cli.{arguments.command}").run(arguments)
        sys.stdout.flush()
        return status
    except InputError as error:
        logger.error("Error: %s", error)
    except BrokenPipeError:  # as after `| head`. The last flush must not meet the pipe again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except OSError as error:
        place = error.filename or getattr(arguments, "out", None) or "the output"
        remedy = "Check the folder's permissions and free space."
        if isinstance(error, PermissionError):  # On Windows, also a table that is open in a spreadsheet.
            remedy = "Check its permissions, and close any program that has it open."
        logger.error("Error: %s: %s. %s", place, error.strerror or error, remedy)
    except KeyboardInterrupt:
        logger.error("\nStopped. Repeat the command to %s.", "resume" if arguments.command == "train" else "finish")
        return 130
    return 1


def _set_up_messages() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper) and sys.stdout.errors == "strict":
        sys.stdout.reconfigure(errors="backslashreplace")  # A pipe on Windows may have no Chinese.
    logger.setLevel(logging.INFO)
    logger.handlers = [_stream(sys.stdout, logging.INFO), _stream(sys.stderr, logging.WARNING, logging.ERROR)]
    logging.getLogger("ignite").setLevel(logging.CRITICAL)  # It logs each error that it then raises.
    logging.getLogger("pydicom").setLevel(logging.CRITICAL)
    warnings.filterwarnings("ignore", module="pydicom")  # remarks on odd headers that it reads all the same
    warnings.filterwarnings("ignore", "Current stack size")  # MONAI imports Holoscan wherever that is installed.


def _stream(stream: TextIO, *levels: int) -> logging.Handler:
    handler = logging.StreamHandler(stream)
    handler.addFilter(lambda record: record.levelno in levels)
    return handler
