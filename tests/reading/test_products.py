"""However a matrix is applied, the measures take it as a linear layer, or refuse."""

import keras as keras3
import numpy as np
import pytest
import tensorflow as tf
import tf_keras as keras2

from pgdl import measure
from tests.networks.checks import answers, close_to
from tests.networks.test_keras_models import built, labelled
from tests.reading.small import F, Net, X, Y, dense, nn, pytestmark, seeded, squares, torch  # noqa: F401

OF_KERNELS = ("path_norm", "spectral_margin")
OF_LAYERS = ("jacobian", "mixup_margin", "kv_margin")
NAMES = ("weight_norm", "vc_dimension", *OF_KERNELS, *OF_LAYERS)
BOTH_KERAS = pytest.mark.parametrize("keras", [keras2, keras3], ids=["Keras 2", "Keras 3"])


def with_first(first, net):
    return Net(lambda x, net: net[1:](first(x, net[0].weight, net[0].bias)), net)


@pytest.mark.parametrize(
    "first",
    [
        lambda x, w, b: (w @ x.T).T + b,
        lambda x, w, b: (w.mm(x.t()) + b[:, None]).t(),
        lambda x, w, b: torch.addmm(b[:, None], w, x.T).T,
        lambda x, w, b: torch.addmm(b[None], x, w.T),
        lambda x, w, b: torch.einsum("oi,bi->ob", w, x).T + b,
        lambda x, w, b: torch.inner(x, w) + b,
    ],
)
def test_a_product_in_any_order_is_the_layer(first):
    net = dense()
    assert measure(NAMES, with_first(first, net), (X, Y)) == close_to(measure(NAMES, net, (X, Y)))


@pytest.mark.parametrize("product", [torch.matmul, torch.mv, lambda x, w: torch.einsum("bi,i->b", x, w)])
def test_a_vector_is_the_kernel_of_one_output(product):
    net, data = nn.Sequential(nn.Linear(10, 6), nn.ReLU(), nn.Linear(6, 1)), (X, Y % 2)
    by_hand = Net(lambda x, net: product(net[:2](x), net[2].weight[0]) + net[2].bias, net)
    assert measure(NAMES, by_hand, data) == close_to(measure(NAMES, net, data))


@pytest.mark.parametrize("product", [F.linear, lambda x, w: (x * w).sum(1)])
def test_a_vector_that_is_applied_otherwise_is_refused(product):
    net = nn.Sequential(nn.Linear(10, 6), nn.ReLU(), nn.Linear(6, 1))
    values, reasons = answers(Net(lambda x, net: product(net[:2](x), net[2].weight[0]), net), (X, Y % 2), OF_KERNELS)
    assert not values and all("uses parts.0.2.weight in" in reason for reason in reasons.values())


def test_a_bias_joins_a_convolution_whose_channels_were_moved():
    def moved(x, conv, head):
        return head((F.conv1d(x, conv.weight).mT + conv.bias).tanh().mean(1))

    parts, data = (nn.Conv1d(2, 4, 2), nn.Linear(4, 3)), (X.view(-1, 2, 5), Y)
    usual = Net(lambda x, conv, head: head(conv(x).tanh().mean(2)), *parts)
    assert measure(OF_LAYERS, Net(moved, *parts), data) == close_to(measure(OF_LAYERS, usual, data))


def test_a_product_in_two_steps_is_refused_by_name():
    net = with_first(lambda x, w, b: (x[:, None] * w).sum(2) + b, dense())
    values, reasons = answers(net, (X, Y), NAMES)
    assert values == {"weight_norm": squares(net.parameters())}
    assert all("uses parts.0.0.weight in mul" in reason for reason in reasons.values())


def test_distances_to_prototypes_are_a_first_layer_with_no_norm():
    forms = lambda x, w, b: (x[:, None] - w).square().sum(2).sqrt(), lambda x, w, b: torch.cdist(x, w)
    net, names = dense(), ("kv_margin", *OF_KERNELS)
    (by_hand, reasons), (whole, _) = (answers(with_first(form, net), (X, Y), names) for form in forms)
    assert by_hand == close_to(whole) and list(by_hand) == ["kv_margin"] and "in sub" in reasons["path_norm"]


def test_a_fixed_matrix_after_the_first_layer_is_refused_with_a_fix_that_works():
    net = dense()
    layer = nn.Linear(*[net[0].out_features] * 2, bias=False)
    fixed, expected = layer.weight.detach(), measure(OF_KERNELS, nn.Sequential(*net[:2], layer, *net[2:]), (X, Y))
    values, reasons = answers(Net(lambda x, net: net[2:](net[:2](x) @ fixed.T), net), (X, Y), OF_KERNELS)
    assert not values and all("Apply it with F.linear" in reason for reason in reasons.values())
    mended = Net(lambda x, net: net[2:](F.linear(net[:2](x), fixed)), net)
    assert measure(OF_KERNELS, mended, (X, Y)) == close_to(expected)


@pytest.mark.parametrize("as_parameter", [True, False])
def test_trained_tensors_that_are_not_registered_are_not_left_out(as_parameter):
    net = dense()
    kernel = net[0].weight if as_parameter else net[0].weight.detach().requires_grad_()
    values, reasons = answers(Net(lambda x, rest: rest(x @ kernel.T + net[0].bias.data), net[1:]), (X, Y), NAMES)
    assert values == close_to(answers(net, (X, Y), OF_LAYERS)[0])
    assert all("not among its parameters()" in reason for reason in reasons.values())


def test_a_state_that_the_forward_makes_is_no_weight():
    net = Net(lambda x, net: net(x + torch.autograd.Variable(torch.zeros(10), requires_grad=True)), dense())
    assert measure("weight_norm", net, (X, Y)) == squares(net.parameters())


@BOTH_KERAS
@pytest.mark.parametrize(
    "product", [lambda x, w: tf.reduce_sum(x[:, :, None] * w, 1), lambda x, w: x @ (w * np.ones((10, 8), np.float32))]
)
def test_a_keras_layer_that_applies_its_matrix_in_no_known_way(keras, product):
    class Own(keras.layers.Layer):
        def build(self, shape):
            self.w = self.add_weight(name="w", shape=(10, 8))

        def call(self, x):
            return product(x, self.w)

    L = keras.layers
    usual, own = (built(keras, (10,), first, L.ReLU(), L.Dense(3)) for first in (L.Dense(8, use_bias=False), Own()))
    data = labelled(usual, X.numpy())
    values, reasons = answers(own, data, NAMES)
    assert values == close_to(answers(usual, data, NAMES)[0], OF_KERNELS)
    assert all("own code applies a matrix" in reason for reason in reasons.values())


@BOTH_KERAS
def test_a_fixed_matrix_in_keras_is_preprocessing_or_refused(keras):
    def model(place):
        parts = [keras.layers.Dense(10, "relu"), keras.layers.Dense(3)]
        fixed = [] if place is None else [keras.layers.Lambda(lambda x: x @ -np.eye(10, dtype=np.float32), (10,))]
        return built(keras, (10,), *parts[:place], *fixed, *parts[place:] * bool(fixed))

    data = labelled(model(None), X.numpy())
    assert measure("path_norm", model(0), data) == pytest.approx(measure("path_norm", model(None), data))
    assert measure("heavy_tails", model(0), None) == measure("heavy_tails", model(None), None)
    assert list(answers(model(1), data, OF_KERNELS)[1]) == list(OF_KERNELS)
