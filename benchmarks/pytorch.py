"""The measures on PyTorch models as they are. Usage: python -m benchmarks.pytorch PART [--images DIR] [--texts FILE]

The parts are `resnet` (time), `lazy` (memory), and the keys of HUB (every measure's value, or its reason).
"""

import argparse
import copy
import resource
import time
import timeit
import warnings
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
import torch.nn.functional as F
from torch import nn

import pgdl
from pgdl.studies.measuring import ModelAndData
from pgdl.submissions.catalogue import CATALOGUE
from pgdl.tasks.sources import read_any_source
from pgdl_measures.data.readers.scanning import scan
from pgdl_measures.data.readers.sources import open_source
from pgdl_measures.networks.base import Unsupported
from pgdl_measures.networks.validation import open_both

HUB = {
    "distilbert": "distilbert/distilbert-base-uncased-finetuned-sst-2-english",
    "resnet-50": "microsoft/resnet-50",
    "dinov2": "facebook/dinov2-small",
}
_EXAMPLES = 200
_REDUCED: dict[str, dict[str, Any]] = {
    "fractal": {"batches": 2, "batch_size": 64},
    "boundary_scaling": {"passes": 512},
    "gap_estimate": {"passes": 512},
    "jacobian": {"batches": 1, "batch_size": 4},
    "dbi_mixup": {"draws": 1, "draw_size": 60, "mixup_batches": 1, "per_class": 4},
    "mixup_margin": {"midpoints": 32},
    "augment_margin": {"examples": 32},
    "augmentation": {"examples": 16},
    "vpm": {"examples": 60},
    "kv_margin": {"per_class": 6},
    "spectral_margin": {"examples": 64},
    "pac_bayes_flatness": {"draws": 1, "examples": 32},
    "classical": {"draws": 1, "examples": 32, "margin_examples": 64},
    "adaptive_sharpness": {"examples": 128, "steps": 1},
    "constrained_margin": {"examples": 8, "components": 3},
    "gi_score": {"steps": 1},
    "hessian": {"examples": 16, "tolerance": 0.3},
}
_PASSES = 4096 + 128 + 8192  # gap_estimate's, on so large a training set


class Block(nn.Module):
    """He et al.'s for CIFAR-10, whose shortcut has no weights."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.step = outputs // inputs
        self.conv1, self.bn1 = nn.Conv2d(inputs, outputs, 3, self.step, 1, bias=False), nn.BatchNorm2d(outputs)
        self.conv2, self.bn2 = nn.Conv2d(outputs, outputs, 3, 1, 1, bias=False), nn.BatchNorm2d(outputs)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        shortcut = x if self.step == 1 else F.pad(x[..., ::2, ::2], (0, 0, 0, 0, *[x.shape[1] // 2] * 2))
        return F.relu(self.bn2(self.conv2(F.relu(self.bn1(self.conv1(x))))) + shortcut)


def against_bare_passes(images: Path) -> Iterator[str]:
    """A first call also reads the data and makes the perturbations. The weights do not affect the time."""
    widths = [16] * 4 + [32] * 3 + [64] * 3
    stem = nn.Conv2d(3, 16, 3, 1, 1, bias=False), nn.BatchNorm2d(16), nn.ReLU()
    net = nn.Sequential(
        *stem, *map(Block, widths, widths[1:]), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(64, 10)
    )
    inputs, labels = _cifar(images)
    data = torch.utils.data.TensorDataset(inputs, labels)

    def bare() -> float:
        started = time.perf_counter()
        with torch.no_grad():
            for batch in inputs[:_PASSES].split(128):
                net.eval()(batch)
        return time.perf_counter() - started

    before = bare()
    for call in ("first", "second"):
        started = time.perf_counter()
        pgdl.measure("gap_estimate", net, data)
        seconds, after = time.perf_counter() - started, bare()
        yield f"{call} call, {len(data):,} images: {seconds:.1f} s, {2 * seconds / (before + after):.2f}x bare passes"
        before = after
    source = open_source(data, None, None, None)
    reading = min(timeit.repeat(lambda: scan(source, None), number=1)) - min(timeit.repeat(source.augments, number=1))
    for weights, step in (("new", 1e-3), ("the same", 0)):
        opening = timeit.repeat(lambda: open_both(net, data), partial(net[-1].bias.data.add_, step), number=1)
        checks = min(opening) - reading
        yield f"all checks, with {weights} weights: {checks:.2f} s, {checks / seconds:.1%} of the second call"


class LazyImages(torch.utils.data.Dataset):
    def __len__(self) -> int:
        return 50_000

    def __getitem__(self, index: int) -> tuple[torch.Tensor, int]:
        coarse = torch.rand(1, 3, 4, 4, generator=torch.Generator().manual_seed(index))
        return F.interpolate(coarse, 224, mode="bilinear")[0], index % 10


def peak_on_lazy_images() -> Iterator[str]:
    layers = [part for a, b in ((3, 8), (8, 16), (16, 32)) for part in (nn.Conv2d(a, b, 3, 2, 1), nn.ReLU())]
    net, started = nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(32, 10)), time.perf_counter()
    pgdl.measure("gap_estimate", net, LazyImages())
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    yield f"gap_estimate: peak {peak / 1e9:.2f} GB, in {time.perf_counter() - started:.0f} s"


def every_measure(model: nn.Module, data: Any) -> Iterator[str]:
    pair = ModelAndData(model, data)
    for name in CATALOGUE:
        try:
            value, peak = pair.value(name, _REDUCED.get(name, {})), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
            yield f"{name}: {value}; peak so far {peak * 1024 / 1e9:.1f} GB"
        except Unsupported as reason:
            yield str(reason)


def text_model(texts: Path) -> tuple[nn.Module, Any]:
    """`texts` has a sentence, a tab and a label on each line. The start is the model before fine-tuning."""
    from transformers import AutoModelForSequenceClassification, AutoTokenizer

    name, rows = (
        HUB["distilbert"],
        pd.read_csv(texts, sep="\t", header=None, quoting=3).sample(_EXAMPLES, random_state=0),
    )
    model, tokenize = AutoModelForSequenceClassification.from_pretrained(name), AutoTokenizer.from_pretrained(name)
    torch.manual_seed(0)
    start = AutoModelForSequenceClassification.from_pretrained("distilbert/distilbert-base-uncased")
    model.initial_weights = start.state_dict()
    return model, [{**tokenize(text), "label": label} for text, label in rows.to_numpy()]


def image_model(name: str, images: Path) -> tuple[nn.Module, Any]:
    """With a new head of ten classes, fitted to the examples on the frozen features."""
    from transformers import AutoModelForImageClassification

    torch.manual_seed(0)
    model = AutoModelForImageClassification.from_pretrained(name, num_labels=10, ignore_mismatched_sizes=True).eval()
    model.initial_weights = copy.deepcopy(model.state_dict())
    inputs, labels = _cifar(images)
    chosen, features = torch.randperm(len(inputs))[:_EXAMPLES], []
    pixels, head = F.interpolate(inputs[chosen], 224, mode="bilinear"), list(model.modules())[-1]
    with head.register_forward_pre_hook(lambda _, given: features.append(given[0])), torch.no_grad():
        for batch in pixels.split(20):
            model(batch)
    optimizer = torch.optim.Adam(head.parameters(), 0.002)
    for _ in range(100):
        optimizer.zero_grad()
        F.cross_entropy(head(torch.cat(features)), labels[chosen]).backward()
        optimizer.step()
    return model, {"pixel_values": pixels, "labels": labels[chosen]}


def _cifar(images: Path) -> tuple[torch.Tensor, torch.Tensor]:
    pixels, labels = read_any_source(images)[0]
    inputs = torch.tensor(np.moveaxis(pixels, -1, 1)).float().contiguous()
    return (inputs - inputs.mean((0, 2, 3), keepdim=True)) / inputs.std((0, 2, 3), keepdim=True), torch.tensor(labels)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=("resnet", "lazy", *HUB))
    parser.add_argument("--images", type=Path, help="CIFAR-10, in one of the zoo's formats")
    parser.add_argument("--texts", type=Path, help="SST-2's training sentences")
    options = parser.parse_args()
    warnings.filterwarnings("ignore", "The model's accuracy")
    if options.part in HUB:
        is_text = options.part == "distilbert"
        lines = every_measure(
            *(text_model(options.texts) if is_text else image_model(HUB[options.part], options.images))
        )
    else:
        lines = against_bare_passes(options.images) if options.part == "resnet" else peak_on_lazy_images()
    for line in lines:
        print(line, flush=True)
