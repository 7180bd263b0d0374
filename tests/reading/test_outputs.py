"""The logits are found by their values."""

from collections import UserDict

import keras as keras3
import numpy as np
import pytest
import tensorflow as tf
import tf_keras as keras2

from pgdl import measure
from tests.networks.checks import answers, close_to
from tests.networks.test_keras_models import built, labelled
from tests.reading.small import F, Net, X, Y, dense, error, nn, pytestmark, seeded, torch, trained  # noqa: F401

NAMES = ("jacobian", "path_norm", "spectral_margin", "vpm", "train_error")
IS_FIRST = (Y == 0).float()


@pytest.mark.parametrize(
    "finish",
    [
        lambda z: z.softmax(1).log(),
        lambda z: (z.softmax(1) + 1e-6).log(),
        lambda z: z.softmax(1).clamp(0.05, 0.95),
        lambda z: z.log_softmax(1).exp(),
        lambda z: z.log_softmax(1).clamp(min=-3),
        lambda z: z - z.logsumexp(1, keepdim=True),
        lambda z: z.sub_(z.amax(1, keepdim=True)).exp_() / z.sum(1, keepdim=True),
        lambda z: 100 * z.softmax(1),
        lambda z: 0.9 * z.softmax(1) + 0.1 / 3,
        lambda z: 1 / (1 + (-z).exp()),
        F.logsigmoid,
        torch.exp,
        lambda z: (z.repeat(1, 2), z.argmax(1), z.softmax(1)),
        lambda z: (z.mean(), z[:, 0], z),
        lambda z: (z.roll(1, 1), z),
        lambda z: {"features": z.repeat(1, 2), "out": z},
    ],
)
def test_however_a_module_ends(finish):
    found = measure(NAMES, Net(lambda x, net: finish(net(x)), dense()), (X, Y))
    assert found == close_to(measure(NAMES, dense(), (X, Y)))


@pytest.mark.parametrize(
    "finish",
    [
        lambda z: z.sigmoid().clamp(1e-3, 1 - 1e-3),
        lambda z: F.logsigmoid(z)[:, 0],
        lambda z: torch.cat([1 - z.sigmoid(), z.sigmoid()], 1).log(),
    ],
)
def test_however_a_binary_module_ends(finish):
    net = trained(nn.Linear(10, 1), X, IS_FIRST[:, None], loss=F.binary_cross_entropy_with_logits)
    names = ("jacobian", "path_norm", "train_error")
    assert measure(names, Net(lambda x, net: finish(net(x)), net), (X, IS_FIRST)) == close_to(
        measure(names, net, (X, IS_FIRST))
    )


@pytest.mark.parametrize("keras", [keras2, keras3], ids=["Keras 2", "Keras 3"])
@pytest.mark.parametrize(
    "finish",
    [
        lambda z: tf.math.log(tf.nn.softmax(z) + 1e-7),
        lambda z: tf.exp(z) / tf.reduce_sum(tf.exp(z), 1, keepdims=True),
    ],
)
def test_however_a_keras_model_ends(keras, finish):
    plain = built(keras, (10,), keras.layers.Dense(5, "tanh"), keras.layers.Dense(3))
    model, data = (
        keras.Sequential([keras.Input((10,)), *plain.layers, keras.layers.Lambda(finish)]),
        labelled(plain, X.numpy()),
    )
    assert measure(NAMES, model, data) == close_to(measure(NAMES, plain, data))


@pytest.mark.parametrize(
    "finish", [lambda z: z.softmax(1).log(), lambda z: 100 * z.softmax(1), lambda z: [z.repeat(1, 2), z]]
)
def test_however_a_function_ends(finish):
    net, names = dense().requires_grad_(False), ("train_error", "fractal")
    assert answers(lambda x: finish(net(torch.tensor(x))), (X, Y), names) == answers(net, (X, Y), names)


@pytest.mark.parametrize(
    "wrap", [lambda net: net, lambda net: lambda x: net(torch.tensor(x))], ids=["module", "function"]
)
@pytest.mark.parametrize(("low", "high"), [(0, 1), (1, 2), (-1, 0), (0, 10)])
def test_an_output_trained_by_squared_error_is_refused_with_a_fix_that_works(wrap, low, high):
    fitted, middle = trained(nn.Linear(10, 1), X, IS_FIRST[:, None], steps=99, loss=F.mse_loss), (low + high) / 2
    net = Net(lambda x, net: low + (high - low) * net(x), fitted)
    with pytest.raises(ValueError, match=f"its output minus {middle:g}"):
        measure("train_error", wrap(net), (X, IS_FIRST))
    expected = ((net(X)[:, 0] > middle) != IS_FIRST).double().mean()
    assert measure("train_error", wrap(Net(lambda x, net: net(x) - middle, net)), (X, IS_FIRST)) == expected


@pytest.mark.parametrize("weight", [0.03, 30])
def test_a_logit_trained_with_class_weights_is_measured(weight):
    loss = nn.BCEWithLogitsLoss(pos_weight=torch.tensor(weight))
    net = trained(nn.Linear(10, 1), X, IS_FIRST[:, None], steps=300, loss=loss)
    assert measure("train_error", net, (X, IS_FIRST)) == error(F.pad(net(X), (1, 0)).detach(), IS_FIRST)


def test_a_function_may_return_a_dict_but_a_backbones_output_has_no_logits():
    def outputs(x):
        return {"features": np.tile(x, 2), "out": dense()(torch.tensor(x))}

    assert measure("train_error", outputs, (X, Y)) == error(dense()(X).detach(), Y)
    with pytest.raises(ValueError, match="not one number per class"):
        measure("train_error", lambda x: UserDict(pooler_output=x), (X, Y))


def test_distances_are_refused_with_a_fix_that_works():
    centres = torch.stack([X[label == Y].mean(0) for label in range(3)]).numpy()

    def distances(x):
        return np.linalg.norm(x[:, None] - centres, axis=2)

    with pytest.raises(ValueError, match="return minus those"):
        measure("train_error", distances, (X, Y))
    assert measure("train_error", lambda x: -distances(x), (X, Y)) == error(-distances(X.numpy()), Y)


@pytest.mark.parametrize("keras", [keras2, keras3], ids=["Keras 2", "Keras 3"])
@pytest.mark.parametrize("form", [list, lambda own: dict(zip("abc", own, strict=True))], ids=["list", "dict"])
def test_a_keras_model_with_several_outputs(keras, form):
    L = keras.layers
    plain = built(keras, (10,), L.Dense(8, "relu"), L.Dense(3, "softmax"))
    hidden = plain.layers[0](inputs := keras.Input((10,)))
    model = keras.Model(inputs, form([hidden, L.Dense(5)(hidden), plain.layers[1](hidden)]))
    for own in (plain, model):
        own.initial_weights = [array / 2 for array in own.get_weights()]
    names, data = (*NAMES, "weight_norm", "distance_from_init"), labelled(plain, X.numpy())
    assert measure(names, model, data) == close_to(measure(names, plain, data))


@pytest.mark.parametrize("outputs", [1, 2, 3])
@pytest.mark.parametrize("steps", [0, 1, 4])
def test_untrained_and_weak_models_are_measured(outputs, steps):
    def logits(z):
        return F.pad(z, (int(outputs == 1), 0))

    labels = Y % max(outputs, 2)
    for _ in range(12):
        net = nn.Sequential(nn.Linear(10, 6), nn.ReLU(), nn.Linear(6, outputs))
        trained(net, X, labels, steps=steps, loss=lambda z, y: F.cross_entropy(logits(z), y))
        assert measure("train_error", net, (X, labels)) == error(logits(net(X)), labels)


def test_an_ensembles_outputs_are_no_logits():
    def mean(x, first, second):
        return (first(x).softmax(1) + second(x).softmax(1)) / 2

    parts = dense(), trained(nn.Linear(10, 3), X, Y)
    with pytest.raises(ValueError, match="returns probabilities"):
        measure("train_error", Net(mean, *parts), (X, Y))
    net = Net(lambda *given: mean(*given).log(), *parts)
    values, reasons = answers(net, (X, Y), ("train_error", "jacobian"))
    assert values["train_error"] == error(net(X), Y) and "log-probabilities" in reasons["jacobian"]


def test_two_members_that_both_fit_are_refused():
    noise = nn.Linear(10, 3)
    with pytest.raises(ValueError, match="outputs 0 and 1 may both be its logits"):
        measure(
            "train_error", Net(lambda x, net, noise: (net(x).tanh() + 2 * noise(x), net(x)), dense(), noise), (X, Y)
        )


def test_a_temperature_is_a_part_of_the_logits():
    names, halved = ("jacobian", "path_norm", "spectral_margin"), dense()
    for weight in halved[-1].parameters():
        weight.data /= 2
    found = measure(names, Net(lambda x, net: (net(x) / 2).softmax(1), dense()), (X, Y))
    assert found == close_to(measure(names, halved, (X, Y))) and np.isfinite(list(found.values())).all()


def test_nothing_beneath_the_last_weights_is_taken_for_the_logits():
    net = nn.Sequential(nn.Linear(10, 1), nn.Sigmoid(), nn.Linear(1, 1))
    net[2].load_state_dict({"weight": torch.tensor([[4.0]]), "bias": torch.tensor([-3.0])})
    assert measure("train_error", net, (X, net(X)[:, 0] > 0)) == 0


def test_features_that_are_as_wide_as_the_logits_of_an_untrained_model():
    net = nn.Sequential(nn.Linear(10, 3), nn.ReLU(), nn.Linear(3, 3))
    both, labels = Net(lambda x, net: (features := net[:2](x), net[2](features)), net), torch.arange(240) % 3
    assert measure("jacobian", both, (X, labels)) == measure("jacobian", net, (X, labels))


@pytest.mark.parametrize(("size", "bias"), [(1e-12, 0), (1e-3, 0), (1e-3, 0.1)])
def test_small_logits_with_one_sum_are_logits(size, bias):
    net, weight = nn.Linear(10, 2), size * torch.randn(10)
    net.load_state_dict({"weight": torch.stack([weight, -weight]), "bias": torch.full([2], bias)})
    assert measure("jacobian", net, (X, Y % 2)) == pytest.approx(weight.square().mean().item(), rel=1e-4, abs=0)
