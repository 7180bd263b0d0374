"""A value depends on its own model and task, and on nothing that the harness let through."""

import gzip
import signal
import subprocess
import time

import pytest

from pgdl_ingestion import process
from pgdl_ingestion.worker.dataset import load_dataset
from tests.support import (
    TINY_VALUES,
    ingest,
    ingestion_command,
    read,
    wait_until,
    with_numpy_workers,
    with_warm_workers,
    write_submission,
    write_task,
)


@with_numpy_workers
def test_what_a_submission_keeps_does_not_reach_the_next_task(data, probe, tmp_path):
    write_task(data, "second", seed=1)
    probe.inject(dict.fromkeys(range(12), "kept.append(1); result = len(kept)"))
    assert ingest(data, tmp_path / "out", probe.folder).status == 0
    assert read(tmp_path / "out/tiny.predict") == read(tmp_path / "out/second.predict")


@pytest.mark.parametrize("keras", [2, 3])
@with_warm_workers
def test_keras_globals_change_neither_the_next_model_nor_the_next_call(data, tmp_path, keras):
    source = """
        import tensorflow as tf
        K, precision = tf.keras.backend, tf.keras.mixed_precision
        precision.set_global_policy("mixed_bfloat16")

        def complexity(model, dataset):
            assert precision.global_policy().name == "mixed_bfloat16"  # what the import set
            assert (K.floatx(), K.image_data_format()) == ("float32", "channels_last")
            assert model(tf.ones((1, 4))).dtype == "float32" and model.layers[0].activation.__name__ == "tanh"
            precision.set_global_policy("mixed_float16")
            K.set_floatx("float16")
            K.set_image_data_format("channels_first")
            tf.keras.utils.get_custom_objects()["tanh"] = tf.nn.relu
            return model.get_weights()[1][0]
    """
    result = ingest(data, tmp_path / "out", write_submission(tmp_path / "entry", source), "--keras", keras)
    assert read(tmp_path / "out/tiny.predict") == TINY_VALUES, result.text


def test_iterators_get_no_tuning_thread_for_their_end_to_wait_on(data):
    dataset = load_dataset(sorted(data.glob("input_data/tiny/dataset_1/train/*")))
    derived = dataset.filter(lambda _, label: label == 1).repeat().shuffle(100).batch(50)
    assert derived.options().autotune.enabled is False and len(next(iter(derived))[1]) == 50


@with_numpy_workers
def test_open_files_are_flushed_and_exit_handlers_run(data, tmp_path):
    source = """
        import atexit, gzip
        notes, zipped = open("notes", "w"), gzip.open("zipped", "wt")
        atexit.register(lambda: open("goodbye", "w").close())

        def complexity(model, dataset):
            return notes.write("x") + zipped.write("z")
    """
    assert ingest(data, tmp_path / "out", write_submission(tmp_path / "entry", source)).status == 0
    assert (tmp_path / "notes").read_text() == "x" * 8 and (tmp_path / "goodbye").exists()
    assert gzip.decompress((tmp_path / "zipped").read_bytes()) == b"z" * 8


@with_numpy_workers
def test_a_worker_that_will_not_exit_is_killed(data, probe, pgdl, monkeypatch):
    import psutil

    monkeypatch.setattr(process, "GRACE_SECONDS", 0.5)
    probe.inject({0: "import atexit, time; atexit.register(time.sleep, 1000)"})
    assert pgdl("compare", probe.folder, "--baseline", "probe", "--data", data).status == 0
    assert not any(map(psutil.pid_exists, probe.workers()))


@with_numpy_workers
def test_time_spent_suspended_is_not_charged(data, probe, tmp_path):
    probe.inject({0: "import os, time\nwhile not os.path.exists('go'): time.sleep(0.01)"})
    run = subprocess.Popen(ingestion_command(data, tmp_path / "out", probe.folder, "--timeout", 2))
    wait_until(probe.calls)
    run.send_signal(signal.SIGSTOP)
    time.sleep(2.5)
    run.send_signal(signal.SIGCONT)
    time.sleep(0.3)
    (tmp_path / "go").touch()
    assert run.wait() == 0 and read(tmp_path / "out/tiny.predict") == TINY_VALUES


@with_warm_workers
def test_a_precision_that_the_hardware_lacks_is_said_once(data, tmp_path):
    from pgdl.submissions.staging import stage

    stage("fractal").write_to(tmp_path / "entry")
    with (tmp_path / "entry/predictions.py").open("a") as source:
        source.write("hardware_has = lambda precision: False\n")
    result = ingest(data, tmp_path / "out", tmp_path / "entry", "--set", "precision=bfloat16", "--set", "batches=3")
    assert result.status == 0 and result.text.count("has no bfloat16, so float32 is used") == 1


def test_a_model_is_built_alike_whichever_came_before(data):
    import tensorflow as tf

    from pgdl_ingestion.worker.models import load_model

    def described():
        tf.keras.backend.clear_session()
        model = load_model(data / "input_data/tiny/model_0")[0]
        outputs = [(layer.output.name, layer.output_shape, layer.output.dtype) for layer in model.layers]
        return outputs, [weight.name for weight in model.weights], model(tf.ones((1, 4))).numpy().tolist()

    assert described() == described()
    assert tf.keras.layers.Dense(2)(tf.ones((1, 4))).numpy().any()  # a submission's own layers start at random


@with_warm_workers
def test_seeded_random_ops_start_afresh_for_each_model(data, tmp_path):
    source = "import tensorflow as tf\ncomplexity = lambda model, dataset: tf.random.uniform([], seed=1)"
    assert ingest(data, tmp_path / "out", write_submission(tmp_path / "entry", source)).status == 0
    assert len(set(read(tmp_path / "out/tiny.predict").values())) == 1
