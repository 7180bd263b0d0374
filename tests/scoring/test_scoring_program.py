"""score.py: its command lines, its files, and what it refuses."""

import json
import sys

import numpy as np
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from pgdl_scoring.cli import main
from pgdl_scoring.files import ScoringError
from pgdl_scoring.predictions import read_predictions
from pgdl_scoring.reference import read_reference
from tests.strategies import json_values, mutations
from tests.support import SCORING, Result, grid_configs, read, run, write, write_predictions, write_reference

GAPS = np.linspace(0.1, 0.3, 12)
CONFIGS = grid_configs((2, 2, 3), GAPS)


@pytest.fixture
def score(tmp_path, capsys):
    write_reference(tmp_path, "a", CONFIGS)
    write_predictions(tmp_path / "res", "a", GAPS)

    def run_scorer(*flags):
        status = main([str(tmp_path), str(tmp_path / "res"), str(tmp_path / "out"), *flags])
        return Result(status, "".join(capsys.readouterr()))

    return run_scorer


def test_writes_the_kits_files(score, tmp_path):
    write_reference(tmp_path, "b", CONFIGS)
    write_predictions(tmp_path / "res", "b", [1] * 12)
    assert score().status == 0
    assert (tmp_path / "out/scores.txt").read_text() == (
        "task_a_score: 1.000000000000\ntask_b_score: 0.000000000000\ntask_average_score: 50.000000000000\nDuration: 0\n"
    )
    assert read(tmp_path / "out/scores.json") == yaml.safe_load((tmp_path / "out/scores.txt").read_text())
    assert "task_a_score: 1.0" in (tmp_path / "out/scores.html").read_text()


def test_the_platforms_form_needs_no_tensorflow(tmp_path):
    write(tmp_path / "in/ref/a/model_configs.json", CONFIGS)
    write_predictions(tmp_path / "in/res", "a", GAPS)
    (tmp_path / "in/res/metadata").write_text("elapsedTime: 12.345\nexitCode: 0\n")
    result = run(sys.executable, "-X", "importtime", SCORING, tmp_path / "in", tmp_path / "out")
    assert result.status == 0 and "tensorflow" not in result.text
    assert read(tmp_path / "out/scores.json") == {"task_a_score": 1, "task_average_score": 100, "Duration": 12.35}


def test_exceeded_zeroes_its_task_and_the_average_but_no_other_task(score, tmp_path):
    write_reference(tmp_path, "b", CONFIGS)
    write_predictions(tmp_path / "res", "b", GAPS)
    write_predictions(tmp_path / "res", "a", [*GAPS[:-1], "EXCEEDED"])
    assert score().status == 0
    scores = read(tmp_path / "out/scores.json")
    assert (scores["task_a_score"], scores["task_b_score"], scores["task_average_score"]) == (0, 1, 0)


@pytest.mark.parametrize(
    ("values", "words"),
    [
        (GAPS[:-1], "no prediction for model_11"),
        ([*GAPS, 1], "extra prediction for model_12"),
        *(
            ([bad, *GAPS[1:]], "not a finite number for model_0")
            for bad in (np.nan, np.inf, None, "1", True, [1], 10**400)
        ),
    ],
)
def test_a_faulty_prediction_is_named_and_nothing_is_scored(score, tmp_path, values, words):
    write_predictions(tmp_path / "res", "a", values)
    result = score()
    assert result.status == 1 and words in result.text and "task a" in result.text
    assert not (tmp_path / "out").exists()


def test_a_missing_or_extra_task_is_an_error_unless_tasks_are_chosen(score, tmp_path):
    write_reference(tmp_path, "b", CONFIGS)
    assert "b.predict: missing" in score().text
    write_predictions(tmp_path / "res", "c", GAPS)
    assert "extra task c" in score().text
    assert score("--task", "a").status == 0


@pytest.mark.parametrize(
    ("configs", "words"),
    [
        (
            {key: entry for key, entry in CONFIGS.items() if key != "5"},
            "incomplete, with 11 of 12 models: none has h0=0, h1=1, h2=2",
        ),
        ({**CONFIGS, "12": CONFIGS["3"]}, "model_3, model_12 share one cell"),
        (grid_configs((3, 4, 1), GAPS), "undefined with 2 varying"),
        (grid_configs((2, 2, 3), [0.1] * 12), "all gaps are equal"),
        (grid_configs((2, 2, 3), np.repeat(GAPS[:4], 3)), "two hyperparameters fix every gap"),
        (grid_configs((2, 2, 3), -GAPS), "model_0 has test_acc = 1.1"),
    ],
)
def test_faulty_reference_data(score, tmp_path, configs, words):
    write_reference(tmp_path, "a", configs)
    result = score()
    assert result.status == 1 and words in result.text and "model_configs.json" in result.text


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"", "empty"),
        (b'{"model_0": 1', "JSON"),
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS"),
        (b"[" * 100_000, "nested too deeply"),
        (b" " * (17 * 2**20), "limit of 16 MB"),
        (b'{"model_0": 1, "0": 2}', "'model_0' stands twice"),
    ],
    ids=range(6),
)
def test_unreadable_files(score, tmp_path, content, words):
    (tmp_path / "res/a.predict").write_bytes(content)
    result = score()
    assert result.status == 1 and words in result.text and "a.predict" in result.text and result.text.count("\n") == 1


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_files_as_people_save_them(score, tmp_path, encoding):
    configs = json.loads(json.dumps({f"model_{key}": entry for key, entry in reversed(CONFIGS.items())}))
    configs["model_0"]["hparams"]["h2"]["current_value"] = "0"
    configs["model_1"]["hparams"]["h2"]["current_value"] = 1.0
    for path in (write_reference(tmp_path, "a", configs), tmp_path / "res/a.predict"):
        path.write_text(path.read_text(), encoding=encoding, newline="\r\n")
    (tmp_path / "res/._a.predict").write_bytes(b"\0")
    write_reference(tmp_path, "__MACOSX", {})
    assert "task_average_score: 100.0" in score().text


def test_an_awkward_task_name_stays_one_yaml_key(score, tmp_path):
    write_reference(tmp_path, "b: #<i>", CONFIGS)
    write_predictions(tmp_path / "res", "b: #<i>", GAPS)
    score()
    assert yaml.safe_load((tmp_path / "out/scores.txt").read_text())["task_b: #<i>_score"] == 1
    assert "<i>" not in (tmp_path / "out/scores.html").read_text()


def test_the_detailed_results_hide_the_gaps_unless_asked(score, tmp_path):
    score()
    hidden = (tmp_path / "out/detailed_results.html").read_text()
    assert "Verdict" in hidden and "model_3" not in hidden and "<circle" not in hidden
    score("--reveal-gaps")
    assert "model_3" in (tmp_path / "out/detailed_results.html").read_text()


def test_a_failing_report_cannot_fail_the_scores(score, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "pgdl_scoring.report", None)
    assert score().status == 0 and read(tmp_path / "out/scores.json")["task_a_score"] == 1


@given(configs=mutations(CONFIGS))
def test_any_damage_to_the_reference_gives_a_task_or_a_message(tmp_path, configs):
    try:
        reference = read_reference(write_reference(tmp_path, "a", configs))
    except ScoringError as error:
        assert "model_configs.json" in str(error)
    else:
        assert reference.grid.scores(reference.gaps, reference.gaps) == pytest.approx(1)


@given(content=st.binary(max_size=40) | json_values.map(lambda value: json.dumps(value).encode()))
def test_arbitrary_predictions_are_refused_by_name(tmp_path, content):
    (tmp_path / "a.predict").write_bytes(content)
    with pytest.raises(ScoringError, match=r"a\.predict"):
        read_predictions(tmp_path, read_reference(write_reference(tmp_path, "a", CONFIGS)))
