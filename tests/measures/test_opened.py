"""`opened` is the one interface for measures, and the templates that are written on it run on anything."""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf

import pgdl as api
from pgdl_measures import margins, opened
from tests.keras_models import dense_network
from tests.networks.checks import needs_torch
from tests.support import ingest, read, with_warm_workers, write_submission

RNG = np.random.default_rng(0)
X, FIRST, SECOND = (RNG.normal(size=shape).astype(np.float32) for shape in ((60, 4), (4, 6), (6, 3)))
Y = (np.tanh(X @ FIRST) @ SECOND).argmax(1)


def model_in(framework):
    if framework == "keras":
        return dense_network((FIRST, np.zeros(6)), (SECOND, np.zeros(3)), activation="tanh")
    torch = needs_torch()
    first, second = torch.nn.Linear(4, 6, bias=False), torch.nn.Linear(6, 3, bias=False)
    first.weight.data, second.weight.data = torch.tensor(FIRST.T), torch.tensor(SECOND.T)
    return torch.nn.Sequential(first, torch.nn.Tanh(), torch.nn.Dropout(), second)


@pytest.mark.parametrize("framework", ["keras", "torch"])
def test_it_gives_logits_layers_gradients_weights_and_samples(framework):
    model = model_in(framework)
    network, examples = opened(model, (X, Y))
    inputs, labels = examples.sample(1000, 0)
    hidden, last = np.tanh(inputs @ FIRST), len(network.layers) - 1
    rivals = np.where(np.eye(3)[labels], -np.inf, hidden @ SECOND).argmax(1)
    at_hidden = (SECOND[:, labels] - SECOND[:, rivals]).T
    for found, expected in (
        (network.logits(np.float64(inputs)), hidden @ SECOND),
        (network.activations(inputs, [last]), hidden),
        (network.gradients(inputs, labels, last), at_hidden),
        (network.gradients(inputs, labels), (at_hidden * (1 - hidden**2)) @ FIRST.T),
        (sum(np.sum(own**2) for own in network.weights()), np.sum(FIRST**2) + np.sum(SECOND**2)),
    ):
        np.testing.assert_allclose(found, expected, atol=1e-4)
    assert len(labels) == 60 and (margins(network.logits(inputs), labels) > 0).all()
    inputs[:] = 0
    assert examples.sample(1000, 0)[0].any() and getattr(model, "training", True)


def test_the_gradient_of_an_image_has_its_channels_last():
    torch, images = needs_torch(), RNG.normal(size=(8, 3, 5, 6)).astype(np.float32)
    model = torch.nn.Sequential(torch.nn.Conv2d(3, 2, (5, 6)), torch.nn.Flatten())
    network, examples = opened(model, (images, np.zeros(8, int)))
    expected = (model[0].weight[0] - model[0].weight[1]).movedim(0, -1).detach()
    np.testing.assert_allclose(network.gradients(*examples.sample(2, 0))[1], expected, atol=1e-6)


def test_reading_examples_leaves_a_measures_random_numbers_alone():
    np.random.seed(1)
    opened(lambda batch: batch[:, :3], list(zip(X, Y, strict=True)))[1].sample(5, 0)
    assert np.random.random() == np.random.RandomState(1).random()


def test_a_tasks_dataset_that_was_shuffled_is_refused(data):
    task = api.load_task(data=data)
    with pytest.raises(ValueError, match="another order each time"):
        opened(task.model(0), task.dataset().shuffle(60))[1].sample(5, 0)


@pytest.mark.parametrize("template", ["tensorflow", "torch"])
def test_a_template_gives_one_value_for_every_form_of_model_and_data(pgdl, template):
    torch = needs_torch()
    assert pgdl("new", "mine", "--framework", template).status == 0
    pairs = torch.utils.data.TensorDataset(torch.tensor(X), torch.tensor(Y))
    forms = (
        (X, Y),
        pairs,
        torch.utils.data.DataLoader(pairs, 7, True),
        tf.data.Dataset.from_tensor_slices((X, Y)).batch(7),
    )
    models = model_in("keras"), model_in("torch"), lambda batch: np.tanh(batch @ FIRST) @ SECOND
    found = [api.measure("mine", model, form, noise=0) for model in models for form in forms]
    assert found == pytest.approx([-margins(models[2](X), Y).mean()] * 12, rel=1e-5)


@with_warm_workers
@pytest.mark.parametrize("template", ["tensorflow", "torch"])
def test_a_template_gives_the_same_on_a_task_as_a_zip_and_on_a_study(pgdl, data, template):
    if template == "torch":
        needs_torch()
    assert pgdl("new", "mine", "--framework", template).status == 0
    task, archive = api.load_task(data=data), api.pack("mine", data=data)
    expected = {name: api.measure(Path("mine"), task.model(name), task.dataset()) for name in task.models}
    assert ingest(data, "out", archive).status == 0 and read("out/tiny.predict") == pytest.approx(expected, rel=1e-4)
    Path("study.py").write_text(
        f"import pgdl\ntask = pgdl.load_task(data={str(data)!r})\n"
        f"load = lambda run: (task.model(run['model'], {template!r}), task.dataset({template!r}))"
    )
    table = task.table.drop(columns=["train_acc", "test_acc"])
    found = api.values({"m": archive}, table=table, load="study.py:load").m
    pd.testing.assert_series_equal(found, pd.Series(expected), rtol=1e-4, check_names=False)


def test_measure_reads_a_folder_anew_each_time_and_leaves_the_users_modules_alone(monkeypatch):
    source = "def complexity(model, dataset, scale=1):\n    import helper\n    return {'a': scale * helper.VALUE}"
    monkeypatch.setitem(sys.modules, "helper", "the user's")
    for value in (1, 2):
        write_submission(Path("mine"), source, helper=f"VALUE = {value}")
        assert api.measure("mine:scale=3", None, None) == {"a": 3 * value}
    found = api.measure(["mine[a]", "train_error"], model_in("keras"), (X, Y), scale=5, examples=9)
    assert found == {"mine[a]": 10, "train_error": 0}
    assert sys.modules["helper"] == "the user's" and "complexity" not in sys.modules
