"""pgdl replaces only its own files, and a comparison's all or none."""

import json
import zipfile
from pathlib import Path

import pandas as pd
import pytest

import pgdl as api
from pgdl.papers import figures
from pgdl_scoring.cli import main as score_main
from tests.support import ROOT, TINY_VALUES, with_numpy_workers, write_submission


@pytest.fixture
def compare(pgdl):
    table = pd.DataFrame({"lr": [1, 1, 2, 2], "width": [1, 2, 1, 2], "gap": [0.1, 0.2, 0.3, 0.4]})
    table.assign(a=[1, 2, 4, 3], b=[2, 1, 3, 4]).to_csv("runs.csv", index=False)
    return lambda measures, *flags: pgdl("compare", "--table", "runs.csv", "--measures", measures, "--no-luck", *flags)


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("[!.]*") if path.is_file()}


@pytest.mark.parametrize("name", ["references.bib", "values.csv", "report.html"])
@pytest.mark.parametrize("is_an_edit", [False, True])
def test_a_file_of_the_users_stops_the_comparison_before_it_starts(compare, name, is_an_edit):
    assert compare("a", "--out", "paper" if is_an_edit else "other").status == 0
    Path("paper").mkdir(exist_ok=True)
    with open(f"paper/{name}", "a") as file:
        file.write("@book{mine,}")
    before, result = contents("paper"), compare("b", "--out", "paper")
    assert result.status == 1 and f"paper/{name}: pgdl did not write this file, or it has been edited" in result.text
    assert contents("paper") == before and len(api.attempts()) == 1


def test_a_comparison_never_replaces_its_own_table(compare):
    assert compare("a,b").status == 0
    Path("link.csv").symlink_to("results/values.csv")
    before = contents("results")
    for table in ("results/values.csv", "link.csv"):
        assert "would replace this file, which it reads" in compare("a", "--table", table).text
    assert contents("results") == before and compare("a", "--table", "link.csv", "--out", "again").status == 0


@pytest.mark.figures
def test_old_figures_go_and_the_users_stay_and_a_failure_changes_nothing(compare, monkeypatch):
    assert compare("a").status == 0
    mine = [Path("results/figures/gap-mine.pdf"), Path("results/notes.txt"), Path("results/figures/gap-runs-b.pdf")]
    for path in mine:
        path.write_text("mine")
    before = contents("results")
    assert "gap-runs-b.pdf: pgdl did not write" in compare("b").text and contents("results") == before
    del before[mine[-1]]
    mine.pop().unlink()

    def interrupted(path, target, replace=Path.replace):
        if path.parts[-2:] == ("new", "statement.txt"):
            raise KeyboardInterrupt
        return replace(path, target)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", interrupted)
        assert compare("b").status == 130 and contents("results") == before
    assert compare("b").status == 0 and [path.read_text() for path in mine] == ["mine"] * 2
    assert sorted(path.stem for path in Path("results").glob("figures/gap-*")) == ["gap-mine", "gap-runs-b"]


@pytest.mark.parametrize("release", ["0.1.0", "0.2.0", "0.3.0"])
def test_a_releases_folder_is_ours_but_for_what_the_user_added(compare, release):
    zipfile.ZipFile(ROOT / "tests/released" / release / "stored.zip").extractall()
    bibliography = Path("results/references.bib")
    ours = bibliography.read_text() if bibliography.exists() else None
    bibliography.write_text(f"{ours or ''}\n@book{{mine,\n}}")
    assert "references.bib: pgdl did not write" in compare("a").text
    bibliography.write_text(ours) if ours else bibliography.unlink()
    assert compare("a").status == 0 and not list(Path("results").glob("figures/*trained*"))
    assert Path("results/entry/trained.predict").exists()


@with_numpy_workers
def test_predictions_do_not_go_into_a_folder_of_the_users(data, probe, pgdl):
    (probe.folder / "scores.txt").write_text("mine")
    before = contents(probe.folder)
    assert pgdl("score", "probe", "--data", data, "--no-baseline", "--out", ".").status == 0
    assert (
        contents(probe.folder) == before and pd.read_json("probe_2/tiny.predict", typ="series").to_dict() == TINY_VALUES
    )


@pytest.mark.parametrize("name", ["scores.json", "detailed_results.html"])
def test_the_kits_scorer_replaces_only_its_own_files(data, name, capsys):
    Path("predictions").mkdir()
    Path("predictions/tiny.predict").write_text(json.dumps(TINY_VALUES))
    command = [str(data / "reference_data"), "predictions", "paper"]
    assert (score_main(command), score_main(command)) == (0, 0)
    Path("paper", name).write_text("mine")
    before = contents("paper")
    assert score_main(command) == (name == "scores.json") and contents("paper") == before  # scores need no report
    assert f"{name}: pgdl did not write this file" in capsys.readouterr().err


def test_a_zip_or_a_picture_replaces_only_an_earlier_one(pgdl, data):
    with zipfile.ZipFile("mine.zip", "w") as archive:
        archive.write(write_submission(Path("mine"), "") / "complexity.py")
    Path("mine.png").write_text("mine")
    for command in (("pack", "weight_norm"), ("bundle", "--data", data)):
        assert "mine.zip: pgdl did not write this file" in pgdl(*command, "-o", "mine.zip").text
    assert [pgdl("pack", "weight_norm").status for _ in range(2)] == [0, 0]
    assert "would be replaced while it is read" in pgdl("pack", "submission.zip").text
    with pytest.raises(ValueError, match="pgdl did not write"):
        figures.save(figures.Figure(), Path("mine.png"))
    for name in ["a.png", "a.pdf", "a.svg"] * 2:
        figures.save(figures.Figure(), Path(name))
