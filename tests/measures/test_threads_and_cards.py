"""A value depends neither on other threads nor on the kind of GPU, and no thread can crash a measure."""

import os
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import tensorflow as tf

from pgdl import load_task, measure
from pgdl_measures import network
from pgdl_measures.networks.keras import tracing
from tests.keras_models import as_dataset, convolutional_network
from tests.support import ROOT, run

IMAGES, LABELS = np.float32(np.random.default_rng(0).normal(size=(60, 6, 6, 3))), np.arange(60) % 3

pytestmark = pytest.mark.filterwarnings("ignore:The model's accuracy")


def test_many_calls_under_load_survive_and_give_one_value():
    variables = {name: value for name, value in os.environ.items() if not name.endswith(("_THREADS", "LEGACY_KERAS"))}
    result = run(sys.executable, "-m", "benchmarks.endurance", "--calls", 20, cwd=ROOT, env=variables)
    assert result.status == 0 and result.text.count("20 calls gave") == 2, result.text


def test_a_traced_function_never_runs_twice_at_once_even_for_a_users_threads():
    running, most = [], []

    def note(batch):
        running.append(1)
        time.sleep(0.005)
        most.append(len(running))
        running.pop()
        return batch

    in_batches = network.batched(lambda batch: tf.numpy_function(note, [batch], tf.float32), IMAGES, batch_size=10)
    with ThreadPoolExecutor(3) as threads:
        assert all(np.array_equal(found, IMAGES) for found in threads.map(in_batches, [IMAGES] * 3))
    assert most == [1] * 18


def test_no_loop_in_the_baseline_overlaps_its_turns(monkeypatch):
    monkeypatch.setattr(tracing, "_traces", {})
    measure("jacobian", convolutional_network((6, 6, 3), 3), (IMAGES, LABELS))
    operations = [op for function, _ in tracing._traces.values() for op in function.graph.get_operations()]
    assert [op.get_attr("parallel_iterations") for op in operations if "While" in op.type] == [1]


def test_threads_that_share_a_model_and_a_dataset_get_their_own_values():
    model, dataset = convolutional_network((6, 6, 3), 3), as_dataset(IMAGES, LABELS)

    def value(number):
        return measure(("path_norm", "mixup_margin")[number % 2], model, dataset, seed=number)

    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(value, range(8))) == list(map(value, range(8)))


@pytest.mark.parametrize("allowed", [False, True])
def test_the_users_choice_of_tf32_is_set_aside_and_then_put_back(data, allowed):
    switches = tf.config.experimental
    switches.enable_tensor_float_32_execution(allowed)

    def is_on(batch):
        return tf.numpy_function(lambda: np.array([switches.tensor_float_32_execution_enabled()]), [], tf.bool)

    assert network.map_batches(is_on, IMAGES, batch_size=30).numpy().tolist() == [False, False]
    with pytest.raises(ValueError, match="precision must be"):
        measure("fractal", load_task(data=data).model(0), load_task(data=data).dataset(), batches=1, precision="int8")
    assert switches.tensor_float_32_execution_enabled() == allowed


def test_tensorflow_takes_gpu_memory_as_it_needs_it_unless_the_user_says_otherwise():
    script = "import os, pgdl; print(os.environ['TF_FORCE_GPU_ALLOW_GROWTH'])"
    unset = {name: value for name, value in os.environ.items() if name != "TF_FORCE_GPU_ALLOW_GROWTH"}
    for variables, expected in ((unset, "true\n"), ({**unset, "TF_FORCE_GPU_ALLOW_GROWTH": "false"}, "false\n")):
        assert run(sys.executable, "-c", script, env=variables).text == expected
