"""The entries of list.json and grids.json, as models with their data."""

import importlib
import inspect
import itertools
import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

import pgdl
from benchmarks.published.folder import fetched
from benchmarks.published.images import Pair, few_images, image_splits
from benchmarks.published.tables import table_splits
from benchmarks.published.texts import PADDING, text_splits

LIST, GRIDS = (Path(__file__).with_name(name) for name in ("list.json", "grids.json"))


@dataclass(frozen=True)
class Loaded:
    """`train` and `test` are pairs of arrays, as the model takes them. `examples` is `train` with its kind declared."""

    model: Any
    train: Pair
    test: Pair
    examples: pgdl.Examples

    def accuracy(self, split: Pair) -> float:
        """From the model's own outputs, so that the truth does not depend on pgdl."""
        inputs, labels = split
        batches = np.array_split(inputs, len(inputs) // 100 + 1)
        return float(np.mean(np.concatenate([self._classes(batch) for batch in batches]) == labels))

    def _classes(self, batch: np.ndarray) -> np.ndarray:
        if hasattr(self.model, "classes_"):
            return self.model.predict(batch)
        if inspect.isfunction(self.model):
            return self.model(batch).argmax(1)
        if hasattr(self.model, "predict_on_batch"):
            return self.model.predict_on_batch(batch).argmax(1)
        import torch

        with torch.no_grad():
            return self.model(torch.tensor(batch)).argmax(1).numpy()


@dataclass(frozen=True)
class Case:
    """`entry` is the model's entry in the list, and `source` is its dataset's."""

    folder: Path
    entry: dict[str, Any]
    source: dict[str, Any]

    @property
    def name(self) -> str:
        return self.entry["name"]

    @property
    def set_aside(self) -> bool:
        return self.entry["set_aside"]

    @property
    def is_published(self) -> bool:
        return "url" in self.entry

    @property
    def group(self) -> str:
        if self.is_published:
            return "published image models"
        return self.entry.get("group", "small image sets" if self.entry["kind"] == "images" else "text and vectors")

    @property
    def lacks_its_pictures(self) -> bool:
        """Those that have no address must be put in the folder."""
        return "pictures" in self.source and not (self.folder / self.source["pictures"]).is_dir()

    def load(self) -> Loaded:
        """Downloads or trains whatever the folder lacks."""
        entry = self.entry
        if self.is_published:
            train, test = image_splits(self.folder, self.source, entry)
            return Loaded(self._published_model(), train, test, pgdl.Examples(train, "images", entry["channels"]))
        from benchmarks.published.recipes import trained

        if entry["kind"] == "images":
            train, test = few_images(self.folder, self.source, entry)
        elif {"test", "line"} & self.source.keys():
            train, test = text_splits(self.folder, self.source, entry)
        else:
            train, test = table_splits(self.folder, self.source, entry["examples"])
        train, test = with_wrong_labels(train, test, entry.get("wrong_labels", 0))
        data: Any = train
        if entry["kind"] == "tokens":
            data = {"input_ids": train[0], "attention_mask": (train[0] != PADDING).astype(np.int64), "labels": train[1]}
        return Loaded(trained(self.folder, entry, train), train, test, pgdl.Examples(data, entry["kind"]))

    def _published_model(self) -> Any:
        path, loader = fetched(self.folder, self.entry), self.entry["loader"]
        if loader == "torch":
            from benchmarks.published.layers import read_network

            return read_network(path, self.entry["layers"], self.entry.get("key"))
        # tf_keras has no safe mode for HDF5, so list no file that has a Lambda layer. The checksum holds it to that.
        return importlib.import_module(loader).models.load_model(path, compile=False, safe_mode=True)


def with_wrong_labels(train: Pair, test: Pair, share: float) -> list[Pair]:
    """A label that is drawn anew may be the right one by chance."""
    rng, classes = np.random.RandomState(1), np.unique(train[1])
    return [(x, np.where(rng.rand(len(y)) < share, rng.choice(classes, len(y)), y)) for x, y in (train, test)]


def _of_grids() -> Iterator[dict[str, Any]]:
    listed = json.loads(GRIDS.read_text())
    for grid in listed["grids"]:
        shares = itertools.cycle(grid["wrong_labels"])
        for (data, examples), (name, recipe) in itertools.product(grid["examples"].items(), grid["recipes"].items()):
            for share in itertools.islice(shares, grid["levels"]):
                yield (
                    {key: grid[key] for key in ("group", "kind", "loader")}
                    | recipe
                    | {
                        "name": f"{data}_{name}_{100 * share:.0f}",
                        "data": data,
                        "set_aside": data in listed["set_aside"],
                        "examples": round(examples * recipe.get("share", 1)),
                        "wrong_labels": share,
                    }
                )


def cases(folder: Path | str, set_aside: bool = False) -> list[Case]:
    """Those to tune on. With `set_aside`, those that are kept for one final look."""
    listed = json.loads(LIST.read_text())
    every = (
        Case(Path(folder), entry, listed["datasets"][entry["data"]]) for entry in [*listed["models"], *_of_grids()]
    )
    return [case for case in every if case.set_aside == set_aside]
