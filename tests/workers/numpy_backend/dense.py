"""A back end of plain NumPy, for the tiny task. It has all that the runner, the cache and the pool can see of one."""

from types import SimpleNamespace

import numpy as np

from pgdl_ingestion.worker.backend import release_host_memory
from pgdl_ingestion.worker.model_files import ModelFiles


class DenseNetwork:
    def __init__(self, weights):
        self._layers = weights

    def get_weights(self):
        return [array for layer in self._layers for array in layer]

    def __call__(self, inputs):
        (first, bias), (second, offset) = self._layers
        return np.tanh(np.dot(inputs, first) + bias) @ second + offset


def start(wanted_keras):
    return "CPU (NumPy)"


def load_dataset(shards):
    return shards


def load_model(folder):
    files = ModelFiles(folder)
    return DenseNetwork(files.weights), files.initial_weights()[1]


def current_settings():
    return SimpleNamespace(apply=lambda: None)


release_memory = release_host_memory
