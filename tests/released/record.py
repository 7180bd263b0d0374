"""Records what a release offers and stores. Run it with that release's interpreter, from that release's checkout:

    python path/to/record.py OUTPUT_FOLDER

It writes values.json (the measures on two demo models) and stored.zip (the files that the commands leave behind).
The tests hold every later release to them, so never edit them.
"""

import contextlib
import json
import os
import shutil
import sys
import tempfile
from pathlib import Path
from unittest import mock

import numpy as np
from PIL import Image

SITE = "http://localhost:8000"
SPEC = """name = "{name}"
[data]
format = "images"
path = "pictures"
[fixed]
width = 4
blocks = 1
epochs = 6
batch_size = 8
[grid]
learning_rate = [0.002, 0.03]
head = ["linear", "average"]
batch_norm = [false, true]
"""
ENTRY = "def complexity(model, dataset, scale=1.0):\n    return scale * float(abs(model.get_weights()[0]).sum())\n"
MEASURED = {
    "fractal": {"batches": 10, "seed": 3},
    "boundary_scaling": {"passes": 4096, "seed": 3},
    "gap_estimate": {"passes": 4096, "seed": 3},
}


def measured_values():
    import pgdl
    from pgdl.resources import DEMO_DATA, DEMO_TASK
    from pgdl.submissions.catalogue import MEASURES
    from tests.keras_models import open_task

    dataset, model = open_task(DEMO_DATA, DEMO_TASK)
    calls = [*((name, {}) for name in MEASURES), *MEASURED.items()]
    return [
        {
            "measure": name,
            "settings": settings,
            "model": key,
            "value": pgdl.measure(name, model(key), dataset, **settings),
        }
        for key in ("model_2", "model_29")
        for name, settings in calls
    ]


def store_files():
    from pgdl.cli import main
    from pgdl.competition.client import Client
    from pgdl.competition.submitting import submit_once
    from pgdl.tasks.zoo import build

    rng = np.random.default_rng(0)
    for split, count in (("train", 24), ("test", 60)):
        for index in range(count):
            path = Path("pictures", split, str(index % 3), f"{index}.png")
            path.parent.mkdir(parents=True, exist_ok=True)
            pixels = rng.integers(200, size=(6, 6, 3)) + 30 * np.eye(3, dtype=int)[index % 3]
            Image.fromarray(pixels.astype(np.uint8)).save(path)
    for name in ("trained", "interrupted"):
        Path(f"{name}.toml").write_text(SPEC.format(name=name))
    assert main(["zoo", "trained.toml", "--out", "data"]) == 0
    turns = iter([build.train] * 6 + [mock.Mock(side_effect=KeyboardInterrupt)])
    with mock.patch.object(build, "train", lambda *arguments: next(turns)(*arguments)):
        assert main(["zoo", "interrupted.toml", "--out", "data"]) == 130

    Path("entry").mkdir()
    Path("entry/complexity.py").write_text(ENTRY)
    for command in (
        "compare entry weight_norm --data data",
        "score entry --set scale=1.0 --data data",
        "score entry --set scale=-1 --data data",
        "data set-aside task4 --data data",
        "pack entry -o entry.zip",
    ):
        assert main(command.split()) == 0, command
    client = mock.Mock(Client, url=SITE, **{"refusal.return_value": None, "submit.return_value": 100})
    submit_once(client, 2, Path("entry.zip").read_bytes())
    with mock.patch.dict(os.environ, PGDL_CACHE_DIR="imported/cache", PGDL_STATE_DIR="imported/state"):
        store_an_imported_task()
    for log in Path().rglob("*.log"):  # they hold this machine's paths
        log.write_text("")


def store_an_imported_task():
    """Of graphs, and not a whole grid."""
    import tf_keras

    from pgdl.cli import main
    from tests.models.forms import labelled_by, residual

    inputs, labels = labelled_by(residual(tf_keras))
    np.savez("train", x=inputs[:16], y=labels[:16])
    rows = ["checkpoint,lr,test_acc"]
    for seed in range(4):
        residual(tf_keras, seed=seed).save(f"{seed}.keras")
        rows.append(f"{seed}.keras,{seed + 1},{seed / 100}")
    Path("graphs.csv").write_text("\n".join(rows))
    assert main(["data", "import", "graphs.csv", "--train=train.npz", "--data=imported"]) == 0
    assert main(["compare", "train_error", "--no-baseline", "--data=imported", "--out=imported/results"]) == 0
    for path in [*Path().glob("*.keras"), Path("train.npz")]:
        path.unlink()


if __name__ == "__main__":
    out = Path(sys.argv[1]).resolve()
    sys.path[0] = os.getcwd()
    os.environ.update(TF_USE_LEGACY_KERAS="1", PGDL_CACHE_DIR="cache", PGDL_STATE_DIR="state")
    (out / "values.json").write_text(json.dumps(measured_values(), indent=1) + "\n")
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        store_files()
        shutil.make_archive(str(out / "stored"), "zip")
