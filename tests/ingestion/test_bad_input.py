"""Damaged tasks and submissions get one line that names the file and the cause."""

import shutil
import zipfile

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

from pgdl_ingestion import submission
from pgdl_ingestion.files import InputError, natural_key
from pgdl_ingestion.worker.config import read_config
from pgdl_ingestion.worker.dataset import load_dataset
from pgdl_ingestion.worker.models import load_model
from tests.strategies import mutations
from tests.support import TINY_VALUES, ingest, read, with_warm_workers, write, write_task

LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 1\n"
CONFIG = {
    "model_config": [{"layer_name": "Dense", "units": 6}, {"layer_name": "Dense", "units": 3}],
    "input_shape": [4],
}


def truncate(path):
    path.write_bytes(path.read_bytes()[:-100])


def message_of(read_it, *arguments):
    with pytest.raises(InputError) as caught:
        read_it(*arguments)
    assert "\n" not in str(caught.value)
    return str(caught.value)


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (truncate, "truncated"),
        (lambda path: path.write_bytes(LFS_POINTER), "git lfs pull"),
        (lambda path: path.write_bytes(b""), "empty"),
        (lambda path: path.write_bytes(b"<html>Not found</html>" * 10), "damaged, or not"),
    ],
)
@pytest.mark.parametrize(
    "file", ["model_0/weights.hdf5", "model_0/weights_init.hdf5", "dataset_1/train/shard_2.tfrecord"]
)
def test_damaged_files(data, file, damage, words):
    path = data / "input_data/tiny" / file
    damage(path)
    message = message_of(load_dataset, [path]) if "shard" in file else message_of(load_model, path.parent)
    assert message.startswith(str(path)) and words in message


@pytest.mark.parametrize(
    ("change", "file", "words"),
    [
        ({"units": 5}, "weights.hdf5", "needs shapes [(4, 5), (5,)], the file has [(4, 6), (6,)]"),
        ({"units": 10**12}, "weights.hdf5", "do not fit"),
        ({"use_bias": False}, "weights.hdf5", "do not fit"),
        ({"layer_name": "Dens"}, "config.json", "'Dens', an unknown layer"),
        ({"unit": 6}, "config.json", "cannot build"),
        ({"activation": "nonsense"}, "config.json", "cannot build"),
        ({"layer_name": "Lambda"}, "config.json", "could run code"),
        ({"layer_name": "deserialize"}, "config.json", "could run code"),
        ({"activation": "os.getcwd"}, "config.json", "plain name"),
        (
            {"activation": {"module": "os", "class_name": "function", "config": "getcwd"}},
            "config.json",
            "could run code",
        ),
        ({"bias_initializer": {"class_name": "function", "config": "getcwd"}}, "config.json", "could run code"),
        ({"units": [[[[[[[[[[1]]]]]]]]]]}, "config.json", "nested more than"),
    ],
)
def test_faulty_configs(data, change, file, words):
    folder = data / "input_data/tiny/model_0"
    write(
        folder / "config.json",
        {**CONFIG, "model_config": [{**CONFIG["model_config"][0], **change}, CONFIG["model_config"][1]]},
    )
    message = message_of(load_model, folder)
    assert message.startswith(str(folder / file)) and words in message


def test_keras_own_weight_files_load_by_order_and_unfit_initial_weights_are_left_out(data):
    folder = data / "input_data/tiny/model_0"
    for file, width in (("weights_init.hdf5", 5), ("weights.hdf5", 6)):
        saved = tf.keras.Sequential([tf.keras.layers.Dense(width, name="z"), tf.keras.layers.Dense(3, name="a")])
        saved.build((None, 4))
        saved.save_weights(folder / file)
    regulariser = {"kernel_regularizer": {"class_name": "L2", "config": {"l2": 0.01}}}
    write(
        folder / "config.json",
        {**CONFIG, "model_config": [{**layer, **regulariser} for layer in CONFIG["model_config"]]},
    )
    model, warning = load_model(folder)
    np.testing.assert_array_equal(model(np.ones((1, 4))), saved(np.ones((1, 4))))
    assert "weights_init.hdf5" in warning and not hasattr(model, "initial_weights")


@with_warm_workers
def test_damage_costs_only_what_it_touches(data, probe, pgdl, tmp_path):
    write_task(data, "bad_shard", seed=1)
    truncate(data / "input_data/bad_shard/dataset_1/train/shard_10.tfrecord")
    truncate(data / "input_data/tiny/model_4/weights.hdf5")
    for result in (ingest(data, tmp_path / "out", probe.folder), pgdl("data", "check", "--data", data)):
        assert result.status == 1 and "Traceback" not in result.text
        assert result.text.count("shard_10.tfrecord: the file is truncated") == 1
        assert result.text.count("model_4/weights.hdf5: the file is truncated") == 1
    assert read(tmp_path / "out/tiny.predict") == {key: value for key, value in TINY_VALUES.items() if key != "model_4"}


@pytest.mark.parametrize(
    ("removed", "words"),
    [
        (".", "no such folder"),
        ("input_data/tiny", "holds no tasks"),
        ("input_data/tiny/dataset_1", "has no dataset_1/train"),
        ("input_data/tiny/model_4", "lacks model_4"),
        ("reference_data", "model_configs.json: missing"),
    ],
)
def test_empty_or_wrong_folders(data, pgdl, removed, words):
    shutil.rmtree(data / removed)
    result = pgdl("score", "--data", data)
    assert result.status == 1 and words in result.text and result.text.count("\n") == 1


def test_unusable_submissions(tmp_path, pgdl, monkeypatch):
    assert "The measures are: fractal" in pgdl("score", "fractl").text
    (tmp_path / "empty").mkdir()
    assert "has no complexity.py" in pgdl("score", "empty").text
    (tmp_path / "text.zip").write_text("no zip")
    assert "cannot be read as a zip" in pgdl("score", "text.zip").text
    with zipfile.ZipFile(tmp_path / "escapes.zip", "w") as archive:
        archive.writestr("../complexity.py", "x" * 100)
    assert "points outside" in pgdl("score", "escapes.zip").text
    monkeypatch.setattr(submission, "MAX_BYTES", 99)
    assert "beyond a submission's limit" in pgdl("score", "escapes.zip").text


@given(config=mutations(CONFIG))
def test_any_damage_to_a_config_gives_a_config_or_a_message(tmp_path, config):
    try:
        layers, shape = read_config(write(tmp_path / "config.json", config))
    except InputError as error:
        assert "config.json" in str(error)
    else:
        assert all(layer["layer_name"] == "Dense" for layer in layers) and min(shape) > 0


@given(kept=st.floats(0, 0.999))
def test_weights_cut_anywhere_are_refused(data, tiny_original, kept):
    content = (tiny_original / "input_data/tiny/model_0/weights.hdf5").read_bytes()
    (data / "input_data/tiny/model_0/weights.hdf5").write_bytes(content[: int(kept * len(content))])
    assert "weights.hdf5" in message_of(load_model, data / "input_data/tiny/model_0")


@given(st.lists(st.integers(0, 10**6)))
def test_natural_order_is_numeric(numbers):
    assert sorted((f"model_{n}" for n in numbers), key=natural_key) == [f"model_{n}" for n in sorted(numbers)]
