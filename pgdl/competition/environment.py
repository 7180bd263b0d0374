"""Builds the environment of the 2020 competition, for entries that current packages break."""

import shutil
import subprocess
from pathlib import Path

from pgdl_ingestion.environment import require_posix
from pgdl_ingestion.files import InputError

FOLDER = Path(".venv-2020")

# TensorFlow 2.2 itself pins SciPy and h5py. The rest are the last versions of 2020.
PACKAGES = (
    *("tensorflow==2.2.0", "protobuf<3.21", "numpy<1.19"),
    *("scikit-learn<0.25", "pandas<1.2", "matplotlib<3.4", "tqdm"),
)
_CONDA_TOOLS = ("micromamba", "mamba", "conda")


def build_environment(folder: Path = FOLDER, python: str | None = None) -> Path:
    """Returns its interpreter. An environment that is already there gains what it lacks."""
    require_posix()
    interpreter = folder / "bin" / "python"
    if not interpreter.exists():
        if folder.exists() and any(folder.iterdir()):
            raise InputError(f"{folder}: holds something else. Give another folder.")
        _run(*_creation(folder, python))
    if not _is_python_37(interpreter):
        raise InputError(f"{folder}: is not a Python 3.7 environment. Give another folder.")
    _run(interpreter, "-m", "pip", "install", "--quiet", "--upgrade", "pip")  # 3.7's own cannot read newer wheels
    _run(interpreter, "-m", "pip", "install", "--quiet", *PACKAGES)
    return interpreter


def _creation(folder: Path, python: str | None) -> list[str | Path]:
    if python and not _is_python_37(python):
        raise InputError(f"{python}: not Python 3.7, which TensorFlow 2.2 needs. Give another --python.")
    candidates = [python] if python else ["python3.7", *map(str, Path.home().glob(".pyenv/versions/3.7*/bin/python"))]
    if found := next(filter(_is_python_37, candidates), None):
        return [found, "-m", "venv", folder]
    if tool := next(filter(shutil.which, _CONDA_TOOLS), None):
        channel = ["--override-channels", "--channel", "conda-forge"]
        return [tool, "create", "--yes", "--quiet", "--prefix", folder.absolute(), *channel, "python=3.7", "pip"]
    raise InputError("There is no Python 3.7 here. Give one with --python, or install micromamba, which can fetch it.")


def _is_python_37(python: str | Path) -> bool:
    return bool(shutil.which(python)) and b"Python 3.7." in subprocess.run([python, "-V"], capture_output=True).stdout


def _run(*command: str | Path) -> None:
    if subprocess.run(command).returncode:
        raise InputError(f"{command[0]} failed, for the cause above. TensorFlow 2.2 exists for x86-64 only.")
