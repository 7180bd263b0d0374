"""Files as release 0.1 stores them. Every later release must open these, so never edit the samples."""

from pgdl.competition.submitting import _earlier_submission
from pgdl.studies.attempts import attempts
from pgdl.tasks.selection import scored_tasks, tasks_set_aside
from pgdl_ingestion.cache import Cache
from tests.support import write


def test_a_cached_value(tmp_path):
    record = {"format_version": 1, "value": 0.25, "seconds": 1.5, "device": "CPU", "warning": ""}
    write(tmp_path / "values/ab/abcd.json", record)
    outcome = Cache(tmp_path).get("abcd")
    assert (outcome.value, outcome.seconds, outcome.device) == (0.25, 1.5, "CPU")


def test_the_history(tmp_path, pgdl, data):
    (task,) = scored_tasks(data, [])
    assert task.reference.digest == "80a08e3b99addac214cfd6219b92d56ba07044c257fd807fc8f5871eab6c3e41"
    attempt = {
        "format_version": 1,
        "time": "2026-12-25T10:00:00.000000+00:00",
        "task": "tiny",
        "task_digest": task.reference.digest,
        "submission": "mine",
        "digest": "0123456789",
        "settings": {"seed": 1},
        "values_digest": "abc",
        "score": 0.5,
    }
    write(tmp_path / "state/attempts" / task.reference.digest / "0123456789.json", attempt)
    write(tmp_path / "state/aside/my%20task.json", {"format_version": 1, "task": "my task"})
    assert [found.settings for found in attempts(task.reference)] == [{"seed": 1}]
    assert tasks_set_aside() == {"my task"} and "50.00" in pgdl("history").text


def test_an_uploads_note(tmp_path):
    note = write(tmp_path / "note.json", {"format_version": 1, "file_name": "pgdl-0.zip", "id": 42})
    assert _earlier_submission(None, 1, note) == 42
