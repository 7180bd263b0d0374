"""The `Network` of a model that shows only its outputs: a function of a batch, or a scikit-learn classifier."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from pgdl_ingestion.files import InputError
from pgdl_measures.data.examples import TrainingSet
from pgdl_measures.data.layouts import TOKEN_FIELDS, Tokens
from pgdl_measures.data.readers.checks import finite
from pgdl_measures.data.readers.records import to_array
from pgdl_measures.data.readers.sources import is_a
from pgdl_measures.data.rows import row_bytes
from pgdl_measures.networks import outputs
from pgdl_measures.networks.base import Network
from pgdl_measures.networks.calling import Given, way_that_works
from pgdl_measures.networks.estimators import clone_predictions, is_estimator

_BATCH_SIZE = 256
_BATCH_BYTES = 2**25
_MOST_REFITTED_BYTES = 2**31
_TIES = 0.02  # the share of examples on which an SVM's votes may be tied
_LEAST_PROBABILITY = 1e-12  # a forest says 0, which has no logarithm


def is_booster(model: Any) -> bool:
    return is_a(model, "lightgbm", "Booster") or is_a(model, "xgboost", "Booster")


def class_names_of(model: Any) -> np.ndarray | None:
    """The labels that scikit-learn's outputs stand for, also where the model is a method such as `predict_proba`."""
    estimator = getattr(model, "__self__", model)
    if not is_estimator(estimator):
        return None
    if not hasattr(estimator, "classes_"):
        raise InputError(f"this {type(estimator).__name__} is not a fitted classifier. Call its fit first")
    return np.asarray(estimator.classes_)


class FunctionNetwork(Network):
    has_gradients, dtype = False, np.float64

    def __init__(self, model: Any, given: Given | None) -> None:
        self._owner = owner = getattr(model, "__self__", model)
        self.may_be_refitted = is_estimator(owner)
        self.description = "a scikit-learn classifier" if is_estimator(owner) else "a function"
        if given is None:
            return
        (sample, classes, _, kind, table, fields), inputs = given, given.inputs
        self._names = list(getattr(owner, "feature_names_in_", ())) if is_estimator(owner) else []
        self._model, self._function = model, _scoring_method(model)
        takes_tables = is_estimator(owner) or is_booster(owner)
        self._table, self._fields, self._keyword = table, fields, sample.keyword
        if fields:
            self.takes_whole_numbers = any(dtype.kind != "f" for dtype in fields.dtypes.values())
        elif sample.fields or kind == "tokens":
            self.layout = Tokens(sample.fields, None)
        else:
            self.takes_whole_numbers = sample.may_be_ids and not (kind or takes_tables)
        self._settle_the_call(inputs, sample.dtype, takes_tables)
        members = self._members(inputs)
        self._member = outputs.member_with_logits(members, sample.labels, classes)
        scores = self._scores(members, len(inputs))
        if is_estimator(model):
            self._gives_probabilities = not hasattr(model, "decision_function")
            self._require_own_predictions(inputs)
            self.predicts_by_its_logits = True
        elif scores.shape[1] == 1 and (scores % 1 == 0).all():
            raise InputError("the function returns classes. Return logits or probabilities")
        else:
            is_a_share = scores.min() >= 0 and scores.max() <= 1 + outputs.PRECISION
            sums_to_1 = scores.shape[1] == 1 or np.allclose(scores.sum(axis=1), 1, atol=0.02)
            is_squashed = outputs.are_probabilities(scores) or outputs.are_saturated(scores)
            self._gives_probabilities = (is_a_share and sums_to_1) or (is_squashed and scores.shape[1] > 1)

    def _settle_the_call(self, inputs: np.ndarray, own: np.dtype, takes_tables: bool) -> None:
        """A way is the inputs' type, or None for the table. A function gets an array if that serves it."""

        def run(dtype: Any) -> np.ndarray:
            self._given_type = dtype
            return np.hstack([0, *(own.ravel() for own in self._members(inputs) if own.dtype.kind in "biuf")])

        is_whole = own.kind != "f" and not self.takes_whole_numbers
        ways: list[Any] = [inputs.dtype] if is_whole else [own, np.dtype(np.int64 if self.takes_whole_numbers else "f")]
        if self._table is not None:
            needs_table = takes_tables or bool(getattr(self._table, "categorical", None))
            ways = [None] if needs_table else [*ways, None]
        self._given_type = way_that_works(ways, [own] * (is_whole and None not in ways), run)

    def logits(self, inputs: Any) -> np.ndarray:
        size = min(max(_BATCH_BYTES // row_bytes(inputs.shape[1:]), 1), _BATCH_SIZE)
        batches = (np.asarray(inputs[start : start + size]) for start in range(0, len(inputs), size))
        return np.concatenate([self._breaking_ties(self._logits(batch), batch) for batch in batches])

    def refitted_classes(self, examples: TrainingSet, fitted: np.ndarray, asked: np.ndarray, seed: int) -> Any:
        if self._takes_sparse:
            inputs = self._table.tocsr()[fitted]
        elif len(fitted) * row_bytes(examples.shape) <= _MOST_REFITTED_BYTES:
            inputs = self._as_given(examples.inputs(fitted))
        else:
            return None
        labels = np.asarray(self._owner.classes_)[examples.labels[fitted]]
        named = clone_predictions(self._owner, inputs, labels, map(self._as_given, examples.chunks(asked)), seed)
        return None if named is None else self._numbered(named)

    def _breaking_ties(self, logits: np.ndarray, batch: np.ndarray) -> np.ndarray:
        """As the estimator's `predict` does."""
        if self.predicts_by_its_logits:
            predicted = self._predictions(batch)
            rows = np.flatnonzero(logits.argmax(axis=1) != predicted)
            logits[rows, predicted[rows]] = (top := logits[rows].max(axis=1)) + 1e-6 * (1 + np.abs(top))
        return logits

    def _predictions(self, batch: np.ndarray) -> np.ndarray:
        return self._numbered(self._model.predict(self._as_given(batch)))

    def _numbered(self, named: Any) -> np.ndarray:
        return np.argmax(np.reshape(named, (-1, 1)) == np.asarray(self._owner.classes_), axis=1)

    def _logits(self, batch: np.ndarray) -> np.ndarray:
        scores = self._scores(self._members(batch), len(batch))
        if not self._gives_probabilities:
            return outputs.with_two_classes(scores)
        both = scores if scores.shape[1] > 1 else np.hstack([1 - scores, scores])
        if both.min() < -outputs.PRECISION:
            raise InputError("the function returns probabilities for some examples, and not for others. Return logits")
        return np.log(np.maximum(both, _LEAST_PROBABILITY))

    def _require_own_predictions(self, inputs: np.ndarray) -> None:
        if np.mean(self.logits(inputs).argmax(axis=1) != self._predictions(inputs)) > _TIES:
            raise InputError(
                "the classifier does not predict the class with its highest score, as with a tuned threshold or "
                'decision_function_shape="ovo". Give a function that returns scores by which it does'
            )

    def _members(self, inputs: np.ndarray) -> list[np.ndarray]:
        found = self._function(self._as_given(inputs))
        if type(found) is dict and "logits" not in found:
            found = list(found.values())
        elif isinstance(found, Mapping) or hasattr(found, "logits"):
            found = found.get("logits") if isinstance(found, Mapping) else found.logits
        if isinstance(found, tuple | list) and any(getattr(own, "ndim", 0) > 1 for own in found):  # as from ONNX
            return [to_array(own) for own in found if hasattr(own, "shape")]
        return [to_array(found)]

    def _scores(self, members: list[np.ndarray], count: int) -> np.ndarray:
        array = members[self._member]
        if not outputs.is_by_class(array.shape, count) or array.dtype.kind in "OUS":
            raise InputError(
                f"for {count} examples the model returns the shape {array.shape}, and not one number per class. "
                "Return an array of [examples, classes]"
            )
        return finite(np.where(array == -np.inf, np.log(_LEAST_PROBABILITY), array).reshape(count, -1).astype(float))

    @property
    def _takes_sparse(self) -> bool:
        return self._given_type is None and hasattr(self._table, "tocsr")

    def _as_given(self, batch: np.ndarray) -> Any:
        batch = self.layout.for_model(batch)
        if fields := self._fields:
            own = {key: batch[:, at].reshape(shape).astype(fields.dtypes[key]) for key, at, shape in fields.places()}
            return own if fields.are_named else tuple(own.values())
        if isinstance(self.layout, Tokens):
            parts = {name: batch[..., index].astype(np.int64) for index, name in enumerate(TOKEN_FIELDS)}
            return {name: parts[name] for name in self.layout.fields} or parts[TOKEN_FIELDS[0]]
        if self._takes_sparse:  # to XGBoost, a cell that is left out is missing
            return type(self._table.tocsr())(batch.astype(np.result_type(self._table.dtype, np.float32)))
        if self._given_type is None:
            table = self._table.as_given(batch)
            return table[self._names] if self._names and {*self._names} <= {*getattr(table, "columns", ())} else table
        if self._given_type.kind in "iu":  # as pixels are, after a measure has varied them
            batch = np.clip(batch.round(), np.iinfo(self._given_type).min, np.iinfo(self._given_type).max)
        array = np.array(batch, self._given_type, order="C")
        if self._names:
            import pandas as pd

            return pd.DataFrame(array, columns=self._names)
        return {self._keyword: array} if self._keyword else array


def _scoring_method(model: Any) -> Callable[[Any], Any]:
    """The first, if it has both: an SVM's probabilities can name another class than its `predict`."""
    if not (is_estimator(model) or is_booster(model)):
        return model
    for name in ("inplace_predict", "predict") if is_booster(model) else ("decision_function", "predict_proba"):
        if hasattr(model, name):
            return getattr(model, name)
    raise InputError(
        f"this {type(model).__name__} has neither decision_function nor predict_proba. "
        "Give a function that returns a score for each class"
    )
