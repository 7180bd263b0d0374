"""Studies that are not complete grids."""

import itertools
import math
from collections import Counter, defaultdict

import numpy as np
import pandas as pd
import pytest
from scipy.stats import kendalltau

import pgdl as api
from pgdl.tables.choices import Choices
from pgdl.tables.sheet import sheet_of
from pgdl.tables.study import read_study
from pgdl_scoring.design import arrange
from pgdl_scoring.kendall import Kendall, rises
from pgdl_scoring.luck import Luck
from pgdl_scoring.mutual_information import Grid
from pgdl_scoring.significance import levels_cleared, p_value
from tests.support import read


def study(frame, measure="m", **choices):
    reference, (entry,) = read_study(sheet_of(frame, "frame"), "runs", [measure], Choices(**choices))
    return reference, entry.values


def conditional_information(codes, gaps, values):
    """I(G; M | cell) / H(G | cell) over the pairs that exist, in plain loops."""
    ratios = []
    for choice in itertools.combinations(range(codes.shape[1]), 2):
        cells, information, entropy = defaultdict(list), 0, 0
        for a, b in itertools.product(range(len(gaps)), repeat=2):
            cells[(*codes[a, choice], *codes[b, choice])].append((gaps[a] > gaps[b], values[a] > values[b]))
        for pairs in cells.values():
            by_gap, by_value = (Counter(side) for side in zip(*pairs, strict=True))
            information += sum(
                n * math.log(n * len(pairs) / by_gap[g] / by_value[m]) for (g, m), n in Counter(pairs).items()
            )
            entropy -= sum(n * math.log(n / len(pairs)) for n in by_gap.values())
        ratios.append(information / entropy)
    return min(ratios)


@pytest.mark.parametrize("seed", range(5))
def test_holes_and_repeats_against_the_definition(seed):
    rng = np.random.default_rng(seed)
    codes, (gaps, values) = rng.integers([2, 3, 2, 4], size=(30, 4)), rng.integers(9, size=(2, 30))
    assert Grid(codes).scores(gaps, values) == pytest.approx(conditional_information(codes, gaps, values), abs=1e-12)
    assert Kendall().scores(gaps, np.stack([values, 0 * values])) == pytest.approx(
        [kendalltau(gaps, values).statistic, 0]
    )


@pytest.mark.parametrize("repeats", [63, 101])
def test_counts_are_exact_in_cells_that_fill_float32_or_overflow_it(repeats):
    codes = np.repeat([[0, 0, 0], [1, 1, 1]], [repeats, 126 - repeats], axis=0)
    gaps = np.arange(126.0)
    values = gaps + np.random.default_rng(0).normal(size=126)
    expected = conditional_information(codes, gaps, values)
    assert Grid(codes).scores(gaps, np.stack([values] * 2)) == pytest.approx([expected] * 2, abs=1e-12)
    assert Grid(codes).scores(np.stack([gaps] * 2), values) == pytest.approx([expected] * 2, abs=1e-12)


def test_task_2_as_a_table(shared):
    configs = read(shared / "golden/real_gaps/reference_data/task2_v1/model_configs.json")
    (path,) = (p for p in shared.glob("golden/real_gaps/predictions/*/task2_v1.predict") if p.parent.name == "WCV")
    frame = pd.DataFrame(
        {
            **{name: item["current_value"] for name, item in entry["hparams"].items()},
            **{key: entry["metrics"][key] for key in ("train_acc", "test_acc")},
            "m": read(path)[f"model_{number.removeprefix('model_')}"],
        }
        for number, entry in configs.items()
    )
    reference, values = study(frame)
    assert (round(100 * reference.score(values), 2), reference.statistic) == (37.44, "official")
    kept = [np.delete(np.arange(54), pair) for pair in itertools.combinations(range(54), 2)]
    scores = np.array([Grid(reference.codes[rows]).scores(reference.gaps[rows], values[rows]) for rows in kept])
    assert np.sum(np.abs(100 * scores - 37.44) >= 8) <= 1  # of 1,431


SEARCHED = ["lr", "weight_decay", "dropout", "width"]


def random_search(seed=0, runs=120):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame({"lr": 10 ** rng.uniform(-4, -1, runs), "weight_decay": 10 ** rng.uniform(-6, -2, runs)})
    frame = frame.assign(
        dropout=rng.uniform(0, 0.5, runs), width=rng.choice([16, 32, 64], runs), loss=rng.uniform(size=runs)
    )
    gaps = 0.1 - 0.01 * np.log10(frame.lr * frame.weight_decay) - 0.06 * frame.dropout + rng.normal(0, 0.008, runs)
    return frame.assign(train_acc=1.0, test_acc=1 - gaps, m=gaps + rng.normal(0, 0.3 * gaps.std(), runs))


def test_in_a_random_search_a_good_measure_clears_and_noise_does_not():
    reference, values = study(random_search(), hyperparameters=SEARCHED)
    assert "bins that hold equally many runs (lr into 3, weight_decay into 3, dropout into 3)" in reference.caveat
    assert np.bincount(reference.codes[:, 0]).tolist() == [40, 40, 40]
    luck, rng = Luck(reference), np.random.default_rng(1)
    nulls = luck.shuffling(values).whole(), luck.blind.whole()

    def clears(measures):
        scores = reference.scorer.scores(reference.gaps, measures) * rises(reference.gaps, measures)
        return np.mean([levels_cleared(*(p_value(score, null) for null in nulls), 1) == "both" for score in scores])

    ranks = reference.positions / reference.positions.std(axis=0)
    smooth = rng.normal(size=(1000, 4)) @ ranks.T + 0.1 * rng.normal(size=(1000, 120))
    assert clears(values[None]) == 1 and clears(rng.normal(size=(1000, 120))) <= 0.07 and clears(smooth) <= 0.07


def test_the_user_chooses_the_bins():
    reference, _ = study(random_search(), hyperparameters=SEARCHED, bins={"*": 2, "LR": 5, "dropout": 0})
    assert [len(values) for values in reference.hyperparameters.values()] == [5, 2, 120, 3]


def test_bins_keep_equal_values_together_and_text_apart():
    design = arrange({"decay": [0] * 6 + [1, 2, 3, 4, None, "auto"]}, 12, {"decay": 2})
    assert design.hyperparameters == {"decay": ["0 to 0", "1 to 4", "auto", "null"]}
    assert design.codes.ravel().tolist() == [0] * 6 + [1, 1, 1, 1, 3, 2]


def test_seeds_are_repeats_and_not_a_hyperparameter():
    frame = pd.DataFrame(itertools.product([1, 2], [1, 2], [1, 2], [0, 1, 2]), columns=["a", "b", "c", "seed"])
    reference, values = study(frame.assign(gap=np.arange(24) / 100, m=np.arange(24)))
    assert list(reference.hyperparameters) == ["a", "b", "c"] and "several runs share one setting" in reference.caveat
    assert reference.score(values) == 1


@pytest.mark.figures
@pytest.mark.parametrize("hyperparameters", [[], ["lr", "width"]])
def test_too_few_hyperparameters_give_tau(hyperparameters, tmp_path):
    frame = random_search(runs=40).assign(back=lambda frame: -frame.m)
    rows = api.compare_table(frame, ["m", "back"], hyperparameters=hyperparameters, test_size=10_000, out="out")
    tau = kendalltau(1 - frame.test_acc, frame.m).statistic
    assert list(rows.statistic) == ["kendall_tau"] * 2 and list(rows.score) == pytest.approx([tau, -tau])
    assert (rows.score_low < rows.score).all() and (rows.score < rows.score_high).all()
    assert list(rows.clears) == ["both", "neither"] and rows.chance_p95[0] == pytest.approx(1.645 * 0.11, abs=0.01)
    assert "needs three varying hyperparameters" in (tmp_path / "out/report.html").read_text()
