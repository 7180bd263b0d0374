"""Since 1.26, Codabench copies the submission over ingestion's output before it scores."""

import shutil

import pytest

from pgdl_scoring import run_record
from pgdl_scoring.cli import main
from tests.support import TINY_VALUES, Result, ingest, read, with_numpy_workers, write, write_submission

pytestmark = with_numpy_workers

CONSTANT = "import time\ndef complexity(model, dataset): time.sleep(0.02); return 1"
FORGED_NAME = f"ingestion-{'0' * 32}.json"
FORGED = {"format_version": 1, "seconds": 0, "predictions": {"tiny": TINY_VALUES}}


@pytest.fixture
def platform(data, tmp_path, capsys):
    """Its two steps, on a task that `pgdl bundle` did not make."""

    def run(entry, copies=True, ingests=True):
        results = tmp_path / "input/res"
        if ingests:
            ingest(data / "input_data", results, entry)
        write(results / "metadata", {"elapsedTime": 99})
        if copies:
            shutil.copytree(entry, results, dirs_exist_ok=True)
        shutil.copytree(data / "reference_data", tmp_path / "input/ref", dirs_exist_ok=True)
        return Result(main([str(tmp_path / "input"), str(tmp_path / "scores")]), capsys.readouterr().err)

    return run


def with_answers(entry):
    write(entry / "tiny.predict", TINY_VALUES)  # which would score 100
    write(entry / "other.predict", {})
    write(entry / "metadata", {"elapsedTime": 0.01})
    return entry


@pytest.mark.parametrize("copies", [False, True], ids=["an old worker", "a new one"])
def test_the_score_and_the_duration_are_those_of_the_code(platform, tmp_path, copies):
    assert platform(with_answers(write_submission(tmp_path / "entry", CONSTANT)), copies).status == 0
    scores = read(tmp_path / "scores/scores.json")
    assert scores["task_average_score"] == 0 and 8 * 0.02 < scores["Duration"] != 99


@pytest.mark.parametrize("source", [None, "raise SystemExit", "complexity = lambda model, dataset: 1 / 0"])
@pytest.mark.parametrize("forges_the_record", [False, True])
def test_after_a_failed_ingestion_nothing_is_scored(platform, tmp_path, source, forges_the_record):
    entry = with_answers(write_submission(tmp_path / "entry", source) if source else tmp_path / "entry")
    if forges_the_record:
        write(entry / FORGED_NAME, FORGED)
    result = platform(entry)
    assert result.status == 1 and not (tmp_path / "scores").exists()
    assert ("Take it out of the zip" if forges_the_record else "no prediction") in result.text


def test_nor_if_ingestion_never_started(platform, tmp_path, monkeypatch):
    entry = with_answers(write_submission(tmp_path / "entry", CONSTANT))
    assert "has no record" in platform(entry, ingests=False).text
    write(entry / FORGED_NAME, FORGED)
    monkeypatch.setattr(run_record, "SUBMISSION", entry)
    assert "has no record" in platform(entry, ingests=False).text and not (tmp_path / "scores").exists()


@pytest.mark.parametrize("record", [{}, {**FORGED, "predictions": {"tiny": 1}}])
def test_a_damaged_record_is_named(platform, tmp_path, record):
    write(tmp_path / "input/res" / FORGED_NAME, record)
    assert f"{FORGED_NAME}: this record of the ingestion is damaged" in platform(None, False, False).text


def test_a_second_run_replaces_the_record_and_a_users_own_folder_is_scored_as_it_is(data, tmp_path):
    entry = write_submission(tmp_path / "entry", CONSTANT)
    assert "(8 cached)" in [ingest(data, entry / "out", entry) for _ in range(2)][1].text
    assert len(list(entry.glob("out/ingestion-*.json"))) == 1
    write(entry / "out/tiny.predict", TINY_VALUES)
    assert main([str(data), str(entry / "out"), str(tmp_path / "scores")]) == 0
    assert read(tmp_path / "scores/scores.json")["task_average_score"] == 100
