"""A task's models and data in PyTorch are Keras's."""

import copy
import gzip
import re

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st

from pgdl.resources import DEMO_DATA, DEMO_TASK
from pgdl.tasks.zoo.architectures import describe_layers
from pgdl.tasks.zoo.spec import Recipe
from pgdl_ingestion.files import InputError
from pgdl_ingestion.frameworks import TORCH_LAYERS
from pgdl_ingestion.tasks import find_shards
from pgdl_ingestion.worker import config
from pgdl_ingestion.worker.dataset import load_dataset
from pgdl_ingestion.worker.models import assign_weights, build_model, layer_variables, load_model
from tests.ingestion.test_layers import CASES, SHAPES

torch = pytest.importorskip("torch", reason="needs PyTorch: make setup TORCH=1")
from pgdl_ingestion.worker.torch_backend import models, shards  # noqa: E402

HEAD = [{"layer_name": "Flatten"}, {"layer_name": "Dense", "units": 3}]


def assert_agree(keras_model, module, inputs):
    x = tf.constant(inputs, tf.float32)
    with tf.GradientTape() as tape:
        tape.watch(x)
        logits = keras_model(x, training=False)
        mixture = logits * np.linspace(1, 2, logits.shape[-1])
    moved = torch.tensor(x.numpy()).movedim(-1, 1).requires_grad_()
    found = module(moved)
    (gradient,) = torch.autograd.grad((found * torch.linspace(1, 2, found.shape[-1])).sum(), moved)
    for ours, theirs in ((found.detach(), logits), (gradient.movedim(1, -1), tape.gradient(mixture, x))):
        assert np.abs(ours.numpy() - theirs.numpy()).max() <= 1e-4 * np.abs(theirs).max() + 1e-9


def assert_layers_agree(layers, shape):
    rng, model = np.random.default_rng(0), build_model(layers, shape)
    weights = [
        [rng.normal(0, 0.4, v.shape) if len(v.shape) > 1 else rng.uniform(0.2, 1, v.shape) for v in layer]
        for layer in layer_variables(model)
    ]
    assign_weights(model, weights)
    module = models.build_module(layers, shape, weights)
    assert_agree(model, module, rng.normal(size=(3, *shape)))
    return module


def assert_folder_agrees(task, name):
    inputs = next(iter(load_dataset(list(find_shards(task, "train"))).batch(8)))[0].numpy()
    # Exact ties in a flat background would let each framework send a pool's gradient to another pixel.
    inputs += np.random.default_rng(0).normal(0, 0.01, inputs.shape)
    assert_agree(load_model(task / name)[0], models.load_model(task / name)[0].cpu(), inputs)


@pytest.mark.parametrize("name", ["model_0", "model_31"])
def test_the_demo(name):
    assert_folder_agrees(DEMO_DATA / "input_data" / DEMO_TASK, name)


@pytest.mark.parametrize("task", ["cifar_vgg", "cifar_nin"])
def test_the_cifar_tasks(cifar, task):
    for name in ("model_0", "model_13", "model_31"):
        assert_folder_agrees(cifar / "input_data" / task, name)


@pytest.mark.parametrize(("architecture", "head"), [("vgg", "dense"), ("conv", "linear"), ("resnet", "average")])
def test_the_zoo_is_made_of_ordinary_modules(architecture, head):
    recipe = Recipe(architecture, width=4, batch_norm=architecture != "vgg", dropout=0.1, head=head)
    module = assert_layers_agree(describe_layers(recipe, 3), [10, 7, 3])
    own = {type(part).__name__ for part in module.modules() if not type(part).__module__.startswith("torch.nn")}
    assert own == ({"Graph", "Merge"} if architecture == "resnet" else set())
    assert not any(part.training for part in module.modules())

    x, parameters = torch.ones(2, 3, 10, 7), dict(module.named_parameters())
    per_example = torch.func.vmap(
        torch.func.grad(lambda p, one: torch.func.functional_call(module, p, one[None]).sum()), (None, 0)
    )
    assert set(per_example(parameters, x)) == set(parameters) and torch.equal(copy.deepcopy(module)(x), module(x))


def test_every_layer_is_the_same_or_refused_by_name():
    refused = set()
    for name, arguments, rank in CASES:
        try:
            assert_layers_agree(
                [{"layer_name": name, **arguments}, *HEAD], SHAPES.get(rank, [4])
            ) if name in TORCH_LAYERS else None
        except InputError as error:
            refused.add(re.match(r"\w+", str(error))[0])
    assert refused == {"PReLU", "LayerNormalization"}  # with a slope for each place; over the places alone
    assert {name for name in TORCH_LAYERS if not config.is_known_layer(name)} == set()


sizes = st.integers(1, 3)
pairs = st.tuples(sizes, sizes).map(list)
paddings = st.sampled_from(["same", "same", "valid"])
spatial = st.one_of(
    st.fixed_dictionaries(
        {
            "layer_name": st.just("Conv2D"),
            "filters": sizes,
            "kernel_size": pairs,
            "strides": pairs,
            "padding": paddings,
            "activation": st.sampled_from([None, "tanh"]),
            "use_bias": st.booleans(),
        }
    ),
    st.fixed_dictionaries(
        {"layer_name": st.just("AveragePooling2D"), "pool_size": pairs, "strides": pairs, "padding": paddings}
    ),
    st.fixed_dictionaries(
        {"layer_name": st.just("BatchNormalization"), "epsilon": st.sampled_from([1e-3, 0.5]), "scale": st.booleans()}
    ),
)
max_pools = st.fixed_dictionaries(
    {"layer_name": st.just("MaxPool2D"), "pool_size": st.integers(1, 4), "strides": pairs, "padding": paddings}
)


@settings(max_examples=40)
@given(
    st.lists(max_pools, max_size=1),
    st.lists(spatial, max_size=2),
    st.tuples(st.integers(30, 35), st.integers(30, 35), sizes),
    st.booleans(),
)
def test_random_stacks_on_odd_sizes(pools, layers, shape, normalised):
    head = [HEAD[0], *[{"layer_name": "BatchNormalization"}] * normalised, HEAD[1]]
    assert_layers_agree([*pools, *layers, *head], list(shape))


def test_the_initial_weights_are_a_state_dict(data):
    module = models.load_model(data / "input_data/tiny/model_3")[0]
    start = copy.deepcopy(module)
    start.load_state_dict(module.initial_weights)
    assert (module[0][0].bias[0], start[0][0].bias[0]) == (3, -1)


def test_the_dataset_is_tensorflows_with_channels_first(data):
    for task in (DEMO_DATA / "input_data" / DEMO_TASK, data / "input_data/tiny"):
        paths = list(find_shards(task, "train"))
        inputs, labels = next(load_dataset(paths).batch(10_000).as_numpy_iterator())
        dataset = shards.ShardDataset(paths)
        x, y = next(iter(torch.utils.data.DataLoader(dataset, len(dataset))))
        assert (x.movedim(1, -1).numpy() == inputs).all() and y.dtype == torch.int64 and y.tolist() == labels.tolist()
    paths[1].write_bytes(gzip.compress(paths[1].read_bytes()))
    assert torch.equal(shards.ShardDataset(paths)[:][0], x)


def test_the_kits_own_shards(shared):
    paths = sorted(shared.glob("golden/kit_toy/sample_data/**/train/shard_*.tfrecord"))[:1]
    assert [y.item() for _, y in shards.ShardDataset(paths)] == [
        y.item() for _, y in load_dataset(paths).as_numpy_iterator()
    ]


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (lambda b: b[:-9], "truncated"),
        (lambda b: b[:-9] + b"x" + b[-8:], "damaged"),
        (lambda b: b"<html>" * 9, "damaged"),
    ],
)
def test_damaged_shards(data, damage, words):
    shard = find_shards(data / "input_data/tiny", "train")[0]
    shard.write_bytes(damage(shard.read_bytes()))
    with pytest.raises(InputError, match=words):
        shards.ShardDataset([shard])
