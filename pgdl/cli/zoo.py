import argparse
import shlex

from pgdl.cli.arguments import path
from pgdl.in_process import start_tensorflow
from pgdl.resources import LOCAL_DATA
from pgdl.tasks.zoo.spec import read_spec
from pgdl_scoring.reference import FITTED_ACCURACY


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("spec", type=path, metavar="SPEC.toml")
    parser.add_argument("--out", type=path, default=LOCAL_DATA, metavar="DIR", help="default: public_data/")
    parser.add_argument("--source", type=path, metavar="PATH", help="the images, in place of the spec's path")


def run(options: argparse.Namespace) -> int:
    spec = read_spec(options.spec)
    start_tensorflow()
    from pgdl.tasks.zoo.build import build_task

    configs = build_task(spec, options.source or options.spec.parent / path(spec.data.path), options.out)
    metrics = [config["metrics"] for config in configs.values()]
    gaps = [entry["train_acc"] - entry["test_acc"] for entry in metrics]
    print(
        f"{spec.name}: {len(gaps)} models, with gaps from {min(gaps):.3f} to {max(gaps):.3f} "
        f"and a training accuracy of {min(entry['train_acc'] for entry in metrics):.3f} or more."
    )
    if underfitted := sum(entry["train_acc"] < FITTED_ACCURACY for entry in metrics):
        print(f"warning: {underfitted} of them never fitted the training set (accuracy under {FITTED_ACCURACY}).")
    if spec.seeds == 1 and sum(len(values) > 1 for values in spec.grid.values()) < 3:
        print("warning: the score is undefined with fewer than three varying hyperparameters.")
    else:
        print(f"To score on it:\n  {shlex.join(['pgdl', 'score', '--data', str(options.out), '--task', spec.name])}")
    return 0
