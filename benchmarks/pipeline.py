"""Whole commands against the latest release, on a task and on a study: from an empty cache, and then again."""

import itertools
import shutil
from collections.abc import Iterator
from pathlib import Path

from benchmarks.release import run_python, unpack_release
from pgdl.resources import SHIPPED
from pgdl_ingestion.tasks import Task

_ROUNDS = 2
_RUNS = 24
_STUDY = """
import torch
from torch import nn

def network(width):
    layers = nn.Conv2d(3, width, 3, 2), nn.ReLU(), nn.Conv2d(width, width, 3, 2), nn.ReLU(), nn.Flatten()
    return nn.Sequential(*layers, nn.Linear(49 * width, 10))

def load(run):
    model = network(run["width"])
    model.load_state_dict(torch.load(run["name"]))
    return model, torch.load("train.pt")

if __name__ == "__main__":
    torch.save((torch.randn(5000, 3, 32, 32), torch.arange(5000) % 10), "train.pt")
    with open("runs.csv", "w") as table:
        print("name,width,lr,train_acc,test_acc", file=table)
        for run in range(RUNS):
            torch.save(network(width := 16 + 16 * (run % 4)).state_dict(), f"{run}.pt")
            print(f"{run}.pt,{width},{run // 4},0.1,{run / 1000}", file=table)
"""
_OWN = {
    "on_keras": "def complexity(model, dataset): return sum(float((w**2).sum()) for w in model.get_weights())",
    "on_torch": "def complexity(model, data): return model(data[0][:2000]).std()",
}
_SEVERAL = ["weight_norm", "jacobian:batches=4", "mixup_margin", "train_error"]


def against_the_release(task: Task, scratch: Path) -> Iterator[str]:
    """The two take turns, and the best round of each counts."""
    release, folder = unpack_release(scratch), scratch / "pipeline"
    for name, source in _OWN.items():
        (folder / name).mkdir(parents=True)
        (folder / name / "complexity.py").write_text(source)
    (folder / "study.py").write_text(_STUDY.replace("RUNS", str(_RUNS)))
    run_python(folder, SHIPPED, "study.py")
    places = {
        "task": ([f"--data={task.folder.resolve()}", "--no-baseline"], "on_keras", len(task.models)),
        "study": (["--table=runs.csv", "--load=study.py:load", "--hyperparameters=width,lr"], "on_torch", _RUNS),
    }
    for place, (flags, own, models) in places.items():
        for measures in (["weight_norm"], _SEVERAL, [own]):
            seconds: dict[tuple[Path, bool], list[float]] = {}
            for _, code in itertools.product(range(_ROUNDS), (SHIPPED, release)):
                shutil.rmtree(folder / code.name, ignore_errors=True)
                for is_rerun in (False, True):
                    command = "-m", "pgdl", "compare", *measures, *flags, "--no-luck", f"--out={code.name}/results"
                    seconds.setdefault((code, is_rerun), []).append(run_python(folder, code, *command)[0])
            first, again, old_first, old_again = map(min, seconds.values())
            yield (
                f"{place}, {' '.join(measures)}: {first / models:.3f} s per model, {first / old_first:.2f}x the "
                f"release's {old_first / models:.3f}; a rerun {again:.1f} s, against {old_again:.1f}"
            )
