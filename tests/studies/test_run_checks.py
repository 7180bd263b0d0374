"""A loader must return the run that its row describes."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import pgdl as api
from pgdl_measures.runs.checks import WrongRun, check_run
from tests.keras_models import dense_network
from tests.networks.checks import needs_torch

TABLE = pd.DataFrame({"name": list("abcdefgh"), "lr": [1, 2] * 4, "width": [1, 1, 2, 2, 3, 3, 4, 4], "train_acc": 1.0})
TABLE["test_acc"] = np.linspace(0.9, 0.5, 8)


def examples(count, accuracy):
    """For the identity as the model. The wrong ones come last."""
    inputs = np.random.default_rng(0).normal(size=(count, 2)).astype(np.float32)
    return inputs, inputs.argmax(1) ^ (np.arange(count) >= accuracy * count)


@pytest.mark.parametrize("reads_all", [True, False])
@pytest.mark.parametrize(
    ("count", "real", "logged", "stops"),
    [
        (20_000, 0.92, 1, True),
        (20_000, 0.935, 1, True),
        (20_000, 0.96, 1, False),
        (20_000, 0.97, 1, False),
        (20_000, 1, 0.6, False),
        (40, 0.85, 0.95, False),
        (40, 0.5, 0.95, True),
    ],
)
def test_only_an_accuracy_clearly_below_the_tables_stops(count, real, logged, stops, reads_all):
    try:
        check_run(lambda batch: batch, examples(count, real), logged, True, reads_all)
    except WrongRun as error:
        assert stops and f"is {logged:.1%}" in str(error) and "preprocessing" in str(error)
    else:
        assert not stops


@pytest.mark.parametrize("measure", ["train_error", "weight_norm"])
def test_the_wrong_preprocessing_gives_no_verdict(pgdl, measure):
    source = (
        "import numpy as np\n"
        "def load(run): return (lambda x: x), (np.eye(2)[[0, 1] * 50] * (-1 if run['name'] == 'a' else 1), [0, 1] * 50)"
    )
    Path("study.py").write_text(source)
    TABLE.to_csv("runs.csv", index=False)
    result = pgdl("compare", measure, "--table", "runs.csv", "--load", "study.py:load")
    assert result.status == 1 and not Path("results/report.html").exists() and api.attempts().empty
    assert (
        "for a, the loaded model's accuracy on 100 training examples is 0.0%, and the table's is 100.0%" in result.text
    )


@pytest.mark.parametrize("framework", ["keras", "torch"])
@pytest.mark.parametrize("data", [examples(50, 1), None], ids=["with data", "without"])
def test_runs_whose_weights_are_nan_are_left_out_for_every_measure(framework, data):
    def load(run):
        kernel = np.eye(2, dtype=np.float32) * (np.nan if run["name"] in "abc" else run["width"])
        if framework == "keras":
            return dense_network((kernel, np.zeros(2))), data
        model = needs_torch().nn.Linear(2, 2, bias=False)
        model.weight.data = needs_torch().tensor(kernel)
        return model, data

    for measure in ("weight_norm", lambda model, data: 1):
        found = api.compare_table(TABLE, [measure], load=load, luck=False, out="out")
        assert any("Left out a, b, c" in note and "weights are NaN" in note for note in found.attrs["notes"])
        assert sorted(pd.read_csv("out/values.csv").model) == list("defgh")
