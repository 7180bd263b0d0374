"""The files for a paper."""

import re
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest

import pgdl as api
from pgdl.reporting.tex import escape
from pgdl.submissions.catalogue import MEASURES
from pgdl.submissions.literature import CITED_FOR, PAPERS
from tests.support import grid_configs, run, write_reference

AWKWARD = '[\\input{x}] 50% $a_b^c$ & #~<>--"é \u03c1 中'
GAPS = np.random.default_rng(0).uniform(0.1, 0.3, 54)


@pytest.fixture
def quick_fonts():
    """Here the figures get their real fonts."""


@pytest.fixture
def out(tmp_path):
    values = {"good": GAPS + np.random.default_rng(1).normal(0, 0.02, 54), "back": -GAPS, AWKWARD: np.arange(54) % 5}
    tasks = ("task2_v1", "my $task")
    for task in tasks:
        write_reference(tmp_path / "data", task, grid_configs((3, 3, 3, 2), GAPS))
    (tmp_path / "out/figures").mkdir(parents=True)
    for name in ("gap-old.pdf", "mine.pdf"):
        (tmp_path / "out/figures" / name).touch()
    api.compare(
        {name: {task: dict(enumerate(own)) for task in tasks} for name, own in values.items()},
        "data",
        out="out",
        published=True,
    )
    return tmp_path / "out"


def test_the_table_and_what_goes_with_it(out):
    rows = {line.split(" & ")[0]: line for line in (out / "comparison.tex").read_text().splitlines()}
    assert rows["good"].count(r"\textbf") == 2 and "dagger" not in rows["good"]
    assert (
        r"\downarrow" in rows["back"] and r"\textbf" not in rows["back"] and rows[escape(AWKWARD)].count("dagger") == 2
    )
    assert rows[r"dbi\_mixup (published)"].split(" & ")[1:3] == ["--", "22.2"]
    assert (
        "dbi_mixup (published)" in (out / "report.html").read_text()
        and "2012.02775" in (out / "references.bib").read_text()
    )
    assert re.search(
        r"task2_v1: 54 models; gaps \w{16}; 10,000 test examples; k = 3 looks", (out / "statement.txt").read_text()
    )
    assert pd.read_csv(out / "values.csv").back.tolist() == pytest.approx(2 * list(-GAPS))

    figures = {path.name: path.read_bytes() for path in (out / "figures").iterdir()}
    assert figures.pop("mine.pdf") == b"" and len(figures) == 2 * 6
    assert all(b"/MediaBox [ 0 0 237.6 " in pdf and b"/Subtype /Image" not in pdf for pdf in figures.values())
    assert all(b"/FontFile2" in pdf and b"/Type3" not in pdf for pdf in figures.values())  # as publishers ask


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_it_compiles(out):
    body = r"\input{comparison}\nocite{*}\bibliographystyle{plain}\bibliography{references}"
    (out / "paper.tex").write_text(
        rf"\documentclass{{article}}\usepackage{{booktabs}}\begin{{document}}{body}\end{{document}}"
    )
    for command in (("pdflatex", "-halt-on-error"), ("bibtex",), ("pdflatex", "-halt-on-error")):
        result = run(*command, "paper", cwd=out, stdin=subprocess.DEVNULL, errors="replace")
        assert result.status == 0, result.text


def test_text_stays_text():
    assert escape("a_b\\c\n{%} \u03c1 é 中") == r"a\_b\textbackslash{}c \{\%\} $\rho$ é {[U+4E2D]}"


def test_every_measure_but_our_own_has_its_paper():
    assert set(MEASURES) - set(CITED_FOR) == {"train_error", "gap_estimate"} and set(CITED_FOR.values()) <= set(PAPERS)
