"""Taking hold of an output folder without harming what is in it."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path

from filelock import AcquireReturnProxy, FileLock, Timeout

from sonobundle.errors import InputError
from sonobundle.files import write_text

# Searches for scans pass over a folder that holds this file.
OUTPUT_MARKER = ".sonobundle"


def claim(folder: Path, purpose: str, names: Sequence[str] | None = None) -> AcquireReturnProxy:
    """Lock `folder` for one command, which may then replace what the same command wrote there before.

    Args:
        folder: created if need be.
        purpose: the command's name.
        names: the files and subfolders that it writes; None if it needs the whole folder.

    Returns:
        The lock, held until a `with` block on it ends.
    """
    stamp = folder / f".sonobundle-{purpose}"
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder}: is a file. Name a folder for the output.")
    if purpose != "train" and (folder / ".sonobundle-train").exists():
        raise InputError(f"{folder}: is a trained run, which gets shared as it is. Name another output folder.")
    if folder.exists() and not stamp.exists():
        clash = next((path for path in sorted(folder.iterdir()) if _is_in_the_way(path, names)), None)
        if clash:
            raise in_the_way(folder, clash.name, purpose)
    folder.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder / ".sonobundle.lock", thread_local=False)
    try:
        held = lock.acquire(blocking=False)
    except Timeout:
        raise InputError(f"{folder}: another command is writing here. Wait for it, or name another folder.") from None
    except OSError as error:  # The user knows of the folder, and not of the lock in it.
        raise OSError(error.errno, error.strerror, str(folder)) from error
    stamp.touch()
    return held


def in_the_way(folder: Path, name: str, purpose: str) -> InputError:
    return InputError(f"{folder}: already holds {name}, which `{purpose}` did not write. Name a new output folder.")


def _is_in_the_way(path: Path, names: Sequence[str] | None) -> bool:
    return not path.name.startswith(".") if names is None else path.name.casefold() in names


def mark_as_output(folder: Path) -> None:
    write_text(folder / OUTPUT_MARKER, "Written by sonobundle, and not searched for scans.\n")


def refuse_overwriting(folder: Path, names: Sequence[str], inputs: Iterable[Path]) -> None:
    """Stop if an input is among the files and subfolders `names` that a command writes into `folder`."""
    outputs = [Path(os.path.realpath(folder / name)) for name in names if (folder / name).exists()]
    for path in inputs if outputs else ():
        if any(map(Path(os.path.realpath(path)).is_relative_to, outputs)):
            raise InputError(f"{path}: is an input, and lies where the output goes. Name another output folder.")
