"""Runs this pgdl, or the latest release from the git history, in a process of its own."""

import os
import subprocess
import sys
import time
from pathlib import Path

from pgdl.resources import SHIPPED

RELEASE = "65c4e4b"


def unpack_release(scratch: Path) -> Path:
    release = scratch / "release"
    if not release.exists():
        release.mkdir()
        archive = subprocess.run(["git", "archive", RELEASE], cwd=SHIPPED, capture_output=True, check=True).stdout
        subprocess.run(["tar", "-x"], cwd=release, input=archive, check=True)
    return release


def run_python(folder: Path, code: Path, *arguments: str) -> tuple[float, str]:
    """The seconds and the output of Python, with the pgdl in `code` and a cache and record of that pgdl's own."""
    paths = [code, *(code / part for part in ("ingestion_program", "scoring_program", "sample_code_submission"))]
    own = {name: str(folder / code.name / name) for name in ("PGDL_CACHE_DIR", "PGDL_STATE_DIR")}
    variables, start = {**os.environ, **own, "PYTHONPATH": os.pathsep.join(map(str, paths))}, time.perf_counter()
    done = subprocess.run(
        [sys.executable, *arguments], cwd=folder, env=variables, capture_output=True, check=True, text=True
    )
    return time.perf_counter() - start, done.stdout
