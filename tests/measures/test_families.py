"""classical and heavy_tails, against their formulas. benchmarks/originals.py compares them with their authors' code."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf

import pgdl as api
from pgdl.submissions.catalogue import FAMILIES, MEASURES
from pgdl_measures.measures import classical, heavy_tails
from pgdl_measures.measures.shared import norms
from pgdl_measures.measures.shared.norms import Matrix, operator_norm
from tests.networks.checks import needs_torch
from tests.networks.numpy_network import ArrayTrainingSet, NumpyNetwork
from tests.support import with_warm_workers

QUICK = {"draws": 1, "examples": 64}
OF_THE_PAPER = """params inverse_margin log_spec_init_main log_spec_orig_main log_prod_of_spec_over_margin
    log_prod_of_spec fro_over_spec log_sum_of_spec_over_margin log_sum_of_spec log_prod_of_fro_over_margin
    log_prod_of_fro log_sum_of_fro_over_margin log_sum_of_fro fro_dist dist_spec_init param_norm path_norm_over_margin
    path_norm pacbayes_init pacbayes_orig pacbayes_flatness pacbayes_mag_init pacbayes_mag_orig pacbayes_mag_flatness"""
NEED_A_START = {
    *("fro_dist", "l2_dist", "pacbayes_init", "pacbayes_mag_init", "pacbayes_mag_orig"),
    *(name + kind for name in ("dist_spec_init", "log_spec_init_main") for kind in ("", "_fft")),
}


def test_the_values_of_a_network_that_can_be_worked_out_by_hand():
    first, second, zero = np.diag([3.0, 4.0]), np.diag([1.0, 2.0]), np.zeros(2)
    network = NumpyNetwork([(first, zero), (second, zero)], [(first - np.eye(2), zero), (second, zero)])
    inputs = np.repeat([[9.0, 0], [0, 9]], 50, axis=0)  # the margins are 1 and 2
    found = classical.complexity(network, ArrayTrainingSet(inputs, inputs.argmax(1)))
    assert set(OF_THE_PAPER.split()) < set(found) and len(found) == 34
    sigma, sigma_mag = (1 / (10 * found[f"pacbayes_{kind}flatness"]) for kind in ("", "mag_"))
    posterior = np.log(1e-6 + sigma_mag**2 * np.array([1, 1, 0, 0, 0, 0, 0, 0]))
    plain = {
        "params": 8,
        "inverse_margin": 1,
        "param_norm": 30,
        "l2": 30**0.5,
        "fro_dist": 2,
        "dist_spec_init": 1,
        "fro_over_spec": 25 / 16 + 5 / 4,
        "path_norm": np.tanh(9) + 4 * np.tanh(16),
        "pacbayes_orig": 30 / (4 * sigma**2) + np.log(100 / sigma) + 10,
        "pacbayes_init": 2 / (4 * sigma**2) + np.log(100 / sigma) + 10,
        "pacbayes_mag_init": np.sum(np.log(1e-6 + (sigma_mag**2 + 1) * 2 / 8) - posterior) / 4
        + np.log(100 / sigma_mag)
        + 10,
    }
    logged = {
        "log_prod_of_spec": 64,
        "log_prod_of_spec_over_margin_fft": 64,
        "log_sum_of_spec": 2 * 8,
        "log_prod_of_fro": 125,
        "log_sum_of_fro_over_margin": 2 * 125**0.5,
        "log_spec_orig_main": 64 * (25 / 16 + 5 / 4),
        "log_spec_init_main": 64 * 2 / 16,
    }
    expected = {name: np.sqrt(own / 100) for name, own in plain.items()}
    expected |= {name: np.log(np.sqrt(own / 100)) for name, own in logged.items()}
    assert {name: found[name] for name in expected} == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize(("window", "sides", "groups"), [((3, 2), (5, 4), 1), ((3, 3), (2, 5), 2), ((4,), (7,), 1)])
@pytest.mark.parametrize("largest", [96, 1])
def test_the_exact_norm_is_that_of_the_whole_convolution_as_a_matrix(window, sides, groups, largest, monkeypatch):
    monkeypatch.setattr(norms, "_LARGEST_FOR_A_WHOLE_SVD", largest)
    kernels, axes = np.random.default_rng(0).normal(size=(groups, *window, 5, 4)), tuple(range(1, 1 + len(sides)))
    basis = np.eye(np.prod(sides) * 5).reshape(-1, *sides, 5)
    images = [sum(np.roll(basis, shift, axes) @ kernel[shift] for shift in np.ndindex(window)) for kernel in kernels]
    expected = max(np.linalg.norm(own.reshape(len(basis), -1), 2) for own in images)
    assert operator_norm(Matrix(kernels.reshape(groups, -1, 4), window), sides) == pytest.approx(expected, rel=1e-6)


def test_the_exponent_of_a_spectrum_that_is_a_power_law():
    eigenvalues = np.linspace(1, 0, 400, endpoint=False) ** -(1 / 2)  # the quantiles of one with the exponent 3
    found = heavy_tails.complexity(NumpyNetwork([(np.diag(np.sqrt(eigenvalues)), 0), (np.ones((400, 2)), 0)]), None)
    assert found == pytest.approx({"alpha": 3, "alpha_weighted": 3 * np.log10(20)}, rel=0.02)
    with pytest.raises(ValueError, match="8 or more distinct eigenvalues"):
        heavy_tails.complexity(NumpyNetwork([(np.eye(30), 0)]), None)


def test_keras_and_pytorch_agree_and_are_left_as_they_were():
    torch, layers, rng = needs_torch(), tf.keras.layers, np.random.default_rng(0)
    nn = torch.nn
    model = tf.keras.Sequential(
        [
            layers.Conv2D(8, 3, input_shape=(6, 6, 3)),
            layers.BatchNormalization(epsilon=1e-5),
            layers.ReLU(),
            layers.DepthwiseConv2D(3),
            layers.GlobalAveragePooling2D(),
            layers.Dense(9),
        ]
    )
    module = nn.Sequential(
        *(nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.ReLU(), nn.Conv2d(8, 8, 3, groups=8)),
        *(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(8, 9)),
    )
    names = [name for name in module.state_dict() if "num_batches" not in name]

    def draw():
        arrays = [np.float32(rng.normal(size=own.shape)) for own in model.get_weights()]
        arrays[5] = np.abs(arrays[5]) + 0.5
        turned = [own.transpose({0: (3, 2, 0, 1), 6: (2, 3, 0, 1)}.get(index)) for index, own in enumerate(arrays)]
        return arrays, module.state_dict() | dict(zip(names, map(torch.tensor, turned), strict=True))

    (trained, state), initial = draw(), draw()
    model.set_weights(trained)
    module.load_state_dict(state)
    x = np.float32(rng.normal(size=(64, 6, 6, 3)))
    pairs = (model, (x, y := model(x).numpy().argmax(1))), (module, (np.moveaxis(x, 3, 1), y))
    with pytest.warns(UserWarning, match="leaves out the measures of distance.*initial weights"):
        without = api.measure("classical", *pairs[1], **QUICK)
    model.initial_weights, module.initial_weights = initial
    first, second = (api.measure(list(FAMILIES), *pair, **QUICK) for pair in pairs)
    for name in FAMILIES:
        assert first[name] == pytest.approx(second[name], rel=1e-3)
    assert without == {name: value for name, value in second["classical"].items() if name not in NEED_A_START}
    assert first["classical"]["log_prod_of_spec_fft"] > first["classical"]["log_prod_of_spec"]
    assert all(map(np.array_equal, model.get_weights(), trained))
    assert all(torch.equal(own, state[name]) for name, own in module.state_dict().items())

    module[1].weight.data *= 7  # WeightWatcher reads the kernels as they are stored
    assert api.measure("heavy_tails", *pairs[1]) == second["heavy_tails"]


@with_warm_workers
def test_compare_runs_a_family_only_when_it_is_named(data, pgdl):
    for path in data.glob("input_data/tiny/*/weights_init.hdf5"):
        path.unlink()
    status, text = pgdl("compare", "classical", "--data", data, "--no-baseline", "--no-luck", "--set", "draws=1")
    assert status == 0 and "leaves out the measures of distance" in text
    assert len(pd.read_csv("results/comparison.csv")) == 34 - len(NEED_A_START)
    assert "2010.11924" in Path("results/references.bib").read_text()
    assert not set(FAMILIES) & set(MEASURES)
