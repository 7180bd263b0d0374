"""What 2020 entries rely on."""

import shutil
import zipfile

import numpy as np
import pytest

from pgdl.competition.packing import pack
from pgdl.submissions.staging import stage
from tests.support import (
    TINY_VALUES,
    ingest,
    ingestion_command,
    read,
    run,
    with_numpy_workers,
    with_warm_workers,
    write_submission,
    write_task,
)

OLD_ENTRY = """
    import os
    import numpy as np
    import tensorflow as tf
    from tensorflow.keras.models import clone_model
    import model_utils
    import helper

    datasets = []

    def complexity(model, dataset, program_dir):
        print("chatter from the entry")
        assert os.path.exists(os.path.join(program_dir, "helper.py"))
        datasets.append(dataset)
        assert all(seen is dataset for seen in datasets)
        assert dataset.element_spec[0].shape.rank is None
        x, y = next(iter(dataset.batch(100)))
        assert (x.dtype, y.dtype, x.shape) == (tf.float32, tf.int32, (60, 4))
        np.testing.assert_allclose(x, np.random.default_rng(0).normal(size=(60, 4)), rtol=1e-6)

        assert isinstance(model, tf.keras.Sequential) and isinstance(model.layers[0], tf.keras.layers.Dense)
        assert model.layers[0].get_config()["units"] == 6 and model.initial_weights[1][0] == -1
        assert "kernel" in model.weights[0].name and model.weights[0].get_shape() == (4, 6)
        with tf.GradientTape() as tape:
            tape.watch(model.weights[0])
            logits = model(x, tape=tape)
        assert tape.gradient(logits, x).shape == x.shape
        np.testing.assert_array_equal(model.layers[1]._last_seen_input, model.layers[0](x))
        np.testing.assert_allclose(model_utils.get_jacobian(model, x[:2])[1][0], model.get_weights()[2].T)
        np.testing.assert_array_equal(tf.keras.Sequential(model.layers)(x), logits)
        assert clone_model(model)(x).shape == logits.shape

        number = model.get_weights()[1][0]
        model.set_weights([0 * weights for weights in model.get_weights()])
        tf.keras.backend.clear_session()
        return helper.KINDS[len(datasets) % len(helper.KINDS)](number)
"""
HELPER = """
    import numpy as np, tensorflow as tf
    KINDS = [int, float, np.float32, tf.constant, tf.Variable, lambda number: np.array([number])]
"""


def test_an_old_entry_gets_all_that_the_kit_gave(data, tmp_path):
    entry = write_submission(tmp_path / "entry", OLD_ENTRY, helper=HELPER)
    result = run(*ingestion_command(data, tmp_path / "out", entry))
    assert result.status == 0, result.text
    assert list(read(tmp_path / "out/tiny.predict").items()) == list(TINY_VALUES.items())
    assert "Keras 2" in result.text and (" on CPU" in result.text or " on GPU" in result.text)
    assert "chatter" in (tmp_path / "out/ingestion.log").read_text()
    assert "chatter" not in result.text and "oneDNN" not in result.text


@with_warm_workers
def test_litter_an_enclosing_folder_read_only_data_and_awkward_paths(data, probe, tmp_path):
    data = data.rename(tmp_path / "mes données [1]")
    for litter in (".DS_Store", "LICENSE", "__MACOSX/tiny/model_0/._config.json", "tiny/._model_0", "tiny/LICENSE"):
        (data / "input_data" / litter).parent.mkdir(parents=True, exist_ok=True)
        (data / "input_data" / litter).write_bytes(b"\0")
    (data / "input_data/tiny/dataset_1/train/._shard_0.tfrecord").write_bytes(b"\0")
    config = data / "input_data/tiny/model_0/config.json"
    config.write_text(config.read_text(), encoding="utf-8-sig", newline="\r\n")
    with zipfile.ZipFile(tmp_path / "entrée.zip", "w") as archive:
        archive.write(probe.folder / "complexity.py", "my entry/complexity.py")
        archive.writestr("__MACOSX/my entry/._complexity.py", b"\0")
    before = {path: path.stat().st_mtime_ns for path in data.rglob("*")}
    for path in before:
        path.chmod(0o555)
    assert ingest(data / "input_data", tmp_path / "sortie é", tmp_path / "entrée.zip").status == 0
    assert read(tmp_path / "sortie é/tiny.predict") == TINY_VALUES
    assert {path: path.stat().st_mtime_ns for path in data.rglob("*")} == before
    for path in before:
        path.chmod(0o755)


@with_numpy_workers
def test_the_worker_cannot_borrow_our_packages(data, tmp_path):
    source = """
        import importlib

        def complexity(model, dataset):
            for name in ("pgdl", "pgdl_measures.sampling", "pgdl_scoring", "score", "launch"):
                try:
                    importlib.import_module(name)
                    return 1
                except ModuleNotFoundError:
                    pass
            return 0 if importlib.import_module("complexity").complexity is complexity else 2
    """
    ingest(data, tmp_path / "out", write_submission(tmp_path / "entry", source))
    assert set(read(tmp_path / "out/tiny.predict").values()) == {0}


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--set", "scael=2"], "no setting 'scael'. The settings are: scale, seed"),
        (["--set", "scale=big"], "needs a value like 1.0"),
        (["--set", "scale"], "Write KEY=VALUE"),
        (["--task", "other"], "Choose from: tiny"),
        (["--python", "no-such-python"], "not a Python interpreter"),
    ],
)
@with_numpy_workers
def test_a_wrong_flag_is_explained(data, probe, tmp_path, flags, words):
    result = ingest(data, tmp_path / "out", probe.folder, *flags)
    assert result.status == 1 and words in result.text and "Traceback" not in result.text and not probe.calls()


@with_warm_workers
def test_two_tasks_in_one_run_give_what_each_gives_alone(data, tmp_path):
    write_task(data, "other", seed=1)
    (tmp_path / "fractal.zip").write_bytes(pack(stage("fractal")))
    ingest(data, tmp_path / "both", "fractal.zip", "--set", "batches=5")
    shutil.rmtree(data / "input_data/other")
    ingest(data, tmp_path / "alone", "fractal.zip", "--set", "batches=5")
    second = read(tmp_path / "both/tiny.predict")
    assert second == read(tmp_path / "alone/tiny.predict") != read(tmp_path / "both/other.predict")
    assert np.ptp(list(second.values())) > 0
