"""PyTorch modules as people write them."""

import copy
import random
from collections import UserDict
from types import SimpleNamespace

import numpy as np
import pytest

import pgdl
from pgdl.submissions.catalogue import MEASURES
from tests.networks.checks import NOT_ON_TOKENS, ON_IMAGES, answers, close_to, needs_torch
from tests.support import run_script

torch = needs_torch()
from pgdl.tasks.importing.pytorch.translation import translate  # noqa: E402
from tests.pytorch import nets  # noqa: E402
from tests.reading.small import Net, seeded  # noqa: E402, F401

nn, F, loading = torch.nn, torch.nn.functional, torch.utils.data
pytestmark = pytest.mark.filterwarnings("ignore:The model's accuracy")

X = torch.tensor(np.random.default_rng(0).normal(size=(64, 3, 8, 8)), dtype=torch.float32)
Y = torch.arange(64) % 3
TEXTS = [{"input_ids": np.random.default_rng(n).integers(1, 20, 2 + n % 5).tolist(), "label": n % 3} for n in range(64)]
IDS = torch.tensor([row["input_ids"] + [0] * (9 - len(row["input_ids"])) for row in TEXTS])
WITHOUT_A_START = set(MEASURES) - {"distance_from_init"}
FEW = ("gap_estimate", "boundary_scaling", "mixup_margin", "pac_bayes_flatness", "weight_norm")


def small(channels=3):
    return nn.Sequential(
        nn.Conv2d(channels, 4, 3), nn.BatchNorm2d(4), nn.ReLU(True), nn.Dropout(), nn.Flatten(), nn.Linear(144, 3)
    )


def labelled(net, inputs=X):
    with torch.no_grad():
        logits = net.eval()(inputs)
        list(net.parameters())[-1].sub_(logits.mean(0))
    return inputs, (logits - logits.mean(0)).argmax(1)


def test_a_residual_network_has_the_values_of_its_keras_twin():
    net = nets.settled(
        nn.Sequential(
            nn.Conv2d(3, 4, 3, padding=1),
            nn.MaxPool2d(3, 2, 1),
            nets.BasicBlock(4, 8, 2),
            nets.InvertedResidual(8, 8, 1),
            nn.AdaptiveAvgPool2d(1),
            nn.Flatten(),
            nn.Linear(8, 3),
        ),
        X,
    )
    data, inputs = labelled(net), X.movedim(1, -1).numpy()
    twin = translate(net, inputs[:4], channels_first=True).description.build()
    values, reasons = answers(net, data, WITHOUT_A_START)
    assert not reasons and values == close_to(answers(twin, (inputs, data[1].numpy()), WITHOUT_A_START)[0])


@pytest.mark.parametrize(
    "wrap",
    [
        lambda net: Net(lambda x, net: (net(x), x), net),
        lambda net: Net(lambda x, net: {"loss": x.sum(), "logits": net(x)}, net),
        lambda net: Net(lambda x, net: SimpleNamespace(logits=net(x).softmax(1).squeeze()), net),
        lambda net: Net(lambda x, net: net[4:](torch.no_grad()(net[:4])(x)), net),
        lambda net: Net(lambda x, net: net[5](net[:4](x).view(len(x), -1)), net),
        lambda net: net.requires_grad_(False),
        nn.DataParallel,
        torch.compile,
        lambda net: Net(lambda x, net: net(x), torch.compile(net)),
        lambda net: torch.export.export(net, (X[:5],), dynamic_shapes=[{0: torch.export.Dim("batch")}]).module(),
    ],
    ids=[
        "tuple",
        "dict",
        "softmax",
        "no_grad",
        "view",
        "frozen",
        "parallel",
        "compiled",
        "compiled inside",
        "exported",
    ],
)
def test_a_wrapping_changes_no_value(wrap):
    net = small()
    data = labelled(net)
    assert answers(wrap(copy.deepcopy(net)), data, FEW)[0] == close_to(answers(net, data, FEW)[0])


def test_half_precision_stays_and_gives_nearly_the_same():
    net = small()
    data, half, names = labelled(net), copy.deepcopy(net).bfloat16(), ("mixup_margin", "path_norm", "jacobian")
    assert answers(half, data, names)[0] == pytest.approx(answers(net, data, names)[0], rel=0.05)
    assert half[0].weight.dtype == torch.bfloat16


def unrolled(x, cell, fc):
    states = x.new_zeros(len(x), 4, 5)
    for step in range(1, 4):
        states[:, step] = cell(x[:, :, step].flatten(1), states[:, step - 1].clone())
    return fc(states.mean(1))


def transformer(batch_first=True):
    return nn.TransformerEncoder(
        nn.TransformerEncoderLayer(8, 2, 16, batch_first=batch_first), 1, enable_nested_tensor=batch_first
    )


@pytest.mark.parametrize(
    "make",
    [
        lambda: Net(lambda x, body, fc: fc(body(x.flatten(1, 2)).mean(1)), transformer(), nn.Linear(8, 3)),
        lambda: Net(
            lambda x, rnn, fc: fc(rnn(x.mean(1))[1][0][-1]), nn.LSTM(8, 5, 2, batch_first=True), nn.Linear(5, 3)
        ),
        lambda: Net(
            lambda x, up, norm, fc: fc(F.normalize(norm(F.interpolate(up(x), size=4)).flatten(1))),
            *(nn.ConvTranspose2d(3, 2, 2), nn.RMSNorm(4), nn.Linear(32, 3)),
        ),
        lambda: Net(unrolled, nn.GRUCell(24, 5), nn.Linear(5, 3)),
    ],
    ids=["transformer", "LSTM", "normalize, RMSNorm, interpolate", "a loop"],
)
def test_every_measure_runs_on_what_no_translation_covers(make):
    net = make()
    net.initial_weights = {name: value / 2 for name, value in net.state_dict().items()}
    values, reasons = answers(net, labelled(net))
    assert not reasons and np.isfinite(list(values.values())).all()
    assert values["weight_norm"] == pytest.approx(sum(p.square().sum().item() for p in net.parameters()))


def test_attention_is_the_same_with_the_batch_first_or_second():
    first = Net(lambda x, body, fc: fc(body(x).mean(1)), transformer(), nn.Linear(8, 3))
    second = Net(lambda x, body, fc: fc(body(x.transpose(0, 1)).mean(0)), transformer(False), nn.Linear(8, 3))
    data = labelled(first, X[:, :, 0])
    second.load_state_dict(first.state_dict())
    names = WITHOUT_A_START - ON_IMAGES
    values, reasons = answers(first, data, names)
    assert set(reasons) == {"gap_estimate"}  # since the labels are the model's own, which no example could teach
    assert answers(second, data, names) == (close_to(values), reasons)


class Masked(nn.Module):
    def __init__(self):
        super().__init__()
        self.embedding, self.body, self.fc = nn.Embedding(20, 8), transformer(), nn.Linear(8, 3)

    def forward(self, ids, attention_mask):
        hidden = self.body(self.embedding(ids), src_key_padding_mask=attention_mask == 0)
        return self.fc((hidden * attention_mask[..., None]).sum(1) / attention_mask.sum(1, keepdim=True))


class Packed(Masked):
    def __init__(self):
        super().__init__()
        self.body = nn.GRU(8, 8)

    def forward(self, ids, attention_mask):
        packed = nn.utils.rnn.pack_padded_sequence(self.embedding(ids), attention_mask.sum(1), True, False)
        return self.fc(self.body(packed)[1][0])


def hugging_face(kind, **settings):
    transformers = pytest.importorskip("transformers", reason="needs transformers: make setup TORCH=1")
    task = "Sequence" if kind in ("DistilBert", "GPT2") else "Image"
    return getattr(transformers, f"{kind}For{task}Classification")(
        getattr(transformers, f"{kind}Config")(num_labels=3, **settings)
    )


def distilbert(**settings):
    return hugging_face(
        "DistilBert", vocab_size=20, dim=8, n_layers=1, n_heads=2, hidden_dim=16, initializer_range=0.5, **settings
    )


@pytest.mark.parametrize(
    "make",
    [
        Masked,
        Packed,
        lambda: nn.Sequential(nn.EmbeddingBag(20, 8, padding_idx=0), nn.Linear(8, 8), nn.Tanh(), nn.Linear(8, 3)),
        distilbert,
        lambda: distilbert(attn_implementation="eager"),
        lambda: hugging_face("GPT2", vocab_size=21, n_embd=8, n_layer=1, n_head=2, pad_token_id=20),
    ],
    ids=["transformer", "packed GRU", "bag", "DistilBERT", "DistilBERT, eager", "GPT-2"],
)
def test_tokens_give_one_value_padded_or_not(make):
    net = make()
    values, reasons = answers(net, TEXTS, WITHOUT_A_START)
    assert set(reasons) == NOT_ON_TOKENS and all("tokens" in reason for reason in reasons.values())
    padding = net.config.pad_token_id if hasattr(net, "config") else 0
    padded = loading.TensorDataset(IDS.masked_fill(IDS == 0, padding), (IDS > 0).long(), Y)
    assert answers(net, padded, WITHOUT_A_START)[0] == close_to(values) and np.isfinite(list(values.values())).all()


def test_tokens_are_blended_at_their_embeddings():
    net, ids = (
        nn.Sequential(nn.Embedding(20, 6), nn.Linear(6, 5), nn.Tanh(), nn.Flatten(), nn.Linear(10, 3)),
        IDS[:, :2],
    )
    names, labels = (
        WITHOUT_A_START - NOT_ON_TOKENS - {"weight_norm", "adaptive_sharpness", "gap_estimate"},
        labelled(net, ids)[1],
    )
    expected = answers(net[1:], (net[0](ids), labels), names)[0]
    as_floats = Net(lambda x, net: net(x.long()), net)
    assert (
        answers(net, (ids, labels), names)[0]
        == close_to(expected)
        == answers(as_floats, (ids.float(), labels), names)[0]
    )


def test_a_blend_keeps_the_tokens_that_only_one_example_has():
    seen, table = [], nn.Embedding.from_pretrained(torch.tensor([[9.0], [2], [4], [8]]), padding_idx=0)
    net = Net(lambda ids, table, fc: fc(seen.append(rows := table(ids)) or rows[:, 0]), table, nn.Linear(1, 2))
    pgdl.measure("mixup_margin", net, (torch.tensor([[1, 0, 0], [2, 3, 0]]), torch.tensor([1, 1])))
    assert seen[-1].flatten(1).tolist() == [[3, 8, 9]] * 2


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        ("ResNet", {"embedding_size": 4, "hidden_sizes": [8, 16], "depths": [1, 1]}),
        (
            "Dinov2",
            {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2, "image_size": 16, "patch_size": 4},
        ),
    ],
)
def test_every_measure_runs_on_hugging_faces_image_models(kind, settings):
    values, reasons = answers(hugging_face(kind, **settings), {"pixel_values": X, "labels": Y}, WITHOUT_A_START)
    assert not reasons and np.isfinite(list(values.values())).all()


def test_images_give_one_value_wherever_their_channels_are():
    net, names = small(1), ("gap_estimate", "boundary_scaling", "augmentation")
    inputs, labels = labelled(net, X[:, :1])
    expected = close_to(answers(net, (inputs, labels), names)[0])
    assert answers(Net(lambda x, net: net(x[:, None]), net), (inputs[:, 0], labels), names)[0] == expected
    assert (
        answers(Net(lambda x, net: net(x.movedim(-1, 1)), net), (inputs.movedim(1, -1), labels), names)[0] == expected
    )


def test_the_model_and_the_random_numbers_are_left_as_they_were():
    class Counter(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("calls", torch.zeros(()))

        def forward(self, x):
            self.calls += 1
            return x

    def own(model, data):
        model(data[0]).sum().backward()
        return model.training + 0 * (random.random() + np.random.rand() + torch.rand(()))

    def state():
        tensors = [*net.state_dict().values(), *(p.grad for p in net.parameters()), torch.get_rng_state()]
        parts = [(part.training, len(part._forward_hooks), sorted(vars(part))) for part in net.modules()]
        return [tensor.tolist() for tensor in tensors], parts, random.getstate(), np.random.get_state()[1].tolist()

    net = nn.Sequential(small(), Counter()).train()
    net[0][3].eval()
    loss = net(X).sum()
    loss.backward(retain_graph=True)
    before = state()
    for context in (torch.inference_mode(), torch.autocast("cpu")):
        with context:
            found = pgdl.measure([own, "path_norm", "jacobian:batches=1"], net, (X, Y))
        assert state() == before
        assert found == pgdl.measure([own, "path_norm", "jacobian:batches=1"], net, (X, Y))
    loss.backward()  # it raises if a weight was written to


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        (lambda data: {"sampler": loading.WeightedRandomSampler([9.0] * 16 + [1] * 48, 64)}, 0.25),
        (lambda data: {"sampler": loading.DistributedSampler(data, 3, 1)}, 0.25),
        (lambda data: {"sampler": loading.RandomSampler(data, True, 10)}, 0.25),
        (lambda data: {"sampler": loading.SubsetRandomSampler(range(8, 48))}, 0.2),
        (lambda data: {"batch_sampler": [[0, 20], [30, 40, 50]]}, 0.2),
        (
            lambda data: {
                "batch_size": 5,
                "collate_fn": lambda rows: [own.clone() for own in loading.default_collate(rows)],
            },
            0.25,
        ),
    ],
)
def test_a_loader_stands_for_its_examples_once_each(options, expected):
    net = small()
    data = loading.TensorDataset(X, (labelled(net)[1] + (torch.arange(64) < 16)) % 3)
    assert pgdl.measure("train_error", net, loading.DataLoader(data, **options(data))) == pytest.approx(expected)


def test_a_map_style_dataset_is_read_once_and_then_only_where_a_measure_looks():
    class Counted(loading.Dataset):
        reads = 0

        def __len__(self):
            return 5000

        def __getitem__(self, index):
            self.reads += 1
            return torch.randn(4, generator=torch.Generator().manual_seed(index)), index % 3

    net, data = nn.Linear(4, 3), Counted()
    assert pgdl.measure("weight_norm", net, data) > 0 and data.reads < 10
    assert np.isfinite(pgdl.measure("mixup_margin", net, data, midpoints=50)) and 5000 < data.reads < 5500


@pytest.mark.parametrize("reparametrize", [nn.utils.parametrizations.weight_norm, nn.utils.spectral_norm])
def test_weights_count_as_the_layers_use_them(reparametrize):
    net = Net(
        lambda x, norm, fc, _: fc(norm(x)), nn.BatchNorm1d(8), reparametrize(nn.Linear(8, 3)), nn.Linear(2, 2)
    ).eval()
    (norm, fc, _), data = net.parts, (X[:, 0, 0], Y)
    net(data[0])
    start, net.initial_weights = fc.weight.detach().clone(), copy.deepcopy(net.state_dict())
    with torch.no_grad():
        for parameter in fc.parameters():
            parameter.add_(0.1 * torch.rand_like(parameter) * (parameter.ndim > 1))
        net(data[0])
    trained = (fc.weight.square().sum() + fc.bias.square().sum()).item() + 8
    assert pgdl.measure("weight_norm", net, data) == pytest.approx(trained + norm.running_var.sum().item())
    assert pgdl.measure("weight_norm", net, data, trainable_only=True) == pytest.approx(trained)
    moved = (fc.weight - start).square().sum().item()
    assert pgdl.measure("distance_from_init", net, data) == pytest.approx(moved, rel=1e-4)


def with_initial_weights_of_its_own():
    net = small()
    net.initial_weights = net.state_dict()
    return net


def through_numpy():
    return Net(lambda x, net: net(torch.from_numpy(np.tanh(x.numpy()))).softmax(1), small())


def test_a_model_that_leaves_pytorch_on_the_way_serves_where_outputs_are_enough():
    net = through_numpy().eval()
    assert pgdl.measure("train_error", net, (X, Y)) == (net(X).argmax(1) != Y).double().mean()


class OtherMask(Masked):
    def forward(self, ids, mask=None):
        return super().forward(ids, torch.ones_like(ids) if mask is None else mask)


@pytest.mark.parametrize(
    ("name", "make", "data", "words"),
    [
        ("distance_from_init", with_initial_weights_of_its_own, (X, Y), "share their memory with the model"),
        ("train_error", lambda: Net(lambda x, net: net(x - 5 * x.mean(0)), small()), (X, Y), "rest of its batch"),
        ("train_error", lambda: Net(lambda x, net: net(F.dropout(x)), small()), (X, Y), "outputs are random"),
        (
            "train_error",
            lambda: Net(lambda x, net: UserDict(a=x, b=x), small()),
            (X, Y),
            "keys a, b, and no logits",
        ),
        ("train_error", small, (X[:, :2], Y), r"does not run on inputs of the shape \(2, 8, 8\)"),
        ("train_error", OtherMask, TEXTS, "takes mask but no attention_mask"),
        ("train_error", lambda: Net(lambda x, table: table(x)[:, -1], nn.Embedding(20, 3)), TEXTS, "padding changes"),
        ("train_error", small, loading.DataLoader(loading.TensorDataset(X, Y), sampler=[1, 1, 2]), "repeats examples"),
        ("gap_estimate", lambda: Net(lambda x, net: net(x.detach()), small()), (X, Y), "stops them on the way"),
        ("vpm", lambda: torch.jit.script(small()), (X, Y), "as in TorchScript"),
        ("train_error", lambda: torch.jit.script(nn.Sigmoid()), (X[:, 0, 0, :1], X[:, 0, 0, 0] > 0), "a probability"),
        ("gap_estimate", through_numpy, (X, Y), "does not run with them"),
        (
            "fractal",
            lambda: Net(lambda x, table: table(x[:, 0].long()) + x[:, 1:], nn.Embedding(9, 3)),
            (X[:, 0, 0, :4].abs(), Y),
            "whole numbers",
        ),
        (
            "vpm",
            lambda: Net(lambda x, f, net: net(x + f(x)), torch.jit.script(nn.Conv2d(3, 3, 1)), small()),
            (X, Y),
            "TorchScript",
        ),
        ("vpm", lambda: Net(lambda x, net: net([x[:, :2].mul_(9), x][1]), small()), (X, Y), "writes into a view"),
        (
            "fractal",
            lambda: Net(lambda x, fc: fc(F.one_hot(x, 20).float().sum(1)), nn.Linear(20, 3)),
            (IDS, Y),
            "whole numbers",
        ),
        (
            "vpm",
            lambda: Net(lambda x, a, b: (a(x) + b(x)).sum(1), nn.Embedding(20, 3), nn.Embedding(20, 3)),
            (IDS, Y),
            "more than one",
        ),
    ],
)
def test_what_cannot_be_measured_is_named(name, make, data, words):
    with pytest.raises(ValueError, match=words):
        pgdl.measure(name, make(), data)


def test_torchscript_serves_the_measures_that_need_no_layers():
    net, names = small(), ("gap_estimate", "weight_norm", "train_error")
    data = labelled(net)
    assert answers(torch.jit.script(net), data, names)[0] == close_to(answers(net, data, names)[0])


def test_the_measures_that_need_no_tensorflow_import_none():
    script = """import sys, torch, pgdl
net = torch.nn.Sequential(torch.nn.Conv2d(1, 2, 3), torch.nn.Flatten(), torch.nn.Linear(72, 2))
net.initial_weights = {name: 0 * value for name, value in net.state_dict().items()}
data = torch.rand(40, 1, 8, 8), torch.arange(40) % 2
names = set(pgdl.list_measures().measure) - {"fractal", "augmentation", "augment_margin"}
values = pgdl.measure(sorted(names), net, data, passes=600, draws=1)
pgdl.estimate_accuracy(net, data, passes=600)
print("values", len(values), "tensorflow" in sys.modules)"""
    assert f"values {len(MEASURES) - 3} False" in run_script(script).text


def test_a_generator_is_read_whole_even_after_a_measure_of_weights():
    net, names = small(), ["weight_norm", "train_error"]
    assert pgdl.measure(names, net, zip(X, Y, strict=True)) == pgdl.measure(names, net, (X, Y))
