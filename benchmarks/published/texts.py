"""Short texts, as a frozen encoder's features or as the ids of their words."""

import re
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.published.folder import cached, fetched
from benchmarks.published.images import Pair

PADDING, _UNKNOWN = 0, 1
_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
_MOST_WORDS = 48


def text_splits(folder: Path, source: dict[str, Any], entry: dict[str, Any]) -> tuple[Pair, Pair]:
    """Training takes the first `entry["examples"]` texts of a fixed shuffle."""
    train, test = _frames(folder, source)
    chosen = np.random.RandomState(0).permutation(len(train))[: entry["examples"]]
    if entry["kind"] == "tokens":
        x_train, x_test = _word_ids(list(train["text"][chosen]), list(test["text"]))
    else:
        features = cached(
            folder / "datasets" / f"{entry['data']}_minilm.npz",
            lambda: {"train": _features(list(train["text"])), "test": _features(list(test["text"]))},
        )
        x_train, x_test = features["train"][chosen], features["test"]
    names, labels = np.unique(train["label"], return_inverse=True)
    return (x_train, labels[chosen]), (x_test, np.searchsorted(names, test["label"]))


def _frames(folder: Path, source: dict[str, Any]) -> list[pd.DataFrame]:
    """The official splits. Of a single file, every third `line` is for testing."""
    if "line" in source:
        lines = pd.Series(fetched(folder, source).read_text("latin-1").split("\n")).str.extract(source["line"]).dropna()
        return [lines[(lines.index % 3 == 0) == is_test].reset_index() for is_test in (False, True)]
    paths = (fetched(folder, source[split]) for split in ("train", "test"))
    return [pd.read_csv(path, names=["text", "label"], **source["csv"]) for path in paths]


def _word_ids(train: list[str], test: list[str]) -> tuple[np.ndarray, np.ndarray]:
    """A word that training shows only once is unknown, so that the network learns what to do with unknown words."""
    texts = [re.findall(r"\w+|[^\w\s]", text.lower())[:_MOST_WORDS] for text in train + test]
    counts = Counter(word for words in texts[: len(train)] for word in words)
    known = {word: number for number, word in enumerate(sorted(w for w in counts if counts[w] > 1), _UNKNOWN + 1)}
    ids = np.full((len(texts), _MOST_WORDS), PADDING)
    for row, words in zip(ids, texts, strict=True):
        row[: len(words)] = [known.get(word, _UNKNOWN) for word in words]
    return ids[: len(train)], ids[len(train) :]


def _features(texts: list[str]) -> np.ndarray:
    """The mean over the tokens, at length 1."""
    import torch
    from transformers import AutoModel, AutoTokenizer

    encoder, tokenize = AutoModel.from_pretrained(_ENCODER).eval(), AutoTokenizer.from_pretrained(_ENCODER)
    features = np.zeros((len(texts), encoder.config.hidden_size), np.float32)
    by_length = np.argsort([len(text) for text in texts], kind="stable")  # which saves most of the padding
    for rows in np.array_split(by_length, len(texts) // 64 + 1):
        batch = tokenize([texts[row] for row in rows], padding=True, truncation=True, return_tensors="pt")
        with torch.no_grad():
            sums = (encoder(**batch).last_hidden_state * batch["attention_mask"][..., None]).sum(1)
        features[rows] = torch.nn.functional.normalize(sums).numpy()
    return features
