"""Small networks, rewritten at random into forms that compute the same, give the same value or a refusal."""

import keras as keras3
import numpy as np
import pytest
import tensorflow as tf
import tf_keras as keras2
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from pgdl.studies.measuring import ModelAndData
from pgdl.submissions.catalogue import MEASURES
from tests.networks.checks import QUICK, close_to, needs_torch

pytestmark = pytest.mark.filterwarnings("ignore")

NAMES = [*MEASURES, "heavy_tails"]
SETTINGS = QUICK | {"augmentation": {"examples": 16}, "augment_margin": {"examples": 16}}
SHAPES = [(2, 2, 3, 8), (8 * 3 * 3, 9), (9, 3)]  # a convolution, then two dense layers

forms = st.fixed_dictionaries(
    {
        "seed": st.integers(0, 99),
        "bias": st.lists(st.sampled_from(["by hand", "own", "in place"]), min_size=3, max_size=3),
        "tanh": st.sampled_from(["by hand", "own"]),
        "factor": st.sampled_from([4, 1, 0.25]),
        "end": st.sampled_from(["log of softmax", "by hand", "clamped", "softmax", "logits"]),
        "dtype": st.sampled_from([np.float64, np.float32]),
    }
)
PLAIN = {"bias": ["own"] * 3, "tanh": "own", "factor": 1, "end": "logits", "dtype": np.float32}


def drawn(seed):
    rng = np.random.default_rng(seed)
    pairs = [(rng.normal(0, np.prod(shape[:-1]) ** -0.5, shape), rng.normal(0, 0.2, shape[-1])) for shape in SHAPES]
    return pairs, np.float32(rng.normal(size=(48, 4, 4, 3))), np.arange(48) % 3


def in_torch(pairs, form):
    torch = needs_torch()
    F = torch.nn.functional
    ends = {
        "logits": lambda z: z,
        "softmax": lambda z: (z.repeat(1, 2), z.softmax(1)),
        "log of softmax": lambda z: z.softmax(1).log(),
        "clamped": lambda z: z.softmax(1).clamp(0.1, 0.9).log(),
        "by hand": lambda z: z.exp() / z.exp().sum(1, keepdim=True),
    }

    class Net(torch.nn.Module):
        def forward(self, x):
            for number, (kernel, bias, way) in enumerate(zip(self.kernels, self.biases, form["bias"], strict=True)):
                x, own = x.flatten(1) if number == 1 else x, bias if way == "own" else None
                if number == 0:
                    x = F.conv2d(x, kernel, own)
                else:
                    x = F.linear(x, kernel, own) if way == "own" else x @ kernel.T
                if way != "own":
                    x = (torch.Tensor.add_ if way == "in place" else torch.add)(x, bias.view(-1, *[1] * (x.ndim - 2)))
                if number < 2:
                    x = x.tanh() if form["tanh"] == "own" else (2 * x).sigmoid() - (-2 * x).sigmoid()
            return ends[form["end"]](x / form["factor"] if form["factor"] != 1 else x)

    net, kernels = Net(), [kernel for kernel, _ in pairs]
    kernels = [kernels[0].transpose(3, 2, 0, 1), kernels[1].reshape(9, 8, 9).T.reshape(9, -1), kernels[2].T]
    net.kernels, net.biases = (
        torch.nn.ParameterList(torch.tensor(own.copy()).float() for own in part)
        for part in (kernels, [b for _, b in pairs])
    )
    net.initial_weights = {name: own / 2 for name, own in net.state_dict().items()}
    return net


def in_keras(keras, pairs, form):
    class Bias(keras.layers.Layer):
        def build(self, shape):
            self.offset = self.add_weight(name="offset", shape=(shape[-1],))

        def call(self, x):
            return x + self.offset

    L, parts = keras.layers, []
    ends = {
        "softmax": [L.Softmax()],
        "log of softmax": [L.Softmax(), L.Lambda(lambda p: tf.math.log(p))],
        "clamped": [L.Lambda(lambda z: tf.clip_by_value(tf.nn.softmax(z), 0.1, 0.9))],
        "by hand": [L.Lambda(lambda z: tf.exp(z) / tf.reduce_sum(tf.exp(z), 1, keepdims=True))],
    }
    for number, way in enumerate(form["bias"]):
        linear = L.Dense(SHAPES[number][-1], use_bias=way == "own") if number else L.Conv2D(8, 2, use_bias=way == "own")
        parts += [
            *[L.Flatten()] * (number == 1),
            linear,
            *[Bias()] * (way != "own"),
            *[L.Activation("tanh")] * (number < 2),
        ]
    parts += [L.Rescaling(1 / form["factor"])] * (form["factor"] != 1) + ends.get(form["end"], [])
    model = keras.Sequential([keras.Input((4, 4, 3)), *parts])
    model.set_weights([array for pair in pairs for array in pair])
    model.initial_weights = [own / 2 for own in model.get_weights()]
    return model


def values_of(model, data):
    pair, found = ModelAndData(model, data), {}
    for name in NAMES:
        try:
            value = pair.value(name, SETTINGS.get(name, {}))
        except ValueError:
            continue
        found |= value if isinstance(value, dict) else {name: value}
    return found


def assert_rewrite_changes_nothing(make, form, channels):
    pairs, inputs, labels = drawn(form["seed"])
    inputs, scaled = np.moveaxis(inputs, -1, channels), [*pairs[:2], [own * form["factor"] for own in pairs[2]]]
    expected = values_of(make(pairs, PLAIN), (inputs, labels))
    found = values_of(make(scaled, form), (inputs.astype(form["dtype"]), labels))
    # These read the weights as they are stored, which a factor changes.
    stored = {"weight_norm", "distance_from_init", "alpha", "alpha_weighted"} if form["factor"] != 1 else set()
    assert len(expected) == len(NAMES) + 1 and {"path_norm", "jacobian"} <= set(found)
    assert {name: found[name] for name in set(found) - stored} == close_to(
        {name: expected[name] for name in found}, stored
    )


@settings(max_examples=8, phases=[Phase.generate])
@given(forms)
def test_in_pytorch(form):
    assert_rewrite_changes_nothing(in_torch, form, 1)


@pytest.mark.parametrize("keras", [keras2, keras3], ids=["Keras 2", "Keras 3"])
@settings(max_examples=2, phases=[Phase.generate])
@given(form=forms)
def test_in_keras(keras, form):
    assert_rewrite_changes_nothing(lambda *given: in_keras(keras, *given), form, -1)
