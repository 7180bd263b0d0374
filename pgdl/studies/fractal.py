"""Runs the sample submission's equations on any model and data, where it takes only Keras and tf.data itself."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from pgdl.submissions.catalogue import SAMPLE, measure_module, sample_modules
from pgdl_measures import opened
from pgdl_measures.data.examples import TrainingSet
from pgdl_measures.data.rows import Rows
from pgdl_measures.networks.base import Network
from pgdl_measures.sampling import per_task, stored

_RADIUS_RULE = ("low_quantile", "high_quantile", "radii", "spacing", "radii_per")


def fractal(model: Network, dataset: TrainingSet, **given: Any) -> float:
    entry, (settings, precision) = measure_module(SAMPLE), settings_of(given)
    network, examples = opened(model, dataset, for_mixing=True)
    probe, keras_model = _probe(examples, settings), getattr(network, "as_a_graph", None)
    if sample_modules()["predictions"].can_use(precision, keras_model):
        labels = entry.predict_labels(keras_model, probe.mixed, precision)
    else:
        labels = network.logits(probe.mixed).argmax(axis=1)
    return float(entry.measure(probe, labels))


def settings_of(given: Mapping[str, Any]) -> tuple[Any, str]:
    """The entry's `Settings` and the precision, with its defaults for what is not given."""
    entry = measure_module(SAMPLE)
    used = {key: own.default for key, own in list(inspect.signature(entry.complexity).parameters.items())[2:]}
    used |= given
    rule, precision = tuple(map(used.pop, _RADIUS_RULE)), used.pop("precision")
    return entry.Settings(radius_rule=rule, **used), precision


@per_task
def _probe(examples: TrainingSet, settings: Any) -> Any:
    return measure_module(SAMPLE).prepare(_TrainingData(examples), settings)


class _TrainingData:
    """A `TrainingSet` with the methods of the entry's class of this name."""

    def __init__(self, examples: TrainingSet) -> None:
        self._examples, self.labels = examples, examples.labels

    def load(self, indices: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
        return stored(self._examples, indices)[0].__getitem__

    def points(self, samples: Any) -> np.ndarray:
        return self._examples.points(np.asarray(samples))

    def keep(self, samples_at: Callable[[np.ndarray], Any], count: int) -> Any:
        return self._examples.kept(Rows(count, self._examples.shape, samples_at, self._examples.dtype))[0]
