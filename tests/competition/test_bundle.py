"""Plays the platform's worker on a bundle."""

import io
import re
import shutil
import site
import sysconfig
import venv
import zipfile

import pytest
import yaml

from pgdl.resources import DEMO_TASK
from tests.support import ROOT, read, run, with_warm_workers, write, write_task


@pytest.fixture
def platform_python(tmp_path):
    """An interpreter with our dependencies and no pgdl: a path in a .pth file has its own .pth files ignored."""
    venv.create(tmp_path / "image", symlinks=True)
    packages = sysconfig.get_path("purelib", vars={"base": tmp_path / "image"})
    (tmp_path / packages / "dependencies.pth").write_text("\n".join(site.getsitepackages()))
    python = tmp_path / "image/bin/python"
    assert all(run(python, "-c", f"import {name}").status for name in ("pgdl.cli", "pgdl_ingestion", "pgdl_scoring"))
    return python


def run_program(python, source, container, **folders):
    """Each program alone in its folder, with the variables replaced and no shell."""
    program = shutil.copytree(source, container / "program")
    command = yaml.safe_load((program / "metadata").read_text())["command"]
    for variable, folder in {"ingestion_program": program, "program": program, **folders}.items():
        command = command.replace(f"${variable}", str(folder))
    interpreter, *arguments = command.split()
    assert interpreter == "python3"
    return run(python, *arguments, cwd=program)


@with_warm_workers
def test_the_platform_gets_the_scores_that_pgdl_score_gets(data, pgdl, platform_python, tmp_path):
    write_task(data, "<b>other", seed=1)
    task = data / "input_data/tiny"
    shutil.copytree(task / "dataset_1/train", task / "dataset_1/test")
    shutil.copy(data / "reference_data/tiny/model_configs.json", task)
    assert pgdl("bundle", "--data", data, "-o", "bundle.zip", "--title", "A: <i>course</i>").status == 0
    bundle = tmp_path / "bundle"
    zipfile.ZipFile("bundle.zip").extractall(bundle)

    competition = yaml.safe_load((bundle / "competition.yaml").read_text())
    (parts,), (phase,), (solution,), (board,) = (
        competition[key] for key in ("tasks", "phases", "solutions", "leaderboards")
    )
    named = [
        competition["image"],
        competition["terms"],
        phase["starting_kit"],
        *(page["file"] for page in competition["pages"]),
    ]
    assert competition["version"] == 2 and all((bundle / name).stat().st_size for name in named)
    assert competition["title"] == "A: <i>course</i>" and "<" not in (bundle / "pages/overview.md").read_text()
    assert phase["execution_time_limit"] > 300 * 16
    inputs = [str(path.relative_to(bundle)) for path in (bundle / parts["input_data"]).rglob("*")]
    assert not [name for name in inputs if "model_configs" in name or "/test" in name]
    kit = zipfile.ZipFile(io.BytesIO((bundle / phase["starting_kit"]).read_bytes())).namelist()
    assert [name for name in kit if "model_configs" in name] == [
        f"sample_data/reference_data/{DEMO_TASK}/model_configs.json"
    ]

    zipfile.ZipFile(bundle / solution["path"]).extractall(tmp_path / "ingested")
    scoring_input = tmp_path / "scoring/input"
    folders = {
        "input": bundle / parts["input_data"],
        "output": scoring_input / "res",
        "submission_program": tmp_path / "ingested",
    }
    assert (
        run_program(platform_python, bundle / parts["ingestion_program"], tmp_path / "ingestion", **folders).status == 0
    )
    assert not (scoring_input / "res/metadata").exists()
    write(scoring_input / "res/metadata", {"elapsedTime": 3.5})
    shutil.copytree(tmp_path / "ingested", scoring_input / "res", dirs_exist_ok=True)
    shutil.copytree(bundle / parts["reference_data"], scoring_input / "ref")
    folders = {"input": scoring_input, "output": tmp_path / "scores"}
    assert run_program(platform_python, bundle / parts["scoring_program"], tmp_path / "scoring", **folders).status == 0

    scores = read(tmp_path / "scores/scores.json")
    assert set(scores) == {column["key"] for column in board["columns"]}
    assert "Verdict" in (tmp_path / "scores/detailed_results.html").read_text()
    assert pgdl("score", "jacobian", "--data", data).status == 0
    assert scores == {**read(tmp_path / "results/jacobian/scores.json"), "Duration": scores["Duration"]}
    assert scores["Duration"] > 0


def test_a_competition_on_the_demo_keeps_the_demos_gaps_out_of_its_kit(pgdl):
    assert pgdl("bundle", "--task", DEMO_TASK, "--reveal-gaps", "--budget", 20).status == 0
    bundle = zipfile.ZipFile("competition.zip")
    assert not any("model_configs" in name for name in zipfile.ZipFile(bundle.open("starting_kit.zip")).namelist())
    assert b"--reveal-gaps" in bundle.read("scoring_program/metadata")
    assert b"--budget 20" in bundle.read("ingestion_program/metadata")


def test_the_image_pins_the_locked_versions():
    pins = re.findall(r"([\w-]+)\}?(==[\d.]+)", (ROOT / "Dockerfile").read_text())
    assert len(pins) == 4 and all(
        name.lower() + version in (ROOT / "requirements.txt").read_text() for name, version in pins
    )


def test_the_platforms_limits_can_be_set_and_are_told(pgdl, monkeypatch):
    monkeypatch.setattr("pgdl.competition.bundle._ORGANISER_BYTES", 10**6)
    text = pgdl("bundle", "--max-submissions-per-day", 2, "--max-submissions", 30, "--reveal-gaps").text
    assert "an organiser has 15 GB" in text and "to anyone, with no login" in text
    bundle = zipfile.ZipFile("competition.zip")
    (phase,) = yaml.safe_load(bundle.read("competition.yaml"))["phases"]
    assert (phase["max_submissions_per_day"], phase["max_submissions"]) == (2, 30)
    assert b"2 times a day, and 30 times in all" in bundle.read("pages/evaluation.md")


def test_cudnn_is_one_that_older_gpus_can_run():
    for name in ("Dockerfile", "pyproject.toml"):
        assert re.search(r"nvidia-cudnn-cu12[<=]=9\.10\.2\.21", (ROOT / name).read_text())
