"""Keras models and datasets for the tests of measures."""

import numpy as np
import tensorflow as tf

from pgdl_ingestion.tasks import find_tasks, select_tasks
from pgdl_ingestion.worker.dataset import load_dataset
from pgdl_ingestion.worker.models import load_model

layers = tf.keras.layers


def as_dataset(inputs, labels):
    return tf.data.Dataset.from_tensor_slices((np.float32(inputs), np.int32(labels)))


def dense_network(*weights, activation=None):
    """Dense layers with these (kernel, bias) pairs."""
    stack = [
        layers.Dense(len(bias), activation if i < len(weights) - 1 else None) for i, (_, bias) in enumerate(weights)
    ]
    model = tf.keras.Sequential(stack)
    model.build((None, len(weights[0][0])))
    model.set_weights([np.float32(array) for pair in weights for array in pair])
    return model


def linear_network(kernel):
    return dense_network((kernel, np.zeros(np.shape(kernel)[1])))


def convolutional_network(shape, classes, seed=0):
    tf.keras.utils.set_random_seed(seed)
    model = tf.keras.Sequential(
        [
            layers.Conv2D(4, 3, padding="same", activation="relu"),
            layers.BatchNormalization(),
            layers.MaxPool2D(padding="same"),
            layers.Dropout(0.5),
            layers.Flatten(),
            layers.Dense(classes),
        ]
    )
    model.build((None, *shape))
    model.initial_weights = [weights * 0.5 for weights in model.get_weights()]
    return model


def open_task(data, name):
    """The dataset, and a function from a model's name to the model."""
    (task,) = select_tasks(find_tasks(data), [name])
    return load_dataset(list(task.shards)), lambda model: load_model(task.folder / model)[0]
