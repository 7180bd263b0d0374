"""Usage: python -m benchmarks.originals CHECKOUT. Compares pgdl's values with those of the authors' own programs.

CHECKOUT is a clone of nitarshan/robust-generalization-measures. It needs PyTorch, seaborn and weightwatcher too.
"""

import contextlib
import copy
import importlib
import io
import pickle
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch

import pgdl
from benchmarks.large_studies import simulated_study

_NETWORKS = (2, 24), (3, 32)  # blocks and channels
_EXAMPLES = 400


def sign_errors() -> str:
    """On a grid with holes, uneven seeds and ties."""
    frame = simulated_study((4, 3, 3), 8, 4).sample(frac=0.85, random_state=0)
    frame = frame.rename(columns={"hp.h0": "hp.lr", "hp.h1": "train_dataset_size"}).round({"complexity.m1": 2})
    frame["gen.gap"], frame["hp.dataset"] = frame.train_acc - frame.test_acc, "cifar10"
    frame = frame.assign(**{"hp.train_dataset_size": 0, "is.converged": True, "is.high_train_accuracy": True})
    frame.to_csv("runs.csv", index=False)
    creating: Any = importlib.import_module("create_environments")
    creating.DATA_PATH = "runs.csv"
    creating.create_environments(["cifar10"], 10_000)
    theirs = pickle.loads(next(Path("environment_cache").glob("*.pkl")).read_bytes())
    settings = {"hp.lr": "hp.lr", "train_dataset_size": "hp.train_size", "hp.h2": "hp.h2"}
    rows = pgdl.compare_table(
        "runs.csv",
        ["complexity.*"],
        hyperparameters=list(settings),
        gap="gen.gap",
        test_size=10_000,
        out="out",
        luck=False,
        record=False,
    )
    ours, differences = pd.read_csv("out/environments.csv"), []
    losses_of = importlib.import_module("figure_cdf_all_measures").get_all_losses
    for row in rows.itertuples():
        losses = {own: np.sort(losses_of(name, theirs, row.submission)) for own, name in settings.items()}
        for own, expected in losses.items():  # theirs has each environment twice
            differences += list(np.repeat(np.sort(ours[row.submission][ours.hyperparameter == own]), 2) - expected)
        every = np.concatenate(list(losses.values()))
        summary = row.mean_sign_error, row.p90_sign_error, row.worst_sign_error
        differences += list(np.subtract(summary, [every.mean(), np.percentile(every, 90), every.max()]))
    return f"{len(rows)} measures in {len(ours)} environments: at most {np.abs(differences).max():.1e} apart"


def measures(blocks: int, channels: int) -> Iterator[str]:
    """On the authors' network, trained on noise."""
    original: Any = importlib.import_module("generation.measures")
    kind = importlib.import_module("generation.experiment_config").DatasetType.CIFAR10
    torch.manual_seed(0)
    model = importlib.import_module("generation.models").NiN(blocks, 1, channels, kind)
    start = copy.deepcopy(model).eval()
    x, y = (
        torch.randn(_EXAMPLES, 3, 4, 4).repeat_interleave(8, 2).repeat_interleave(8, 3),
        torch.randint(10, [_EXAMPLES]),
    )
    optimizer = torch.optim.Adam(model.parameters(), 0.01)
    for batch in torch.cat([torch.randperm(_EXAMPLES) for _ in range(40)]).view(-1, 50):
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(model(x[batch]), y[batch]).backward()
        optimizer.step()
    accuracy = float((model.eval()(x).argmax(1) == y).float().mean())
    loader = torch.utils.data.DataLoader(torch.utils.data.TensorDataset(x, y), 100)

    def theirs() -> dict[str, float]:
        with contextlib.redirect_stdout(io.StringIO()):
            return {
                key.name.lower(): own
                for key, own in original.get_all_measures(model, start, loader, accuracy, 0).items()
            }

    released, noise = theirs(), original._perturbed_model
    original._perturbed_model = _with_the_papers_noise
    corrected, original._perturbed_model = theirs(), noise
    model.initial_weights = start.state_dict()
    ours = pgdl.measure("classical", model, (x, y))
    exact = [abs(ours[name] / own - 1) for name, own in released.items() if "pacbayes" not in name]
    yield f"{len(exact)} of classical's {len(released)}: at most {max(exact):.1e} apart, relatively"
    for name in (name for name in released if "pacbayes" in name):
        ratios = ours[name] / released[name], ours[name] / corrected[name]
        yield "{}: {:.2f} of theirs, and {:.2f} with the paper's noise".format(name, *ratios)
    watcher = importlib.import_module("weightwatcher").WeightWatcher(model=model)
    summary = watcher.get_summary(watcher.analyze())
    for name, value in pgdl.measure("heavy_tails", model, (x, y)).items():
        yield f"{name}: {abs(value / summary[name] - 1):.1e} from WeightWatcher's, relatively"


@contextlib.contextmanager
def _with_the_papers_noise(model: Any, sigma: float, rng: Any, epsilon: float | None = None) -> Iterator[Any]:
    """Sigma is a standard deviation, and a batch norm that was folded away gets none."""
    noisy = copy.deepcopy(model)
    for name, weights in noisy.named_parameters():
        spread = sigma if epsilon is None else ((sigma * weights) ** 2 + epsilon**2).sqrt()
        weights += spread * torch.randn(weights.shape, generator=rng) * ("bn" not in name)
    yield noisy


if __name__ == "__main__":
    sys.path[:0] = [str(Path(sys.argv[1]).resolve() / part) for part in ("data", "experiments/coupled_networks")]
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        print(sign_errors())
    for network in _NETWORKS:
        print(*(f"{network}: {line}" for line in measures(*network)), sep="\n")
