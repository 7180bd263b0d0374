"""pgdl as a package: in a clean environment, outside the checkout."""

import os
import sys
import zipfile

import pytest

from tests.support import ROOT, read, run

pytestmark = pytest.mark.installed

UV = (sys.executable, "-m", "uv")


def succeed(*command):
    result = run(*command, env={key: value for key, value in os.environ.items() if not key.startswith("PYTHON")})
    assert result.status == 0, result.text
    return result.text


def wheel(folder):
    succeed(*UV, "build", "--out-dir", folder / "dist", ROOT)  # by way of the source distribution
    (path,) = (folder / "dist").glob("*.whl")
    return path


@pytest.mark.parametrize("way", ["wheel", "git"])
def test_a_wheel_and_a_git_url(way, tmp_path):
    source, environment = wheel(tmp_path) if way == "wheel" else f"git+{ROOT.as_uri()}", tmp_path / "environment"
    succeed(*UV, "venv", "--python", sys.executable, environment)
    succeed(*UV, "pip", "install", "--python", environment, "--constraints", ROOT / "requirements.txt", source)
    pgdl = environment / "bin/pgdl"
    assert "fashion_demo  weight_norm" in succeed(pgdl, "compare", "weight_norm", "--no-baseline")
    assert read("results/weight_norm/scores.json")["task_fashion_demo_score"] > 0
    assert "All 32 models would take" in succeed(pgdl, "try")
    succeed(pgdl, "new", "idea")
    succeed(pgdl, "pack", "idea", "-o", "idea.zip")
    assert "pgdl_measures/network.py" in zipfile.ZipFile("idea.zip").namelist()
    succeed(pgdl, "bundle", "-o", "bundle.zip")
    members = set(zipfile.ZipFile("bundle.zip").namelist())
    assert {"ingestion_program/model_utils.py", "scoring_program/pgdl_scoring/templates/report.css"} <= members
