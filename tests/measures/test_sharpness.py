"""`hessian` and `adaptive_sharpness`, against exact values, and the `Loss` that they are written on."""

import functools
import itertools

import numpy as np
import pytest
import tensorflow as tf

from pgdl import measure
from pgdl_measures import opened
from pgdl_measures.measures import adaptive_sharpness, hessian
from tests.keras_models import layers, linear_network
from tests.networks.checks import needs_torch
from tests.networks.numpy_network import ArrayTrainingSet, NumpyLoss, NumpyNetwork
from tests.networks.test_every_network import WHOLE, case, in_numpy

pytestmark = pytest.mark.filterwarnings("ignore:The model's accuracy")


def exact(network, inputs, labels):
    loss = network.loss()
    matrix = np.array(list(map(loss.hessian(inputs, labels), np.eye(len(loss.weights)))))
    return {"top_eigenvalue": np.linalg.eigvalsh(matrix)[-1], "trace": np.trace(matrix)}


def assert_within_tolerance(found, expected):
    assert found["top_eigenvalue"] == pytest.approx(expected["top_eigenvalue"], rel=2e-3)
    assert found["trace"] == pytest.approx(expected["trace"], rel=0.06)  # two standard errors


@pytest.mark.parametrize("scale", [1, 6])
def test_the_exact_hessian_of_a_small_network_however_sure_it_is(scale):
    pairs, inputs, labels = case("vectors")
    network = NumpyNetwork([*pairs[:2], tuple(scale * own for own in pairs[2])])
    found = [hessian.complexity(network, ArrayTrainingSet(inputs, labels), seed=seed) for seed in range(4)]
    for own in found:
        assert_within_tolerance(own, exact(network, inputs, labels))
    assert len({own["trace"] for own in found}) == 4


def test_the_trace_takes_few_probes_where_a_few_examples_are_undecided(monkeypatch):
    """Plain probes would take hundreds, since each example's Hessian has one large eigenvalue."""
    rng, products, whole = np.random.default_rng(0), [], NumpyLoss.hessian
    network = NumpyNetwork([(rng.normal(size=(200, 2)), np.zeros(2))])
    inputs, labels = np.float32(rng.normal(size=(100, 200))), np.arange(100) % 2
    expected = exact(network, inputs, labels)
    monkeypatch.setattr(NumpyLoss, "hessian", lambda *given: lambda own: products.append(1) or whole(*given)(own))
    found = hessian.complexity(network, ArrayTrainingSet(inputs, labels))
    assert found == pytest.approx(expected, rel=2e-3) and len(products) < 60


@pytest.mark.parametrize("count", [20, 150])
def test_a_hessian_multiplies_many_vectors_whether_or_not_its_examples_fit_in_one_piece(count):
    (pairs, inputs, labels), rng = case("vectors"), np.random.default_rng(0)
    chosen = rng.integers(len(labels), size=count)
    loss = opened(WHOLE["PyTorch"](pairs, inputs)[0], (inputs, labels))[0].loss()
    times, halves = loss.hessian(inputs[chosen], labels[chosen]), [(inputs[i], labels[i]) for i in np.split(chosen, 2)]
    for vector in np.float32(rng.normal(size=(3, len(loss.weights)))):
        loss.with_gradient(inputs, labels, 2 * loss.weights)
        np.testing.assert_allclose(times(vector), np.mean([loss.hessian(*own)(vector) for own in halves], 0), atol=1e-5)


def test_a_tolerance_out_of_reach_is_refused_at_once():
    with pytest.raises(ValueError, match="over 100,000 probes to settle"):
        hessian.complexity(*in_numpy("images"), tolerance=1e-4)


def test_sure_examples_count_if_they_have_the_curvature():
    inputs, labels = np.float32([[0, 0], *[[1000, 0]] * 9]), np.zeros(10, int)
    network = NumpyNetwork([(np.array([[0.011, 0], [0, 0]]), np.zeros(2))])
    assert_within_tolerance(
        hessian.complexity(network, ArrayTrainingSet(inputs, labels)), exact(network, inputs, labels)
    )


@functools.cache
def in_numpy_values():
    pair, settings = in_numpy("images"), {"rho": 0.05, "normalise_logits": True, "batch_size": 45, "steps": 8}
    return hessian.complexity(*pair, tolerance=0.1), adaptive_sharpness.complexity(*pair, **settings), settings


@pytest.mark.parametrize("form", WHOLE)
def test_one_function_has_one_value_in_every_framework(form):
    pairs, inputs, labels = case("images")
    (model, inputs), (curvature, sharpness, settings) = WHOLE[form](pairs, inputs), in_numpy_values()
    network, examples = opened(model, (inputs, labels))
    before = network.checksum()
    assert hessian.complexity(network, examples, tolerance=0.1) == pytest.approx(curvature, rel=1e-3)
    assert adaptive_sharpness.complexity(network, examples, **settings) == pytest.approx(sharpness, rel=1e-3)
    assert network.checksum() == before


def test_convolutions_and_batch_norm_against_pytorchs_own_hessian():
    torch, rng = needs_torch(), np.random.default_rng(0)
    nn, inputs, labels = torch.nn, np.float32(rng.normal(size=(20, 6, 6, 3))), np.arange(20) % 3
    parts = layers.Conv2D(2, 3), layers.BatchNormalization(epsilon=1e-5), layers.ReLU(), layers.MaxPool2D()
    model = tf.keras.Sequential([tf.keras.Input((6, 6, 3)), *parts, layers.GlobalAveragePooling2D(), layers.Dense(3)])
    model.set_weights([rng.uniform(0.5 if "var" in own.name else -0.5, 1, own.shape) for own in model.weights])
    parts = nn.Conv2d(3, 2, 3), nn.BatchNorm2d(2), nn.ReLU(), nn.MaxPool2d(2), nn.AdaptiveAvgPool2d(1), nn.Flatten()
    net, (kernel, *rest) = nn.Sequential(*parts, nn.Linear(2, 3)).eval(), model.get_weights()
    names = [name for name in net.state_dict() if "num_batches" not in name]
    arrays = [kernel.transpose(3, 2, 0, 1), *(own.T for own in rest)]
    net.load_state_dict(dict(zip(names, map(torch.tensor, arrays), strict=True)), strict=False)
    named, data = dict(net.named_parameters()), (torch.tensor(inputs).movedim(-1, 1), torch.tensor(labels))

    def loss(vector):
        own = zip(named.items(), vector.split([own.numel() for own in named.values()]), strict=True)
        state = {name: part.view_as(parameter) for (name, parameter), part in own}
        return nn.functional.cross_entropy(torch.func.functional_call(net, state, data[0]), data[1])

    matrix = torch.autograd.functional.hessian(loss, nn.utils.parameters_to_vector(named.values())).numpy()
    found = measure("hessian", net.train(), data)
    assert_within_tolerance(found, {"top_eigenvalue": np.linalg.eigvalsh(matrix)[-1], "trace": np.trace(matrix)})
    assert measure("hessian", model, (inputs, labels)) == pytest.approx(found, rel=1e-3)
    assert net.training and all(own.grad is None for own in net.parameters())


@pytest.mark.parametrize(("form", "margin"), [("Keras 2", 20), ("PyTorch", 20), ("PyTorch", 70)])
def test_curvature_is_not_rounded_away_in_a_model_that_is_very_sure(form, margin):
    inputs, labels = np.float32([[1, 0], [0, 1]] * 2), np.array([0, 1] * 2)
    if form == "PyTorch":
        model = needs_torch().nn.Linear(2, 2)
        model.weight.data, model.bias.data = margin * needs_torch().eye(2), needs_torch().zeros(2)
    else:
        model = linear_network(margin * np.eye(2))
    assert measure("hessian", model, (inputs, labels))["trace"] == pytest.approx(4 * np.exp(-margin), 0.01, 0)


@pytest.mark.parametrize("margin", [88, 300])
def test_curvature_that_underflows_is_refused(margin):
    with pytest.raises(ValueError, match="the Hessian underflows"):
        measure("hessian", linear_network(margin * np.eye(2)), (np.eye(2), [0, 1]))


def test_the_worst_case_of_a_convex_loss_lies_at_a_corner():
    rng = np.random.default_rng(0)
    network = NumpyNetwork([(rng.normal(size=(2, 3)), rng.normal(size=3))])
    inputs, labels, loss = np.float32(rng.normal(size=(30, 2))), np.arange(30) % 3, network.loss()
    corners = itertools.product((0.99, 1.01), repeat=9)
    losses = [loss.with_gradient(inputs, labels, loss.weights * own)[0] for own in (1, *corners)]
    found = adaptive_sharpness.complexity(network, ArrayTrainingSet(inputs, labels), rho=0.01)
    assert found == pytest.approx(max(losses) - losses[0], rel=1e-4)


def test_adaptive_sharpness_ignores_a_rescaling_between_layers():
    torch, (_, inputs, labels) = needs_torch(), case("vectors")
    torch.manual_seed(0)
    net = torch.nn.Sequential(torch.nn.Linear(7, 5), torch.nn.ReLU(), torch.nn.Linear(5, 3))
    before = measure("adaptive_sharpness", net, (inputs, labels))
    for own, factor in zip(net.parameters(), (64, 64, 1 / 64, 1), strict=True):
        own.data *= factor
    assert measure("adaptive_sharpness", net, (inputs, labels)) == pytest.approx(before, rel=1e-4)


def test_only_trainable_weights_count_and_an_embedding_is_one():
    torch, rng = needs_torch(), np.random.default_rng(0)
    torch.manual_seed(0)
    attention = torch.nn.TransformerEncoderLayer(4, 2, 4, 0, batch_first=True)
    net = torch.nn.Sequential(torch.nn.Embedding(9, 4), attention, torch.nn.Flatten(), torch.nn.Linear(20, 3))
    ids, labels = rng.integers(9, size=(12, 5)), np.arange(12) % 3
    net[1:].requires_grad_(False)
    network, examples = opened(net, (ids, labels))
    loss, inputs = network.loss(), examples.inputs(np.arange(12))
    torch.nn.functional.cross_entropy(net(torch.tensor(ids)), torch.tensor(labels)).backward()
    gradient = functools.partial(loss.with_gradient, inputs, labels)
    np.testing.assert_allclose(gradient(loss.weights)[1], net[0].weight.grad.ravel(), atol=1e-6)
    vector = np.float32(rng.normal(size=36))
    above, below = (gradient(loss.weights + step * vector)[1] for step in (1e-3, -1e-3))
    np.testing.assert_allclose(loss.hessian(inputs, labels)(vector), (above - below) / 2e-3, atol=2e-4)


@pytest.mark.parametrize("name", ["hessian", "adaptive_sharpness"])
def test_what_cannot_be_defined_is_refused(name):
    pairs, inputs, labels = case("vectors")
    (net, _), (model, _) = WHOLE["PyTorch"](pairs, inputs), WHOLE["Keras 2"](pairs, inputs)
    model.trainable = False
    for given, reason in (
        (NumpyNetwork(pairs).logits, "needs the model's gradients, which a function does not show"),
        (model, "the model has none. Unfreeze them"),
        (net.bfloat16(), "Give it in float32"),
    ):
        with pytest.raises(ValueError, match=f"^{name}: .*{reason}"):
            measure(name, given, (inputs, labels))


@pytest.mark.parametrize("name", ["hessian", "constrained_margin"])
def test_a_branch_without_second_derivatives_is_not_left_out_in_silence(name):
    rng, given = np.random.default_rng(0), tf.keras.Input((4, 4, 3))
    tf.keras.utils.set_random_seed(0)
    hidden = layers.Conv2D(3, 1, activation="tanh")(given)
    both = layers.Concatenate()([layers.Flatten()(own) for own in (hidden, layers.Resizing(6, 6)(hidden))])
    model, inputs = tf.keras.Model(given, layers.Dense(3)(both)), np.float32(rng.normal(size=(20, 4, 4, 3)))
    with pytest.raises(ValueError, match="needs second derivatives"):
        measure(name, model, (inputs, np.argmax(model(inputs), 1)))


def test_adapters_are_varied_as_they_were_trained():
    torch, peft, (pairs, inputs, labels) = needs_torch(), pytest.importorskip("peft"), case("vectors")
    config = peft.LoraConfig(r=2, target_modules=["1"], init_lora_weights=False)
    net = peft.get_peft_model(WHOLE["PyTorch"](pairs, inputs)[0], config)
    loss = opened(net, (inputs, labels))[0].loss()
    torch.nn.functional.cross_entropy(net(torch.tensor(inputs)), torch.tensor(labels)).backward()
    expected = torch.cat([own.grad.ravel() for own in net.parameters() if own.requires_grad])
    np.testing.assert_allclose(loss.with_gradient(inputs, labels, loss.weights)[1], expected, atol=1e-6)


def test_two_logits_cannot_be_normalised():
    with pytest.raises(ValueError, match="keep only their sign"):
        measure("adaptive_sharpness", linear_network(np.eye(2)), (np.eye(2), [0, 1]), normalise_logits=True)


@pytest.mark.parametrize("form", ["Keras 3", "PyTorch"])
def test_an_interruption_leaves_the_weights_as_they_were(form):
    class Interrupting:
        shape, dtype = (4, 7), np.dtype(np.float32)

        def __len__(self):
            return 4

        def __getitem__(self, _):
            raise KeyboardInterrupt

    pairs, inputs, labels = case("vectors")
    network, _ = opened(WHOLE[form](pairs, inputs)[0], (inputs, labels))
    before, loss = network.checksum(), network.loss()
    with pytest.raises(KeyboardInterrupt):
        loss.with_gradient(Interrupting(), labels[:4], 2 * loss.weights)
    assert network.checksum() == before
