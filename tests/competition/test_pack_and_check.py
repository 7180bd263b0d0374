import inspect
import os
import runpy
import zipfile
from pathlib import Path

import pytest

import pgdl as api
from pgdl.competition import checking
from pgdl.resources import SAMPLE_SUBMISSION
from pgdl_ingestion.outcome import Outcome, Status
from pgdl_ingestion.submission import read_files
from tests.support import with_numpy_workers, with_warm_workers, write_submission

PLAIN = "def complexity(model, dataset): return 1"


def names_in(path="submission.zip"):
    return zipfile.ZipFile(path).namelist()


@with_warm_workers
def test_the_fractal_zip_is_the_entry_and_nothing_else(pgdl, data):
    modules = ("complexity", "correlation", "embeddings", "predictions", "stacks", "training_data")
    names = sorted(["metadata", *(f"{module}.py" for module in modules)])
    result = pgdl("pack", "--data", data)
    assert result.status == 0 and names_in() == names == sorted(read_files(SAMPLE_SUBMISSION))
    assert [line.split()[1] for line in result.text.splitlines()[1:-1]] == names
    assert sum(content.count(b"\n") for content in read_files(Path("submission.zip")).values()) <= 600


@with_numpy_workers
def test_a_zip_gets_the_librarys_modules_that_any_of_its_files_imports(pgdl, data, tmp_path):
    helper = "from pgdl_measures.sampling import per_task"
    entry = write_submission(tmp_path / "entry", f"__import__('helper')\n{PLAIN}", helper=helper)
    assert "warning" not in pgdl("pack", entry, "--data", data).text
    assert names_in()[:3] == ["complexity.py", "helper.py", "metadata"] and "pgdl_measures/sampling.py" in names_in()
    assert not [name for name in names_in() if "/measures/" in name or "/readers/" in name or "/torch/" in name]
    assert "model_0: 1 in" in pgdl("try", entry, "--data", data).text and not (entry / "pgdl_measures").exists()


@with_numpy_workers
def test_a_folder_with_its_own_copy_keeps_using_it(pgdl, data, tmp_path):
    entry = write_submission(tmp_path / "entry", "from pgdl_measures.sampling import complexity")
    (entry / "pgdl_measures").mkdir()
    (entry / "pgdl_measures/__init__.py").touch()
    (entry / "pgdl_measures/sampling.py").write_text("def complexity(model, dataset): return 7")
    assert "model_0: 7 in" in pgdl("try", entry, "--data", data).text
    assert pgdl("pack", entry, "--data", data).status == 0
    assert names_in() == ["complexity.py", "metadata", "pgdl_measures/__init__.py", "pgdl_measures/sampling.py"]


@with_numpy_workers
def test_a_dict_is_not_packed_without_a_choice(pgdl, data, tmp_path):
    entry = write_submission(tmp_path / "entry", "def complexity(model, dataset): return {'mean': 1, 'spread': 2}")
    result = pgdl("pack", entry, "--data", data)
    assert result.status == 1 and "several values (mean, spread)" in result.text and "--select" in result.text
    with pytest.raises(ValueError, match="mean, spread"):
        api.pack(entry, data=data)
    assert not os.path.exists("submission.zip") and api.pack(entry, select="mean", data=data).exists()


@with_warm_workers
def test_nor_is_a_built_in_family(pgdl):
    assert "several values (alpha" in pgdl("pack", "heavy_tails").text and not os.path.exists("submission.zip")


@with_numpy_workers
def test_what_cannot_run_here_is_packed_with_a_warning(pgdl, data, tmp_path):
    result = pgdl("pack", write_submission(tmp_path / "entry", "import on_the_platform"), "--data", data)
    assert result.status == 0 and "warning" in result.text and "No module named 'on_the_platform'" in result.text


@with_numpy_workers
def test_a_zip_is_reproducible_and_has_no_hidden_file(pgdl, data, tmp_path):
    entry = write_submission(tmp_path / "entry", PLAIN)
    (entry / "metadata").unlink()
    (entry / ".env").write_text("KEY=1")
    pgdl("pack", entry, "-o", entry / "out.zip", "--data", data)
    first = (entry / "out.zip").read_bytes()
    os.utime(entry / "complexity.py", (10**9, 10**9))
    pgdl("pack", entry, "-o", entry / "out.zip", "--data", data)
    assert (entry / "out.zip").read_bytes() == first
    assert zipfile.ZipFile(entry / "out.zip").namelist() == ["complexity.py", "metadata"]


@with_numpy_workers
def test_baked_settings_work_under_the_kits_way_of_calling(pgdl, tmp_path):
    entry = write_submission(
        tmp_path / "entry", "def complexity(model, dataset, text='', program_dir=None): return text"
    )
    assert "no setting 'txet'" in pgdl("pack", entry, "--set", "txet=1").text and not os.path.exists("submission.zip")
    awkward = "é')\nimport os {x}"
    assert pgdl("pack", entry, "--set", f"text={awkward}").status == 0
    zipfile.ZipFile("submission.zip").extractall("unpacked")
    complexity = runpy.run_path("unpacked/complexity.py")["complexity"]
    assert "program_dir" in inspect.getfullargspec(complexity).args
    assert complexity(None, None, program_dir=".") == awkward


@with_warm_workers
def test_the_template_passes_as_it_is(pgdl, data):
    assert pgdl("new", "my idea").status == 0 and "already exists" in pgdl("new", "my idea").text
    assert sorted(os.listdir("my idea")) == ["complexity.py", "metadata"]
    result = pgdl("pack", "--check", "my idea", "--data", data)
    assert result.status == 0 and "against a budget of 2400 s" in result.text and os.path.exists("submission.zip")


@pytest.mark.parametrize("tried", [1, 2])
def test_work_per_task_is_not_projected_onto_every_model(pgdl, data, monkeypatch, tried):
    def run(submission, jobs, runtime):
        return {job: Outcome(Status.DONE, 0.5, 1 if place else 101, "CPU") for place, job in enumerate(jobs)}

    monkeypatch.setattr(checking, "_run", run)
    result = pgdl("check", "weight_norm", "--data", data, "--models", tried, "--budget", 20)
    assert result.status == 0 and "projected time 108 s" in result.text


@with_numpy_workers
def test_reports_the_layout_unsteady_values_foreign_packages_and_the_time(pgdl, data):
    source = "import random, time, requests\ndef complexity(model, dataset): time.sleep(0.1); return random.random()"
    with zipfile.ZipFile("entry.zip", "w") as archive:
        archive.writestr("entry/complexity.py", source)
        archive.writestr("entry/pgdl_measures/network.py", "_BATCHES_AT_ONCE = 3")
        archive.writestr("entry/metadata", "\ufeffcommand: python run.py\r\n")
    result = pgdl("check", "entry.zip", "--data", data)
    assert result.status == 1
    for words in (
        "enclosing folder",
        "`command:` line",
        "change from run to run",
        "imports requests",
        "projected time",
        "is an old copy, which can crash",
    ):
        assert words in result.text


@pytest.mark.parametrize(
    ("source", "flags", "words"),
    [
        (f"import helper\n{PLAIN}", [], "No module named 'helper'"),
        ("def complexity(model): return 1", [], "wrong signature"),
        ("def complexity(model, dataset): return float('inf')", [], "returned inf"),
        (
            "import time\ndef complexity(model, dataset): time.sleep(0.3); return 1",
            ["--budget", 0.25],
            "Make it faster",
        ),
    ],
)
@with_numpy_workers
def test_a_failed_check_writes_no_zip(pgdl, data, tmp_path, monkeypatch, source, flags, words):
    (tmp_path / "helper.py").touch()  # in reach here, but not on the platform
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    result = pgdl("pack", "--check", write_submission(tmp_path / "entry", source), "--data", data, *flags)
    assert result.status == 1 and words in result.text and not os.path.exists("submission.zip")


@pytest.mark.parametrize(("jitter", "passes"), [(1e-4, True), (0.1, False)])
@with_numpy_workers
def test_a_gpus_last_digits_pass_and_an_unseeded_measure_does_not(pgdl, data, probe, jitter, passes):
    second_run = "import os; second = len(open(os.environ['PROBE_CALLS']).readlines()) > 3"
    probe.inject(dict.fromkeys(range(12), f"{second_run}; result = 10 + number + 10 * {jitter} * second"))
    assert (pgdl("check", probe.folder, "--data", data).status == 0) == passes
