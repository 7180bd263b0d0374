"""Fits a scikit-learn estimator again, and leaves the original as it was."""

import warnings
from collections.abc import Iterable
from typing import Any

import numpy as np


def is_estimator(model: Any) -> bool:
    return hasattr(model, "fit") and hasattr(model, "get_params")


def clone_predictions(estimator: Any, inputs: Any, labels: Any, batches: Iterable[Any], seed: int) -> np.ndarray | None:
    """None if it takes more than inputs and labels to fit, or if a clone would start with what the original learnt."""
    from sklearn.base import clone

    try:
        new = clone(estimator)
        settings = new.get_params()
        if new is estimator or any(map(_is_trained, settings.values())):
            return None
        new.set_params(**{key: seed for key, own in settings.items() if key.endswith("random_state") and own is None})
        with warnings.catch_warnings(action="ignore"):  # its user has seen them once
            new.fit(inputs, labels)
            return np.concatenate([new.predict(batch) for batch in batches])
    except Exception:  # any library's, as when early stopping lacks its validation set
        return None


def _is_trained(setting: Any) -> bool:
    """As a frozen step of a pipeline is, or a network that a wrapper was given."""
    if isinstance(setting, type):
        return False
    if is_estimator(setting):
        return any(name.endswith("_") and not name.startswith("_") for name in vars(setting))
    return any(hasattr(getattr(setting, "__self__", setting), name) for name in ("predict", "transform", "forward"))
