import os
import subprocess
import sys


def test_onnx_runtime_queues_no_usage_data(tmp_path):
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(("ORT_", "XDG_"))}
    command = [sys.executable, "-c", "import sonobundle.inference.runtime"]
    subprocess.run(command, env=inherited | {"HOME": str(tmp_path)}, check=True)
    assert list(tmp_path.rglob("deviceid")) == []
