"""Where a worker runs: its interpreter, its Keras and its devices."""

import hashlib
import json
import os
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from . import __version__
from .files import InputError
from .frameworks import TENSORFLOW

_PACKAGE = Path(__file__).parent


def require_posix() -> None:
    """Workers need process groups and inherited pipes."""
    if sys.platform == "win32":
        raise InputError("This needs Linux or macOS. On Windows, run pgdl inside WSL: `wsl --install` sets it up.")


@dataclass(frozen=True)
class Runtime:
    python: str | None = None  # None is the interpreter of whichever process starts the worker
    keras: int = 2
    isolated: bool = False  # as on the platform: no PYTHONPATH, and not in the user's working directory

    @property
    def executable(self) -> str:
        require_posix()
        if self.python is None:
            return sys.executable
        path = Path(self.python).expanduser()
        found = shutil.which(path / "bin" / "python" if path.is_dir() else os.path.expanduser(self.python))
        if found is None:
            raise InputError(f"{self.python}: not a Python interpreter. Give the path of an environment's python.")
        return os.path.abspath(found)

    def fingerprint(self, framework: str = TENSORFLOW) -> dict[str, Any]:
        """Everything outside the submission and the task that a cached value depends on."""
        probe = subprocess.run([self.executable, str(_PACKAGE / "probe.py"), framework], capture_output=True, text=True)
        try:
            facts = json.loads(probe.stdout.splitlines()[-1])
        except (IndexError, ValueError):
            raise InputError(
                f"{self.executable}: does not run as Python 3.7 or later. Give another --python."
            ) from None
        gpus = sorted(set(visible_gpus().values()))
        if gpus:  # whether TensorFlow can use them depends on the libraries that it finds
            facts["libraries"] = os.environ.get("LD_LIBRARY_PATH", "")
        worker = hashlib.sha256(b"".join(path.read_bytes() for path in sorted(_PACKAGE.rglob("*.py"))))
        return {**facts, "gpus": gpus, "keras": self.keras, "harness": [__version__, worker.hexdigest()]}


def visible_gpus() -> dict[str, str]:
    """The model name of each NVIDIA GPU, by an id that CUDA_VISIBLE_DEVICES accepts."""
    if shutil.which("nvidia-smi") is None:
        return {}
    query = ["nvidia-smi", "--query-gpu=index,uuid,name", "--format=csv,noheader"]
    listing = subprocess.run(query, capture_output=True, text=True).stdout
    rows = [line.split(", ", 2) for line in listing.splitlines() if line.count(", ") >= 2]
    chosen = os.environ.get("CUDA_VISIBLE_DEVICES")
    if chosen is None:
        return {uuid: name for _, uuid, name in rows}
    names = {key: name for index, uuid, name in rows for key in (index, uuid)}
    return {key: names.get(key, key) for key in map(str.strip, chosen.split(",")) if key not in ("", "-1")}
