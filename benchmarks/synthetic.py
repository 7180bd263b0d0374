"""Tasks of the competition's size, with random images and weights."""

from pathlib import Path

import numpy as np
import tensorflow as tf

from pgdl.tasks.writing import TaskWriter, stack_config
from pgdl.tasks.zoo.architectures import describe_layers
from pgdl.tasks.zoo.spec import Recipe
from pgdl_ingestion.tasks import Task, find_tasks
from pgdl_ingestion.worker.models import build_model

IMAGES = 50_000
_SHAPE = [32, 32, 3]

ARCHITECTURES = {
    "Task 1": describe_layers(Recipe("vgg", width=256, blocks=3, head="dense", dense_width=128), 10),
    "Task 2": describe_layers(Recipe("nin", width=512, blocks=2, head="average"), 10),
    "small": describe_layers(Recipe("conv", width=16, blocks=2, head="linear"), 10),
}


def synthetic_task(scratch: Path, architecture: str, models: int, images: int = IMAGES) -> Task:
    """The models are links to one folder, and tasks of one size share their shards."""
    parts = TaskWriter.in_place(scratch, f"{images} images")
    shards, original = parts.inputs / "dataset_1", parts.inputs / architecture
    if not shards.exists():
        parts.examples("train", *_smooth_images(images))
    if not original.exists():
        tf.keras.utils.set_random_seed(0)
        layers = ARCHITECTURES[architecture]
        parts.model(architecture, stack_config(layers, _SHAPE), build_model(layers, _SHAPE))
    folder = scratch / f"{architecture}, {models} models, {images} images"
    if not folder.exists():
        folder.mkdir()
        (folder / "dataset_1").symlink_to(shards)
        for number in range(models):
            (folder / f"model_{number}").symlink_to(original)
    return find_tasks(folder)[0]


def _smooth_images(count: int) -> tuple[np.ndarray, np.ndarray]:
    """White noise would all get one label, and put all pairs at one distance."""
    rng = np.random.default_rng(0)
    coarse = rng.standard_normal((count, 2, 2, 3), np.float32)
    return tf.image.resize(coarse, _SHAPE[:2]).numpy(), rng.integers(10, size=count)
