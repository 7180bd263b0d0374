"""Every weight is counted, as its layer uses it."""

import keras as keras3
import numpy as np
import pytest
import tf_keras as keras2

from pgdl import measure
from tests.networks.checks import answers, close_to
from tests.networks.test_keras_models import built, labelled
from tests.reading.small import F, Net, X, Y, clusters, dense, library, nn, pytestmark, seeded, squares, torch, trained  # noqa: F401

NAMES = ("path_norm", "spectral_margin", "pac_bayes_flatness:draws=1")
BOTH_KERAS = pytest.mark.parametrize("keras", [keras2, keras3], ids=["Keras 2", "Keras 3"])


def path_norm(net):
    ones = torch.ones(1, 10)
    for layer in net[::2]:
        ones = ones @ layer.weight.T**2 + layer.bias**2
    return pytest.approx(ones.sum().item(), rel=1e-5)


@pytest.mark.parametrize(
    ("prepare", "inputs"),
    [
        (lambda x: (x - 120) / 60, 60 * X + 120),
        (lambda x: (x - torch.arange(10)).div_(3), 3 * X + torch.arange(10)),
        (lambda x: x.log(), X.exp()),
        (lambda x: (x - x.mean(1, keepdim=True)) / x.std(1, keepdim=True), X),
    ],
)
def test_the_path_norm_starts_after_preprocessing(prepare, inputs):
    assert measure("path_norm", Net(lambda x, net: net(prepare(x)), dense()), (inputs, Y)) == path_norm(dense())


def test_frozen_parameters_before_the_first_layer_are_preprocessing():
    statistics = nn.ParameterList(nn.Parameter(torch.full([10], own), False) for own in (120.0, 60.0))
    net = Net(lambda x, own, net: net((x - own[0]) / own[1]), statistics, dense())
    assert measure(NAMES, net, (60 * X + 120, Y)) == close_to(measure(NAMES, dense(), (X, Y)))


@BOTH_KERAS
def test_preprocessing_inside_a_keras_model_is_no_part_of_its_norms(keras):
    class Subclassed(keras.Model):
        def __init__(self):
            super().__init__()
            self.inner = plain

        def call(self, x):
            return self.inner((x - 120) / 60)

    L, raw, names = keras.layers, 60 * X.numpy() + 120, (*NAMES, "weight_norm")
    plain = built(keras, (10,), L.Dense(5, "relu"), L.Dense(3))
    labels, adapted = labelled(plain, X.numpy())[1], L.Normalization()
    adapted.adapt(np.float32([[60] * 10, [180] * 10]))
    expected = close_to(measure(names, plain, (X.numpy(), labels)))
    for model in (
        Subclassed(),
        *(keras.Sequential([keras.Input((10,)), own, plain]) for own in (L.Rescaling(1 / 60, -2), adapted)),
    ):
        assert measure(names, model, (raw, labels)) == expected


@pytest.mark.parametrize("rank", [1, 2, 3])
@pytest.mark.parametrize(("kind", "groups"), [("Conv", 2), ("ConvTranspose", 1), ("ConvTranspose", 2)])
def test_batch_norm_folds_into_every_convolution(rank, kind, groups):
    inputs, labels = clusters((4, *[3] * rank), 60)
    first, norm = getattr(nn, f"{kind}{rank}d")(4, 6, 2, groups=groups), getattr(nn, f"BatchNorm{rank}d")(6)
    rest = nn.ReLU(), nn.Flatten(), nn.Linear(first(inputs)[0].numel(), 3)
    net = trained(nn.Sequential(first, norm, *rest), inputs, labels, steps=5)
    found, scale = measure(NAMES, net, (inputs, labels)), norm.weight / (norm.running_var + norm.eps).sqrt()
    expected_logits = net(inputs)
    by_output = scale.view(6, 1) if kind == "Conv" else scale.view(groups, -1).repeat_interleave(4 // groups, 0)
    first.weight.data *= by_output[(..., *[None] * rank)]
    first.bias.data = (first.bias - norm.running_mean) * scale + norm.bias
    folded = nn.Sequential(first, *rest)
    assert torch.allclose(folded(inputs), expected_logits, atol=1e-4)
    assert found == close_to(measure(NAMES, folded, (inputs, labels)))


@BOTH_KERAS
@pytest.mark.parametrize("kind", ["Conv1DTranspose", "DepthwiseConv1D", "SeparableConv1D"])
def test_batch_norm_folds_into_every_keras_convolution(keras, kind):
    def network(*norm):
        first = getattr(L, kind)(*([2] if kind.startswith("Depthwise") else [4, 2]))
        return built(keras, (3, 4), first, *norm, L.ReLU(), L.Flatten(), L.Dense(3))

    L = keras.layers
    model, folded = network(L.BatchNormalization(epsilon=1e-9)), network()
    *kernels, bias, gamma, beta, mean, variance, last, last_bias = model.get_weights()
    scale = gamma / np.sqrt(variance)
    kernels[-1] = kernels[-1] * (scale if kind.startswith("Separable") else scale[:, None])
    folded.set_weights([*kernels, (bias - mean) * scale + beta, last, last_bias])
    data = labelled(model, clusters((3, 4), 60)[0].numpy())
    assert measure(NAMES, model, data) == close_to(measure(NAMES, folded, data))


def test_a_batch_norm_in_buffers_and_by_hand_counts_as_the_layer():
    class Frozen(nn.Module):
        def forward(self, x):
            scale = self.weight * (self.running_var + 1e-5).rsqrt()
            return x * scale.view(1, -1, 1, 1) + (self.bias - self.running_mean * scale).view(1, -1, 1, 1)

    data, frozen = clusters((3, 4, 4), 90), Frozen()
    net = trained(
        nn.Sequential(nn.Conv2d(3, 4, 2), nn.BatchNorm2d(4), nn.ReLU(), nn.Flatten(), nn.Linear(36, 3)), *data
    )
    for name, value in net[1].state_dict().items():
        frozen.register_buffer(name, value)
    names = (*NAMES, "weight_norm", "jacobian", "mixup_margin")
    assert measure(names, nn.Sequential(net[0], frozen, *net[2:]), data) == close_to(measure(names, net, data))


@pytest.mark.parametrize(
    "first",
    [
        lambda x, w, b: (w @ x.T + b[:, None]).T,
        lambda x, w, b: F.linear(x, w) + b.repeat(len(x), 1),
        lambda x, w, b: b + torch.einsum("oi,bi->bo", w, x),
        lambda x, w, b: (F.linear(x, w / b[:, None]) + 1) * b,
    ],
)
def test_a_bias_or_a_scale_by_hand_counts_as_the_layers(first):
    net = Net(lambda x, net: net[1:](first(x, net[0].weight, net[0].bias)), dense())
    assert measure("path_norm", net, (X, Y)) == path_norm(dense())


def test_a_losses_class_weights_are_not_the_models():
    net = Net(lambda x, net, loss: net(x), dense(), nn.CrossEntropyLoss(torch.ones(3)))
    assert measure("weight_norm", net, None) == squares(net.parameters())


OF_LAYERS = ("path_norm", "spectral_margin", "jacobian", "kv_margin")


@pytest.mark.parametrize(
    ("usual", "by_hand"),
    [
        (F.hardswish, lambda x: x * F.relu6(x + 3) / 6),
        (F.mish, lambda x: x * F.softplus(x).tanh()),
        (F.relu, lambda x: (x + x.abs()) / 2),
        (nn.GELU("tanh"), lambda x: 0.5 * x * (1 + torch.tanh((2 / np.pi) ** 0.5 * (x + 0.044715 * x**3)))),
    ],
)
def test_an_activation_by_hand_is_one_layer_with_no_scale(usual, by_hand):
    def values(activation):
        return measure(OF_LAYERS, Net(lambda x, net: net[2:](activation(net[0](x))), dense()), (X, Y))

    assert values(by_hand) == close_to(values(usual))


@BOTH_KERAS
def test_an_activation_by_hand_is_one_keras_layer(keras):
    L = keras.layers
    usual = built(keras, (10,), L.Dense(8), L.Activation("swish"), L.Dense(3))
    hidden = usual.layers[0](inputs := keras.Input((10,)))
    by_hand = keras.Model(inputs, usual.layers[2](hidden * (1 + L.Activation("tanh")(hidden / 2)) / 2))
    data = labelled(usual, X.numpy())
    assert measure(OF_LAYERS, by_hand, data) == close_to(measure(OF_LAYERS, usual, data))


def test_a_keras_model_that_scales_in_its_own_code_is_refused():
    class Subclassed(keras2.Model):
        def __init__(self):
            super().__init__()
            self.inner = keras2.layers.Dense(3)

        def call(self, x):
            return self.inner(x) / 2

    values, reasons = answers(Subclassed(), (X.numpy(), Y.numpy()), ("train_error", "spectral_margin"))
    assert list(values) == ["train_error"] and "Give that step a layer" in reasons["spectral_margin"]


@pytest.mark.parametrize("share", [0.5, 0.002])
def test_experts_count_wherever_in_the_data_they_are_reached(share):
    def forward(x, router, common, rare, unused):
        is_rare, logits = router(x)[:, 0] > limit, common(x)
        return torch.where(is_rare[:, None], rare(x), logits) if is_rare.any() else logits

    inputs, labels = clusters((10,), 3000)
    net = Net(forward, *(nn.Linear(10, 3) for _ in range(4)))
    limit, before = net.parts[0](inputs)[:, 0].quantile(1 - share).item(), squares(net.parameters())
    values, reasons = answers(net, (inputs, labels), ("weight_norm", "spectral_margin"))
    assert (
        values == {"weight_norm": squares(net.parts[:3].parameters())} and before == squares(net.parameters()).expected
    )
    assert "other layers for other examples" in reasons["spectral_margin"]


def test_an_offloaded_layer_serves_the_measures_of_outputs_and_no_others():
    accelerate, net = library("accelerate"), dense()
    accelerate.cpu_offload(net[0], "cpu")
    values, reasons = answers(net, (X, Y), ("train_error", "weight_norm", "path_norm", "vc_dimension"))
    assert values == measure(["train_error"], dense(), (X, Y))
    assert all("0.weight is only a placeholder" in reason for reason in reasons.values())


def test_shards_are_refused(tmp_path):
    from torch.distributed.fsdp import FullyShardedDataParallel, fully_shard

    torch.distributed.init_process_group("gloo", store=torch.distributed.HashStore(), rank=0, world_size=1)
    try:
        wrapped = FullyShardedDataParallel(dense(), device_id=torch.device("cpu"), use_orig_params=True)
        for net in (fully_shard(dense()), wrapped):
            with pytest.raises(ValueError, match="placeholder or a shard"):
                measure("weight_norm", net, (X, Y))
    finally:
        torch.distributed.destroy_process_group()


@pytest.mark.parametrize("reentrant", [True, False])
def test_gradient_checkpoints_change_no_value(reentrant):
    from torch.utils.checkpoint import checkpoint

    net = Net(lambda x, net: net[3:](checkpoint(net[:3], x, use_reentrant=reentrant)), dense())
    names = ("jacobian", "boundary_scaling", "vpm", "path_norm")
    assert answers(net, (X, Y), names) == answers(dense(), (X, Y), names)


def test_recurrent_layers_run_without_cudnn_which_has_no_backward_pass_for_them():
    seen = set()
    net = Net(
        lambda x, rnn: seen.add(torch.backends.cudnn.enabled) or rnn(x[:, None])[0][:, 0],
        nn.LSTM(10, 3, batch_first=True),
    )
    measure(["jacobian", lambda model, data: model(data[0]).sum().item()], net, (X, Y))
    assert seen == {False} and torch.backends.cudnn.enabled
