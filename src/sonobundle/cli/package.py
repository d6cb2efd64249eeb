"""`sonobundle package`."""

import logging
import shlex
import shutil
import subprocess
from argparse import Namespace

from sonobundle.deploy.app.sdk import INSTALL_COMMAND, PROGRAMS
from sonobundle.deploy.package import write_package
from sonobundle.errors import InputError

_PACKAGER = "monai-deploy"

logger = logging.getLogger("sonobundle")


def run(arguments: Namespace) -> int:
    options = write_package(arguments.model, arguments.out, arguments.segmenter, arguments.gpu)
    packager = shutil.which(_PACKAGER, path=PROGRAMS) or shutil.which(_PACKAGER)
    command = [packager or str(PROGRAMS / _PACKAGER), *options]
    logger.info("Wrote %s.", arguments.out)
    if not packager or not _docker_runs():
        obstacle = "Docker is not running here" if packager else "MONAI Deploy's packager is missing"
        steps = "\n".join([*([] if packager else [INSTALL_COMMAND]), shlex.join(command)])
        logger.info("No image was built, since %s. To build it, on Linux with Docker:\n%s", obstacle, steps)
        return 0
    logger.info("%s", shlex.join(command))
    if subprocess.run(command, check=False).returncode:
        raise InputError(f"{arguments.out}: is complete, but the packager failed. See its message, and run it again.")
    return 0


def _docker_runs() -> bool:
    try:
        return not subprocess.run(["docker", "info"], capture_output=True, timeout=20, check=False).returncode
    except (OSError, subprocess.TimeoutExpired):
        return False
