"""Every workaround for a fault of MONAI Label 0.8.5. Its server and its app class are imported from here."""

# ruff: noqa: E402

import io
import logging
import os
import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import pydicom.uid

# pydicom-seg, which MONAI Label imports and this app never calls, needs a module that pydicom 3 removed.
sys.modules.setdefault("pydicom._storage_sopclass_uids", pydicom.uid)
# The thread that launches a background task dies unheard without this variable.
os.environ.setdefault("PYTHONPATH", "")
# Its remarks on starting up would crowd the few lines of a task's output that a client gets.
logging.getLogger("monailabel.utils").setLevel(logging.WARNING)

from monailabel.interfaces.app import MONAILabelApp
from monailabel.utils.async_tasks.task import AsyncTask
from monailabel.utils.sessions import Sessions

from sonobundle.errors import InputError

__all__ = ["MONAILabelApp", "PlainSessions", "stock_server", "vet_tasks"]


def stock_server() -> Any:
    """It answers every origin and some of its pages load outside scripts, so serve it only behind `guard.Guard`."""
    with redirect_stdout(io.StringIO()):  # It announces that all origins are allowed.
        from monailabel.app import app
        from monailabel.endpoints import infer

    send = infer.send_response

    def send_or_explain(datastore: Any, result: dict[str, Any], output: Any, background_tasks: Any) -> Any:
        if output == "image" and not result["file"]:  # The server would fail with a bare status 500.
            raise InputError("A classifier makes no mask. Ask with output=json.")
        return send(datastore, result, output, background_tasks)

    infer.send_response = send_or_explain
    return app


def vet_tasks(vet: Callable[[str, dict[str, Any]], None]) -> None:
    """Let `vet` refuse a background task. The server accepts any, and 3D Slicer never shows why one failed."""
    launch = AsyncTask.run

    def run(method: str, request: dict[str, Any], params: dict[str, Any] | None = None, **options: Any) -> Any:
        # A client's `bundle_path` would go into the task's PYTHONPATH, and a `gpus` that is no text kills its thread.
        kept = {key: value for key, value in (params or {}).items() if key not in ("bundle_path", "gpus")}
        vet(method, request | kept)
        return launch(method, request, kept, **options)

    AsyncTask.run = staticmethod(run)


class PlainSessions(Sessions):
    """Never unpacks an upload, since the stock class lets an archive write wherever its paths lead."""

    def add_session(self, data_file: str, expiry: int = 0, uncompress: bool = False) -> Any:
        return super().add_session(data_file, expiry)

    def remove_expired(self) -> int:
        """The stock one fails, and the server's start with it, on a session that was cut off or has moved."""
        for folder in list(Path(self.store_path).glob("*/")):
            try:
                whole = self.get_session(folder.name, update_ts=False, fetch_cache=False)
            except ValueError:
                whole = None
            if not whole:
                self.remove_session(folder.name)
        return super().remove_expired()
