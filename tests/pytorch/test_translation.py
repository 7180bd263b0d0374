"""PyTorch models, translated for `data import`."""

import functools
import itertools
import json
import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import tf_keras

from pgdl import measure
from pgdl.tasks.importing.description import require_same_logits
from pgdl_ingestion.worker.config import checked_layers
from pgdl_measures.network import predict_logits
from tests.keras_models import open_task
from tests.networks.checks import answers, assert_same_readings, readings_of
from tests.support import read, run_script

torch = pytest.importorskip("torch", reason="needs PyTorch: make setup TORCH=1")
from pgdl.tasks.importing.pytorch.files import TorchReader  # noqa: E402
from pgdl.tasks.importing.pytorch.translation import translate  # noqa: E402
from pgdl_ingestion.worker.torch_backend.models import build_module  # noqa: E402
from pgdl_ingestion.worker.torch_backend.precision import Precision  # noqa: E402
from tests.pytorch import nets  # noqa: E402

nn, F = torch.nn, torch.nn.functional
pytestmark = pytest.mark.filterwarnings("ignore:The model's accuracy")
X = torch.tensor(np.random.default_rng(0).normal(size=(48, 3, 16, 16)), dtype=torch.float32)
Y = torch.arange(48) % 3


class Forward(nn.Module):
    """A convolution, a function of its [4, 11, 10] output and these modules, and a linear layer."""

    def __init__(self, function, *parts):
        super().__init__()
        self.function, self.parts = function, nn.ModuleList(parts)
        self.conv, self.fc, self.gain = nn.Conv2d(3, 4, (6, 7)), nn.LazyLinear(3), nn.Parameter(torch.rand(4, 1, 1))
        self(X)
        for name, parameter in self.parts.named_parameters():
            parameter.data.uniform_(-0.5 if "bias" in name else 0.1, 0.5)

    def forward(self, x):
        return self.fc(self.function(self.conv(x), *self.parts, *[self.gain] * (not self.parts)).flatten(1))


FORWARDS = {
    "convolutions": lambda: Forward(
        lambda x, *parts: nn.Sequential(*parts)(x),
        nn.Conv2d(4, 8, 3, 2, 1, groups=4),
        nn.Conv2d(8, 4, 2, padding="same", groups=2),
        nn.Conv2d(4, 4, 3, padding=2, dilation=2, padding_mode="reflect"),
        nn.Conv2d(4, 2, 1, 2),
    ),
    "max pools": lambda: Forward(lambda x, _: F.max_pool2d(F.max_pool2d(x, 3, 2, 1), 2, ceil_mode=True)),
    "average pools": lambda: Forward(
        lambda x, _: F.avg_pool2d(
            F.avg_pool2d(F.avg_pool2d(x, 3, 1, 1), 3, 2, 1, count_include_pad=False), 3, 2, 1, ceil_mode=True
        )
    ),
    "adaptive pools": lambda: Forward(
        lambda x, _: F.adaptive_avg_pool2d(F.adaptive_max_pool2d(F.adaptive_avg_pool2d(x, (8, 4)), 2), 3)
    ),
    "norms": lambda: Forward(
        lambda x, *parts: nn.Sequential(*parts)(x),
        nn.GroupNorm(2, 4),
        nn.PReLU(4),
        nn.LayerNorm([4, 11, 10]),
        nn.InstanceNorm2d(4),
        nn.BatchNorm2d(4, affine=False),
        nn.Flatten(),
        nn.BatchNorm1d(440),
        nn.PReLU(),
    ),
    "activations": lambda: Forward(
        lambda x, _: torch.cat(
            [
                f(x)
                for f in (
                    F.gelu,
                    F.silu,
                    F.elu,
                    F.selu,
                    F.mish,
                    F.leaky_relu,
                    F.hardswish,
                    F.hardsigmoid,
                    F.hardtanh,
                    F.softplus,
                    torch.tanh,
                    nn.GELU("tanh"),
                )
            ],
            1,
        )
    ),
    "constants": lambda: Forward(lambda x, gain: (1 - x) * gain / 3 - torch.arange(10.0) + gain + -x),
    "squeeze and excite": lambda: Forward(
        lambda x, fc: x * torch.sigmoid(fc(x.mean((2, 3)))).view(-1, 4, 1, 1).expand_as(x), nn.Linear(4, 4)
    ),
    "channels last inside": lambda: Forward(
        lambda x, norm, fc: x + fc(norm(x.permute(0, 2, 3, 1))).permute(0, 3, 1, 2), nn.LayerNorm(4), nn.Linear(4, 4)
    ),
    "a shortcut of slices": lambda: Forward(lambda x, _: F.pad(x[:, :, ::2, 1::2], (0, -1, 1, 0, 1, 1))),
    "a channel shuffle": lambda: Forward(
        lambda x, _: torch.cat(x.view(-1, 2, 2, 11, 10).transpose(1, 2).reshape(x.shape).chunk(2, 1)[::-1], 1)
    ),
    "sequences": lambda: Forward(
        lambda x, conv: F.max_pool1d(conv(x.mean(-1)), 2).amax(-1) + x.flatten(2).sum(2) + x[:, :, 0, 1],
        nn.Conv1d(4, 4, 3, 2, 1),
    ),
    "weight norm": lambda: Forward(lambda x, conv: conv(x), nn.utils.parametrizations.weight_norm(nn.Conv2d(4, 2, 3))),
}


@pytest.mark.parametrize("name", FORWARDS)
def test_there_and_back(name):
    torch.manual_seed(0)
    net, inputs = FORWARDS[name]().eval(), X[:4].movedim(1, -1).numpy()
    description, expected = translate(net, inputs, channels_first=True).description, net(X[:4]).detach().numpy()
    layers = checked_layers(json.loads(json.dumps(description.layers)))
    back = build_module(layers, description.input_shape, description.weights)
    for found in (predict_logits(description.build(), inputs).numpy(), back(X[:4]).detach().numpy()):
        assert np.abs(found - expected).max() < 1e-4 * np.abs(expected).max()


@pytest.mark.parametrize("name", FORWARDS)
def test_a_module_has_the_values_of_its_translation(name):
    torch.manual_seed(0)
    net, inputs = FORWARDS[name]().eval(), X.movedim(1, -1).numpy()
    model, names = translate(net, inputs[:4], channels_first=True).description.build(), ["mixup_margin"]
    names += ["weight_norm"] * (name != "constants")  # a translation holds a parameter once for each use
    assert measure(names, net, (X, Y)) == pytest.approx(measure(names, model, (inputs, Y.numpy())), rel=1e-3)


def twins(ending=(), classes=3):
    torch.manual_seed(0)
    net = nn.Sequential(
        nn.Conv2d(3, 4, 3, padding=1), nn.Tanh(), nn.MaxPool2d(2), nn.Flatten(), nn.Linear(256, classes), *ending
    )
    layers, (kernel, bias, matrix, offset) = tf_keras.layers, (p.detach().numpy() for p in net.parameters())
    model = tf_keras.Sequential(
        [
            layers.Conv2D(4, 3, padding="same", input_shape=(16, 16, 3)),
            layers.Activation("tanh"),
            layers.MaxPool2D(),
            layers.Flatten(),
            layers.Dense(classes),
        ]
    )
    model.set_weights(
        [kernel.transpose(2, 3, 1, 0), bias, matrix.reshape(-1, 4, 8, 8).transpose(2, 3, 1, 0).reshape(256, -1), offset]
    )
    net.initial_weights, model.initial_weights = (
        {k: v / 2 for k, v in net.state_dict().items()},
        [w / 2 for w in model.get_weights()],
    )
    return net, model


def test_a_module_gives_what_its_keras_twin_gives():
    net, model = twins([nn.LogSoftmax(1)])
    assert_same_readings(readings_of(net, (X, Y)), readings_of(model, (X.movedim(1, -1).numpy(), Y.numpy())))


def test_a_single_squeezed_output_is_a_binary_classifier():
    net, model = twins([nn.Sigmoid(), nn.Flatten(0)], classes=1)
    assert measure("mixup_margin", net, (X, Y % 2)) == pytest.approx(
        measure("mixup_margin", model, (X.movedim(1, -1).numpy(), Y.numpy() % 2)), rel=1e-3
    )


def test_every_form_of_the_data_gives_one_value_and_the_model_is_left_alone():
    net, data = (
        Forward(lambda x, *parts: nn.Sequential(*parts)(x), nn.BatchNorm2d(4), nn.Dropout()).train(),
        torch.utils.data,
    )
    net.fc.eval()
    dataset = data.TensorDataset(X, Y)
    before, random = {name: value.clone() for name, value in net.state_dict().items()}, torch.get_rng_state()
    forms = [(X, F.one_hot(Y)), dataset, data.DataLoader(dataset, 5, shuffle=True, drop_last=True)]
    assert (
        len(
            {
                measure("mixup_margin", model, form)
                for model, form in zip([net, net, nn.DataParallel(net)], forms, strict=True)
            }
        )
        == 1
    )
    assert (net.training, net.parts[0].training, net.fc.training) == (True, True, False) and torch.equal(
        random, torch.get_rng_state()
    )
    assert all(torch.equal(value, before[name]) for name, value in net.state_dict().items())


@pytest.mark.parametrize(
    ("function", "parts", "words"),
    [
        (lambda x, _: x.cumsum(1), (), "cannot translate aten.cumsum"),
        (lambda x, up: up(x), [nn.ConvTranspose2d(4, 2, 2)], "cannot translate aten.conv_transpose2d.input in parts.0"),
        (lambda x, _: x - x.mean(0), (), "aten.mean.dim across the batch"),
        (lambda x, _: F.dropout(x), (), "in training mode"),
        (lambda x, _: x if x.sum() > 0 else -x, (), "torch.export cannot capture it"),
        (lambda x, _: [x[:, :2].mul_(2), x][1], (), "differ from the original's"),
    ],
)
def test_what_cannot_be_translated_is_named(function, parts, words):
    inputs = X[:4].movedim(1, -1).numpy()
    with pytest.raises(ValueError, match=words):
        checkpoint = translate(Forward(function, *parts), inputs, channels_first=True)
        require_same_logits(predict_logits(checkpoint.description.build(), inputs).numpy(), checkpoint.logits)


@pytest.mark.parametrize("kind", [nets.ResNet18, nets.MobileNetV2, nets.DenseNet])
@pytest.mark.large
def test_every_measure_runs_on_the_usual_networks(kind):
    torch.manual_seed(0)
    net = nets.settled(kind(), X).eval()
    values, reasons = answers(net, (X, Y))
    assert list(reasons) == ["distance_from_init"]
    assert np.isfinite(list(values.values())).all()
    assert values["weight_norm"] == pytest.approx(
        sum(float(v.square().sum()) for v in net.state_dict().values() if v.ndim), rel=1e-5
    )


@pytest.mark.parametrize("order", ["torch, tensorflow", "tensorflow, torch"])
def test_both_frameworks_in_one_process_with_keras_3(order, monkeypatch):
    monkeypatch.delenv("TF_USE_LEGACY_KERAS")
    script = f"""import {order}, pgdl
from torch import nn
net = nn.Sequential(nn.Conv2d(1, 2, 3, 2, 1), nn.MaxPool2d(3, 2, 1), nn.Flatten(), nn.Linear(8, 2))
value = pgdl.measure("jacobian", net, (torch.rand(9, 1, 8, 8), torch.arange(9) % 2))
print("value", value > 0, hasattr(tensorflow.keras, "ops"))"""
    assert "value True True" in run_script(script).text


def save_study(names, how):
    rows, accuracies = [], []
    np.savez("train", x=X[:24], y=Y[:24])
    np.savez("test", x=X[24:], y=Y[24:])
    for number, (name, width) in enumerate(itertools.product(names, [4, 6])):
        torch.manual_seed(number)
        net = nets.build({"net": name, "width": width})
        torch.save(net.state_dict(), f"{number}_start.pt")
        how(nets.settled(net, X).eval(), number)
        rows.append((next(iter(Path().glob(f"{number}.*"))), f"{number}_start.pt", name, width))
        accuracies.append((net(X[24:]).argmax(1) == Y[24:]).double().mean().item())
    pd.DataFrame(rows, columns=["checkpoint", "initial_checkpoint", "net", "width"]).to_csv("runs.csv", index=False)
    return net, accuracies


IMPORT = ("data", "import", "runs.csv", "--train", "train.npz", "--test", "test.npz", "--data", "tasks")


@pytest.mark.parametrize(
    "names",
    [
        ["OneUnit", "OneUnit", "OneBlock"],
        pytest.param(["ResNet18", "MobileNetV2", "DenseNet"], marks=pytest.mark.large),
    ],
)
def test_import_of_state_dicts_and_exported_programs(pgdl, tmp_path, names):
    def save(net, number):
        if number % 2:
            batch = {0: torch.export.Dim("batch")} if number == 1 else None
            program = torch.export.export(net, (X[:5],), dynamic_shapes=[batch])
            torch.export.save(program.run_decompositions() if number == 3 else program, f"{number}.pt2")
        else:
            torch.save({"epoch": 3, "state_dict": nn.DataParallel(net).state_dict()}, f"{number}.pth")

    last, accuracies = save_study(names, save)
    assert "give --model file.py:function" in pgdl(*IMPORT).text
    result = pgdl(*IMPORT, "--model", f"{nets.__file__}:build")
    assert result.status == 0, result.text
    assert [
        entry["metrics"]["test_acc"] for entry in read("tasks/reference_data/runs/model_configs.json").values()
    ] == accuracies
    dataset, model = open_task(tmp_path / "tasks", "runs")
    last.initial_weights = torch.load("5_start.pt")
    for name in ("distance_from_init", "jacobian"):
        assert measure(name, model("model_5"), dataset) == pytest.approx(
            measure(name, last, (X[:24], Y[:24])), rel=1e-4
        )


def test_a_pickled_model_or_other_weights_are_refused(pgdl):
    save_study(["OneBlock", "OneUnit"], lambda net, number: torch.save(net, f"{number}.pt"))
    flags = (*IMPORT, "--model", f"{nets.__file__}:build")
    assert "0.pt: is damaged, or holds more than tensors and could run code" in pgdl(*flags).text
    torch.save(nets.OneBlock(5).state_dict(), "0.pt")
    text = pgdl(*flags).text
    assert "0.pt: does not fit the model that was built for its row" in text and "--load study.py:load" in text


def test_a_state_dict_without_its_batch_counters():
    Path("models.py").write_text(
        "from torch import nn\ndef build(): return nn.Sequential(nn.Conv2d(3, 3, 1), nn.BatchNorm2d(3), nn.Flatten())"
    )
    reader, net = TorchReader("models.py:build", images=False), runpy.run_path("models.py")["build"]().eval()
    net[1].running_mean += 1
    torch.save({f"module.{key}": own for key, own in net.state_dict().items() if "tracked" not in key}, "old.pt")
    checkpoint = reader.read(Path("old.pt"), Path("old.pt"), reader.examples(X[:4].numpy(), Path("old.pt"), {}), {})
    require_same_logits(checkpoint.logits, net(X[:4]).detach().numpy())


@pytest.mark.parametrize("groups", [1, 3])
def test_a_stride_with_a_dilation_is_refused_in_one_line(groups):
    net = nn.Sequential(nn.Conv2d(3, 3, 3, stride=2, dilation=2, groups=groups), nn.Flatten())
    with pytest.raises(ValueError, match=r"^[^\n]*with both a stride and a dilation[^\n]*$"):
        translate(net, X[:4].movedim(1, -1).numpy(), True)


def test_a_module_that_is_called_twice_counts_once():
    net = Forward(lambda x, conv: conv(torch.tanh(conv(x))), nn.Conv2d(4, 4, 3))
    used = [parameter for name, parameter in net.named_parameters() if name != "gain"]
    assert measure("weight_norm", net, (X, Y)) == pytest.approx(sum(p.square().sum().item() for p in used), rel=1e-5)


@pytest.mark.parametrize(
    ("switch", "value"),
    [("", "tf32"), ("", "ieee"), ("cudnn.conv", "ieee"), ("cudnn.rnn", "ieee"), ("cuda.matmul", "tf32")],
)
def test_the_newer_switches_for_tf32_are_set_aside_and_then_put_back(switch, value):
    backends, usual, seen = torch.backends, Precision.current(), set()

    def note(x, _):
        seen.update([backends.cudnn.conv.fp32_precision, backends.cuda.matmul.fp32_precision])
        return x

    net = Forward(note)
    try:
        functools.reduce(getattr, filter(None, switch.split(".")), backends).fp32_precision = value
        before = Precision.current()
        seen.clear()
        assert measure("weight_norm", net, (X, Y)) > 0 and seen and "tf32" not in seen
        assert Precision.current() == before and value in before.newer
    finally:
        usual.apply()


def test_an_edit_to_a_module_that_the_models_file_imports_is_noticed(pgdl):
    save_study(["OneUnit", "OneUnit", "OneBlock"], lambda net, number: torch.save(net.state_dict(), f"{number}.pt"))
    Path("models.py").write_text("def build(row):\n    import parts\n    return parts.build(row)")
    Path("parts.py").write_text(Path(nets.__file__).read_text())
    flags = (*IMPORT, "--model", "models.py:build")
    assert pgdl(*flags).status == pgdl(*flags).status == 0
    Path("parts.py").write_text(Path(nets.__file__).read_text().replace("ReLU6", "ReLU"))
    assert "already has a task runs, from other files" in pgdl(*flags).text
