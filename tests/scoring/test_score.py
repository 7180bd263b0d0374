"""The official score, against the definition and the 2020 scorer's values."""

import itertools
import math

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from benchmarks.plain_score import score_with_loops
from pgdl_scoring.mutual_information import Grid
from pgdl_scoring.predictions import read_predictions
from pgdl_scoring.reference import find_references, read_reference
from tests.support import grid_configs, read, write_reference


@st.composite
def tasks(draw):
    sizes = draw(st.lists(st.integers(2, 3), min_size=3, max_size=3)) + draw(st.lists(st.just(1), max_size=3))
    codes = np.array(list(itertools.product(*map(range, draw(st.permutations(sizes))))))
    column = st.lists(st.integers(-5, 5), min_size=len(codes), max_size=len(codes)).map(np.array)
    gaps, values = draw(column), draw(column)
    assume(not math.isnan(Grid(codes).scores(gaps, gaps)))
    return codes, gaps, values


@given(tasks())
def test_equals_the_definition_in_loops(task):
    codes, gaps, values = task
    assert Grid(codes).scores(gaps, values) == pytest.approx(score_with_loops(codes, gaps, values), abs=1e-12)


@given(tasks(), st.randoms())
def test_depends_only_on_order(task, random):
    codes, gaps, values = task
    order = random.sample(range(len(codes)), len(codes))
    assert Grid(codes[order]).scores(gaps[order] / 7, np.exp(values[order])) == Grid(codes).scores(gaps, values)


@given(tasks())
def test_the_gaps_score_one_and_a_constant_zero(task):
    codes, gaps, _ = task
    assert Grid(codes).scores(gaps, gaps) == pytest.approx(1)
    assert Grid(codes).scores(gaps, np.ones(len(gaps))) == 0


def test_scores_worked_out_on_paper(tmp_path):
    """A 2 x 2 x 2 grid whose gaps rise with the models' numbers. The first two hyperparameters set the minimum.

    They split the models into twins, and only the four cells that pair twins with themselves have any entropy. Of such
    a cell's four pairs, one has the greater gap. A measure that orders the twins rightly tells all of that entropy.
    One that orders them wrongly has the outcomes (1/2, 1/4, 1/4), since a model against itself is a tie in both.
    """
    entropy = 2 * math.log(2) - 0.75 * math.log(3)
    when_wrong = (2 * entropy - 1.5 * math.log(2)) / entropy
    reference = read_reference(write_reference(tmp_path, "paper", grid_configs((2, 2, 2), np.arange(8) / 10)))
    assert reference.score(-np.arange(8)) == pytest.approx(when_wrong, abs=1e-12)
    assert reference.score(np.array([1, 0, 2, 3, 4, 5, 6, 7])) == pytest.approx((3 + when_wrong) / 4, abs=1e-12)
    assert reference.score(np.array([0, 0, 2, 2, 4, 5, 6, 7])) == pytest.approx(1 / 2, abs=1e-12)


def test_many_draws_at_once_equal_one_at_a_time():
    rng, codes = np.random.default_rng(0), np.array(list(itertools.product(range(4), range(4), range(6))))
    grid, (gaps, values) = Grid(codes), rng.normal(size=(2, 300, len(codes)))
    assert grid.scores(gaps[0], values) == pytest.approx([grid.scores(gaps[0], row) for row in values])
    assert grid.scores(gaps, values[0]) == pytest.approx([grid.scores(row, values[0]) for row in gaps])


def test_values_like_1_and_11_do_not_share_a_cell(tmp_path):
    rng = np.random.default_rng(0)
    configs = grid_configs((2, 2, 3), rng.uniform(0, 1, 12))
    plain = read_reference(write_reference(tmp_path, "plain", configs))
    for item in (config["hparams"][name] for config in configs.values() for name in ("h0", "h1")):
        item.update(possible_values=[1, 11], current_value=[1, 11][item["current_value"]])
    renamed, values = read_reference(write_reference(tmp_path, "renamed", configs)), rng.normal(size=12)
    assert renamed.grid.scores(renamed.gaps, values) == plain.grid.scores(plain.gaps, values)


def test_matches_the_2020_scorer_on_real_predictions(shared):
    golden = shared / "golden" / "real_gaps"
    references = {task: read_reference(path) for task, path in find_references(golden).items()}
    expected = [(name, *pair) for name, row in read(golden / "expected_scores.json").items() for pair in row.items()]
    assert len(expected) == 16
    for name, task, score in expected:
        values = read_predictions(golden / "predictions" / name, references[task])
        assert references[task].grid.scores(references[task].gaps, values) == pytest.approx(score, abs=1e-9)
