"""The Jacobian baseline, from a task's files to its .predict file, against finite differences in plain NumPy."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

from pgdl.submissions.staging import stage_measure
from pgdl.tasks.writing import TaskWriter, stack_config
from pgdl_ingestion.worker.models import build_model
from tests.support import ingest, read, with_warm_workers

LAYERS = [
    {"layer_name": "Conv2D", "filters": 2, "kernel_size": 3, "activation": "tanh"},
    {"layer_name": "BatchNormalization"},
    {"layer_name": "MaxPool2D"},
    {"layer_name": "Dropout", "rate": 0.5},
    {"layer_name": "Flatten"},
    {"layer_name": "Dense", "units": 3},
]


def plain_layers(kernel, bias, gamma, beta, mean, variance, dense, offset):
    return [
        lambda x: np.tanh(np.einsum("nhwcij,ijco->nhwo", sliding_window_view(x, (3, 3), (1, 2)), kernel) + bias),
        lambda x: gamma * (x - mean) / np.sqrt(variance + 0.001) + beta,
        lambda x: x.reshape(-1, 2, 2, 2, 2, 2).max(axis=(2, 4)),
        lambda x: x,
        lambda x: x.reshape(len(x), -1),
        lambda x: x @ dense + offset,
    ]


def mean_square_by_differences(layers, batch, step=1e-7):
    def logits(x, start):
        for layer in layers[start:]:
            x = layer(x)
        return x

    by_layer = []
    for start, layer in enumerate(layers):
        nudges = step * np.eye(batch[0].size).reshape(-1, *batch.shape[1:])
        slopes = [(logits(batch + nudge, start) - logits(batch - nudge, start)) / (2 * step) for nudge in nudges]
        by_layer.append(np.mean(np.square(slopes)))
        batch = layer(batch)
    return np.mean(by_layer)


@pytest.mark.parametrize("examples", [37, 600], ids=["a short last batch", "more than it reads"])
@with_warm_workers
def test_the_baseline_equals_finite_differences(tmp_path, examples):
    rng, model = np.random.default_rng(0), build_model(LAYERS, [6, 6, 1])
    inputs = np.float32(rng.normal(size=(examples, 6, 6, 1)) * np.linspace(0.1, 1, examples)[:, None, None, None])
    weights = [np.float32(rng.normal(0, 0.5, array.shape)) for array in model.get_weights()]
    weights[5] = abs(weights[5])  # a variance
    model.set_weights(weights)
    writer = TaskWriter.in_place(tmp_path, "task")
    writer.examples("train", inputs, np.zeros(examples))
    writer.model("model_0", stack_config(LAYERS, [6, 6, 1]), model)
    stage_measure("jacobian").write_to(tmp_path / "baseline")
    assert ingest(tmp_path, tmp_path / "out", tmp_path / "baseline").status == 0

    layers, read_by_the_kit = plain_layers(*map(np.float64, weights)), np.float64(inputs[:528])
    batches = np.split(read_by_the_kit, range(16, len(read_by_the_kit), 16))
    expected = np.mean([mean_square_by_differences(layers, batch) for batch in batches])
    assert read(tmp_path / "out/task.predict")["model_0"] == pytest.approx(expected, rel=1e-4)
