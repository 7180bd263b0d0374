"""Usage: python -m benchmarks.sharpness CIFAR10 RESNET PYHESSIAN SHARPNESS. Compares with the authors' own programs.

The last three are clones of akamaster/pytorch_resnet_cifar10, amirgholami/PyHessian and
tml-epfl/sharpness-vs-generalization. The model is the first one's trained ResNet-20.
"""

import argparse
import contextlib
import importlib
import io
import sys
import time
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from unittest.mock import patch

import numpy as np
import torch
import torch.nn.functional as F
from scipy.sparse.linalg import LinearOperator, eigsh

import pgdl
from pgdl.tasks.sources import read_any_source

_MEANS, _DEVIATIONS = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)  # as that ResNet was trained
_EXAMPLES, _BATCH_SIZE = 256, 128
_SEEDS = 16  # PyHessian stops when two running means happen to agree, so its error varies widely

Data = tuple[torch.Tensor, torch.Tensor]
Program = Callable[[int], list[float]]  # from a seed to the top eigenvalue and the trace


def hessian(model: torch.nn.Module, data: Data) -> Iterator[str]:
    """PyHessian has its default settings, and gets one batch, whose graph it keeps: that is its fastest form."""

    def theirs(seed: int) -> list[float]:
        torch.manual_seed(seed)
        own = importlib.import_module("pyhessian").hessian(model, F.cross_entropy, data=data, cuda=False)
        return [own.eigenvalues()[0][0], np.mean(own.trace())]

    def ours(seed: int, **settings: float) -> list[float]:
        return list(pgdl.measure("hessian", model, data, seed=seed, **settings).values())

    truth = _exact(model, data)
    yield f"exact top eigenvalue and trace: {truth[0]:.5g}, {truth[1]:.5g}"
    finer = partial(ours, tolerance=0.025)
    programs: dict[str, Program] = {"PyHessian": theirs, "pgdl": ours, "pgdl at a tolerance of 2.5%": finer}
    # They take turns, since a machine's speed drifts.
    runs = np.array([[_timed(program, seed) for program in programs.values()] for seed in range(_SEEDS)])
    seconds, errors = runs[..., 0].mean(0), np.sqrt(np.mean((runs[..., 1:] / truth - 1) ** 2, axis=0))
    for name, own, (top, trace) in zip(programs, seconds, errors, strict=True):
        yield f"{name}: {own:.1f} s, {own / seconds[0]:.2f} of PyHessian's; rms errors {top:.2%}, {trace:.2%}"


def _exact(model: torch.nn.Module, data: Data) -> list[float]:
    """With ReLUs, the logits are piecewise linear in any one weight, so the trace is the Fisher information's."""

    def gradient(value: torch.Tensor, **options: bool) -> torch.Tensor:
        return torch.cat([own.flatten() for own in torch.autograd.grad(value, list(model.parameters()), **options)])

    logs = (log for image in data[0] for log in model(image[None])[0].log_softmax(0))
    trace = sum((log.exp() * gradient(log, retain_graph=True).square().sum()).item() for log in logs) / len(data[0])
    slope = gradient(F.cross_entropy(model(data[0]), data[1]), create_graph=True)
    matrix = LinearOperator(
        (len(slope), len(slope)),
        lambda vector: gradient(slope @ torch.tensor(vector), retain_graph=True).numpy(),
        dtype=np.float32,
    )
    return [eigsh(matrix, 1, which="LA", tol=1e-4)[0][0], trace]


def _timed(program: Program, seed: int) -> list[float]:
    started, values = time.perf_counter(), program(seed)
    return [time.perf_counter() - started, *values]


def adaptive_sharpness(model: torch.nn.Module, data: Data) -> Iterator[str]:
    inputs, labels = (own[:_BATCH_SIZE] for own in data)
    for rho, normalise in ((0.001, False), (0.002, False), (0.008, False), (0.002, True)):

        def loss(logits: torch.Tensor, labels: torch.Tensor, normalise: bool = normalise) -> torch.Tensor:
            return F.cross_entropy(F.normalize(logits - logits.mean(1, keepdim=True)) if normalise else logits, labels)

        ours = pgdl.measure("adaptive_sharpness", model, (inputs, labels), rho=rho, normalise_logits=normalise)
        search, batches = importlib.import_module("sharpness").eval_APGD_sharpness, [(inputs, None, labels, None, None)]
        with patch.object(torch.Tensor, "cuda", lambda tensor: tensor), contextlib.redirect_stdout(io.StringIO()):
            theirs = search(model, batches, loss, None, None, rho, n_iters=20, rand_init=False, adaptive=True)[0]
        yield f"rho {rho}{', normalised' * normalise}: {ours:.6g} for {theirs:.6g}, {abs(ours / theirs - 1):.0e} apart"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("images", "resnet", "pyhessian", "sharpness"):
        parser.add_argument(name, type=Path)
    options = parser.parse_args()
    sys.path[:0] = map(str, (options.resnet, options.sharpness, options.pyhessian))
    warnings.filterwarnings("ignore", "Using backward")
    net = torch.nn.DataParallel(importlib.import_module("resnet").resnet20())
    net.load_state_dict(torch.load(options.resnet / "pretrained_models/resnet20-12fca82f.th", "cpu")["state_dict"])
    pixels, classes = read_any_source(options.images)[0]
    chosen = np.random.default_rng(0).choice(len(classes), _EXAMPLES, replace=False)
    images = np.moveaxis((pixels[chosen] / 255 - _MEANS) / _DEVIATIONS, -1, 1)
    examples = torch.tensor(images).float().contiguous(), torch.tensor(classes[chosen]).long()
    for part in (adaptive_sharpness, hessian):
        for line in part(net.module.cpu().eval(), examples):
            print(f"[{part.__name__}] {line}", flush=True)
