"""The folder that `predict` writes into. What an earlier prediction wrote there goes, and all else stays."""

import logging
import re
import zlib
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from filelock import AcquireReturnProxy

from sonobundle.data.problems import counted
from sonobundle.errors import InputError
from sonobundle.files import PARTIAL, read_json, write_json
from sonobundle.folders import OUTPUT_MARKER, claim, in_the_way, mark_as_output, refuse_overwriting
from sonobundle.results.writer import MASKS, OUTPUTS, OVERLAYS

DICOM = "dicom"
_SUBFOLDERS = (MASKS, OVERLAYS, DICOM)
_SUMMARIES = [name for name in OUTPUTS if name not in _SUBFOLDERS]
_SUFFIX = re.compile(r"\.(png|nii\.gz|jpg|mp4|(seg|sr|sc)\.dcm)$")
# While a prediction runs, the names that it may write. Once it is done, the checksum of each file that it wrote.
_LEDGER = ".sonobundle-files.json"

logger = logging.getLogger("sonobundle")


class OutputFolder:
    """
    Args:
        inputs: all that the prediction reads.
        subfolders: those that it writes into.
        stems: the names of its files there, without their suffixes.
    """

    def __init__(
        self, root: Path, inputs: Iterable[Path], subfolders: Sequence[str] = (), stems: Iterable[str] = ()
    ) -> None:
        self.root, self.subfolders = root, list(subfolders)
        self.plan = {"subfolders": self.subfolders, "stems": [stem.casefold() for stem in stems]}
        refuse_overwriting(root, [*_SUMMARIES, *subfolders, *self._marked()], inputs)

    def open(self) -> AcquireReturnProxy:
        """Lock the folder and clear it, or refuse with nothing removed."""
        held = claim(self.root, "predict", [*_SUMMARIES, *self.subfolders])
        try:
            self._clear()
        except BaseException:
            held.lock.release()
            raise
        return held

    def seal(self) -> None:
        """Note what was written, so that a mask that somebody then corrects is known for theirs."""
        checksums = {name: _checksum(self.root / name) for name in self._planned(self.plan)}
        write_json(self.root / _LEDGER, {"checksums": checksums})

    def _clear(self) -> None:
        for name in set(self.subfolders) - set(self._marked()):
            if (self.root / name).is_file() or any((self.root / name).glob("[!.]*")):
                raise in_the_way(self.root, name, "predict")
        earlier = self._earlier()
        if clashes := self._planned(self.plan) - earlier:
            raise InputError(
                f"{self.root / min(clashes)}: was changed or added since `predict` last wrote here, and would be "
                "replaced. Move it, or name a new output folder."
            )
        # The summaries go first: a table must not vouch for masks that are gone.
        for name in (*sorted(_SUMMARIES, key="results.csv".__ne__), *earlier):
            (self.root / name).unlink(missing_ok=True)
        for partial in [path for name in self._marked() for path in (self.root / name).glob(f"{PARTIAL}*")]:
            partial.unlink()
        if kept := self._files():
            logger.warning(
                "Warning: keeping %s that may have been changed or added, such as %s. results.csv leaves them out.",
                counted(len(kept), "file"),
                self.root / min(kept),
            )
        write_json(self.root / _LEDGER, self.plan)
        for name in self.subfolders:
            mark_as_output(self.root / name)

    def _earlier(self) -> set[str]:
        """The files that are as the last prediction left them."""
        if not (self.root / _LEDGER).exists():  # Nothing tells a corrected mask from ours, so only namesakes go.
            return self._planned(self.plan) | {name for name in self._files() if name.startswith(f"{DICOM}/")}
        ledger = read_json(self.root / _LEDGER)
        if "checksums" not in ledger:
            return self._planned(ledger)
        noted = ledger["checksums"]
        return {name for name in self._files() if name in noted and noted[name] == _checksum(self.root / name)}

    def _planned(self, plan: dict[str, Any]) -> set[str]:
        places = {f"{subfolder}/{stem}" for subfolder in plan["subfolders"] for stem in plan["stems"]}
        return {name for name in self._files() if _SUFFIX.sub("", name.casefold()) in places}

    def _files(self) -> list[str]:
        """Those that look like results, whoever wrote them."""
        paths = (path for name in self._marked() for path in (self.root / name).glob("[!.]*"))
        return [f"{path.parent.name}/{path.name}" for path in paths if _SUFFIX.search(path.name.casefold())]

    def _marked(self) -> list[str]:
        return [name for name in _SUBFOLDERS if (self.root / name / OUTPUT_MARKER).exists()]


def _checksum(path: Path) -> int:
    checksum = 0
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            checksum = zlib.crc32(block, checksum)
    return checksum
