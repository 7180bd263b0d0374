"""Tabular data as standardised vectors."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.datasets import load_digits
from sklearn.preprocessing import StandardScaler

from benchmarks.published.folder import fetched
from benchmarks.published.images import Pair


def table_splits(folder: Path, source: dict[str, Any], examples: int) -> tuple[Pair, Pair]:
    """The first `examples` rows of a fixed shuffle are for training, and all the others for testing."""
    if "url" in source:
        frame = pd.read_csv(
            fetched(folder, source), sep=source.get("separator", ","), header=0 if source["header"] else None
        )
        names = frame.pop(frame.columns[source["label"]])
        inputs, labels = pd.get_dummies(frame).to_numpy(float), np.unique(names, return_inverse=True)[1]
    else:
        inputs, labels = load_digits(return_X_y=True)
    train, test = np.split(np.random.RandomState(0).permutation(len(labels)), [examples])
    inputs = StandardScaler().fit(inputs[train]).transform(inputs).astype(np.float32)
    return (inputs[train], labels[train]), (inputs[test], labels[test])
