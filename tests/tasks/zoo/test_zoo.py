import gzip
import io
import pickle
import tarfile

import numpy as np
import pytest
import scipy.io
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from pgdl.resources import DEMO_DATA, DEMO_TASK
from pgdl.tasks.sources import read_source
from pgdl.tasks.zoo import build
from pgdl.tasks.zoo.architectures import describe_layers
from pgdl.tasks.zoo.examples import prepare_examples
from pgdl.tasks.zoo.spec import DataSpec, Recipe, read_spec
from pgdl.tasks.zoo.training import augment
from pgdl_ingestion.files import InputError
from pgdl_ingestion.worker.models import build_model
from pgdl_scoring.reference import find_references, read_reference
from tests.keras_models import open_task
from tests.support import ROOT, read

PIXELS = np.random.default_rng(0).integers(256, size=(6, 32, 32, 3), dtype=np.uint8)
LABELS = np.array([0, 0, 1, 1, 2, 2], np.uint8)
SPEC = """
name = "mini"
[data]
format = "images"
path = "pictures"
[fixed]
width = 4
blocks = 1
epochs = 8
batch_size = 3
learning_rate = 0.01
[grid]
batch_norm = [false, true]
"""


@pytest.fixture
def pictures(tmp_path):
    for split in ("train", "test"):
        for index, (image, label) in enumerate(zip(PIXELS, LABELS, strict=True)):
            folder = tmp_path / "pictures" / split / f"class {label}"
            folder.mkdir(parents=True, exist_ok=True)
            Image.fromarray(image).save(folder / f"{index}.PNG")
            (folder / f"._{index}.png").write_bytes(b"\0")
    return tmp_path / "pictures"


def assert_reads(source_format, path, images=PIXELS):
    for split in read_source(source_format, path):
        np.testing.assert_array_equal(split.images, images)
        np.testing.assert_array_equal(split.labels, LABELS)


def test_reads_folders_of_images(pictures):
    assert_reads("images", pictures)
    Image.new("RGB", (5, 5)).save(pictures / "test/class 0/small.png")
    with pytest.raises(InputError, match=r"small\.png: its size"):
        read_source("images", pictures)


@pytest.mark.parametrize("version", ["binary", "python"])
def test_reads_cifar10(tmp_path, version):
    rows = PIXELS.transpose(0, 3, 1, 2).reshape(6, -1)
    batch = np.column_stack([LABELS, rows]).tobytes()
    if version == "python":
        batch = pickle.dumps({b"data": rows, b"labels": LABELS.tolist()}, protocol=2)
    with tarfile.open(tmp_path / "cifar.tar.gz", "w:gz") as archive:
        for name in ("data_batch_1", "test_batch"):
            member = tarfile.TarInfo(f"cifar-10-batches/{name}{'.bin' if version == 'binary' else ''}")
            member.size = len(batch)
            archive.addfile(member, io.BytesIO(batch))
    assert_reads("cifar10", tmp_path / "cifar.tar.gz")


def test_a_pickle_cannot_run_code(tmp_path):
    (tmp_path / "data_batch_1").write_bytes(pickle.dumps(print))
    with pytest.raises(InputError, match=r"asks to run builtins\.print"):
        read_source("cifar10", tmp_path)


def test_reads_svhn_where_label_10_is_the_digit_0(tmp_path):
    for split in ("train", "test"):
        table = {"X": PIXELS.transpose(1, 2, 3, 0), "y": np.where(LABELS == 0, 10, LABELS)[:, None]}
        scipy.io.savemat(tmp_path / f"{split}_32x32.mat", table)
    assert_reads("svhn", tmp_path)


def test_reads_fashion_mnist(tmp_path):
    for split in ("train", "t10k"):
        for kind, array in (("images-idx3", PIXELS[..., 0]), ("labels-idx1", LABELS)):
            header = np.array([0x800 + array.ndim, *array.shape], ">u4").tobytes()
            (tmp_path / f"{split}-{kind}-ubyte.gz").write_bytes(gzip.compress(header + array.tobytes()))
    assert_reads("fashion_mnist", tmp_path, PIXELS[..., :1])
    (tmp_path / "t10k-labels-idx1-ubyte.gz").write_bytes(b"\x1f\x8b")
    with pytest.raises(InputError, match=r"t10k-labels-idx1-ubyte\.gz: damaged"):
        read_source("fashion_mnist", tmp_path)


def test_turns_become_part_of_the_label(pictures):
    train, _ = prepare_examples(DataSpec("images", "", scale="raw", classes=[2, 0], turns=[1, 3]), pictures, seed=0)
    assert len(train.labels) == 4
    for image, label in zip(*train, strict=True):
        upright = np.rot90(image, -[1, 3][label % 2])
        assert any(np.array_equal(upright, original) for original in PIXELS[[2, 0][label // 2] == LABELS])


def test_augmentation_flips_and_shifts_each_image_by_itself():
    tf.random.set_seed(0)
    image = np.zeros((1, 7, 7, 1), np.float32)
    image[0, 3, 1] = 1
    moved = augment(tf.constant(image.repeat(400, 0)), Recipe(flip=True, crop=1)).numpy()
    assert {tuple(np.argwhere(one)[0, :2]) for one in moved} == {(r, c) for r in (2, 3, 4) for c in (0, 1, 2, 4, 5, 6)}


@pytest.mark.parametrize(
    ("architecture", "head"),
    [("vgg", "dense"), ("nin", "average"), ("conv", "linear"), ("resnet", "average"), ("mlp", "dense")],
)
def test_every_family_gives_logits(architecture, head):
    recipe = Recipe(architecture, width=4, blocks=3, batch_norm=True, dropout=0.1, head=head)
    assert build_model(describe_layers(recipe, 7), [9, 9, 1])(np.ones((2, 9, 9, 1))).shape == (2, 7)


def test_trains_resumes_and_never_shows_half_a_task(pictures, pgdl, tmp_path, monkeypatch):
    (tmp_path / "spec.toml").write_text(SPEC, encoding="utf-8-sig", newline="\r\n")
    trained, real_train = [], build.train

    def train_and_fail_once(model, recipe, examples):
        trained.append(recipe.batch_norm)
        if len(trained) == 2:
            raise KeyboardInterrupt
        return real_train(model, recipe, examples)

    monkeypatch.setattr(build, "train", train_and_fail_once)
    assert pgdl("zoo", "spec.toml", "--out", "out").status == 130 and not (tmp_path / "out/input_data").exists()
    assert pgdl("zoo", "spec.toml", "--out", "out").status == pgdl("zoo", "spec.toml", "--out", "out").status == 0
    assert trained == [False, True, True]

    dataset, model = open_task(tmp_path / "out", "mini")
    inputs, labels = next(iter(dataset.batch(6)))
    for number, config in read(tmp_path / "out/reference_data/mini/model_configs.json").items():
        loaded = model(f"model_{number}")
        assert np.mean(np.argmax(loaded(inputs), 1) == labels) == config["metrics"]["train_acc"] > 0.5
        assert config["metrics"]["test_size"] == 6 and np.any(loaded.get_weights()[0] != loaded.initial_weights[0])

    (tmp_path / "spec.toml").write_text(SPEC.replace("epochs = 8", "epochs = 9"))
    assert "was made from another spec" in pgdl("zoo", "spec.toml", "--out", "out").text


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("width = 4", "widht = 4", "unknown key 'widht'"),
        ("width = 4", 'width = "4"', "width must be a whole number"),
        ("width = 4", "dropout = 1.5", "dropout must lie between"),
        ("width = 4", "batch_norm = true", "both [fixed] and [grid]"),
        ("[false, true]", "[true, true]", "list of different values"),
        ('"mini"', '"../mini"', "cannot be a folder"),
        ('format = "images"', "", "needs the key format"),
        ("width = 4", 'architecture = "mlp"\nhead = "average"', "nothing to pool"),
        ("[fixed]", "flatten = true\n[fixed]", "with flatten, the examples are vectors"),
        ("[grid]", "[grid", "not valid TOML"),
    ],
)
def test_faulty_specs(tmp_path, pgdl, old, new, words):
    (tmp_path / "spec.toml").write_text(SPEC.replace(old, new))
    result = pgdl("zoo", "spec.toml")
    assert result.status == 1 and words in result.text and "spec.toml" in result.text


def test_a_name_may_have_accents_in_either_unicode_form(tmp_path):
    for name in ("caf\u00e9", "cafe\u0301"):
        (tmp_path / "spec.toml").write_text(SPEC.replace("mini", name), encoding="utf-8")
        assert read_spec(tmp_path / "spec.toml").name == name


@given(start=st.integers(0, len(SPEC)), length=st.integers(0, 12), junk=st.text('[]=".,01a\n', max_size=3))
def test_any_edit_of_a_spec_gives_a_spec_or_a_message(tmp_path, start, length, junk):
    (tmp_path / "spec.toml").write_text(SPEC[:start] + junk + SPEC[start + length :])
    try:
        assert read_spec(tmp_path / "spec.toml").recipes()
    except InputError as error:
        assert "spec.toml" in str(error)


def test_the_demo_is_what_its_spec_says():
    specs = {path.stem: read_spec(path) for path in (ROOT / "zoo").glob("*.toml")}
    demo = read_reference(find_references(DEMO_DATA)[DEMO_TASK])
    assert len(demo.models) == len(specs[DEMO_TASK].recipes()) >= 32 and list(demo.hyperparameters) == list(
        specs[DEMO_TASK].grid
    )
    assert demo.test_size == 10_000 and demo.train_accuracy.min() > 0.98 and np.ptp(demo.gaps) > 0.05
    assert sum(path.stat().st_size for path in DEMO_DATA.glob(f"*/{DEMO_TASK}/**/*") if path.is_file()) <= 10**7


def test_a_diverged_model_costs_no_other(pictures, pgdl, tmp_path, monkeypatch):
    spec = 'name = "mini"\n[data]\nformat = "images"\npath = "{}"\n[fixed]\nwidth = 2\n[grid]\nlearning_rate = {}\n'
    trained = []

    def diverge_at_one(model, recipe, examples):
        trained.append(recipe.learning_rate)
        model.set_weights([np.full_like(w, np.nan if trained[-1] == 1 else trained[-1]) for w in model.get_weights()])
        return 1

    monkeypatch.setattr(build, "train", diverge_at_one)
    (tmp_path / "spec.toml").write_text(spec.format(pictures, [0.125, 1, 0.25, 0.5]))
    result = pgdl("zoo", "spec.toml", "--out", "out")
    assert result.status == 1 and "diverged for 1 of 4 models: learning_rate = 1" in result.text
    (tmp_path / "spec.toml").write_text(spec.format(pictures, [0.5, 0.0625, 0.125]))
    assert pgdl("zoo", "spec.toml", "--out", "out").status == 0 and trained == [0.125, 1, 0.25, 0.5, 0.0625]
    _, model = open_task(tmp_path / "out", "mini")
    assert [model(f"model_{number}").get_weights()[0].max() for number in range(3)] == [0.5, 0.0625, 0.125]
    assert len(list((tmp_path / "out/input_data/mini").glob("model_*"))) == 3


def test_seeds_repeat_each_setting_and_more_of_them_keep_the_finished_runs(pictures, pgdl, monkeypatch):
    trained = []

    def train(recipe, train_split, test_split, seed, writer, name):
        if len(trained) == 3:
            trained.append("interrupted")
            raise KeyboardInterrupt
        trained.append(seed)
        (writer.inputs / name).mkdir()
        return {"train_acc": 1, "test_acc": 1 / len(trained)}

    monkeypatch.setattr(build, "_train_model", train)
    for seeds, status in ((2, 130), (3, 0)):
        (pictures.parent / "spec.toml").write_text(f"seeds = {seeds}{SPEC}")
        assert pgdl("zoo", "spec.toml", "--out", "out").status == status
    assert trained == [0, 1, 4096, "interrupted", 4097, 8192, 8193]
    reference = read_reference(find_references(pictures.parent / "out")["mini"], any_design=True)
    assert reference.settings == {"batch_norm": [False, True] * 3} and len(set(reference.gaps)) == 6
