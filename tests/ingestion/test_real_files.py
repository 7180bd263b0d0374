"""Entries and task files as people really have them."""

import gzip
import zlib

import numpy as np
import pytest
import tensorflow as tf

from pgdl_ingestion.files import InputError
from pgdl_ingestion.tasks import find_shards, match_name
from pgdl_ingestion.worker.config import read_config
from pgdl_ingestion.worker.dataset import load_dataset
from pgdl_ingestion.worker.failures import advice
from pgdl_scoring.sample_size import count_records
from tests.support import ingest, with_numpy_workers, write, write_submission


def inputs_of(task):
    return np.stack([x for x, _ in load_dataset(list(find_shards(task, "train"))).as_numpy_iterator()])


def test_compressed_shards_give_the_same_examples(data):
    task = data / "input_data/tiny"
    expected, (first, second, third) = inputs_of(task), find_shards(task, "train")
    first.write_bytes(gzip.compress(first.read_bytes()))
    second.rename(f"{second}.gz").write_bytes(gzip.compress(second.with_suffix(".tfrecord.gz").read_bytes()))
    third.write_bytes(zlib.compress(third.read_bytes()))
    assert (inputs_of(task) == expected).all() and count_records(first) == 20


@pytest.mark.parametrize("kept", [0.3, 0.6, 0.99])
def test_a_compressed_shard_that_was_cut_is_not_taken_for_a_shorter_one(data, kept):
    shard = find_shards(data / "input_data/tiny", "train")[0]
    content = gzip.compress(shard.read_bytes())
    shard.write_bytes(content[: int(kept * len(content))])
    with pytest.raises(InputError, match="truncated"):
        load_dataset([shard])


@pytest.mark.parametrize(
    ("features", "words"),
    [
        ({"inputs": np.float32([1]), "output": np.int64(1)}, "`output` is int64, and must be one int32 label"),
        ({"inputs": np.float32([1]), "output": np.int32([0, 1, 0])}, r"int32 of shape \(3,\), one-hot"),
        ({"inputs": np.float32([1]), "output": np.float32([0, 1])}, r"float32 of shape \(2,\), one-hot"),
        ({"inputs": np.uint8([1]), "output": np.int32(1)}, "`inputs` is uint8"),
        ({"image": np.float32([1]), "label": np.int32(1)}, "have `image`, `label`"),
    ],
)
def test_other_records_are_described(tmp_path, features, words):
    example = tf.train.Example()
    for name, value in features.items():
        example.features.feature[name].bytes_list.value.append(tf.io.serialize_tensor(value).numpy())
    with tf.io.TFRecordWriter("shard_0.tfrecord") as writer:
        writer.write(example.SerializeToString())
    with pytest.raises(InputError, match=words):
        load_dataset([tmp_path / "shard_0.tfrecord"])


def test_keras_own_config_is_named(tmp_path):
    own = {"name": "net", "layers": [{"class_name": "Dense", "config": {"units": 2}}]}
    for config in (
        own,
        {"class_name": "Sequential", "config": own},
        {"model_config": own["layers"], "input_shape": [2]},
    ):
        with pytest.raises(InputError, match=r"Keras's own form.*pgdl data import"):
            read_config(write(tmp_path / "config.json", config))


@with_numpy_workers
def test_an_entry_that_current_packages_break_is_given_the_command(data, tmp_path):
    source = "import matplotlib.pyplot, numpy, sklearn\ndef complexity(model, dataset): return numpy.int(1)"
    text = ingest(data, tmp_path / "out", write_submission(tmp_path / "entry", source)).text
    assert "has no attribute 'int'" in text and "`pgdl environment`, then add `--python .venv-2020`" in text
    assert advice(ModuleNotFoundError("No module named 'sklearn'")) and not advice(
        ModuleNotFoundError("No module named 'mine'")
    )
    assert advice(ImportError("cannot import name 'imresize' from 'scipy.misc'")) and not advice(AttributeError("x"))


def test_only_the_official_tasks_answer_to_a_short_name():
    known = ["cifar_vgg", "mine_v2", "task1_v4", "task10"]
    assert [match_name(name, known) for name in ("1", "task1", "10")] == ["task1_v4", "task1_v4", "task10"]
    for name in ("cifar", "mine"):
        with pytest.raises(InputError, match="There is no task"):
            match_name(name, known)
