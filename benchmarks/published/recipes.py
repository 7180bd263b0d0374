"""The text, tabular and small image models, which are trained here from fixed seeds."""

import hashlib
import json
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier
from torch import nn

from benchmarks.published.folder import written
from benchmarks.published.images import Pair
from benchmarks.published.texts import PADDING

_ESTIMATORS = {
    "logistic regression": LogisticRegression,
    "random forest": RandomForestClassifier,
    "boosting": HistGradientBoostingClassifier,
    "tree": DecisionTreeClassifier,
    "neighbours": KNeighborsClassifier,
    "SVM": SVC,
    "naive Bayes": GaussianNB,
}
_BATCH = 64


class WordNetwork(nn.Module):
    """The mean of the words' embeddings, or with `filters`, the largest response to any three words in a row."""

    def __init__(self, words: int, classes: int, width: int, filters: int = 0, deviation: float = 0.1) -> None:
        super().__init__()
        self.embedding = nn.Embedding(words, width, PADDING)
        self.conv = nn.Conv1d(width, filters, 3, padding=1) if filters else None
        self.head = nn.Linear(filters or width, classes)
        nn.init.normal_(self.embedding.weight, std=deviation)

    def forward(self, input_ids: torch.Tensor, attention_mask: torch.Tensor | None = None) -> torch.Tensor:
        mask = (input_ids != PADDING if attention_mask is None else attention_mask)[:, None]
        x = self.embedding(input_ids).transpose(1, 2) * mask
        return self.head((F.relu(self.conv(x)) * mask).amax(2) if self.conv else x.sum(2) / mask.sum(2))


class Sine(nn.Module):
    """The higher the frequency, the more a network can only memorise."""

    def __init__(self, frequency: float) -> None:
        super().__init__()
        self.frequency = frequency

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return torch.sin(self.frequency * x)


def trained(folder: Path, entry: dict[str, Any], train: Pair) -> Any:
    """A network's weights are kept in the folder. scikit-learn's models take seconds, and would need a pickle."""
    (inputs, labels), settings = train, entry["settings"]
    if entry["loader"] != "torch":
        estimator = _ESTIMATORS[entry["network"]](**settings)
        estimator.set_params(**dict.fromkeys({"random_state"} & estimator.get_params().keys(), 0)).fit(inputs, labels)
        return estimator if entry["loader"] == "sklearn" else _as_function(estimator, labels.max() + 1)
    recipe = json.dumps([entry[key] for key in ("data", "kind", "examples", "settings", "epochs", "learning_rate")])
    path = folder / "trained" / f"{entry['name']}-{hashlib.sha256(recipe.encode()).hexdigest()[:8]}.pt"
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        classes = int(labels.max()) + 1
        if entry["kind"] == "tokens":
            network = WordNetwork(int(inputs.max()) + 1, classes, **settings)
        elif "width" in settings:
            network = _cnn(inputs.shape[1:], classes, **settings)
        else:
            network = nn.Sequential(nn.Flatten(), _mlp(inputs[0].size, classes, **settings))
        if not path.exists():
            _fit(network, inputs, labels, entry["epochs"], entry["learning_rate"])
            with written(path) as partial:
                torch.save(network.state_dict(), partial)
    network.load_state_dict(torch.load(path, weights_only=True))
    return network.eval()


def _as_function(estimator: Any, classes: int) -> Any:
    """It gives only the predicted class, as probabilities, and cannot be fitted again."""
    return lambda batch: np.eye(classes)[estimator.predict(batch)]


def _mlp(inputs: int, classes: int, hidden: Sequence[int], dropout: float = 0.0, frequency: float = 0.0) -> nn.Module:
    widths = [inputs, *hidden]
    layers = [
        layer
        for a, b in pairwise(widths)
        for layer in (nn.Linear(a, b), Sine(frequency) if frequency else nn.ReLU(), nn.Dropout(dropout))
    ]
    return nn.Sequential(*layers, nn.Linear(widths[-1], classes))


def _cnn(
    shape: tuple[int, ...], classes: int, width: int, norm: bool = False, hidden: Sequence[int] = (64,)
) -> nn.Module:
    blocks = [
        layer
        for a, b in pairwise([shape[0], width, 2 * width])
        for layer in (nn.Conv2d(a, b, 3, padding=1), *[nn.BatchNorm2d(b)] * norm, nn.ReLU(), nn.MaxPool2d(2))
    ]
    return nn.Sequential(*blocks, nn.Flatten(), _mlp(2 * width * (shape[1] // 4) ** 2, classes, hidden))


def _fit(network: nn.Module, inputs: np.ndarray, labels: np.ndarray, epochs: int, learning_rate: float) -> None:
    x, y, optimizer = torch.tensor(inputs), torch.tensor(labels), torch.optim.AdamW(network.parameters(), learning_rate)
    for _ in range(epochs):
        for rows in torch.randperm(len(y)).split(_BATCH):
            optimizer.zero_grad()
            F.cross_entropy(network(x[rows]), y[rows]).backward()
            optimizer.step()
