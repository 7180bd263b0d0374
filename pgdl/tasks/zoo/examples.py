"""Chooses, relabels and scales a source's images into a task's examples."""

from pathlib import Path

import numpy as np

from pgdl.tasks.sources import ClassOrder, Split, read_source, scale_images
from pgdl.tasks.zoo.spec import DataSpec
from pgdl_ingestion.files import InputError


def prepare_examples(spec: DataSpec, source: Path, seed: int) -> tuple[Split, Split]:
    """Float32 training examples in a shuffled order, and the whole test set."""
    rng = np.random.default_rng(seed)
    train, test = read_source(spec.format, source, order := ClassOrder(spec.class_order))
    if spec.classes and order.as_text is not None:
        raise InputError(
            f'{source}: its `classes` may have A2 before or after A10. Give class_order = "natural" or "text".'
        )
    if spec.classes:
        if absent := sorted(set(spec.classes) - set(train.labels.tolist())):
            raise InputError(f"{source}: has no class {absent[0]}. Correct `classes` in the spec.")
        train, test = _keep_classes(train, spec.classes), _keep_classes(test, spec.classes)
    if spec.train_size > len(train.labels):
        raise InputError(f"{source}: has {len(train.labels)} training images. Lower `train_size` in the spec.")
    chosen = rng.permutation(len(train.labels))[: spec.train_size or None]
    train = Split(train.images[chosen], train.labels[chosen])
    if spec.turns:
        if train.images.shape[1] != train.images.shape[2]:
            raise InputError(f"{source}: `turns` needs square images. Remove it from the spec.")
        train, test = _turn(train, spec.turns, rng), _turn(test, spec.turns, rng)

    train_images, test_images = scale_images(spec.scale, train.images, test.images)
    if spec.flatten:
        train_images, test_images = (images.reshape(len(images), -1) for images in (train_images, test_images))
    return Split(train_images, train.labels.astype(np.int32)), Split(test_images, test.labels.astype(np.int32))


def _keep_classes(split: Split, classes: list[int]) -> Split:
    kept = np.isin(split.labels, classes)
    return Split(split.images[kept], np.array([classes.index(label) for label in split.labels[kept]]))


def _turn(split: Split, turns: list[int], rng: np.random.Generator) -> Split:
    """Gives each image one of the quarter turns, and makes the turn part of its label."""
    drawn = rng.integers(len(turns), size=len(split.labels))
    images = np.stack([np.rot90(image, turns[turn]) for image, turn in zip(split.images, drawn, strict=True)])
    return Split(images, split.labels * len(turns) + drawn)
