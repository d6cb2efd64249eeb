"""How to install the MONAI Deploy App SDK, from a checkout or a wheel alike."""

import shlex
import sys
from pathlib import Path

INSTALL_COMMAND = shlex.join(
    [sys.executable, "-m", "pip", "install", "-r", str(Path(__file__).with_name("requirements-sdk.txt"))]
)
