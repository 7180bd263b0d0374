"""Trains and evaluates one model."""

from collections.abc import Callable

import numpy as np
import tensorflow as tf

from pgdl.tasks.sources import Split
from pgdl.tasks.zoo.spec import Recipe

_EVALUATION_BATCH = 500


def train(model: tf.keras.Model, recipe: Recipe, examples: Split) -> int:
    """Fits the model in place, and returns the number of epochs that it took."""
    images, labels = tf.constant(examples.images), tf.constant(examples.labels)
    batch_size = min(recipe.batch_size, len(labels))
    steps = len(labels) // batch_size
    optimizer = _optimizer(recipe, steps * recipe.epochs)
    optimizer.exclude_from_weight_decay(
        var_list=[weight for weight in model.trainable_weights if len(weight.shape) < 2]
    )
    optimizer.build(model.trainable_weights)

    @tf.function
    def run_epoch(images: tf.Tensor, labels: tf.Tensor) -> None:
        order = tf.random.shuffle(tf.range(len(labels)))[: steps * batch_size]
        for batch in tf.reshape(order, [steps, batch_size]):
            tf.autograph.experimental.set_loop_options(parallel_iterations=1)
            inputs = augment(tf.gather(images, batch), recipe)
            with tf.GradientTape() as tape:
                loss = tf.reduce_mean(_losses(tf.gather(labels, batch), model(inputs, training=True)))
            gradients = tape.gradient(loss, model.trainable_weights)
            optimizer.apply_gradients(zip(gradients, model.trainable_weights, strict=True))

    evaluate = evaluator(model)
    for epoch in range(1, recipe.epochs + 1):
        run_epoch(images, labels)
        if not np.isfinite(model.trainable_weights[-1].numpy()).all():  # it has diverged
            return epoch
        if recipe.stop_accuracy and evaluate(examples)[0] >= recipe.stop_accuracy:
            return epoch
    return recipe.epochs


def evaluator(model: tf.keras.Model) -> Callable[[Split], tuple[float, float]]:
    """A function that gives the model's accuracy and mean loss on a split."""
    forward = tf.function(lambda inputs: model(inputs, training=False), autograph=False)

    def evaluate(split: Split) -> tuple[float, float]:
        starts = range(0, len(split.labels), _EVALUATION_BATCH)
        logits = np.concatenate([forward(split.images[start : start + _EVALUATION_BATCH]) for start in starts])
        accuracy = np.mean(logits.argmax(axis=1) == split.labels)
        return float(accuracy), float(tf.reduce_mean(_losses(split.labels, logits)))

    return evaluate


def augment(images: tf.Tensor, recipe: Recipe) -> tf.Tensor:
    """Mirrors each image with probability 1/2, and shifts it by up to `crop` pixels over a zero border."""
    if recipe.flip:
        images = tf.image.random_flip_left_right(images)
    if recipe.crop:
        count, height, width, _ = images.shape
        images = tf.pad(images, [[0, 0], [recipe.crop] * 2, [recipe.crop] * 2, [0, 0]])
        for axis, size in ((1, height), (2, width)):
            starts = tf.random.uniform([count, 1], maxval=2 * recipe.crop + 1, dtype=tf.int32)
            images = tf.gather(images, starts + tf.range(size), axis=axis, batch_dims=1)
    return images


def _losses(labels: tf.Tensor, logits: tf.Tensor) -> tf.Tensor:
    return tf.nn.sparse_softmax_cross_entropy_with_logits(labels, logits)


def _optimizer(recipe: Recipe, steps: int) -> tf.keras.optimizers.Optimizer:
    """Weight decay is decoupled in both: each step shrinks the kernels by learning rate times decay."""
    rate = recipe.learning_rate
    if recipe.schedule == "cosine":
        rate = tf.keras.optimizers.schedules.CosineDecay(rate, steps)
    if recipe.optimizer == "sgd":
        return tf.keras.optimizers.SGD(rate, momentum=0.9, weight_decay=recipe.weight_decay or None)
    return tf.keras.optimizers.Adam(rate, weight_decay=recipe.weight_decay or None)
