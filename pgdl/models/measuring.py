"""Runs a built-in measure on a user's own model, in this process."""

import inspect
import math
import warnings
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from pgdl.models.datasets import Training, from_arrays, from_dataset
from pgdl.models.examples import Shape, is_near_chance, require_logits
from pgdl.submissions.catalogue import ESTIMATE, MEASURES, measure_module
from pgdl_ingestion.files import InputError
from pgdl_measures.blending import are_images
from pgdl_measures.device import alone_in_float32
from pgdl_measures.kinds import kind_of
from pgdl_measures.network import batched, logits_of
from pgdl_measures.sampling import example_shape, training_labels

# The measures that read only the first examples, and the settings whose product says how many.
_FIRST_EXAMPLES = {"jacobian": ("batches", "batch_size"), "augmentation": ("examples",)}


def measure_model(name: str, model: Any, data: Any, settings: Mapping[str, Any]) -> float:
    with alone_in_float32():  # calls from several threads would also share the work per dataset, and any weights
        return _value(name, *_prepared(name, model, data, settings), settings)


def accuracy_and_gap(model: Any, data: Any, settings: Mapping[str, Any]) -> tuple[float, float, int]:
    """On the training data, and estimated; and the number of training images, which is 0 for other inputs."""
    with alone_in_float32():
        model, dataset = _prepared(ESTIMATE, model, data, settings)
        gap = _value(ESTIMATE, model, dataset, settings)
        images = len(training_labels(dataset)) if are_images(np.empty((0, *example_shape(dataset)))) else 0
        return 1 - _value("train_error", model, dataset, {}), gap, images


def _prepared(name: str, model: Any, data: Any, settings: Mapping[str, Any]) -> tuple[Any, Any]:
    """A Keras model and a dataset, checked against each other."""
    complexity = measure_module(name).complexity
    is_torch = any(kind.__module__.startswith("torch.") for kind in type(model).__mro__)
    if not (is_torch or hasattr(model, "get_weights")):
        raise InputError(f"The model is a {type(model).__name__}. Give a Keras model or a PyTorch module.")
    try:
        if is_torch:
            from pgdl.models.pytorch.measuring import in_keras

            model, training = in_keras(model, data)
            data = _tried(model, training) if MEASURES[name].reads_examples else training.dataset
        elif MEASURES[name].reads_examples:
            _require_continuous_inputs(name, model)
            data = _tried(model, _read(model, data, _examples_read(name, complexity, settings)))
        elif not model.weights:
            raise InputError("the model has no weights. Build it, and load them")
    except InputError as error:
        raise InputError(f"{name}: {error}.") from None
    return model, data


def _value(name: str, model: Any, dataset: Any, settings: Mapping[str, Any]) -> float:
    value = float(measure_module(name).complexity(model, dataset, **settings))
    if not math.isfinite(value):
        raise InputError(f"{name}: its value is {value}. Some of the model's weights may not be finite.")
    return value


def input_shape(model: Any) -> Shape | None:
    """Of one example, if the model says."""
    inputs = getattr(model, "inputs", None) or []
    if len(inputs) > 1:
        raise InputError(f"the model has {len(inputs)} inputs, and a measure can give it only one")
    return tuple(inputs[0].shape[1:]) if inputs else None


def _examples_read(name: str, complexity: Callable[..., float], settings: Mapping[str, Any]) -> int | None:
    parameters = inspect.signature(complexity).parameters
    return (
        math.prod(settings.get(key, parameters[key].default) for key in _FIRST_EXAMPLES[name])
        if name in _FIRST_EXAMPLES
        else None
    )


def _read(model: Any, data: Any, most: int | None) -> Training:
    def takes(batch: tf.Tensor) -> bool:
        try:
            return len(model(tf.cast(batch, tf.float32), training=False)) == len(batch)
        except (ValueError, tf.errors.InvalidArgumentError):
            return False

    if isinstance(data, tf.data.Dataset):
        return from_dataset(data, input_shape(model), takes, most)
    if isinstance(data, tuple | list) and len(data) in (2, 3):
        return from_arrays(data[0], data[1], input_shape(model))
    raise InputError(f"the data is a {type(data).__name__}. Give a pair of arrays, or a tf.data.Dataset")


def _tried(model: Any, training: Training) -> tf.data.Dataset:
    inputs, labels = training.sample
    try:
        model(inputs[:1], training=False)
    except (ValueError, tf.errors.InvalidArgumentError) as error:
        raise InputError(f"the model does not run on inputs of the shape {inputs.shape[1:]}") from error
    predict = batched(lambda batch: logits_of(model, batch), inputs, batch_size=32)
    logits = predict(inputs).numpy()
    require_logits(logits)
    training.labels.require_within(logits.shape[1])
    if not np.allclose(predict(inputs[:32]), logits[:32], rtol=0, atol=1e-3 * np.abs(logits).max()):
        raise InputError("the model's outputs are random even with training=False. Switch its dropout or noise off")
    if is_near_chance(logits.argmax(axis=1), labels):
        warnings.warn(
            f"The model's accuracy on this training data is {np.mean(logits.argmax(axis=1) == labels):.0%}, which is "
            "near chance. Is the preprocessing missing?",
            stacklevel=5,
        )
    return training.dataset


def _require_continuous_inputs(name: str, model: Any) -> None:
    """A blend of two token numbers would be cut down to a third, unrelated one."""
    first = model
    while layers := [layer for layer in getattr(first, "layers", []) if kind_of(layer) != "InputLayer"]:
        first = layers[0]
    is_integer = any("int" in str(tensor.dtype) for tensor in getattr(model, "inputs", None) or [])
    if name != "train_error" and (is_integer or kind_of(first) == "Embedding"):
        raise InputError("it varies the inputs smoothly, and this model takes whole numbers. Give it a float input")
