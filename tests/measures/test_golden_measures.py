"""The measures on real models, against the values of the kit, the entries' own code and a prototype."""

import numpy as np
import pytest
from scipy.stats import spearmanr

from pgdl import measure
from tests.keras_models import open_task
from tests.support import read


@pytest.mark.parametrize("task", ["cifar_vgg", "cifar_nin", "toy_data"])
def test_jacobian(shared, cifar, task):
    dataset, model = open_task(shared / "golden/kit_toy/sample_data" if task == "toy_data" else cifar, task)
    for name, expected in read(shared / "golden/jacobian.json")[task].items():
        assert measure("jacobian", model(name), dataset) == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("task", ["cifar_vgg", "cifar_nin"])
@pytest.mark.parametrize(
    ("name", "least_spearman", "step"), [("fractal", 0.8, 3), ("dbi_mixup", 0.9, 7), ("augmentation", 0.9, 7)]
)
def test_ranks(shared, cifar, task, name, least_spearman, step):
    """On every few models, for time."""
    dataset, model = open_task(cifar, task)
    expected = dict(list(read(shared / f"golden/{name}.json")[task].items())[::step])
    values = np.array([measure(name, model(key), dataset) for key in expected])
    assert spearmanr(values, list(expected.values())).statistic >= least_spearman
    assert values == pytest.approx(list(expected.values()), **({"abs": 0.04} if name == "fractal" else {"rel": 0.1}))
