"""The `Network` of a model that shows only its outputs: a function of a batch, or a scikit-learn classifier."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from pgdl_ingestion.files import InputError
from pgdl_measures.data.layouts import TOKEN_FIELDS, Tokens
from pgdl_measures.data.readers.checks import finite
from pgdl_measures.data.readers.records import Batch, to_array
from pgdl_measures.data.rows import row_bytes
from pgdl_measures.networks.base import Network

_BATCH_SIZE = 256
_BATCH_BYTES = 2**25
_TIES = 0.02  # the share of examples on which an SVM's votes may be tied
_LEAST_PROBABILITY = 1e-12  # a forest says 0, which has no logarithm


def is_estimator(model: Any) -> bool:
    return hasattr(model, "fit") and hasattr(model, "get_params")


def class_names_of(model: Any) -> np.ndarray | None:
    """The labels that scikit-learn's outputs stand for, also where the model is a method such as `predict_proba`."""
    estimator = getattr(model, "__self__", model)
    if not is_estimator(estimator):
        return None
    if not hasattr(estimator, "classes_"):
        raise InputError(f"this {type(estimator).__name__} is not a fitted classifier. Call its fit first")
    return np.asarray(estimator.classes_)


class FunctionNetwork(Network):
    has_gradients = False

    def __init__(self, model: Any, first: Batch | None, kind: str | None, columns: list[Any] | None) -> None:
        estimator = getattr(model, "__self__", model)
        self.description = "a scikit-learn classifier" if is_estimator(estimator) else "a function"
        self._function: Callable[[Any], Any] = model
        self._names = getattr(estimator, "feature_names_in_", None) if is_estimator(estimator) else None
        self._columns, self._keyword = columns, first.keyword if first else ""
        self._gives_probabilities: bool | None = None
        self._estimator: Any = None
        if first is None:
            return
        if first.fields or kind == "tokens":
            self.layout = Tokens(first.fields, None)
        elif first.has_integer_dtype and len(first.shape) == 1 and not (kind or is_estimator(estimator)):
            self.takes_whole_numbers = True
        if is_estimator(model):
            # The first, if it has both: an SVM's probabilities can name another class than its `predict`.
            methods = [name for name in ("decision_function", "predict_proba") if hasattr(model, name)]
            if not methods:
                raise InputError(
                    f"this {type(model).__name__} has neither decision_function nor predict_proba. "
                    "Give a function that returns a score for each class"
                )
            self._function, self._estimator = getattr(model, methods[0]), model

    def logits(self, inputs: Any) -> np.ndarray:
        size = min(max(_BATCH_BYTES // row_bytes(inputs.shape[1:]), 1), _BATCH_SIZE)
        outputs = np.concatenate([self._outputs(inputs[start : start + size]) for start in range(0, len(inputs), size)])
        are_probabilities = _are_probabilities(outputs)
        if self._gives_probabilities is None:  # the first call is the validation, on examples of all classes
            self._gives_probabilities = self._settle(outputs, are_probabilities)
            self._require_own_predictions(inputs)
        elif self._gives_probabilities and not are_probabilities:
            raise InputError(
                "the function returns probabilities for some examples, and not for others. Return logits for all"
            )
        if not self._gives_probabilities:
            return outputs if outputs.shape[1] > 1 else np.hstack([0 * outputs, outputs])
        both = outputs if outputs.shape[1] > 1 else np.hstack([1 - outputs, outputs])
        return np.log(np.maximum(both, _LEAST_PROBABILITY))

    def _settle(self, outputs: np.ndarray, are_probabilities: bool) -> bool:
        if self._estimator is not None:
            return not hasattr(self._estimator, "decision_function")
        if outputs.shape[1] == 1 and (outputs % 1 == 0).all():
            raise InputError("the function returns classes. Return logits or probabilities")
        return are_probabilities

    def _require_own_predictions(self, inputs: np.ndarray) -> None:
        if self._estimator is not None:
            highest = np.asarray(self._estimator.classes_)[self.logits(inputs).argmax(axis=1)]
            if (
                np.mean(highest != np.ravel(self._estimator.predict(self._as_given(self.layout.for_model(inputs)))))
                > _TIES
            ):
                raise InputError(
                    "the classifier does not predict the class with its highest score, as with a tuned threshold or "
                    'decision_function_shape="ovo". Give a function that returns scores by which it does'
                )

    def _outputs(self, inputs: np.ndarray) -> np.ndarray:
        outputs = self._function(self._as_given(self.layout.for_model(np.asarray(inputs))))
        if isinstance(outputs, Mapping) or hasattr(outputs, "logits"):
            outputs = outputs.get("logits") if isinstance(outputs, Mapping) else outputs.logits
        elif isinstance(outputs, tuple | list) and getattr(outputs[0], "ndim", 0) > 1:  # as from ONNX Runtime
            outputs = outputs[0]
        array = to_array(outputs)
        is_flat = array.shape[:1] == (len(inputs),) and sum(size != 1 for size in array.shape[1:]) <= 1
        if not is_flat or array.dtype.kind in "OUS":
            raise InputError(
                f"for {len(inputs)} examples the model returns the shape {array.shape}, and not one number per class. "
                "Return an array of [examples, classes]"
            )
        return finite(array.reshape(len(inputs), -1).astype(np.float64))

    def _as_given(self, batch: np.ndarray) -> Any:
        if isinstance(self.layout, Tokens):
            parts = {name: batch[..., index].astype(np.int64) for index, name in enumerate(TOKEN_FIELDS)}
            return {name: parts[name] for name in self.layout.fields} or parts[TOKEN_FIELDS[0]]
        if self._names is not None:
            import pandas as pd

            return pd.DataFrame(batch, columns=self._columns or self._names, dtype=float)[list(self._names)]
        array = np.array(batch, np.int64 if self.takes_whole_numbers else np.float32, order="C")
        return {self._keyword: array} if self._keyword else array


def _are_probabilities(outputs: np.ndarray) -> bool:
    is_in_range = outputs.min() >= 0 and outputs.max() <= 1 + 1e-6
    return bool(is_in_range and (outputs.shape[1] == 1 or np.allclose(outputs.sum(axis=1), 1, atol=0.02)))
