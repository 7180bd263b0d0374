"""A cached value never outlives what it was computed from, and a rerun with nothing changed computes nothing."""

import re
import textwrap
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest

import pgdl as api
from pgdl_measures.runs.checks import check_run
from pgdl_measures.runs.digest import digest_of
from tests.keras_models import dense_network
from tests.networks.checks import needs_torch
from tests.support import ingest, read, with_numpy_workers, write, write_submission

X = np.random.default_rng(0).normal(size=(400, 3)).astype(np.float32)
Y = X.argmax(1)


def write_study(loader):
    Path("study.py").write_text(textwrap.dedent(loader))
    table = pd.DataFrame({"name": list("abcd"), "lr": [1, 1, 2, 2], "width": [1, 2, 1, 2], "gap": [0.1, 0.2, 0.3, 0.4]})
    table.to_csv("runs.csv", index=False)
    return table


@pytest.fixture
def rerun(capsys):
    """A measure's values on the study, and how many of them were cached."""

    def run(measure):
        found = api.values({"m": measure}, table="runs.csv", load="study.py:load").m.tolist()
        return found, int(re.search(r"(\d+) cached", capsys.readouterr().err)[1])

    return run


def test_an_overwritten_checkpoint(rerun):
    torch = needs_torch()
    write_study("""
        import torch

        def load(run):
            model = torch.nn.Linear(3, 3, bias=False)
            model.load_state_dict(torch.load(run["name"] + ".pt"))
            return model, (torch.eye(3), torch.arange(3))
    """)
    for name in "abcd":
        torch.save({"weight": torch.eye(3)}, f"{name}.pt")
    assert rerun("weight_norm") == ([3] * 4, 0)
    torch.save({"weight": 2 * torch.eye(3)}, "c.pt")
    assert rerun("weight_norm") == ([3, 3, 12, 3], 3)


def test_whatever_else_the_loader_reads(rerun, monkeypatch, tmp_path):
    loader = """
        import json, os, numpy as np, package

        def load(run):
            shift = json.load(open("config.json")) + float(os.environ["SHIFT"])
            return (lambda x: x + [shift + package.shift(), 0, 0]), tuple(np.load("data.npz").values())
    """
    table = write_study(loader)
    package = write_submission(tmp_path / "site-packages", "", package="shift = lambda: 0") / "package.py"
    monkeypatch.setenv("PYTHONPATH", str(package.parent))
    monkeypatch.setenv("SHIFT", "0")
    Path("config.json").write_text("0")
    np.savez("data.npz", X, Y)

    def expected(shift):
        return [np.mean((X + np.array([shift, 0, 0])).argmax(1) != Y)] * 4, 0

    assert rerun("train_error") == expected(0)
    write_study(loader + "    # a comment")
    table.assign(notes="seen")[::-1].to_csv("runs.csv", index=False)
    assert rerun("train_error") == ([0] * 4, 4)
    Path("config.json").write_text("1")
    assert rerun("train_error") == expected(1)
    monkeypatch.setenv("SHIFT", "1")
    assert rerun("train_error") == expected(2)
    package.write_text("shift = lambda: -2.0")
    assert rerun("train_error") == expected(0)
    np.savez("data.npz", X, np.r_[Y[:-1], (Y[-1] + 1) % 3])
    assert rerun("train_error") == ([1 / 400] * 4, 0)


def digest(model, data, is_for_built_in=False):
    return check_run(model, data, None, is_for_built_in, reads_all=True).digest()


def torch_run(code=""):
    """The same objects each time, but for what the code does to them."""
    torch = needs_torch()
    scope = {"torch": torch, "__name__": __name__, "X": X.astype(np.float64), "Y": Y}
    source = """
        class Net(torch.nn.Module):
            def forward(self, x):
                return self.used(x)

        model, extra = Net(), {"text": "a"}
        model.used, model.unused = torch.nn.Linear(3, 3), torch.nn.Linear(3, 3)
        model.initial_weights = {name: 0 * own for name, own in model.state_dict().items()}
        data = torch.utils.data.DataLoader([(x, y, extra) for x, y in zip(X, Y)], 8, shuffle=True)
    """
    torch.manual_seed(0)
    exec(textwrap.dedent(source) + code, scope)
    return scope["model"], scope["data"]


@pytest.mark.parametrize(
    ("change", "reaches_built_in"),
    [
        ("model.used.bias.data[0] += 1e-7", True),
        ("model.unused.bias.data[0] += 1", True),
        ("model.used.bias.requires_grad = False", True),
        ("model.initial_weights['used.bias'][0] = 1", True),
        ("model.temperature = 2", True),
        ("Net.forward = lambda self, x: self.used(x.detach())", True),
        ("data.dataset[399][0][0] += 1", True),
        ("data.dataset[399][0][0] += 1e-12", True),
        ("extra['text'] = 'b'", False),
        ("data = torch.utils.data.DataLoader(data.dataset, 16, shuffle=True)", False),
    ],
)
def test_the_digest_has_all_that_a_measure_can_see(change, reaches_built_in):
    assert digest(*torch_run()) == digest(*torch_run()) != digest(*torch_run(change))
    assert (digest(*torch_run(), True) != digest(*torch_run(change), True)) == reaches_built_in


def test_the_digest_has_every_part_of_a_large_array():
    large, digests = np.zeros(2**24 + 1, np.uint8), set()
    for place in (0, 2**23 - 1, 2**23, 2**24, 2**24):
        large[place] = 1
        digests.add(digest_of(large))
    assert len(digests) == 4


def test_the_digest_of_keras_and_of_scikit_learn():
    import tensorflow as tf
    from sklearn.ensemble import RandomForestClassifier

    def keras(scale=1, labels=Y):
        return digest(dense_network((scale * np.eye(3), np.zeros(3))), tf.data.Dataset.from_tensor_slices((X, labels)))

    def forest(seed):
        return digest(RandomForestClassifier(2, random_state=seed).fit(X, Y), (X, Y))

    assert keras() == keras() and len({None, keras(), keras(1 + 1e-6), keras(labels=Y[::-1])}) == 4
    assert forest(0) == forest(0) != forest(1)


def test_what_cannot_be_seen_whole_is_not_cached_and_a_generator_is_left_unread():
    examples = zip(X, Y, strict=True)
    stream = (own for own in examples)
    assert digest(lambda x: x, stream) is None and len(list(stream)) == 400
    with open(__file__) as unreadable:
        assert digest(unreadable, None) is None != digest("any object", None)


def values_and_cached(data, entry):
    text = ingest(data, "out", entry).text
    return {*read("out/tiny.predict").values()}, int(re.search(r"(\d+) cached", text)[1])


@with_numpy_workers
def test_what_a_submission_reads_outside_its_folder(data, tmp_path, monkeypatch):
    source = """
        import functools, glob, os, pathlib, sys
        import h5py, numpy as np
        sys.path += ["lib", "site-packages"]
        import outside, installed

        AT_IMPORT = float(pathlib.Path("at_" + "import").read_text())
        once = functools.cache(lambda: np.load("onc" + "e.n" + "py".lower()))

        def complexity(model, dataset):
            print("a log of its own", file=open("log.txt", "a"))
            with h5py.File("in_c.h5") as file:
                parts = [file["x"][()], AT_IMPORT, once(), outside.value(), len(glob.glob("folder/*"))]
            with h5py.File(f"{os.environ['PRIORS']}/v2/prior_{int(parts[0] > 9)}.hdf5") as file:
                parts.append(file["x"][()])
            return sum(parts) + installed.VALUE + os.path.exists("later.json") + ("SECRET" in os.environ)
    """
    entry = write_submission(tmp_path / "entry", source)
    write_submission(Path("lib"), "", outside="from further import value", further="value = lambda: 0")
    write_submission(Path("site-packages"), "", installed="VALUE = 0")
    Path("folder").mkdir()

    (prior := tmp_path / "priors/v2/prior_0.hdf5").parent.mkdir(parents=True)
    monkeypatch.setenv("PRIORS", str(prior.parents[1]))

    def write_h5(value, path="in_c.h5"):
        with h5py.File(path, "w") as file:
            file["x"] = value

    def run():
        return values_and_cached(data, entry)

    write_h5(0), write_h5(0, prior), np.save("once", 0), Path("at_import").write_text("0")
    assert (run(), run()) == (({0}, 0), ({0}, 8))
    changes = [
        lambda: Path("at_import").write_text("1"),
        lambda: np.save("once", 1),
        lambda: write_h5(1),
        lambda: write_h5(1, prior),
        lambda: Path("lib/further.py").write_text("value = lambda: 1.0"),
        lambda: Path("site-packages/installed.py").write_text("VALUE = 1.0"),
        lambda: Path("folder/new").touch(),
        lambda: Path("later.json").touch(),
        lambda: monkeypatch.setenv("SECRET", "a.token"),
    ]
    for total, change in enumerate(changes, 1):
        change()
        assert run() == ({total}, 0)
    assert run() == ({len(changes)}, 8)
    assert not any("a.token" in path.read_text() for path in (tmp_path / "out/.cache").rglob("*.json"))


@with_numpy_workers
@pytest.mark.parametrize(
    ("path", "file"),
    [
        ("json.loads((HERE / 'config.json').read_text())['prior']", "my priors/first.h5"),
        ("open('outer.yaml').read().split()[-1]", "store/second"),
        ("next(os.scandir(os.environ['STORE'] + 're')).path", "store/any"),
        ("'models/teacher' + ''.join(map(chr, [47, 120]))", "models/teacher/x"),  # as TensorFlow reads a SavedModel
        ("'models/step' + ''.join(map(chr, [46, 120]))", "models/step.x"),  # and a checkpoint
    ],
)
def test_what_a_c_library_reads_wherever_its_path_is_from(data, tmp_path, monkeypatch, path, file):
    source = f"""
        import h5py, json, os, pathlib
        HERE = pathlib.Path(__file__).parent

        def complexity(model, dataset):
            with h5py.File({path}) as file:
                return file["value"][()]
    """
    entry = write_submission(tmp_path / "entry", source)
    write(entry / "config.json", {"prior": file})
    Path("outer.yaml").write_text(f"prior: {file}\n")
    Path(file).parent.mkdir(parents=True)
    monkeypatch.setenv("STORE", "sto")
    for value in (1, 2):
        with h5py.File(file, "w") as stored:
            stored["value"] = value
        assert values_and_cached(data, entry) == ({value}, 0)
    assert values_and_cached(data, entry) == ({2}, 8)
